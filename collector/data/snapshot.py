"""One scrape of a server, in the vocabulary that all server kinds share."""

from collections.abc import Mapping
from typing import TypeVar

from msgspec import Struct

T = TypeVar("T")


class Histogram(Struct, frozen=True):
    count: float
    sum: float
    buckets: tuple[tuple[float, float], ...] = ()  # finite upper bounds with cumulative counts

    def since(self, before: "Histogram | None") -> "Histogram":
        """What was added after `before`. A histogram that did not exist yet was empty."""
        if before is None:
            return self
        earlier = dict(before.buckets)
        buckets = tuple((bound, count - earlier.get(bound, 0)) for bound, count in self.buckets)
        return Histogram(self.count - before.count, self.sum - before.sum, buckets)

    def quantile_bounds(self, quantile: float) -> tuple[float, float | None] | None:
        """The bucket that holds a quantile. Above the last finite bucket there is no upper bound to give."""
        if not self.buckets or self.count <= 0:
            return None
        lower = 0.0
        for bound, count in self.buckets:
            if count >= quantile * self.count:
                return lower, bound
            lower = bound
        return lower, None


class Snapshot(Struct, frozen=True, kw_only=True):
    """A figure that the server does not give has no key."""

    gauges: dict[str, float] = {}  # requests_waiting, requests_running, kv_cache_usage_ratio
    counters: dict[str, float] = {}  # output_tokens, finished_output_tokens, input_tokens, cache_{lookup,hit}_tokens
    requests: dict[str, float] = {}  # finished requests by outcome
    histograms: dict[str, Histogram] = {}  # validation, queue, inference, request_duration, and token timings
    live: bool = False  # whether output_tokens moves during generation

    def totals(self) -> dict[str, float]:
        """Everything that only rises while the server's process lives."""
        counts = {f"{name}_count": histogram.count for name, histogram in self.histograms.items()}
        return {**self.counters, **{f"{name}_requests": n for name, n in self.requests.items()}, **counts}

    def fell_since(self, before: "Snapshot") -> bool:
        """Whether this comes from another process than `before`: a restarted one, or another replica."""
        now = self.totals()
        return any(now.get(name, 0) < value for name, value in before.totals().items())


class Scrape(Struct, frozen=True):
    at: float  # when it ended, on time.perf_counter's clock
    seconds: float
    snapshot: Snapshot | None
    error: str | None = None


class ServerView(Struct, frozen=True):
    """What may be shown of a server at one moment."""

    last: Scrape | None
    age: float | None  # of the last good scrape
    snapshot: Snapshot | None  # None if stale; without its counters while they are in doubt
    running_seconds: float | None
    restarts: int
    several_processes: bool


def known(figures: Mapping[str, T | None]) -> dict[str, T]:
    return {name: value for name, value in figures.items() if value is not None}
