"""One step of a load test."""

from msgspec import Struct


class Step(Struct, frozen=True, kw_only=True):
    """One level of load: `concurrency` clients, a `rate` of requests, or, with neither, a trace's own times."""

    index: int
    batch: int  # picks the prompts and arrivals; no two steps or warm-ups of a run share one
    concurrency: int | None = None
    rate: float | None = None
    requests: int | None = None
    duration: float | None = None
    max_concurrency: int | None = None
    burstiness: float | None = 1.0  # the gamma shape of arrival gaps: 1 is Poisson, None is constant
    think_time: float = 0.0

    @property
    def slots(self) -> int | None:
        return self.concurrency or self.max_concurrency
