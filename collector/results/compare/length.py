"""Work out how long two steps must run to settle a comparison that noise has left open."""

import math
from typing import NamedTuple

from collector.results.compare.outcome import Difference
from collector.results.compare.sides import Side

# Requests in flight together are correlated, so a step with fewer rounds of requests than this cannot pass.
_FEWEST_ROUNDS = 4
_AIMED_ROUNDS, _AIMED_REQUESTS = 20, 100
_AIMED_MARGIN = 0.25  # This is a share of the limit. The rest is left for the drift between two runs.
_LEAST_GROWTH = 2
_ROUND_NUMBERS = (1, 1.5, 2, 3, 5, 10)


class Length(NamedTuple):
    seconds: float
    requests: int
    advice: str


def _rounds(side: Side) -> float:
    """Return how many requests the step had one after another."""
    latency = side.step.request_duration_seconds
    return min(side.step.elapsed_seconds / latency.mean, latency.count) if latency else 0


def is_too_short(side: Side) -> bool:
    return round(_rounds(side)) < _FEWEST_ROUNDS


def _growth_to_settle(difference: Difference) -> float:
    """A margin shrinks with the square root of the length."""
    if difference.low is None or difference.high is None or not difference.limit:
        return 1
    return ((difference.high - difference.low) / 2 / (_AIMED_MARGIN * difference.limit)) ** 2


def _rounded_up(value: float) -> int:
    power: int = 10 ** math.floor(math.log10(max(value, 1)))
    return next(math.ceil(power * factor) for factor in _ROUND_NUMBERS if power * factor >= value)


def needed_length(first: Side, second: Side, unsettled: list[Difference]) -> Length:
    """Both steps have a success. The shorter one has most of the noise, so it is the one that is scaled."""
    side = min(first, second, key=lambda each: each.step.requests.ok)
    step = side.step
    sent = step.requests.ok + step.requests.failed
    least = max(_LEAST_GROWTH, _AIMED_ROUNDS / _rounds(side), _AIMED_REQUESTS / step.requests.ok)
    growth = max([least, *map(_growth_to_settle, unsettled)])
    seconds, requests = growth * step.elapsed_seconds, _rounded_up(growth * sent)
    seconds = _rounded_up(seconds) if seconds <= 30 else 60 * _rounded_up(seconds / 60)
    duration = f"{seconds}s" if seconds < 60 else f"{seconds // 60}m"
    if step.replays_trace:
        how = f"about {requests} requests of the trace"
    elif side.run.manifest.steps[step.step].duration:
        how = f"a longer --duration, of about {duration}"
    else:
        how = f"more --requests, about {requests}, which take about {duration}"
    return Length(seconds, requests, f"Repeat both runs with {how}.")
