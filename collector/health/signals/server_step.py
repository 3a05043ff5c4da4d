"""The mean decode step, from a server that times its steps."""

from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Sample
from collector.health.seen.features import STEP_PRIOR, mean_step_load
from collector.health.seen.load import total, total_timings
from collector.health.seen.target import Event, Seen
from collector.health.seen.windows import Window

SIGNAL = Signal("server step", "speed", 20, STEP_PRIOR, tolerance=0.1, noise_persists=False)

_FEWEST_STEPS = 5


def measure(window: Event, seen: Seen) -> Measure | None:
    if not isinstance(window, Window):
        return None
    intervals, at = window.intervals, window.intervals[-1].end
    steps = total_timings(intervals, "decode_step")
    if steps.count < _FEWEST_STEPS or steps.sum <= 0:
        return None
    batch, context = mean_step_load(intervals, [each.added_timings("decode_step").count for each in intervals])
    if intervals[-1].after.live:  # The tokens of each step give its batch exactly. Each prefill has made one of them.
        batch = (total(intervals, "output_tokens") - sum(each.started for each in intervals)) / steps.count
    sample = Sample(at, seen.step_features(at, batch, context), steps.sum / steps.count)
    return Measure(sample, allowance=seen.cache_allowance(sample.at))
