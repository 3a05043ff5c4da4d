"""How much slower all traffic is than its decode steps account for, which is the time that prompts hold streams up.

This shows a slow prefill on a server that does not time its prefills, and a probe's short prompt would not.
"""

import math

from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Prior, Sample
from collector.health.seen.target import Event, Measured, Seen

_PRIOR = Prior(means=(1.0,), deviations=(1.0,))
_WORDS = "Prompts take longer than usual for their size, and make streams {ratio:.2f} times as slow"
SIGNAL = Signal("interruptions", "first token", 80, _PRIOR, tolerance=0.02, words=_WORDS, is_a_wait=False)

_LEAST_PREFILL_PART = 0.05  # A window with fewer prompts than this says nothing about prefill.
_TOLERATED_PREFILL = 0.3
_SLOWEST_LIKELY_PREFILL = 5.0  # If prefill would have to be slower than this, something else interrupts the streams.
_PAUSES_THAT_EXPLAIN = 2


def measure(traffic: Event, seen: Seen) -> Measure | None:
    if not isinstance(traffic, Measured) or traffic.learner.signal.name != "traffic" or traffic.comparison is None:
        return None
    if traffic.measure.key:  # Under speculation a probe's step follows its own text, and not that of the users.
        return None
    comparison, sample = traffic.comparison, traffic.comparison.sample
    steps = [each for each in seen.learners.telling("speed") if each.signal.rank < traffic.learner.signal.rank]
    step_ratios = [ratio for each in steps if (ratio := each.highest_ratio(sample.at))]
    is_timed = any(each.signal.name == "prefill" and each.is_judging(sample.at) for each in seen.learners)
    if is_timed or not step_ratios or math.log(step_ratios[0]) > steps[0].signal.tolerance:
        return None
    prefill_part = seen.prompt_costs.likely_part(sample)
    if prefill_part < _LEAST_PREFILL_PART or not traffic.learner.baseline.ready:
        return None
    ratio = max(comparison.ratio / max(step_ratios[0], 1.0), 1.0)
    is_prefill = ratio - 1 <= (_SLOWEST_LIKELY_PREFILL - 1) * prefill_part
    trust = float(is_prefill and len(seen.pauses.recent(sample.at)) < _PAUSES_THAT_EXPLAIN)
    noise = math.hypot(sample.noise, comparison.expected.noise)
    allowance = max(comparison.expected.doubt, _TOLERATED_PREFILL * prefill_part) + traffic.measure.allowance
    return Measure(Sample(sample.at, (1.0,), ratio, noise, trust), allowance=allowance)
