"""Say how far a figure of one step could be from the truth. Each bound holds with 95% confidence.

Requests that run together share batches and queues. So a step is cut into consecutive blocks, which are the samples.
"""

import math

import numpy as np

from collector.results.course import Column, Course
from collector.results.intervals import block_rates, variance_of_mean, wilson

_Z = 1.645
_T = (6.31, 2.92, 2.35, 2.13, 2.02, 1.94, 1.89, 1.86, 1.83)  # These are Student's, for 1 to 9 degrees of freedom.


def margin_of_mean(values: Column) -> float:
    """A single value shows no noise."""
    if len(values) < 2:
        return 0.0
    variance, freedom = variance_of_mean(values)
    return _T[freedom - 1] * math.sqrt(variance)


def bounds_of_share(hits: Column, in_clusters: bool) -> tuple[float, float]:
    """Return Wilson's bounds for the share of ones. Hits that come `in_clusters` count as fewer samples."""
    share, samples = float(hits.mean()), float(len(hits))
    if in_clusters and 0 < share < 1 and (variance := variance_of_mean(hits)[0]):
        samples = min(samples, share * (1 - share) / variance)
    return wilson(share, samples, _Z)


def margin_of_throughput(course: Course) -> float:
    """Return the margin in tokens a second. Those are output tokens, or an encoder's input tokens."""
    counted = ~np.isnan(course.column("throughput_tokens"))
    tokens, end, latency = (course.column(name)[counted] for name in ("throughput_tokens", "end", "latency"))
    return margin_of_mean(block_rates(tokens, end - latency, latency, end.max()))


def relative_margin_of_pace(course: Course) -> float:
    """Return the margin of the latency for each output token, as a share of it. Lengths that vary are no noise."""
    latency, tokens = course.known("latency"), course.known("tokens")
    explained = tokens * latency.sum() / tokens.sum() if len(tokens) == len(latency) and tokens.any() else 0
    return margin_of_mean(latency - explained) / float(latency.mean())
