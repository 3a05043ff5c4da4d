"""Users' first token by the whole size of their prompts. The other signals allow for a prefix cache that has failed."""

import math

from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Sample
from collector.health.seen.features import PREFILL_PRIOR, prompt_features
from collector.health.seen.figures import hits_collapsed
from collector.health.seen.load import total, total_timings
from collector.health.seen.target import Event, Seen
from collector.health.seen.windows import Window

_WORDS = "Without the queue, users' first tokens take {actual} where {usual} is usual for prompts of that size"
SIGNAL = Signal("cached first token", "first token", 65, PREFILL_PRIOR, tolerance=0.9, least_excess=0.3, words=_WORDS)

_MOST_QUEUE_SHARE = 0.5  # The queue is timed for other requests than the first tokens, so it is only roughly known.


def measure(window: Event, seen: Seen) -> Measure | None:
    """Hits vary with the traffic, so this judges only from when they collapse."""
    if not isinstance(window, Window) or not window.intervals[-1].after.counter("cache_hit_tokens"):
        return None
    intervals, at = window.intervals, window.intervals[-1].end
    first, queue = total_timings(intervals, "time_to_first_token"), total_timings(intervals, "queue")
    tokens, wait = total(intervals, "input_tokens"), queue.sum / queue.count if queue.count else 0.0
    if first.count < 1 or tokens <= 0 or wait >= _MOST_QUEUE_SHARE * first.sum / first.count:
        return None
    sizes = (size / first.count / 1000 for size in prompt_features(tokens, first.count))
    sample = Sample(at, (1.0, *sizes), first.sum / first.count - wait)
    learner = seen.learners.find(SIGNAL.name, "")
    evidence = learner.evidence if learner and learner.evidence.score else None
    since = min(evidence.since - window.wanted_seconds, at) if evidence else intervals[0].start
    if (evidence and evidence.is_open) or hits_collapsed(seen.trends, since, at):
        return Measure(sample, allowance=seen.cache_allowance(at) + math.log(seen.learners.slowdown(at)))
    return Measure(sample, use="clear" if evidence else "learn")
