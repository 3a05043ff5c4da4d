"""A probe's decode step while the load is not known. It is also learned while it is, to take over when metrics fail."""

from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Prior, Sample
from collector.health.seen import streams
from collector.health.seen.probes import PlacedProbe
from collector.health.seen.target import Event, Seen

# The load can explain nothing here, and so more has to be tolerated.
SIGNAL = Signal("step without load", "speed", 40, Prior(means=(1.0,), deviations=(1.0,)), tolerance=0.29)

_TRUST = 0.7
_TRUST_AFTER_A_WAIT = 0.1
_STEPS_TO_A_FIRST_TOKEN = 4
_GROUP_ALLOWANCE = 0.7  # The step of a server that groups its tokens includes prefills, which can double it.


def measure(probe: Event, seen: Seen) -> Measure | None:
    if timeout := seen.timeout_for(SIGNAL, probe):
        return timeout
    if not isinstance(probe, PlacedProbe) or probe.step is None:
        return None
    if probe.load:
        return Measure(Sample(probe.at, (1.0,), probe.step), probe.name, use="learn")
    # A slower server is as much slower to the first token. A longer wait shows that other prompts came first.
    has_waited = (probe.record.ttft_seconds or 0) - probe.path > _STEPS_TO_A_FIRST_TOKEN * probe.step
    is_exposed = has_waited and not streams.has_uneven_gaps(probe.record, probe.step)
    sample = Sample(probe.at, (1.0,), probe.step, trust=_TRUST_AFTER_A_WAIT if is_exposed else _TRUST)
    return Measure(sample, probe.name, _GROUP_ALLOWANCE if probe.record.grouped_by_server else 0.0)
