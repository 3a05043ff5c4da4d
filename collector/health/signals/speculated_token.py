"""The time for a token on a server that speculates, where `traffic` times steps and so misses a fall in acceptance."""

from msgspec import structs

from collector.health.learning.learner import Measure, Signal
from collector.health.seen.features import TRAFFIC_PRIOR
from collector.health.seen.load import timed_gaps, total
from collector.health.seen.target import Event, Measured, Seen

# Acceptance follows what users ask for, so a third of the speed may go before that is a fault.
SIGNAL = Signal("speculated token", "speed", 35, TRAFFIC_PRIOR, tolerance=0.4)


def measure(step: Event, seen: Seen) -> Measure | None:
    if not isinstance(step, Measured) or step.learner.signal.name != "traffic":
        return None
    sample = step.measure.sample
    intervals = seen.load.between(sample.at - seen.pace.minute / 2, sample.at)
    if not (intervals and intervals[-1].after.counter("speculative_accepted_tokens")):
        return None
    steps, tokens = timed_gaps(intervals), total(intervals, "output_tokens")
    if not (steps and tokens):
        return None
    return step.measure._replace(sample=structs.replace(sample, seconds=sample.seconds * steps / tokens), key="")
