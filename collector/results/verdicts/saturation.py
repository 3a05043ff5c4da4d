"""Say where a sweep's throughput stops growing. The server is blamed only if its latency or its errors moved.

A step is past the limit if many of its requests fail, its backlog grows, or its requests wait long.
No limit is named at or above a hang or an outage, and more load is never advised above a step that was too much.
"""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from collector.results.latency_parts import moved_most
from collector.results.summary import StepSummary
from collector.results.tally import Tally
from collector.results.verdicts import noise
from collector.results.verdicts.outage import failures_of_outage, outage_in_words
from collector.results.verdicts.step import missed_for_failures

_GROWTH = 1.1  # Throughput has stopped growing if no higher load multiplies it by this much.
_HIGHER_LOAD = 1.25  # A load counts as higher if it is at least this many times the other.
_LONG_WAIT_SHARE, _LONG_WAIT_GROWTH = 1 / 3, 3  # A long wait is this share of the latency, and has grown this much.
# The highest step is also past the limit if throughput grew by under half as much as the load,
# while latency grew by more than this factor and by more than throughput.
_POOR_LATENCY_GROWTH = 2
_MANY_FAILURES = 0.05  # This is a share of the successful requests.
_NOISE_SECONDS = 0.005
_SHOWS_THE_SERVER = (None, "short", "rising", "noise", "cold", "unknown", "stray_failures")
_MAY_HAVE_HUNG = " No request succeeded after that, so the server may instead have hung. Check it."


class Saturation(NamedTuple):
    text: str
    blocked_by: StepSummary | None = None  # This step could not show the server, and no lower one found a limit.


class _Point(NamedTuple):
    step: StepSummary
    text: str  # This is the measured throughput in words.
    steady: float  # This is the throughput without the step's start and end, when fewer requests are in flight.
    margin: float  # This is a share of `steady`.
    latency_margin: float


def _point(step: StepSummary, tally: Tally, in_tokens: bool, think_time: float) -> _Point:
    measured = (step.output_tokens_per_second if in_tokens else step.requests_per_second) or 0
    text = f"{measured:,.0f} output tokens/s" if in_tokens else f"{measured:.3g} requests/s"
    latency = step.request_duration_seconds
    if latency is None:
        return _Point(step, text, 0, 0, 0)
    steady = measured
    if step.concurrency and not _fails(step):
        # This is Little's law. The clients' first round is left out, because it meets an empty queue.
        first = step.concurrency if step.requests.ok >= 2 * step.concurrency else 0
        size = float(tally.course.known("tokens")[first:].mean()) if in_tokens else 1
        steady = step.concurrency * size / (float(tally.course.known("latency")[first:].mean()) + think_time)
    margin = noise.relative_margin_of_pace(tally.course)
    return _Point(step, text, steady, margin, margin * latency.mean + (step.client_lag_seconds or 0))


def _fails(step: StepSummary) -> bool:
    return step.requests.failed > _MANY_FAILURES * step.requests.ok


def _waits_long(lower: _Point, higher: _Point) -> bool:
    """A wait shows in the queue or, where that is unknown or the server books it elsewhere, in the first token."""
    latency = higher.step.request_duration_seconds
    old, new = _waits(lower.step), _waits(higher.step)
    noise_seconds = _NOISE_SECONDS + lower.latency_margin + higher.latency_margin
    return latency is not None and any(
        new[wait] > max(_LONG_WAIT_SHARE * latency.mean, _LONG_WAIT_GROWTH * old[wait], old[wait] + noise_seconds)
        for wait in old.keys() & new.keys()
    )


def _waits(step: StepSummary) -> dict[str, float]:
    stats = {"queue": (step.phases or {}).get("queue"), "first token": step.ttft_seconds}
    return {name: stat.mean for name, stat in stats.items() if stat}


def _poor_return(lower: _Point, higher: _Point) -> str | None:
    """Say what the higher load gave, if that was far more latency than throughput."""
    old, new = lower.step.request_duration_seconds, higher.step.request_duration_seconds
    if not (old and new and lower.steady and _latency_grew(lower, higher)):
        return None
    load, gain = (higher.step.level or 1) / (lower.step.level or 1), higher.steady / lower.steady
    if gain >= (1 + load) / 2 or new.mean / old.mean <= max(gain, _POOR_LATENCY_GROWTH):
        return None
    slower = new.mean / old.mean
    return f"{load:.3g} times the load gave {gain:.2g} times the throughput and {slower:.3g} times the latency"


def _latency_grew(lower: _Point, higher: _Point) -> bool:
    old, new = lower.step.request_duration_seconds, higher.step.request_duration_seconds
    return bool(old and new and new.mean - old.mean > _NOISE_SECONDS + lower.latency_margin + higher.latency_margin)


def _is_strained(lower: _Point, higher: _Point) -> bool:
    """Tell whether the higher step is past the server's limit."""
    return (_fails(higher.step) and not _fails(lower.step)) or higher.step.backlog_grows or _waits_long(lower, higher)


def _gain(lower: _Point, higher: _Point) -> Literal["some", "none", "unclear"]:
    """Tell what the higher load adds to throughput."""
    ratio = higher.steady / lower.steady
    if not higher.step.concurrency:  # An open loop's throughput is what we send, until the server is strained.
        return "none" if ratio < _GROWTH and _is_strained(lower, higher) else "some"
    margin = ratio * (lower.margin + higher.margin)
    if ratio >= _GROWTH:
        return "some" if ratio - margin > 1 or not _latency_grew(lower, higher) else "unclear"
    halfway = (1 + (higher.step.level or 1) / (lower.step.level or 1)) / 2
    held_back = _latency_grew(lower, higher) and ratio + margin < halfway
    return "none" if held_back or _is_strained(lower, higher) else "unclear"


