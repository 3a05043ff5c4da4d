"""Work out statistics over one metric of many requests."""

import math
from array import array

import numpy as np

from collector.results.summary import Stat

_GROWTH = math.log(1.005)
_BUCKETS = 6400  # This is enough for a gap of a year, in microseconds.
_BATCH = 1 << 16


def percent_of(statistic: str) -> float:
    if statistic == "min":
        return 0.0
    if statistic == "max":
        return 100.0
    return float(statistic[1:])


class Series:
    """A series keeps every value, at eight bytes each. Percentiles interpolate linearly."""

    def __init__(self) -> None:
        self.values = array("d")

    def __len__(self) -> int:
        return len(self.values)

    def statistic(self, name: str) -> float | None:
        """Return the `mean`, `min`, `max`, or a percentile such as `p99.9`."""
        if not len(self):
            return None
        return self._mean() if name == "mean" else self._percentile(percent_of(name))

    def _mean(self) -> float:
        return float(np.mean(self.values))

    def _percentile(self, percent: float) -> float:
        return float(np.percentile(self.values, percent))

    def stat(self) -> Stat | None:
        if not len(self):
            return None
        p50, p90, p99, highest = map(self._percentile, (50, 90, 99, 100))
        return Stat(self._mean(), p50, p90, p99, highest, len(self))


class Gaps(Series):
    """This counts gaps between chunks in buckets half a percent wide, so that memory does not grow with tokens."""

    def __init__(self) -> None:
        super().__init__()
        self._counts = np.zeros(_BUCKETS, dtype=np.int64)
        self._pending: list[int] = []
        self._sum = self._max = 0.0

    def extend(self, microseconds: list[int]) -> None:
        self._pending += microseconds
        if len(self._pending) > _BATCH:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            gaps = np.maximum(np.array(self._pending, dtype=np.float64), 0)
            buckets = np.minimum(np.rint(np.log1p(gaps) / _GROWTH).astype(np.int64), _BUCKETS - 1)
            self._counts += np.bincount(buckets, minlength=_BUCKETS)
            self._sum += float(gaps.sum())
            self._max = max(self._max, float(gaps.max()))
            self._pending = []

    def __len__(self) -> int:
        self._flush()
        return int(self._counts.sum())

    def _mean(self) -> float:
        return self._sum / len(self) / 1e6

    def _percentile(self, percent: float) -> float:
        if percent == 100:
            return self._max / 1e6
        rank = max(percent / 100 * len(self), 1)
        bucket = int(np.searchsorted(self._counts.cumsum(), rank))
        return min(math.expm1(bucket * _GROWTH), self._max) / 1e6
