"""Judge each metric of a pair of steps.

A loss is shown when its whole 95% interval lies beyond the tolerance, and ruled out when none of it does.
A freeze widens the interval that should show it, so a large loss also counts if it exceeds the first run's own noise.
A P99 with no interval is taken as measured.
At a rate, a pass needs the median TTFT within the tolerance and the mean within a tail's limit. Its P99 can only fail.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from collector.results import intervals
from collector.results.compare import workload
from collector.results.compare.outcome import Difference, MetricVerdict
from collector.results.compare.sides import Side

_NOISE_SECONDS = 0.005  # A latency change below this is scheduling noise, whatever its share.
_FEWEST_REQUESTS = 4
# A P99 rests on one request in a hundred, so no run of a practical length pins it down as it does a mean.
# A pass rules out this many times the tolerance, or this many seconds if that is more.
_TAIL_TOLERANCES, _TAIL_SECONDS = 10, 0.25
_FAILED_SHARE = 0.01  # A pass rules out this rise in the failed share, or the tolerance if that is more.
# Each row has a metric, its statistic, and the title that users see.
_METRICS = (
    ("latency", "mean", "latency, mean"),
    ("latency", "p99", "latency, P99"),
    ("ttft", "mean", "TTFT, mean"),
    ("ttft", "p99", "TTFT, P99"),
    ("tpot", "mean", "TPOT, mean"),
    ("tps", "mean", "tokens/s a request"),
)


class _Size(NamedTuple):
    """A loss is large if it is at least `factor` times worse than allowed, and costs at least `seconds`."""

    factor: float
    seconds: float  # This is more than a busy machine's hiccup costs.


_LARGE = {"mean": _Size(1.5, 0.1), "p99": _Size(3, 1.0)}  # Throughput goes by the size for a mean.


class _Loss(NamedTuple):
    """This says how much worse a metric is in the second step."""

    statistic: str
    factor: float  # The tolerance and any extra work are already divided out.
    seconds: float
    beyond_noise: bool  # The first run's noise cannot account for it.

    @property
    def is_large(self) -> bool:
        size = _LARGE[self.statistic]
        return self.beyond_noise and self.factor >= size.factor and self.seconds >= size.seconds


def _by_interval(interval: intervals.Interval | None, allowed: float, higher_is_better: bool) -> MetricVerdict:
    if interval is None:
        return ""
    if interval.low > allowed:
        return "better" if higher_is_better else "worse"
    if interval.high < -allowed:
        return "worse" if higher_is_better else "better"
    if -allowed <= interval.low and interval.high <= allowed:
        return "same"
    return "unclear"


def _judge(
    title: str,
    unit: str,
    a: float,
    b: float,
    interval: intervals.Interval | None,
    allowed: float,
    loss: _Loss | None,
    extra_load: float = 1,
) -> Difference:
    """`extra_load` is the factor by which more requests happened to arrive. A loss must exceed that as well."""
    higher_is_better = unit.endswith("_per_second")
    verdict = _by_interval(interval, allowed, higher_is_better)
    from_load = a * (1 - 1 / extra_load if higher_is_better else extra_load - 1)
    if verdict == "worse" and _by_interval(interval, allowed + from_load, higher_is_better) != "worse":
        verdict = "unclear"
    if loss and loss.is_large and verdict in ("unclear", ""):
        verdict = "worse"
    low, high = interval or (None, None)
    return Difference(title, unit, a, b, b - a, low, high, verdict)


def _gating(difference: Difference, allowed: float, unbounded: float | None = None) -> Difference:
    """Make a pass depend on ruling out a loss beyond `allowed`. `unbounded` stands in for a missing interval."""
    if difference.unit.endswith("_per_second"):
        limit, worst = -allowed, None if difference.low is None else -difference.low
    else:
        limit, worst = allowed, unbounded if difference.high is None else difference.high
    ruled_out = worst is not None and worst <= allowed and difference.verdict != "worse"
    return structs.replace(difference, limit=limit, ruled_out=ruled_out)


def _beyond_noise(change: float, baseline: Sequence[float]) -> bool:
    repeat = intervals.of_means(baseline, baseline)
    return repeat is not None and change > repeat.high


def _ratio(worse: float, better: float) -> float:
    return worse / better if better > 0 else math.inf if worse > 0 else 1


def _mean_wait_added(first: Side, second: Side) -> float:
    return (second.series("latency").statistic("mean") or 0) - (first.series("latency").statistic("mean") or 0)


def _per_request(first: Side, second: Side, tolerance: float) -> Iterator[Difference]:
    for metric, statistic, title in _METRICS:
        before, after = first.series(metric), second.series(metric)
        a, b = before.statistic(statistic), after.statistic(statistic)
        if a is None or b is None:
            continue
        if statistic == "mean":
            interval = intervals.of_paired_blocks(*workload.at_equal_lengths(first, second, metric))
        else:
            interval = intervals.of_quantiles(before.values, after.values, 0.99)

        is_wait = metric in ("latency", "ttft")
        loss = None
        if min(len(before), len(after)) >= _FEWEST_REQUESTS:
            worse, better = (a, b) if metric == "tps" else (b, a)
            factor = _ratio(worse, better) / (1 + tolerance) / workload.extra_work(first, second, statistic)
            seconds = b - a if is_wait else _mean_wait_added(first, second)
            if statistic == "mean":
                beyond_noise = _beyond_noise(worse - better, before.values)
            else:
                beyond_noise = b > max(before.values)
            if metric == "ttft":
                # A moment's queue multiplies a short TTFT by chance, so it must also stand out from whole requests.
                beyond_noise &= b - a > (first.series("latency").statistic(statistic) or 0)
            if metric != "ttft" or beyond_noise:
                loss = _Loss(statistic, factor, seconds, beyond_noise)
        allowed = max(tolerance * a, _NOISE_SECONDS if is_wait else 0)
        unit = "tokens_per_second" if metric == "tps" else "seconds"
        difference = _judge(title, unit, a, b, interval, allowed, loss, workload.extra_load(first, second))
        if statistic == "mean" and interval:
            difference = structs.replace(difference, change=interval.middle)
        if metric == "ttft" and first.step.rate:
            # At a rate, a few chance queues make the whole tail of the TTFT and much of its mean.
            if statistic == "mean":
                yield _median_ttft(first, second, tolerance)
                difference = _gating(difference, _TAIL_TOLERANCES * allowed)
            yield difference
        elif statistic == "mean":
            yield _gating(difference, allowed)
        else:
            yield _gating(difference, max(_TAIL_TOLERANCES * tolerance * a, _TAIL_SECONDS), unbounded=b - a)


def _median_ttft(first: Side, second: Side, tolerance: float) -> Difference:
    a, b = (side.series("ttft").statistic("p50") or 0 for side in (first, second))
    interval = intervals.of_paired_blocks(*workload.at_equal_lengths(first, second, "ttft"), medians=True)
    allowed = max(tolerance * a, _NOISE_SECONDS)
    difference = _judge("TTFT, median", "seconds", a, b, interval, allowed, None, workload.extra_load(first, second))
    return _gating(structs.replace(difference, change=interval.middle if interval else b - a), allowed)


def _rates(side: Side, in_tokens: bool) -> list[float]:
    work = side.output_tokens if in_tokens else 1
    return list(intervals.block_rates(work, side.starts, side.metrics["latency"], side.step.elapsed_seconds))


def _throughput(first: Side, second: Side, tolerance: float) -> Iterator[Difference]:
    """Judge the output tokens a second or, where they were not counted, the requests."""
    a, b = first.step.output_tokens_per_second, second.step.output_tokens_per_second
    title, unit = "output tokens/s", "tokens_per_second"
    in_tokens = a is not None and b is not None
    if not in_tokens:
        a, b = first.step.requests_per_second, second.step.requests_per_second
        title, unit = "requests/s", "requests_per_second"
    if a is None or b is None:
        return
    # An open loop's throughput follows what it sends. So it is the server's only if both steps sent about the same,
    # or if the server fell behind, which its latency shows.
    sent_alike = not any(gap.notable for gap in workload.gaps(first, second))
    fell_behind = _mean_wait_added(first, second) > (first.series("latency").statistic("mean") or 0)
    enough = min(first.step.requests.ok, second.step.requests.ok) >= _FEWEST_REQUESTS
    if not enough or not (first.step.concurrency or sent_alike or fell_behind):
        yield Difference(title, unit, a, b, b - a, None, None, "")
        return
    before, after = _rates(first, in_tokens), _rates(second, in_tokens)
    factor = _ratio(a, b) / (1 + tolerance) / workload.extra_work(first, second, "mean")
    seconds = second.step.elapsed_seconds * (1 - 1 / max(_ratio(a, b), 1))  # This is the time that the step lost.
    loss = _Loss("mean", factor, seconds, _beyond_noise(a - b, before))
    difference = _judge(title, unit, a, b, intervals.of_paired_blocks(before, after), tolerance * a, loss)
    # An open loop's loss of throughput is a backlog, which the latency from the due time has to rule out.
    yield _gating(difference, tolerance * a) if first.step.concurrency else difference


def _failures(first: Side, second: Side, tolerance: float) -> Iterator[Difference]:
    counts = [
        (side.step.requests.failed, side.step.requests.failed + side.step.requests.ok) for side in (first, second)
    ]
    if not all(total for _, total in counts):
        return
    a, b = (failed / total for failed, total in counts)
    interval = intervals.of_shares(counts[0], counts[1])
    difference = _judge("failed requests", "ratio", a, b, interval, 0, None)
    allowed = max(_FAILED_SHARE, tolerance * a)
    if b:
        yield _gating(difference, allowed)
    elif interval:
        # A second run with no failure passes. If it is too short to rule out `allowed`, its limit is the interval's.
        yield _gating(difference if a else structs.replace(difference, verdict="same"), max(allowed, interval.high))
    elif a:
        yield difference


def judge_metrics(first: Side, second: Side, tolerance: float) -> list[Difference]:
    per_request = _per_request(first, second, tolerance)
    return [*per_request, *_throughput(first, second, tolerance), *_failures(first, second, tolerance)]
