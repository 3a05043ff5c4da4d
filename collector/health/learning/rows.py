"""Keep long histories in little memory. A float in a tuple takes eight times as much as one of these."""

from array import array
from collections.abc import Iterator, Sequence


class Rows:
    """A queue of rows that have `width` numbers each. Beyond `most` rows, the oldest is dropped.

    The first number of a row may be a time, and is exact. The others keep seven digits.
    """

    def __init__(self, width: int, most: int | None = None) -> None:
        self._width = width - 1
        self._most = most
        self._firsts = array("d")
        self._others = array("f")

    def __len__(self) -> int:
        return len(self._firsts)

    def __getitem__(self, index: int) -> Sequence[float]:
        return self._firsts[index], *self._others[index * self._width : (index + 1) * self._width]

    def __iter__(self) -> Iterator[tuple[float, ...]]:
        return zip(self._firsts, *[iter(self._others)] * self._width, strict=True)

    def newest_first(self) -> Iterator[Sequence[float]]:
        return (self[index] for index in reversed(range(len(self))))

    def append(self, first: float, *others: float) -> None:
        if len(self) == self._most:
            self.drop_oldest()
        self._others.extend(others)
        self._firsts.append(first)

    def drop(self, index: int) -> None:
        del self._firsts[index], self._others[index * self._width : (index + 1) * self._width]

    def drop_oldest(self) -> None:
        self.drop(0)

    def clear(self) -> None:
        del self._firsts[:], self._others[:]
