"""One step of a load test."""

from msgspec import Struct


class Step(Struct, frozen=True, kw_only=True):
    """A step offers one level of load: `concurrency` clients, a `rate` of requests, or else a trace's own times."""

    index: int
    batch: int  # This picks the prompts and arrival times. No two steps or warm-ups of a run share one.
    concurrency: int | None = None
    rate: float | None = None
    speed: float | None = None  # A trace is replayed this many times as fast as it was recorded.
    scale: float | None = None  # A trace's busiest `duration` is replayed with this many times its requests.
    requests: int | None = None
    duration: float | None = None
    max_concurrency: int | None = None
    burstiness: float | None = 1.0  # This is the gamma shape of arrival gaps: 1 is Poisson, and None is constant.
    think_time: float = 0.0
    confirming: bool = False  # A search runs this step to confirm its answer.

    @property
    def slots(self) -> int | None:
        """This is the most conversations that may be open at once, if there is a limit."""
        return self.concurrency or self.max_concurrency
