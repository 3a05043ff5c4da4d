"""The chance that prefill covered a probe, so that its gaps show no true decode step.

A server that prefills in chunks puts one into each step while it has prompts to do. A server that does not just pauses
its streams, and their other gaps stay true. Which kind this server is, is learned from its probes.
"""

from typing import NamedTuple

from collector.health.load import Interval

_PROMPT_THAT_SPANS_A_PROBE = 8000
_DENSE_SHARE = 0.7
_DENSE_SHARE_WITH_A_QUEUE = 0.4
_COVERED_RATIO = 2.0
_HIGHEST_CHANCE = 0.95
_PRIOR_PROBES = 1.0
_MEMORY = 0.998


class Exposure(NamedTuple):
    is_dense: bool  # Prompts follow one another without a break. Otherwise it takes one long prompt to cover a probe.
    chance: float  # This is the chance of cover on a server that prefills in chunks.


def exposure_to_prefill(prefill_share: float, intervals: list[Interval]) -> Exposure:
    has_queue = any(interval.load_before.waiting or interval.load_after.waiting for interval in intervals)
    if prefill_share > (_DENSE_SHARE_WITH_A_QUEUE if has_queue else _DENSE_SHARE):
        return Exposure(is_dense=True, chance=1.0)
    length = min((intervals[-1].prompt_tokens or 0) / _PROMPT_THAT_SPANS_A_PROBE, 1.0)
    return Exposure(is_dense=False, chance=prefill_share * length)


class Coverage:
    def __init__(self) -> None:
        self._ever_covered = 0.0
        self._ever_exposed = 0.0

    def chance(self, exposure: Exposure) -> float:
        """A server is taken to chunk until many exposed probes have come through uncovered, and hardly any covered."""
        chunks = min((5 * self._ever_covered + 4) / (self._ever_exposed + 1), 1.0) ** 2
        return min(exposure.chance * chunks, _HIGHEST_CHANCE)

    def learn(self, exposure: Exposure, step_ratio: float, may_learn: bool) -> None:
        is_long = step_ratio > _COVERED_RATIO
        if exposure.chance < 0.1 or (is_long and not may_learn):
            return
        self._ever_exposed = _MEMORY * self._ever_exposed + exposure.chance
        self._ever_covered = _MEMORY * self._ever_covered + is_long
