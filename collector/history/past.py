"""Read sums over any period, from the longest buckets that fit into it."""

import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from collector.history.batch import Row, Values, add_values
from collector.history.tables import LAST_RUN, STEPS, Sums


class Period(NamedTuple):
    start: float
    end: float


class Buckets(NamedTuple):
    """All buckets of one length from `start` up to `end`."""

    step: int
    start: int
    end: int


class Where(NamedTuple):
    """A condition in SQL, with the values of its question marks."""

    sql: str = "1"
    values: tuple[Any, ...] = ()

    def also(self, sql: str, *values: Any) -> "Where":
        return Where(f"{self.sql} AND {sql}", (*self.values, *values))

    def among(self, column: str, wanted: Sequence[str] | None) -> "Where":
        """None allows any value."""
        return self if wanted is None else self.also(f"{column} IN ({', '.join('?' * len(wanted))})", *wanted)


def of_targets(targets: Sequence[str] | None) -> Where:
    return Where().among("target", targets)


def floor(at: float, step: int) -> int:
    return math.floor(at / step) * step


def ceiling(at: float, step: int) -> int:
    return math.ceil(at / step) * step


def mean(values: Mapping[str, float], total: str, count: str) -> float | None:
    return values[total] / values[count] if total in values and values.get(count) else None


class Past:
    """The history at one moment."""

    def __init__(self, connection: sqlite3.Connection, steps: tuple[int, ...] = STEPS) -> None:
        self.connection = connection
        self.steps = steps
        # This says for each part that has been thinned before which time it is gone.
        self.thinned: dict[str, float] = dict(connection.execute("SELECT part, before FROM thinned"))

    def note(self, name: str) -> str | None:
        found = self.connection.execute("SELECT document FROM notes WHERE name = ?", (name,)).fetchone()
        return found[0] if found else None

    def last_run(self) -> float | None:
        """Return when a sidecar last wrote to the history."""
        return float(found) if (found := self.note(LAST_RUN)) else None

    def _value(self, query: str) -> Any:
        return self.connection.execute(query).fetchone()[0]

    def sums_since(self) -> float | None:
        thinned = self.thinned.get(str(self.steps[-1]), self.thinned.get("incidents"))
        return thinned or self._value("SELECT min(at) FROM events")

    def earliest(self) -> float | None:
        """Return when the history begins. Incidents may outlive the sums of their time."""
        first_incident = self._value("SELECT min(began) FROM incidents WHERE ended IS NOT NULL")
        return min(filter(None, (self.sums_since(), first_incident)), default=None)

    def finest_step(self, at: float) -> int:
        """Return the shortest buckets that are kept from the start of the longest bucket around this time."""
        finest = self.steps[-1]
        for step in reversed(self.steps[:-1]):
            if self.thinned.get(str(step), -math.inf) > floor(at, finest):
                break
            finest = step
        return finest

    def rounded(self, period: Period) -> Period:
        """Return the period that sums over this one really cover."""
        start, end = period
        return Period(floor(start, self.finest_step(start)), ceiling(end, self.finest_step(end)))

    def _tiles(self, start: int, end: int, steps: tuple[int, ...]) -> Iterator[Buckets]:
        if not steps or start >= end:
            return
        inner = Buckets(steps[-1], ceiling(start, steps[-1]), floor(end, steps[-1]))
        if inner.start >= inner.end:
            yield from self._tiles(start, end, steps[:-1])
        else:
            yield from self._tiles(start, inner.start, steps[:-1])
            yield inner
            yield from self._tiles(inner.end, end, steps[:-1])

    def totals(
        self, table: Sums, period: Period, where: Where, by: Sequence[str], columns: Sequence[str]
    ) -> dict[Row, Values]:
        """Add up the rounded period. `by` has columns or expressions, whose values are the keys of the result."""
        start, end = self.rounded(period)
        found: dict[Row, Values] = {}
        for buckets in self._tiles(int(start), int(end), self.steps):
            for key, values in self.grouped(table, buckets, where, by, columns).items():
                add_values(table, found.setdefault(key, {}), values)
        return found

    def grouped(
        self, table: Sums, buckets: Buckets, where: Where, by: Sequence[str], columns: Sequence[str]
    ) -> dict[Row, Values]:
        """Each bucket is looked up by itself, so that one target's rows are found without reading a whole fleet's."""
        step, start, end = buckets
        first, last = (
            self._value(f"SELECT {each}(at) FROM {table.name} WHERE step = {step}") for each in ("min", "max")
        )
        if first is None or (start := max(start, first)) >= (end := min(end, last + step)):
            return {}
        figures = [f"{'max' if name in table.maxima else 'sum'}({name})" for name in columns]
        rows = self.connection.execute(
            f"WITH RECURSIVE times(time) AS (SELECT {start} UNION ALL SELECT time + {step} FROM times "
            f"WHERE time + {step} < {end}) "
            f"SELECT {', '.join([*by, *figures])} FROM times CROSS JOIN {table.name} "
            f"WHERE step = {step} AND at = time AND {where.sql} GROUP BY {', '.join(by)}",
            where.values,
        )
        return {
            row[: len(by)]: {
                name: value for name, value in zip(columns, row[len(by) :], strict=True) if value is not None
            }
            for row in rows
        }
