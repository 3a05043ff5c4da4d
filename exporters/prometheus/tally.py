"""Counters, gauges and histograms in little memory. prometheus-client's have an object and a lock for each bucket."""

import time
from array import array
from bisect import bisect_left
from collections.abc import Iterator

from exporters.prometheus.series import Distribution, Exemplar, Family, Series

Labels = tuple[tuple[str, str], ...]


class Tally:
    """The series that share some labels. A method's `labels` are the further ones of one series.

    One thread adds, and any thread may read. A value is replaced and never changed, so a reader sees no half of one.
    """

    def __init__(self) -> None:
        self._numbers: dict[tuple[Family, Labels], float] = {}
        self._distributions: dict[tuple[Family, Labels], Distribution] = {}

    def add(self, family: Family, amount: float = 1, **labels: str) -> None:
        key = (family, tuple(labels.items()))
        self._numbers[key] = self._numbers.get(key, 0.0) + amount

    def set(self, family: Family, value: float) -> None:
        self._numbers[family, ()] = value

    def observe(
        self, family: Family, bounds: tuple[float, ...], value: float, trace_id: str | None = None, **labels: str
    ) -> None:
        key = (family, tuple(labels.items()))
        before = self._distributions.get(key) or Distribution(bounds, [0] * (len(bounds) + 1), 0.0, {})
        bucket = bisect_left(bounds, value)
        counts = array("d", [*before.counts[:bucket], *[count + 1 for count in before.counts[bucket:]]])
        exemplars = before.exemplars
        if trace_id:
            exemplars = {**exemplars, bucket: Exemplar(trace_id, value, time.time())}
        self._distributions[key] = Distribution(bounds, counts, before.sum + value, exemplars)

    def series(self, shared: dict[str, str]) -> Iterator[Series]:
        """The numbers are read first, so whatever was observed before a count is on any scrape that has the count."""
        for values in (self._numbers.copy(), self._distributions.copy()):
            for (family, labels), value in values.items():
                yield Series(family, shared | dict(labels) if labels else shared, value)
