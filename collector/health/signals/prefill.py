"""The mean prefill, from a server that times its prefills."""

import math

from collector.data.snapshot import Histogram
from collector.health.learning.learner import Measure, Signal
from collector.health.seen.features import PREFILL_PRIOR, prompt_sample
from collector.health.seen.load import total, total_timings
from collector.health.seen.target import Event, Seen
from collector.health.seen.windows import MOST_PROMPT_NOISE, Window

_WORDS = "Prompts take about {ratio:.1f} times as long as usual for their size"
SIGNAL = Signal(
    "prefill", "first token", 70, PREFILL_PRIOR, tolerance=0.25, highest_vote=1, words=_WORDS, is_a_wait=False
)


def measure(window: Event, seen: Seen) -> Measure | None:
    if not isinstance(window, Window) or window.prompt_noise > MOST_PROMPT_NOISE:
        return None
    intervals = window.intervals
    timings = total_timings(intervals, "prefill_step")
    if "prefill_seconds" in intervals[-1].after.counters:
        # This counter adds up each request's own time, which includes the work for all others in the batch.
        intervals = [each for each in intervals if max(each.load_before.running, each.load_after.running) <= 1]
        prefills = sum(each.added("prefill_tokens") > 0 for each in intervals)
        timings = Histogram(prefills, total(intervals, "prefill_seconds"))
    sample = prompt_sample(intervals, timings, window.prompt_noise)
    if sample is None:
        return None
    return Measure(sample, allowance=seen.cache_allowance(sample.at) + math.log(seen.learners.slowdown(sample.at)))
