"""The chance that prefill covered a probe, so that its gaps show no true decode step.

A server that prefills in chunks puts one into each step while it has prompts to do. A server that does not just pauses
its streams, and their other gaps stay true. Which kind this server is, is learned from its probes.
"""

from typing import NamedTuple

from collector.data.record import Record
from collector.health.load import Interval

_PROMPT_THAT_SPANS_A_PROBE = 8000
_DENSE_SHARE = 0.7  # When prefill takes this share of the time, prompts follow one another without a break.
_DENSE_SHARE_WITH_A_QUEUE = 0.4
_UNEVEN_GAPS = 1.5  # A mean gap of this many steps shows the prefills, so they did not lengthen every gap.
_COVERED_RATIO = 2.0
_HIGHEST_CHANCE = 0.95
_UNCOVERED_PER_COVERED = 10
_PRIOR_UNCOVERED = 6
_MEMORY = 0.998


class Exposure(NamedTuple):
    is_dense: bool
    chance: float  # This is the chance of cover on a server that prefills in chunks.


def has_uneven_gaps(record: Record, step_seconds: float) -> bool:
    return (record.tpot_seconds or 0) >= _UNEVEN_GAPS * step_seconds


def exposure_to_prefill(prefill_share: float, is_uneven: bool, intervals: list[Interval]) -> Exposure:
    if is_uneven:
        return Exposure(is_dense=False, chance=0.1 * prefill_share)
    has_queue = any(interval.load_before.waiting or interval.load_after.waiting for interval in intervals)
    if prefill_share > (_DENSE_SHARE_WITH_A_QUEUE if has_queue else _DENSE_SHARE):
        return Exposure(is_dense=True, chance=1.0)
    length = min((intervals[-1].prompt_tokens or 0) / _PROMPT_THAT_SPANS_A_PROBE, 1.0)
    return Exposure(is_dense=False, chance=prefill_share * length)


class Coverage:
    """A server is taken to chunk until many probes have come through dense prefill, and hardly any was covered."""

    def __init__(self) -> None:
        self._covered = 0.0
        self._exposed = 0.0

    def chance(self, exposure: Exposure) -> float:
        odds_of_chunks = (_UNCOVERED_PER_COVERED * self._covered + _PRIOR_UNCOVERED) / (self._exposed + 1)
        return min(exposure.chance * min(odds_of_chunks, 1.0) ** 2, _HIGHEST_CHANCE)

    def learn(self, exposure: Exposure, step_ratio: float, intervals: list[Interval]) -> None:
        """Only a queue proves that the prefill was dense, and a probe can slip through between two bursts."""
        is_covered = step_ratio > _COVERED_RATIO
        has_queue = all(interval.load_before.waiting and interval.load_after.waiting for interval in intervals)
        if exposure.is_dense and (is_covered or has_queue):
            self._exposed = _MEMORY * self._exposed + 1
            self._covered = _MEMORY * self._covered + is_covered
