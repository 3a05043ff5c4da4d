"""A learner's last comparisons of a sample with what was usual."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct, structs

from collector.health.learning.model import Expectation
from collector.health.learning.regression import Sample
from collector.health.learning.rows import Rows

_KEPT = 64


class Comparison(Struct, frozen=True, gc=False):
    sample: Sample
    expected: Expectation
    margin: float
    vote: float

    @property
    def ratio(self) -> float:
        """This is the time that was taken over the usual one."""
        return self.sample.seconds / self.expected.seconds


def _unpacked(row: Sequence[float]) -> Comparison:
    at, seconds, trust, usual, doubt, margin, vote = row
    return Comparison(Sample(at, (), seconds, trust=trust), Expectation(usual, doubt, 0.0), margin, vote)


class Comparisons:
    """Comparisons older than `seconds` are packed and lose their noise. No comparison keeps its features."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._new: deque[Comparison] = deque()
        self._old = Rows(7)

    def __len__(self) -> int:
        return len(self._new) + len(self._old)

    def __iter__(self) -> Iterator[Comparison]:
        return chain(map(_unpacked, self._old), self._new)

    def __reversed__(self) -> Iterator[Comparison]:
        return chain(reversed(self._new), map(_unpacked, self._old.newest_first()))

    @property
    def last(self) -> Comparison:
        return self._new[-1]

    @property
    def is_full(self) -> bool:
        return len(self) == _KEPT

    def append(self, comparison: Comparison) -> None:
        new, at = self._new, comparison.sample.at
        new.append(structs.replace(comparison, sample=structs.replace(comparison.sample, features=())))
        while len(new) > _KEPT or (len(new) > 1 and new[1].sample.at < at - self._seconds):
            old = new.popleft()
            sample, expected = old.sample, old.expected
            self._old.append(
                sample.at, sample.seconds, sample.trust, expected.seconds, expected.doubt, old.margin, old.vote
            )
        if len(self) > _KEPT:
            self._old.drop_oldest()
