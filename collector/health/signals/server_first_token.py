"""The mean first token of all traffic, from a server that times it, while its queue is no large part of that."""

import math

from collector.health.learning.learner import Measure, Signal
from collector.health.seen.features import PREFILL_PRIOR, prompt_sample
from collector.health.seen.load import total_timings
from collector.health.seen.target import Event, Seen
from collector.health.seen.windows import MOST_PROMPT_NOISE, Window

SIGNAL = Signal("server first token", "first token", 60, PREFILL_PRIOR, tolerance=0.4, least_excess=0.1)

_MOST_QUEUE_SHARE = 0.25


def measure(window: Event, seen: Seen) -> Measure | None:
    if not isinstance(window, Window) or window.prompt_noise > MOST_PROMPT_NOISE:
        return None
    intervals = window.intervals
    sample = prompt_sample(intervals, total_timings(intervals, "time_to_first_token"), window.prompt_noise)
    queue = total_timings(intervals, "queue")
    if sample is None or not queue.count or any(each.load_after.waiting for each in intervals):
        return None
    if queue.sum / queue.count >= _MOST_QUEUE_SHARE * sample.seconds:
        return None
    return Measure(sample, allowance=seen.cache_allowance(sample.at) + math.log(seen.learners.slowdown(sample.at)))
