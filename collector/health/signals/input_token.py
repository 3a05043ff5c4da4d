"""An encoder's time for each input token of a probe that ran alone.

A probe that shares a batch takes as long as the whole batch, which may hold hundreds of times its tokens. So only the
quickest of the last probes counts, and none does while the server is mostly busy.
"""

import math

from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Prior, Sample
from collector.health.seen.load import total_timings
from collector.health.seen.probes import PlacedProbe
from collector.health.seen.target import Event, Seen

SIGNAL = Signal("input token", "speed", 45, Prior(means=(1.0,), deviations=(1.0,)), tolerance=0.2)

_JITTER_SECONDS = 0.002  # A probe may take a few milliseconds in all, and a server may count in whole ones.
_CHANCE_OF_NONE_ALONE = 1e-5
_LEAST_BUSY, _MOST_BUSY = 0.1, 0.6  # These take the quickest of 5 and of 23 probes.
_BUSY_WITHOUT_METRICS = 0.3


def _busy_share(at: float, seen: Seen) -> float:
    """Return the mean number of others' open requests, which is at least the share of the time that they fill."""
    intervals = seen.load.between(at - seen.pace.minute, at)
    if not intervals:
        return _BUSY_WITHOUT_METRICS
    by_gauges = sum(each.after.open_requests for each in intervals) / len(intervals)
    by_durations = total_timings(intervals, "request_duration").sum / sum(each.seconds for each in intervals)
    return max(by_gauges, by_durations) - seen.probes.busy_share()


def measure(probe: Event, seen: Seen) -> Measure | None:
    if not isinstance(probe, PlacedProbe) or not (probe.record.task and probe.record.input_tokens):
        return None
    if (busy := _busy_share(probe.at, seen)) > _MOST_BUSY:
        return None
    count = math.ceil(math.log(_CHANCE_OF_NONE_ALONE, max(busy, _LEAST_BUSY)))
    seconds = seen.probes.quickest_reading(probe.name, count)
    allowance = math.log1p(_JITTER_SECONDS / (seconds * probe.record.input_tokens))
    # A probe that has been set to another size or number of inputs starts a baseline of its own.
    key = f"{probe.name}, {probe.record.inputs} inputs, {round(math.log2(probe.record.input_tokens))}"
    return Measure(Sample(probe.at, (1.0,), seconds), key, allowance)
