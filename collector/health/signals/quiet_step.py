"""The decode step between two scrapes in which no request came or went, from the server's count of tokens.

Long replies leave many such intervals. They are exact where long prompts make all other times from counters rough.
"""

from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Sample
from collector.health.seen.features import STEP_PRIOR
from collector.health.seen.load import Interval, speculates
from collector.health.seen.target import Event, Seen
from collector.health.seen.windows import FEWEST_TOKENS

SIGNAL = Signal("quiet step", "speed", 25, STEP_PRIOR, tolerance=0.1)

_CACHE_GROWTH_MARGIN = 5  # The cache's size in tokens is known only roughly, and prefill fills it far faster still.


def measure(interval: Event, seen: Seen) -> Measure | None:
    if not isinstance(interval, Interval) or not interval.after.live or not interval.prompt_tokens:
        return None
    before, after, tokens = interval.load_before, interval.load_after, interval.added("output_tokens")
    if interval.started or interval.prefill_tokens or not 0 < before.running == after.running:
        return None
    if tokens < FEWEST_TOKENS or speculates([interval]) or "kv_cache_usage_ratio" not in interval.after.gauges:
        return None
    # A long prompt is counted only when it is done. Until then it shows as a cache that fills faster than by decoding.
    growth_by_decoding = after.context * tokens / (after.running * interval.prompt_tokens)
    if not 0 <= after.context - before.context <= _CACHE_GROWTH_MARGIN * growth_by_decoding:
        return None
    features = seen.step_features(interval.end, after.running, (before.context + after.context) / 2)
    sample = Sample(interval.end, features, interval.seconds * after.running / tokens)
    return Measure(sample, allowance=seen.cache_allowance(sample.at))
