"""Tell whether an objective is being missed of late. Burn rates over hours and days are left to Prometheus.

It is `ok` within its budget, and `warning` once the misses are too many for chance. Otherwise it is `unknown`.
"""

import math
from collections import deque
from dataclasses import dataclass

from collector.health.words import duration

_SLOT_MINUTES = 0.25
_WINDOW_MINUTES = 5
_LONGEST_WINDOW_MINUTES = 60  # The window grows to this while it has too few events.
_ENOUGH_EVENTS = 20
_FEWEST_MISSES = 5  # A warning takes this many misses, in `_FEWEST_BAD_SLOTS` slots.
_FEWEST_BAD_SLOTS = 3  # One failed batch, or one stream's gaps, are many misses with a single cause.
_CHANCE = 1e-3  # A server that just meets its objective has so many misses at most this often.
_PAUSED_GAPS = 3


@dataclass(slots=True)
class _Slot:
    at: float
    misses: float = 0.0
    events: float = 0.0


def _chance_of(share: float, events: float, allowed: float) -> float:
    """Return Chernoff's bound on the chance of this share of misses, which exceeds the allowed one."""
    divergence = share * math.log(share / allowed)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - allowed))
    return math.exp(-events * divergence)


class RecentMisses:
    """An objective counts as missed from when that is sure, until the misses are within its budget again."""

    def __init__(self, allowed_share: float, minute: float) -> None:
        self.minute = minute
        self._allowed = allowed_share
        self._slots: deque[_Slot] = deque()
        self._is_missed = False

    def add(self, misses: float, events: float, now: float) -> None:
        if not self._slots or now - self._slots[-1].at >= _SLOT_MINUTES * self.minute:
            self._slots.append(_Slot(now))
        self._slots[-1].misses += misses
        self._slots[-1].events += events

    def _forget_old(self, now: float) -> None:
        slots = self._slots
        events = sum(slot.events for slot in slots)
        while slots and (age := (now - slots[0].at) / self.minute) > _WINDOW_MINUTES:
            if age <= _LONGEST_WINDOW_MINUTES and events - slots[0].events < _ENOUGH_EVENTS:
                break
            events -= slots.popleft().events

    def _is_fresh(self, now: float) -> bool:
        """Events may be rare, so they have stopped only after a pause of several times their usual gap."""
        slots = self._slots
        if not slots:
            return False
        usual_gap = (slots[-1].at - slots[0].at) / max(len(slots) - 1, 1)
        return now - slots[-1].at <= max(_WINDOW_MINUTES * self.minute, _PAUSED_GAPS * usual_gap)

    def totals(self) -> tuple[float, float]:
        """Return the misses and the events that were last judged, with any since."""
        return sum(slot.misses for slot in self._slots), sum(slot.events for slot in self._slots)

    def is_over_budget(self, now: float) -> bool:
        """This may be by chance, which `judge` rules out."""
        misses, events = self.totals()
        return self._is_fresh(now) and round(misses / events, 12) > self._allowed

    def judge(self, now: float) -> tuple[str, str]:
        """Return a level and its evidence."""
        self._forget_old(now)
        if not self._is_fresh(now):
            self._is_missed = False
            return "unknown", "Nothing has been counted of late."
        slots = self._slots
        misses, events = self.totals()
        counts = (
            f"{misses:,.0f} of {events:,.0f} missed it in the last {duration(now - slots[0].at)}, "
            f"where {100 * self._allowed:g}% may."
        )
        if not self.is_over_budget(now):
            self._is_missed = False
            return "ok", counts
        self._is_missed = self._is_missed or (
            misses >= _FEWEST_MISSES
            and sum(slot.misses > 0 for slot in slots) >= _FEWEST_BAD_SLOTS
            and _chance_of(misses / events, events, self._allowed) <= _CHANCE
        )
        return ("warning", counts) if self._is_missed else ("unknown", f"{counts} That is too little to be sure.")
