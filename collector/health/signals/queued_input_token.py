"""An encoder's time for each input token of all traffic, while it has a queue and so works without a pause."""

import math

from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Prior, Sample
from collector.health.seen.load import Interval, total
from collector.health.seen.target import Event, Seen

SIGNAL = Signal("queued input token", "speed", 46, Prior(means=(1.0,), deviations=(1.0,)), tolerance=0.2)

_FEWEST_REQUESTS = 20  # Tokens are counted a request at a time, so fewer would give a coarse rate.


def measure(event: Event, seen: Seen) -> Measure | None:
    if not isinstance(event, Interval) or seen.task == "generation":
        return None
    intervals = seen.load.between(event.end - seen.pace.minute, event.end)
    waiting = [min(each.load_before.waiting, each.load_after.waiting) for each in intervals]
    tokens, requests = total(intervals, "input_tokens"), sum(each.added_requests("ok") for each in intervals)
    if len(intervals) < 3 or min(waiting) <= 0 or tokens <= 0 or requests < _FEWEST_REQUESTS:
        return None
    # The cost of a token depends on the batch, so each size of request and depth of queue has its own baseline.
    key = f"{round(math.log2(tokens / requests))}, {round(math.log2(sum(waiting) / len(waiting)))}"
    return Measure(Sample(event.end, (1.0,), sum(each.seconds for each in intervals) / tokens), key)
