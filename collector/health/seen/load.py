"""Turn a server's scrapes into intervals, each with the work that was done in it."""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct, structs

from collector.data.snapshot import Histogram, Scrape, Snapshot
from collector.health.learning.rows import Rows
from collector.health.seen.packed import PackedSnapshot, pack

_TYPICAL_CACHE_TOKENS = 400_000  # A context in tokens is divided by this, to be on the scale of a share of the cache.
_SCRAPES_AFTER_A_FALL = 2  # Counters that fell may be another replica's, and would leap back up.
_SCRAPES_IN_A_PREFILL = 36  # Within three minutes there is a moment with no prefill, or with only a short one.
_KEPT_INTERVALS = 128
_KEPT_SECONDS = 345.0  # Nothing looks back further than five minutes before a probe began.
_FEWEST_INTERVALS = 16
_KEPT_ARRIVALS = 512
_FEWEST_PROMPTS = 10
_SEVERAL_TOKENS = 1.1  # With more tokens than this for each gap that is timed, the server speculates.
_NOTHING = Histogram(0, 0)


class Load(Struct, frozen=True, gc=False):
    running: float
    waiting: float
    context: float  # This is the share of the KV cache that the batch fills, or an estimate of it.


class Interval(Struct, frozen=True, gc=False):
    """The time between two scrapes."""

    start: float
    end: float
    before: PackedSnapshot
    after: PackedSnapshot
    load_before: Load
    load_after: Load
    started: float  # This many requests left the queue.
    prefill_tokens: float  # These are the prompt tokens that had to be computed.
    prompt_tokens: float | None  # This is the mean size of recent prompts.
    unfinished_tokens: float  # These prompt tokens are being computed, and will be counted only when they are done.

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def added(self, counter: str) -> float:
        return self.after.counter(counter) - self.before.counter(counter)

    def added_requests(self, outcome: str) -> float:
        return self.after.finished(outcome) - self.before.finished(outcome)

    def added_timings(self, histogram: str) -> Histogram:
        count_before, sum_before = self.before.count_and_sum(histogram)
        count_after, sum_after = self.after.count_and_sum(histogram)
        return Histogram(count_after - count_before, sum_after - sum_before)

    @property
    def mean_running(self) -> float:
        return (self.load_before.running + self.load_after.running) / 2

    def load_at(self, at: float) -> Load:
        share = min(max((at - self.start) / self.seconds, 0.0), 1.0)
        pairs = zip(structs.astuple(self.load_before), structs.astuple(self.load_after), strict=True)
        return Load(*(before + share * (after - before) for before, after in pairs))


def total(intervals: Sequence[Interval], counter: str) -> float:
    return sum(interval.added(counter) for interval in intervals)


def total_timings(intervals: Sequence[Interval], histogram: str) -> Histogram:
    added = [interval.added_timings(histogram) for interval in intervals]
    return Histogram(sum(each.count for each in added), sum(each.sum for each in added))


def timed_gaps(intervals: Sequence[Interval]) -> float | None:
    """Count what the server has timed: a gap for each step of each stream, and its first token.

    Unlike the tokens, this does not move with how many a speculative step accepts, or with how many requests stream.
    """
    if not (intervals[-1].after.live and "inter_token" in intervals[-1].after.histograms):
        return None
    return total_timings(intervals, "inter_token").count + sum(each.started for each in intervals)


def speculates(intervals: Sequence[Interval]) -> bool:
    if total(intervals, "speculative_steps"):
        return True
    gaps = timed_gaps(intervals)
    return gaps is not None and total(intervals, "output_tokens") > _SEVERAL_TOKENS * gaps


class _Prompts:
    """The prompts that a server has counted, in the groups that each scrape revealed."""

    def __init__(self) -> None:
        self._groups = Rows(2, _KEPT_ARRIVALS)  # Each has a number of requests, and their tokens.

    def add(self, requests: float, tokens: float) -> None:
        if requests > 0 or tokens > 0:
            self._groups.append(max(requests, 0.0), tokens)

    def latest(self, wanted: float) -> tuple[float, float]:
        """Return how many of the wanted number of latest prompts are known, and their tokens."""
        found = tokens = 0.0
        for group_requests, group_tokens in self._groups.newest_first():
            if found >= wanted:
                break
            share = min((wanted - found) / group_requests, 1.0) if group_requests else 1.0
            found += share * group_requests
            tokens += share * group_tokens
        return found, tokens