def _cause(lower: StepSummary, higher: StepSummary) -> str:
    """Say what changes at the higher step. Each sentence starts with a space."""
    moved = moved_most(lower, higher)
    sentences = f" At {higher.load} what grows is {moved}." if moved else ""
    if _fails(higher) and not missed_for_failures(higher):  # Otherwise the conclusion starts with that.
        sentences += f" At {higher.load}, {higher.requests.failed} requests fail."
    return sentences


def _is_higher(point: _Point, than: _Point) -> bool:
    return (point.step.level or 0) >= _HIGHER_LOAD * (than.step.level or 1)


def _limit(points: list[_Point]) -> str | None:
    for index, point in enumerate(points):
        higher = [later for later in points[index:] if _is_higher(later, point)]
        if not (higher and point.steady):
            continue
        cause = _cause(point.step, higher[0].step)
        if _fails(higher[0].step) and not _fails(point.step) and not any(later.steady for later in higher):
            between = f"between {point.step.load} and {higher[0].step.load}"
            # A server that hangs just before a step looks the same as one that is too slow for that step.
            doubt = _MAY_HAVE_HUNG if "timeout" in higher[-1].step.errors else ""
            return f"The server saturates {between}, after {point.text}.{cause}{doubt}"
        if all(_gain(point, later) == "none" for later in higher):
            return f"Throughput stops growing at {point.step.load}, at {point.text}.{cause}"
    for before, point in pairwise(points):
        if all(_is_strained(before, later) for later in points[points.index(point) :]):
            cause = _cause(before.step, point.step)
            return f"The server saturates between {before.step.load} and {point.step.load}, at {point.text}.{cause}"
    return None


def _outage(working: list[_Point], step: StepSummary, steps: list[StepSummary], tallies: Sequence[Tally]) -> str:
    reached = f"Throughput was {working[-1].text} at {working[-1].step.load}." if working else ""
    if step.doubt == "outage":  # The conclusion gives the step's own reason.
        return reached
    what = outage_in_words(step, failures_of_outage(step, tallies[step.step].course))
    recovered = any(later.requests.ok for later in steps if later.step > step.step)
    meaning = "though the server answered again later" if recovered else "so the server may have died or hung"
    advice = "Check it, and repeat the run to see whether that load is the cause."
    return f"At {step.load} {what}, {meaning}. {advice} {reached}".rstrip()


def saturation(steps: list[StepSummary], tallies: Sequence[Tally], think_time: float) -> Saturation:
    """The steps are in order of level, and at least one has a success. `think_time` is the mean for a request."""
    in_tokens = all(step.output_tokens_per_second for step in steps if step.requests.ok)
    every = [_point(step, tallies[step.step], in_tokens, think_time) for step in steps]
    # Our own lag makes no request fail, and a doubt about one step hides no outage in a later one.
    telling = [step for step in steps if step.doubt in (*_SHOWS_THE_SERVER, "client_limited", "outage")]
    outage = next((step for step in telling if failures_of_outage(step, tallies[step.step].course)), None)
    if len({step.level for step in steps}) == 1:
        if outage:
            return Saturation(_outage([], outage, steps, tallies))
        single = f"Throughput was {every[-1].text} at {steps[-1].load}"
        return Saturation(f"{single}; give several levels to see where it stops growing.")
    points = list(takewhile(lambda point: point.step.doubt in _SHOWS_THE_SERVER, every))
    working = list(takewhile(lambda point: not failures_of_outage(point.step, tallies[point.step.step].course), points))
    if limit := _limit(working):
        return Saturation(limit)
    if outage:
        return Saturation(_outage(working, outage, steps, tallies))
    if len(points) < len(every):
        reached = f"Throughput was {points[-1].text} at {points[-1].step.load}." if points else ""
        return Saturation(reached, blocked_by=every[len(points)].step)

    before, last = points[-2:]
    reached = f"Throughput reached {last.text} at {last.step.load}"
    if last.step.backlog_grows or _fails(last.step):
        if not (last.step.backlog_grows or {"overloaded", "timeout"} & last.step.errors.keys()):
            return Saturation(f"{reached}, but requests fail at lower loads too, so load may not be the cause.")
        return Saturation(f"{reached}, but the server is past its limit at every level; try lower loads.")
    if poor := _poor_return(before, last):
        between = f"between {before.step.load} and {last.step.load}"
        return Saturation(f"The server saturates {between}, at {last.text}: {poor}.")
    if not last.step.concurrency and last.step.doubt in ("short", "rising"):
        return Saturation(f"{reached}. Whether it can grow further is not known: {last.step.reason}.")
    if _latency_grew(before, last) and (not before.steady or _gain(before, last) != "some"):
        return Saturation(f"{reached}. Whether it still grows is lost in the noise; use longer steps, further apart.")
    growing = f"Throughput is still growing at {last.step.load}, at {last.text}"
    if last.step.verdict == "missed" and not last.step.needs_more_load:
        return Saturation(f"{growing}, but that load is already too much.")
    return Saturation(f"{growing}; try a higher load to find the limit.")
