"""Say how far a figure of one step could be from the truth. Each bound holds with 95% confidence.

Requests that run together share batches and queues. So a step is cut into consecutive blocks, which are the samples.
"""

import math
from typing import NamedTuple

import numpy as np

from collector.results.course import Column, Course

_BLOCKS = 10
_Z = 1.645
_T = (6.31, 2.92, 2.35, 2.13, 2.02, 1.94, 1.89, 1.86, 1.83)  # These are Student's, for 1 to 9 degrees of freedom.


class Bounds(NamedTuple):
    low: float
    high: float


def _block_means(values: Column) -> Column:
    return np.array([block.mean() for block in np.array_split(values, min(_BLOCKS, len(values)))])


def margin_of_mean(values: Column) -> float:
    """A single value shows no noise."""
    if len(values) < 2:
        return 0.0
    blocks = _block_means(values)
    return _T[len(blocks) - 2] * float(np.std(blocks, ddof=1)) / math.sqrt(len(blocks))


def bounds_of_share(hits: Column, in_clusters: bool) -> Bounds:
    """Return Wilson's bounds for the share of ones. Hits that come `in_clusters` count as fewer samples."""
    share, samples = float(hits.mean()), float(len(hits))
    if in_clusters and 0 < share < 1:
        blocks = _block_means(hits)
        variance = float(np.var(blocks, ddof=1)) / len(blocks)
        samples = min(samples, share * (1 - share) / variance) if variance else samples
    spread = _Z * _Z / samples
    centre = (share + spread / 2) / (1 + spread)
    margin = math.sqrt(spread * share * (1 - share) + spread * spread / 4) / (1 + spread)
    return Bounds(centre - margin, centre + margin)


def margin_of_throughput(course: Course) -> float:
    """Return the margin in tokens a second. Each request's tokens are spread evenly over its duration."""
    counted = ~np.isnan(course.column("throughput_tokens"))
    tokens, end, latency = (course.column(name)[counted] for name in ("throughput_tokens", "end", "latency"))
    edges = np.linspace(0, end.max(), _BLOCKS + 1)
    generated = [(tokens * np.clip(1 - (end - edge) / latency, 0, 1)).sum() for edge in edges]
    return margin_of_mean(np.diff(generated) / edges[1])


def relative_margin_of_pace(course: Course) -> float:
    """Return the margin of the latency for each output token, as a share of it. Lengths that vary are no noise."""
    latency, tokens = course.known("latency"), course.known("tokens")
    explained = tokens * latency.sum() / tokens.sum() if len(tokens) == len(latency) and tokens.any() else 0
    return margin_of_mean(latency - explained) / float(latency.mean())
