"""Tell whether an open loop reached a steady state. Its backlog is the requests that were due and had not ended.

At a rate, the backlog grows if requests got slower and it rose by more than chance, with time to level off.
On a trace, it grows if even the quick ones among the last requests are far behind. A step then misses.
"""

import math
from typing import Literal

import numpy as np

from collector.results.course import Column, Course
from collector.results.verdicts.noise import margin_of_mean

# A backlog that is "rising" may still level off. One that "grows" has risen too far, and for too long, for that.
Trend = Literal["steady", "short", "rising", "grows"]

_FIRST_REQUESTS = 10  # These meet an empty server, so their latency is the time that a request needs.
_LEAST_LATENCIES = 2  # An empty server takes one latency to fill, and a trend shows only after that.
_LATENCIES_TO_LEVEL_OFF = 6
_SAMPLES = 64
_BETWEEN_QUARTERS = 0.75  # The middles of the first and the last quarter are this share of the time apart.
_FEWEST_IN_A_QUARTER = 3
_NOISE_SECONDS, _NOISE_SHARE = 0.05, 0.1  # A slowdown counts only beyond both this time and this share of the latency.
_FALLING_BEHIND_SHARE = 0.005  # Requests wait this many seconds longer with each second.
_SIGMAS = 2  # A rise is beyond chance if it is this many times the square root of the count.
# A backlog must rise by these shares of the arrivals, from the step's second quarter to its end.
_RISING_SHARE, _GROWING_SHARE = 0.03, 0.05
_LAST_SHARE_OF_TRACE = 0.05


def unloaded_latency(course: Course) -> float:
    return float(np.median(course.known("latency")[:_FIRST_REQUESTS]))


def _delays(course: Course) -> Column:
    """Return each request's latency, less the time that its reply would take at the step's best pace."""
    latency, tokens = course.column("latency_from_due"), course.column("tokens")
    pace = course.column("latency") / np.maximum(tokens, 1)
    return latency if np.isnan(pace).all() else latency - tokens * np.nanmin(pace)


def _clear_increase(values: Column, due: Column, start: float, end: float) -> float:
    """Return a lower bound on how much the values grew, from the first quarter of that time to the last."""
    quarter, known = (end - start) / 4, ~np.isnan(values)
    first, last = (values[known & (due >= since) & (due < since + quarter)] for since in (start, end - quarter))
    if min(len(first), len(last)) < _FEWEST_IN_A_QUARTER:
        return 0
    return float(last.mean() - first.mean()) - math.hypot(margin_of_mean(first), margin_of_mean(last))


def trend_at_rate(course: Course, span: float, ramp: float) -> Trend:
    """Requests arrived for `span` seconds. Conversations take `ramp` seconds more to reach their full rate."""
    unloaded = unloaded_latency(course)
    filled = unloaded + ramp
    if span < _LEAST_LATENCIES * filled:
        return "short"
    start, due = max(filled, span / 4), course.column("due")
    times = np.linspace(start, span, _SAMPLES)
    arrived = np.searchsorted(due, times)
    arrivals = int(arrived[-1] - arrived[0])
    backlog = arrived - np.searchsorted(np.sort(course.column("end")), times)
    first, *_, last = (float(quarter.mean()) for quarter in np.split(backlog, 4))
    rise = (last - first) / _BETWEEN_QUARTERS
    slowdown = max(
        _clear_increase(each, due, start, span) for each in (course.column("ttft_from_due"), _delays(course))
    )
    slows = slowdown > max(_NOISE_SECONDS, _NOISE_SHARE * unloaded)

    # Just below a server's limit, its queue wanders like a random walk.
    beyond_chance = rise > max(_SIGMAS * math.sqrt(arrivals), _GROWING_SHARE * arrivals)
    had_time = span >= _LATENCIES_TO_LEVEL_OFF * filled
    if slows and beyond_chance and had_time:
        return "grows"
    # Even on a server without a limit, the number in flight varies like a Poisson count.
    sigmas = _SIGMAS if slows else 2 * _SIGMAS
    fills = rise > max(sigmas * math.sqrt(2 * first + 1), _RISING_SHARE * arrivals)
    falls_behind = slows and slowdown > _FALLING_BEHIND_SHARE * _BETWEEN_QUARTERS * (span - start)
    return "rising" if fills or falls_behind else "steady"


def trend_of_trace(course: Course, span: float, speed: float) -> Trend:
    """A trace has its own ups and downs, so the question is whether the server had fallen behind at its end."""
    unloaded = unloaded_latency(course)
    if speed > 1 and span < _LEAST_LATENCIES * unloaded:  # It has been squeezed into one burst.
        return "short"
    latencies = course.known("latency_from_due")
    if len(latencies) < 2 * _FIRST_REQUESTS:  # Its last requests would be among its first.
        return "steady"
    count = max(round(_LAST_SHARE_OF_TRACE * len(latencies)), _FIRST_REQUESTS)
    # The quickest of the last requests are used, because a long answer is slow without any waiting.
    behind = np.percentile(latencies[-count:], 10) - unloaded
    return "grows" if behind > max(_LEAST_LATENCIES * unloaded, _GROWING_SHARE * span) else "steady"
