"""How long prompts take on this server when it is healthy, from what has been learned of all its traffic."""

from collections.abc import Sequence

from collector.health.learning.regression import Sample, Vector, dot
from collector.health.seen.features import STEP_FEATURES, TRAFFIC_PRIOR, prefill_features, prompt_features
from collector.health.seen.load import Interval

_TOKENS_IN_A_STEP = 180  # On a GPU, about this many prompt tokens cost as much as a decode step.


class PromptCosts:
    def __init__(self, traffic_costs: Vector | None, step_seconds: float | None) -> None:
        self._learned = traffic_costs
        # What has been learned from few or short prompts may be too low, so a typical GPU's costs set a floor.
        step = traffic_costs[0] if traffic_costs else step_seconds or 0.0
        per_token, attention = traffic_costs[STEP_FEATURES:] if traffic_costs else (0.0, 0.0)
        per_token = max(per_token, step / _TOKENS_IN_A_STEP)
        self._highest = per_token, max(attention, per_token)

    def most_seconds_in(self, intervals: Sequence[Interval]) -> float:
        return max(dot(self._highest, prefill_features(intervals)), 0.0)

    def most_seconds_for(self, tokens: float, prompts: float) -> float:
        return dot(self._highest, prompt_features(tokens, prompts))

    def likely_part(self, traffic: Sample) -> float:
        """Return the share of a traffic sample's usual time that is due to prompts."""
        return _part(self._learned or TRAFFIC_PRIOR.means, traffic)

    def highest_part(self, traffic: Sample) -> float:
        costs = (*self._learned[:STEP_FEATURES], *self._highest) if self._learned else TRAFFIC_PRIOR.means
        return _part(costs, traffic)


def _part(costs: Vector, traffic: Sample) -> float:
    return dot(costs[STEP_FEATURES:], traffic.features[STEP_FEATURES:]) / dot(costs, traffic.features)
