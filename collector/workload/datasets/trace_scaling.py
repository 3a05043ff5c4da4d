"""Scale a trace's traffic down or up, over the same time and with the same bursts.

Scaling down keeps the requests that a round-robin balancer would give one replica.
Scaling up adds users, who arrive at random at the rate that the trace had at each moment.
A faster replay would not do: it shortens each burst until a queue can absorb it.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from collector.data.traffic import Traffic, busiest_start
from collector.data.work import work_of
from collector.workload.datasets.trace import TracedRequest

_CELLS = 2000
_COST_OF_A_CHANGE = 6.0  # A steady rate is wrongly split in about one trace of twenty (Scargle and others, 2013).
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_SHORTEST_SECONDS = 1.0


def _length(due: Sequence[float]) -> float:
    """Return the trace's length in seconds, with a mean gap added after the last request."""
    return max(due[-1] * len(due) / max(len(due) - 1, 1), _SHORTEST_SECONDS)


def busiest_stretch(trace: Sequence[TracedRequest], due: Sequence[float], seconds: float) -> list[TracedRequest]:
    """Each request's time becomes seconds from the start of the stretch."""
    times = np.fromiter(due, float)
    work = np.fromiter((work_of(each.input_tokens - each.cached_tokens, each.output_tokens) for each in trace), float)
    start = busiest_start(times, work, seconds)
    first, last = np.searchsorted(times, (start, start + seconds))
    return [structs.replace(trace[row], time=float(times[row] - start)) for row in range(first, last)]


def traffic_of(trace: Sequence[TracedRequest], due: Sequence[float], seconds: float) -> Traffic:
    return Traffic(
        seconds=_length(due),
        output_tokens=sum(each.output_tokens for each in trace),
        peak_seconds=min(seconds, _length(due)),
        peak_requests=len(busiest_stretch(trace, due, seconds)),
    )


def _steady_spans(times: NDArray[np.float64], seconds: float) -> list[tuple[float, float]]:
    """Split the time wherever the rate changed by more than chance. The method is known as Bayesian blocks."""
    edges = np.linspace(0, seconds, _CELLS + 1)
    arrived = np.searchsorted(times, edges)
    fits, starts = np.zeros(_CELLS + 1), np.zeros(_CELLS + 1, dtype=int)
    for end in range(1, _CELLS + 1):
        counts = arrived[end] - arrived[:end]
        fit = fits[:end] + counts * np.log(np.maximum(counts, 1) / (edges[end] - edges[:end])) - _COST_OF_A_CHANGE
        starts[end], fits[end] = fit.argmax(), fit.max()
    spans, end = [], _CELLS
    while end:
        spans.append((float(edges[starts[end]]), float(edges[end])))
        end = int(starts[end])
    return spans[::-1]


def _share_of(requests: Sequence[TracedRequest], share: float, turn: float) -> list[TracedRequest]:
    """`turn` lies between 0 and 1, and says which of the replicas this one is."""
    return [each for row, each in enumerate(requests) if int((row + 1) * share + turn) > int(row * share + turn)]


def scaled(stretch: list[TracedRequest], seconds: float, scale: float, batch: int) -> list[TracedRequest]:
    """Each batch gives another sample. No seed goes into it, so two runs that are compared get the same one."""
    turn = (0.5 + batch * _GOLDEN_RATIO) % 1
    if scale <= 1:
        return _share_of(stretch, scale, turn) or stretch[:1]
    times, rng = np.array([each.time for each in stretch]), np.random.default_rng(batch)
    spans, requests = _steady_spans(times, seconds), list(stretch)
    for copy in range(1, math.ceil(scale)):
        others: list[TracedRequest] = []
        for span in spans:
            first, last = np.searchsorted(times, span)
            # Without the roll, all the copies of one long prompt would come at about the same time.
            rows = np.roll(np.arange(first, last), rng.integers(max(last - first, 1)))
            for row, time in zip(rows.tolist(), np.sort(rng.uniform(*span, len(rows))).tolist(), strict=True):
                own_blocks = tuple(f"{block}/{copy}" for block in stretch[row].hash_ids)
                others.append(structs.replace(stretch[row], time=time, hash_ids=own_blocks))
        requests += _share_of(others, min(scale - copy, 1), turn)
    return sorted(requests, key=lambda each: each.time)
