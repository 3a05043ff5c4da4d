"""Turn the settings of a load test into its steps."""

from msgspec import structs

from collector.config.load_test import LoadSettings
from collector.config.options import default
from collector.data.step import Step

_DEFAULT_DURATION: float = default("duration", "bench")
_WARMUP_BATCHES = 500  # warm-ups take their prompts from here on, far from any step's


def levels(load: LoadSettings, timed_trace: bool) -> tuple[float | None, ...]:
    """None replays a trace at its own times."""
    return load.concurrency or load.rate or ((None,) if timed_trace and not load.search else default("concurrency"))


def make_step(load: LoadSettings, index: int, level: float | None) -> Step:
    concurrency = None if load.rate or level is None else int(level)
    requests = load.requests_per_client * concurrency if load.requests_per_client and concurrency else load.requests
    return Step(
        index=index,
        batch=index,
        concurrency=concurrency,
        rate=level if load.rate else None,
        requests=requests,
        duration=load.duration or (None if requests or level is None else _DEFAULT_DURATION),
        max_concurrency=None if concurrency else load.max_concurrency,
        burstiness={"constant": None, "poisson": 1.0, "gamma": load.burstiness}[load.arrival],
        think_time=load.think_time,
    )


def warmup_of(step: Step, warmup: int | float) -> Step:
    by_count = isinstance(warmup, int)
    extent = {"requests": warmup if by_count else None, "duration": None if by_count else warmup}
    return structs.replace(step, batch=_WARMUP_BATCHES + step.index, **extent)
