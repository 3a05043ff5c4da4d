"""The last 40 minutes of the figures that causes read. Each is an amount over a weight, such as hits over lookups."""

from array import array
from typing import NamedTuple

from collector.health.pace import Pace

TrendsState = dict[str, list[float]]

_ROW_MINUTES = 0.5
_KEPT_ROWS = 80
_MINUTES_BEFORE = 30
_LEAD_MINUTES = 2  # A cause comes a little before its symptom, so this time does not count as before.
_FEWEST_ROWS_BEFORE = 4


class Sum(NamedTuple):
    amount: float
    weight: float

    @property
    def mean(self) -> float:
        return self.amount / self.weight


class Shift(NamedTuple):
    before: Sum
    after: Sum
    earlier: list[float]  # These are the means, in rising order, of the earlier spans that are as long as `after`.


class Trends:
    def __init__(self, pace: Pace, state: TrendsState | None = None) -> None:
        self._minute = pace.minute
        self._rows = {name: array("d", rows) for name, rows in (state or {}).items()}  # A start, amount and weight.

    def state(self) -> TrendsState:
        return {name: [round(number, 3) for number in rows] for name, rows in self._rows.items()}

    def add(self, name: str, at: float, amount: float, weight: float) -> None:
        rows = self._rows.setdefault(name, array("d"))
        if not rows or not 0 <= at - rows[-3] < _ROW_MINUTES * self._minute:
            rows.extend((at, 0.0, 0.0))
            del rows[: -3 * _KEPT_ROWS]
        rows[-2] += amount
        rows[-1] += weight

    def _between(self, name: str, start: float, end: float) -> list[Sum]:
        """Return the rows whose middle lies in a span of time."""
        rows, half = self._rows.get(name, ()), _ROW_MINUTES * self._minute / 2
        return [Sum(rows[at + 1], rows[at + 2]) for at in range(0, len(rows) - 2, 3) if start <= rows[at] + half < end]

    def since(self, name: str, start: float, now: float) -> Sum | None:
        return _added(self._between(name, start, now + self._minute))

    def until(self, name: str, end: float, minutes: float) -> Sum | None:
        """Add up only the rows that had ended by a time."""
        return _added(self._between(name, end - minutes * self._minute, end - _ROW_MINUTES * self._minute / 2))

    def has_past(self, since: float) -> bool:
        """Tell whether the server was being watched before a time."""
        return any(rows and rows[0] < since - _LEAD_MINUTES * self._minute for rows in self._rows.values())

    def shift(self, name: str, since: float, now: float, lead_minutes: float = 0.0) -> Shift | None:
        """Compare the time from a symptom's start, or from a little earlier, with the half hour before it."""
        start, lead = since - lead_minutes * self._minute, max(lead_minutes, _LEAD_MINUTES) * self._minute
        rows_before = self._between(name, since - _MINUTES_BEFORE * self._minute, since - lead)
        rows_after = self._between(name, start, now + self._minute)
        before, after = _added(rows_before), _added(rows_after)
        if before is None or after is None or len(rows_before) < _FEWEST_ROWS_BEFORE:
            return None
        length = min(len(rows_after), len(rows_before) // 2)
        spans = (_added(rows_before[first : first + length]) for first in range(len(rows_before) - length + 1))
        return Shift(before, after, sorted(span.mean for span in spans if span) or [before.mean])


def _added(rows: list[Sum]) -> Sum | None:
    weight = sum(row.weight for row in rows)
    return Sum(sum(row.amount for row in rows), weight) if weight > 0 else None
