"""Work out 95% confidence intervals for the difference between two runs.

Requests that run together share batches and queues, so they are not independent.
Each run is therefore cut into consecutive blocks, and the blocks' means are the samples.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

_BLOCKS = 10
_FEWEST_SAMPLES = 4  # A quantile needs this many beyond it, so a P99 needs 400 requests.
_FEWEST_CLUSTERS = 3
_Z_95 = 1.96
# These are Student's two-sided 95% critical values, for 1 to 18 degrees of freedom.
_T_95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14, 2.13, 2.12, 2.11, 2.10)


class Interval(NamedTuple):
    """These are the bounds of the second run's value minus the first's."""

    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def margin(self) -> float:
        return (self.high - self.low) / 2


def _critical_t(freedom: float) -> float:
    row = min(max(int(freedom), 1), len(_T_95))
    return _T_95[row - 1]


def block_rates(work: ArrayLike, starts: ArrayLike, durations: ArrayLike, seconds: float) -> NDArray[np.float64]:
    """Return the throughput in equal spans of a step. Each request's work is spread evenly over its duration."""
    edges = np.linspace(0, seconds, _BLOCKS + 1)
    done = [np.sum(work * np.clip((edge - starts) / durations, 0, 1)) for edge in edges]
    return np.diff(done) / float(edges[1])


def variance_of_mean(values: ArrayLike) -> tuple[float, int]:
    """Return the variance and its degrees of freedom."""
    data = np.asarray(values)
    blocks = [block.mean() for block in np.array_split(data, min(_BLOCKS, len(data)))]
    return float(np.var(blocks, ddof=1)) / len(blocks), len(blocks) - 1


def of_means(first: Sequence[float], second: Sequence[float]) -> Interval | None:
    """Return Welch's t interval."""
    if min(len(first), len(second)) < _FEWEST_SAMPLES:
        return None
    a, freedom_a = variance_of_mean(first)
    b, freedom_b = variance_of_mean(second)
    spread = a * a / freedom_a + b * b / freedom_b
    freedom = (a + b) ** 2 / spread if spread else 1
    margin = _critical_t(freedom) * math.sqrt(a + b)
    difference = float(np.mean(second) - np.mean(first))
    return Interval(difference - margin, difference + margin)


def of_paired_blocks(first: ArrayLike, second: ArrayLike, medians: bool = False) -> Interval | None:
    """Return a t interval from the differences between matching blocks' means. The values are in order of time.

    What both runs share, such as a slow first round or a trace's bursts, is then no noise.
    """
    runs = np.asarray(first), np.asarray(second)
    count = min(_BLOCKS, *map(len, runs))
    if count < _FEWEST_SAMPLES:
        return None
    a, b = (
        np.array([np.median(block) if medians else block.mean() for block in np.array_split(run, count)])
        for run in runs
    )
    margin = _critical_t(count - 1) * float(np.std(b - a, ddof=1)) / math.sqrt(count)
    difference = float(np.mean(b - a) if medians else runs[1].mean() - runs[0].mean())
    return Interval(difference - margin, difference + margin)


def _quantile_bounds(values: Sequence[float], quantile: float) -> tuple[float, float] | None:
    """Bound a quantile by order statistics, more widely if the slow requests come in clusters.

    One or two clusters prove nothing, so they give no bounds.
    """
    data = np.asarray(values)
    if len(data) * (1 - quantile) < _FEWEST_SAMPLES:
        return None
    slow = data >= np.quantile(data, quantile)
    if sum(block.any() for block in np.array_split(slow, _BLOCKS)) < _FEWEST_CLUSTERS:
        return None
    variance, freedom = variance_of_mean(slow)
    margin = max(_critical_t(freedom) * math.sqrt(variance), _Z_95 * math.sqrt(quantile * (1 - quantile) / len(data)))
    low, high = np.quantile(data, [max(quantile - margin, 0), min(quantile + margin, 1)])
    return float(low), float(high)


def of_quantiles(first: Sequence[float], second: Sequence[float], quantile: float) -> Interval | None:
    a, b = _quantile_bounds(first, quantile), _quantile_bounds(second, quantile)
    return Interval(b[0] - a[1], b[1] - a[0]) if a and b else None


def wilson(share: float, samples: float, z: float = _Z_95) -> tuple[float, float]:
    """Return the lower and the upper bound of Wilson's interval."""
    spread = z * z / samples
    centre = (share + spread / 2) / (1 + spread)
    margin = math.sqrt(spread * share * (1 - share) + spread * spread / 4) / (1 + spread)
    return centre - margin, centre + margin


def of_shares(first: tuple[int, int], second: tuple[int, int]) -> Interval | None:
    """Return Newcombe's interval. Each argument is a count and its total."""
    if min(first[1], second[1]) < _FEWEST_SAMPLES:
        return None
    a, b = first[0] / first[1], second[0] / second[1]
    (low_a, high_a), (low_b, high_b) = wilson(a, first[1]), wilson(b, second[1])
    return Interval(b - a - math.hypot(b - low_b, high_a - a), b - a + math.hypot(high_b - b, a - low_a))