class LoadTracker:
    def __init__(self) -> None:
        self.intervals: deque[Interval] = deque(maxlen=_KEPT_INTERVALS)
        self.largest_batch = 0.0
        self._previous: Scrape | None = None
        self._packed = pack(Snapshot())
        self._load = Load(0.0, 0.0, 0.0)
        self._prompts = _Prompts()
        self._queued_tokens = 0.0
        self._to_skip = 0
        self._lookup_leads: deque[float] = deque(maxlen=_SCRAPES_IN_A_PREFILL)

    def add(self, scrape: Scrape) -> Interval | None:
        """Return the interval that this scrape ends. A failed scrape or a reset leaves a gap between intervals."""
        previous, self._previous = self._previous, scrape
        after = scrape.snapshot
        before = previous.snapshot if previous else None
        if after is None:
            return None
        if before and after.fell_since(before):
            self._to_skip = _SCRAPES_AFTER_A_FALL + 1
        if previous is None or before is None or self._to_skip or not _follows(before, after, scrape.at - previous.at):
            self._to_skip = max(self._to_skip - 1, 0)
            self._queued_tokens = self._tokens_in_queue(after)
            self._load = self._load_of(after, self._prompt_size(after))
            self._packed = pack(after)
            self._lookup_leads.clear()
            self._unfinished_tokens(after)
            return None
        interval = self._interval(previous.at, scrape.at, before, after)
        self.intervals.append(interval)
        while len(self.intervals) > _FEWEST_INTERVALS and self.intervals[0].end < interval.end - _KEPT_SECONDS:
            self.intervals.popleft()
        self.largest_batch = max(self.largest_batch, interval.load_after.running)
        return interval

    def _interval(self, start: float, end: float, before: Snapshot, after: Snapshot) -> Interval:
        def change(name: str) -> float:
            return after.gauges.get(name, 0) - before.gauges.get(name, 0)

        def added(name: str) -> float:
            return after.counters.get(name, 0) - before.counters.get(name, 0)

        started = max(_ended(after) - _ended(before) + change("requests_running"), 0.0)
        counted = started + change("requests_waiting") if after.prompts_counted_on_arrival else started
        counts_requests = after.requests or "request_duration" in after.histograms  # Otherwise `started` misses most.
        self._prompts.add(counted, added("input_tokens") if counts_requests else 0)
        queued_before, self._queued_tokens = self._queued_tokens, self._tokens_in_queue(after)
        if "prefill_tokens" in after.counters:
            prefill_tokens = added("prefill_tokens")
        else:
            prefill_tokens = added("input_tokens") - added("cache_hit_tokens") - (self._queued_tokens - queued_before)

        prompt_tokens = self._prompt_size(after)
        load_before, self._load = self._load, self._load_of(after, prompt_tokens)
        packed_before, self._packed = self._packed, pack(after)
        ends = packed_before, self._packed, load_before, self._load
        return Interval(start, end, *ends, started, prefill_tokens, prompt_tokens, self._unfinished_tokens(after))

    def _unfinished_tokens(self, snapshot: Snapshot) -> float:
        """A prompt is looked up in the cache when its prefill begins. Some are looked up twice, so the gap drifts."""
        if "cache_lookup_tokens" not in snapshot.counters or snapshot.prompts_counted_on_arrival:
            return 0.0
        self._lookup_leads.append(snapshot.counters["cache_lookup_tokens"] - snapshot.counters.get("input_tokens", 0))
        return self._lookup_leads[-1] - min(self._lookup_leads)

    def _tokens_in_queue(self, snapshot: Snapshot) -> float:
        """Return the prompt tokens that have been counted but not yet computed."""
        if not snapshot.prompts_counted_on_arrival:
            return 0.0
        return self._prompts.latest(snapshot.gauges.get("requests_waiting", 0))[1]

    def _prompt_size(self, snapshot: Snapshot) -> float | None:
        requests, tokens = self._prompts.latest(max(snapshot.open_requests, _FEWEST_PROMPTS))
        return tokens / requests if requests and tokens else None

    def _load_of(self, snapshot: Snapshot, prompt_tokens: float | None) -> Load:
        gauges = snapshot.gauges
        running = gauges.get("requests_running", 0.0)
        context_tokens = gauges.get("batch_tokens", running * (prompt_tokens or 0))
        context = gauges.get("kv_cache_usage_ratio", context_tokens / _TYPICAL_CACHE_TOKENS)
        return Load(running, gauges.get("requests_waiting", 0.0), context)

    def between(self, start: float, end: float) -> list[Interval]:
        """Return the intervals that overlap a span of time, oldest first."""
        found = []
        for interval in reversed(self.intervals):
            if interval.end < start:
                break
            if interval.start <= end:
                found.append(interval)
        return found[::-1]


def _follows(before: Snapshot, after: Snapshot, seconds: float) -> bool:
    """Tell whether the counters of two snapshots can be subtracted. Those that are in doubt are withheld."""
    has_counters = bool(before.counters and after.counters)
    return seconds > 0 and has_counters and before.live == after.live


def _ended(snapshot: Snapshot) -> float:
    """Return the number of requests that the server has taken and is done with."""
    if snapshot.requests:
        return sum(snapshot.requests.get(outcome, 0) for outcome in ("ok", "cancelled", "server_error"))
    return snapshot.histograms.get("request_duration", _NOTHING).count
