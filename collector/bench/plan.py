"""Turn the settings of a load test into its steps."""

from msgspec import structs

from collector.config.load_test import LoadSettings
from collector.config.options import default
from collector.data.step import Step

_DEFAULT_CONCURRENCY: tuple[int, ...] = default("concurrency")
_DEFAULT_DURATION: float = default("duration", "bench")
_WARMUP_BATCHES = 500  # Warm-ups take their prompts from this batch onwards, far from any step's.


def levels(load: LoadSettings, timed_trace: bool) -> tuple[float | None, ...]:
    """Return the concurrency or rate of each planned step. A level of None replays a trace at its own times."""
    given = load.concurrency or load.rate
    if given:
        return given
    if timed_trace and not load.search:
        return (None,)
    return _DEFAULT_CONCURRENCY


def make_step(load: LoadSettings, index: int, level: float | None) -> Step:
    concurrency = None if load.rate or level is None else int(level)
    requests = load.requests
    if load.requests_per_client and concurrency:
        requests = load.requests_per_client * concurrency
    ends_by_itself = bool(requests) or level is None
    default_duration = None if ends_by_itself else _DEFAULT_DURATION
    return Step(
        index=index,
        batch=index,
        concurrency=concurrency,
        rate=level if load.rate else None,
        requests=requests,
        duration=load.duration or default_duration,
        max_concurrency=None if concurrency else load.max_concurrency,
        burstiness={"constant": None, "poisson": 1.0, "gamma": load.burstiness}[load.arrival],
        think_time=load.think_time,
    )


def warmup_of(step: Step, warmup: int | float) -> Step:
    """Return a step's warm-up. An int counts requests, and a float is seconds."""
    batch = _WARMUP_BATCHES + step.index
    if isinstance(warmup, int):
        return structs.replace(step, batch=batch, requests=warmup, duration=None)
    return structs.replace(step, batch=batch, requests=None, duration=warmup)
