"""Put the figures of the engine and of its traffic into the trends, and say how they have shifted."""

import math

from collector.data.observation import ProbeFinished
from collector.health.seen.load import Interval
from collector.health.seen.trends import Shift, Trends

FULL_CACHE = 0.95  # From here a server preempts requests and computes them again.
_NO_ROOM = 0.8  # From here the prompt at the head of a queue may not fit.
_MORE_TO_COMPUTE = 2.0  # Hits have collapsed if this many times the share of each prompt has to be computed.
_FEWER_HITS = 0.7  # New prompts that nobody shares also lower the share of hits, but not the hits of a request.


def add_interval(trends: Trends, interval: Interval) -> None:
    after, seconds = interval.after, interval.seconds

    def add(name: str, amount: float, weight: float) -> None:
        trends.add(name, interval.end, amount, weight)

    if after.requests or "request_duration" in after.histograms:
        queued = interval.started + interval.load_after.waiting - interval.load_before.waiting
        add("requests", queued + interval.added_requests("overloaded"), seconds)
        add("served", interval.added_requests("ok") or interval.added_timings("request_duration").count, seconds)
        add("failed", interval.added_requests("server_error"), interval.started)
        if "input_tokens" in after.counters:
            add("prompts", interval.added("input_tokens"), _prompts_counted(interval, queued))
    if "cache_lookup_tokens" in after.counters:
        add("hits", interval.added("cache_hit_tokens"), interval.added("cache_lookup_tokens"))
    if "kv_cache_usage_ratio" in after.gauges:
        usage = after.gauge("kv_cache_usage_ratio")
        add("cache", usage * seconds, seconds)
        is_full = (
            usage >= (_NO_ROOM if interval.load_after.waiting else FULL_CACHE) or interval.added("preemptions") > 0
        )
        add("cache full", is_full * seconds, seconds)
    for name in ("preemptions", "kv_transfer_failures"):
        if name in after.counters:
            add(name, interval.added(name), seconds)
    if "speculative_accepted_tokens" in after.counters:
        steps = interval.added("speculative_steps")
        add("tokens a step", steps + interval.added("speculative_accepted_tokens"), steps)
    elif length := after.gauge("speculative_tokens_per_step"):
        add("tokens a step", interval.added("output_tokens"), interval.added("output_tokens") / length)


def _prompts_counted(interval: Interval, queued: float) -> float:
    return queued if interval.after.prompts_counted_on_arrival else interval.started


def remove_probe(trends: Trends, probe: ProbeFinished) -> None:
    """On a quiet server probes are much of the traffic, and its prompts would seem to grow when they stop."""
    if probe.record.outcome == "ok":
        trends.add("requests", probe.at, -1, 0)
        trends.add("prompts", probe.at, -(probe.record.input_tokens or 0), -1)


def rise(shift: Shift | None) -> float:
    """Return how many times as high a figure has become, which is 1 if that is not known."""
    if shift is None or shift.after.mean <= 0:
        return 1.0
    return shift.after.mean / shift.before.mean if shift.before.mean > 0 else math.inf


def more_to_compute(hits: Shift) -> float:
    return (1 - hits.after.mean) / max(1 - hits.before.mean, 0.01)


def hits_collapsed(trends: Trends, since: float, now: float) -> bool:
    hits = trends.shift("hits", since, now)
    if hits is None or more_to_compute(hits) < _MORE_TO_COMPUTE or hits.after.mean >= hits.earlier[0]:
        return False
    longer = max(rise(trends.shift("prompts", since, now)), 1.0)
    return hits.after.mean * longer < _FEWER_HITS * hits.before.mean
