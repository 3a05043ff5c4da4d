"""The features that describe a load, and what each is likely to cost before anything has been learned."""

from collections.abc import Sequence

from collector.data.snapshot import Histogram
from collector.health.learning.regression import Prior, Sample
from collector.health.seen.load import Interval

_LONG_PROMPT = 50_000  # At about this length, attention doubles what a prompt token costs.
_LONG_CONTEXT = 10_000  # One context of this length made a step half as long again on a B200.

# A decode step costs a constant, plus something for each further request, for sharing at all, for the whole context,
# and for the longest one. A further request costs a GPU next to nothing, and may cost a CPU as much as the first.
STEP_PRIOR = Prior(means=(0.8, 0.005, 0.0, 1.0, 0.05), deviations=(1.0, 1.0, 0.12, 3.0, 0.5))
STEP_FEATURES = len(STEP_PRIOR.means)
# The time for a token of all traffic is a step, plus the prefills that hold its stream up.
TRAFFIC_PRIOR = Prior(means=(*STEP_PRIOR.means, 0.005, 0.005), deviations=(*STEP_PRIOR.deviations, 0.1, 0.02))
# A prefill costs a constant, plus something for each token, and for the attention among them.
PREFILL_PRIOR = Prior(means=(0.2, 0.5, 0.5), deviations=(1.0, 10.0, 10.0))


def step_features(batch: float, context: float, longest_context_tokens: float = 0.0) -> tuple[float, ...]:
    batch = max(batch, 1.0)
    return 1.0, batch - 1, 1 - 1 / batch, context, longest_context_tokens / _LONG_CONTEXT


def mean_step_load(intervals: Sequence[Interval], weights: Sequence[float]) -> tuple[float, float]:
    """Return the batch and the context that the tokens of these intervals met."""
    if sum(weights) <= 0:
        weights = [1.0] * len(intervals)
    batch = context = 0.0
    for interval, weight in zip(intervals, weights, strict=True):
        batch += weight * interval.mean_running
        context += weight * (interval.load_before.context + interval.load_after.context) / 2
    return batch / sum(weights), context / sum(weights)


def prompt_features(tokens: float, prompts: float) -> tuple[float, float]:
    """Return the prompt tokens that were computed, and the same weighted by the length of their prompts."""
    length = abs(tokens) / max(prompts, 1.0)
    return tokens, tokens * length / _LONG_PROMPT


def prefill_features(intervals: Sequence[Interval]) -> tuple[float, float]:
    each = [prompt_features(interval.prefill_tokens, interval.started) for interval in intervals]
    return sum(tokens for tokens, _ in each), sum(weighted for _, weighted in each)


def prompt_sample(intervals: Sequence[Interval], timings: Histogram, noise: float = 0.0) -> Sample | None:
    """Return the mean of some times that depend on the size of prompts."""
    tokens, weighted = prefill_features(intervals)
    if timings.count < 1 or timings.sum <= 0 or tokens <= 0:
        return None
    features = (1.0, tokens / timings.count / 1000, max(weighted, 0.0) / timings.count / 1000)
    return Sample(intervals[-1].end, features, timings.sum / timings.count, noise)
