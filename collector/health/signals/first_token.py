"""A probe's first token, less its time in the queue and on the path."""

import math

from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Sample
from collector.health.seen import streams
from collector.health.seen.features import STEP_PRIOR, step_features
from collector.health.seen.probes import PlacedProbe
from collector.health.seen.target import Event, Seen

SIGNAL = Signal("first token", "first token", 50, STEP_PRIOR, tolerance=0.7, least_excess=0.15)

_SHORT_PROMPT = 64
_TRUST_WITHOUT_LOAD = 0.7
_LEAST_REMAINDER = 0.25  # If the queue and the path leave a smaller share than this, it is too rough to learn.


def measure(probe: Event, seen: Seen) -> Measure | None:
    if not isinstance(probe, PlacedProbe) or probe.queue is None:
        return None
    record = probe.record
    if record.ttft_seconds is None or streams.is_buffered(record):
        return None
    if probe.load:  # Other requests' prompts may have come first.
        features = seen.step_features(probe.at, probe.load.running, probe.load.context)
        trust = max((1 - seen.prefill_share(probe.at)) ** 2, 0.01)
    else:
        features, trust = step_features(1, 0), _TRUST_WITHOUT_LOAD
    among_others = not probe.load and seen.probes.has_met_others(probe.at)
    first_token = seen.probes.soonest_first_token(probe.name) if among_others else record.ttft_seconds
    seconds = first_token - probe.queue - probe.path
    # A probe whose prompt has been set to another size starts a baseline of its own.
    key = f"{probe.name}, {round(math.log2(max(record.input_tokens or 0, _SHORT_PROMPT)))}"
    sample = Sample(probe.at, features, seconds, trust=trust)
    if seconds <= _LEAST_REMAINDER * first_token:
        return Measure(sample, key, use="clear")
    return Measure(sample, key, allowance=math.log(seen.learners.slowdown(probe.at)))
