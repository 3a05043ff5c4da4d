"""Turn the settings of a load test into its steps."""

from msgspec import structs

from collector.config.load_test import LoadSettings
from collector.config.options import default
from collector.data.step import Step
from collector.results.store import StepLog

_DEFAULT_CONCURRENCY: tuple[int, ...] = default("concurrency")
_DEFAULT_DURATION: float = default("duration", "bench")
_WARMUP_BATCHES = 500  # Warm-ups take their prompts from this batch onwards, far from any step's.


def levels(load: LoadSettings, timed_trace: bool) -> tuple[float | None, ...]:
    """Return the level of each planned step. A level of None replays a trace at its own times."""
    if load.levels:
        return load.levels
    if timed_trace and not load.search:
        return (None,)
    return _DEFAULT_CONCURRENCY


def make_step(
    load: LoadSettings, index: int, level: float | None, stretch: float = 1, confirming: bool = False
) -> Step:
    """The step is `stretch` times as long as the settings say."""
    concurrency = None if load.rate or load.speed or load.scale or level is None else int(level)
    requests = load.requests
    if load.requests_per_client and concurrency:
        requests = load.requests_per_client * concurrency
    ends_by_itself = bool(requests or load.speed) or level is None
    duration = load.duration or (None if ends_by_itself else _DEFAULT_DURATION)
    return Step(
        index=index,
        batch=index,
        concurrency=concurrency,
        rate=level if load.rate else None,
        speed=level if load.speed else None,
        scale=level if load.scale else None,
        requests=requests and round(requests * stretch),
        duration=duration and float(f"{duration * stretch:.3g}" if stretch != 1 else duration),
        max_concurrency=None if concurrency else load.max_concurrency,
        burstiness={"constant": None, "poisson": 1.0, "gamma": load.burstiness}[load.arrival],
        think_time=load.think_time,
        confirming=confirming,
    )


def log_of(step: Step, hurried: bool = False) -> StepLog:
    """Return the entry of a step that has not begun."""
    return StepLog(
        concurrency=step.concurrency,
        rate=step.rate,
        speed=step.speed,
        scale=step.scale,
        hurried=hurried,
        duration=step.duration,
        confirming=step.confirming,
        offset_seconds=0.0,
    )


def warmup_of(step: Step, warmup: int | float) -> Step:
    """Return a step's warm-up. An int counts requests, and a float is seconds."""
    batch = _WARMUP_BATCHES + step.index
    if isinstance(warmup, int):
        return structs.replace(step, batch=batch, requests=warmup, duration=step.duration if step.scale else None)
    return structs.replace(step, batch=batch, requests=None, duration=warmup)
