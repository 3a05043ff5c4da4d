"""What waits to be written to the history. The event loop adds to it, and the writer takes all of it at once."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from collector.history.tables import PROBES, REQUESTS, Rows, Sums, Table

_MOST_WAITING = 50_000  # This is some 30 MB, and 100 seconds of 500 requests a second, behind a disk that hangs.

Row = tuple[Any, ...]
Values = dict[str, float]  # A value that is not known has no key.


def add_values(table: Sums, total: Values, more: Mapping[str, float | None]) -> None:
    for name, value in more.items():
        if value is None:
            continue
        if name not in total:
            total[name] = value
        else:
            total[name] = max(total[name], value) if name in table.maxima else total[name] + value


class Batch:
    def __init__(self, steps: tuple[int, ...]) -> None:
        self._steps = steps
        self.rows: defaultdict[Rows, dict[Hashable, Row]] = defaultdict(dict)
        self.sums: defaultdict[Sums, dict[Row, Values]] = defaultdict(dict)

    def __len__(self) -> int:
        return sum(map(len, self.rows.values())) + sum(map(len, self.sums.values()))

    def by_table(self) -> Iterator[tuple[Table, list[Row]]]:
        for table, rows in self.rows.items():
            yield table, list(rows.values())
        for sums, buckets in self.sums.items():
            flat = [(at, (*keys, *map(values.get, sums.values))) for (at, *keys), values in buckets.items()]
            yield sums, [(step, at // step * step, *row) for step in self._steps for at, row in flat]


class Pending:
    """Any thread may use this. When too much waits, detail is dropped and counted, and incidents are still taken."""

    def __init__(self, steps: tuple[int, ...]) -> None:
        self._steps = steps
        self._batch = Batch(steps)
        self._lock = threading.Lock()
        self.lost = 0

    def put(self, table: Rows, key: Hashable, row: Row) -> None:
        with self._lock:
            rows = self._batch.rows[table]
            if len(rows) < _MOST_WAITING or table not in (REQUESTS, PROBES):
                rows[key] = row
            else:
                self.lost += 1

    def add(self, table: Sums, at: float, keys: Row, values: Mapping[str, float | None]) -> None:
        key = (int(at // self._steps[0] * self._steps[0]), *keys)
        with self._lock:
            buckets = self._batch.sums[table]
            if len(buckets) < _MOST_WAITING or key in buckets:
                add_values(table, buckets.setdefault(key, {}), values)
            else:
                self.lost += 1

    def take(self) -> Batch:
        with self._lock:
            batch, self._batch = self._batch, Batch(self._steps)
        return batch
