"""One scrape of a server, in the vocabulary that all server kinds share."""

from msgspec import Struct


class Histogram(Struct, frozen=True):
    count: float
    sum: float
    buckets: tuple[tuple[float, float], ...] = ()  # Each is a finite upper bound with its cumulative count.

    def since(self, before: "Histogram | None") -> "Histogram":
        """Return what was added after `before`. A histogram that did not exist yet was empty."""
        if before is None:
            return self
        earlier = dict(before.buckets)
        buckets = tuple((bound, count - earlier.get(bound, 0)) for bound, count in self.buckets)
        return Histogram(self.count - before.count, self.sum - before.sum, buckets)

    def quantile_bounds(self, quantile: float) -> tuple[float, float | None] | None:
        """Return the bounds of the bucket that holds a quantile. The last bucket has no upper bound."""
        if not self.buckets or self.count <= 0:
            return None
        lower = 0.0
        for bound, count in self.buckets:
            if count >= quantile * self.count:
                return lower, bound
            lower = bound
        return lower, None


class Booking(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a server's own timings differ from our phases."""

    queue_holds_prefill: bool = False
    requeues_after: int | None = None  # A longer answer waits in the queue again, which is booked as inference.
    total_omits_tokenizing: bool = False


class Engine(Struct, frozen=True, omit_defaults=True, gc=False):
    """One of a server's data-parallel engines, each of which schedules its own requests."""

    running: float
    waiting: float
    tokens: float  # This counts what it has prefilled and generated.
    cache_usage: float | None = None


class Snapshot(Struct, frozen=True, kw_only=True):
    """A server's metrics at one moment. A metric that the server does not export has no key.

    Gauges: requests_waiting, requests_running, kv_cache_usage_ratio, batch_tokens (the context of the batch),
    and speculative_tokens_per_step (where no counter gives it).
    Counters: output_tokens, finished_output_tokens, input_tokens, cache_lookup_tokens, cache_hit_tokens,
    steps (of the engine), prefill_tokens and prefill_seconds (without cached or transferred tokens),
    finished_decode_seconds, speculative_steps (one for each request in each step that verifies a draft),
    speculative_accepted_tokens, preemptions, kv_transfer_failures and corrupted_requests (with NaNs in their logits).
    Histograms of requests: validation, queue, inference, request_duration, and the timings of tokens.
    Histograms of the engine's steps: decode_step and prefill_step.
    """

    gauges: dict[str, float] = {}
    counters: dict[str, float] = {}
    requests: dict[str, float] = {}  # This counts finished requests by outcome.
    histograms: dict[str, Histogram] = {}
    engines: dict[str, Engine] = {}  # If there are several, this has those that are awake, by names such as "rank 5".
    settings: dict[str, str] = {}  # The server publishes these settings, which bear on speed.
    live: bool = False  # This is true if output_tokens moves during generation, and not only at its end.
    prompts_counted_on_arrival: bool = False  # Otherwise input_tokens moves when a prompt has been prefilled.
    process_started: float | None = None  # This time, on the server's clock, tells one process from another.
    asleep: bool | None = None  # The server was put to sleep on purpose. None means that the scrape does not say.
    booking: Booking | None = None
    caveat: str | None = None  # This says what the scrape lacks, or why its figures are not what a user expects.

    @property
    def open_requests(self) -> float:
        """This adds up the running and the waiting requests, as far as the server reports them."""
        return self.gauges.get("requests_running", 0) + self.gauges.get("requests_waiting", 0)

    @property
    def counts_as_it_generates(self) -> bool:
        return self.live or "steps" in self.counters

    def totals(self) -> dict[str, float]:
        """Return every count that only rises while the server's process lives."""
        counts = {f"{name}_count": histogram.count for name, histogram in self.histograms.items()}
        requests = {f"{outcome}_requests": count for outcome, count in self.requests.items()}
        return self.counters | requests | counts

    def requests_since(self, before: "Snapshot") -> dict[str, float]:
        """Count the requests that finished after `before`, by outcome."""
        return {outcome: count - before.requests.get(outcome, 0) for outcome, count in self.requests.items()}

    def fell_since(self, before: "Snapshot") -> bool:
        """Tell whether this comes from another process than `before`: a restarted one, or another replica."""
        now = self.totals()
        return any(now.get(name, 0) < value for name, value in before.totals().items())


class Scrape(Struct, frozen=True):
    """One attempt to read a metrics endpoint. It has a snapshot or an error."""

    at: float  # This is when it ended, on time.perf_counter's clock.
    seconds: float
    snapshot: Snapshot | None
    error: str | None = None
    endpoint_is_missing: bool = False  # It is turned off or elsewhere, as against too large, slow or broken.
    answered: bool = False  # This is true of a failed scrape that got a reply, which shows that the server is up.
    was_sent: bool = True  # This is false if tokenpulse itself lacked the means, such as a descriptor.


class ServerView(Struct, frozen=True):
    """What may be shown of a server at one moment."""

    last: Scrape | None
    age: float | None  # This is the time since the last good scrape.
    snapshot: Snapshot | None  # A stale snapshot is None, and one whose counters are in doubt lacks them.
    running_seconds: float | None
    restarts: int
    several_processes: bool
