"""An encoder's time for each input token of a probe, at the load that its other requests make."""

import math

from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Prior, Sample
from collector.health.seen.load import total
from collector.health.seen.probes import PlacedProbe
from collector.health.seen.target import Event, Seen

# The time is a constant, plus something for each open request, and for each 10,000 input tokens a second.
_PRIOR = Prior(means=(0.8, 0.05, 0.1), deviations=(1.0, 2.0, 5.0))
SIGNAL = Signal("input token", "speed", 45, _PRIOR, tolerance=0.2)

_JITTER_SECONDS = 0.002  # A probe may take a few milliseconds in all, and a server may count in whole ones.
_ALLOWANCE_WITHOUT_LOAD = 0.15


def measure(probe: Event, seen: Seen) -> Measure | None:
    if not isinstance(probe, PlacedProbe) or not (probe.record.task and probe.record.input_tokens):
        return None
    seconds = seen.probes.quickest_reading(probe.name)
    # Requests are far shorter than the time between scrapes, so only a mean over many shows the load.
    intervals = seen.load.between(probe.at - seen.pace.minute, probe.at)
    if not intervals:
        features, allowance = (1.0, 0.0, 0.0), _ALLOWANCE_WITHOUT_LOAD
    else:
        open_requests = sum(each.load_after.running + each.load_after.waiting for each in intervals) / len(intervals)
        tokens_a_second = total(intervals, "input_tokens") / sum(each.seconds for each in intervals)
        features, allowance = (1.0, open_requests, max(tokens_a_second, 0) / 10_000), 0.0
    allowance += math.log1p(_JITTER_SECONDS / (seconds * probe.record.input_tokens))
    # A probe that has been set to another size or number of inputs starts a baseline of its own.
    key = f"{probe.name}, {probe.record.inputs} inputs, {round(math.log2(probe.record.input_tokens))}"
    return Measure(Sample(probe.at, features, seconds), key, allowance)
