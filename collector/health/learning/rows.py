"""Keep long histories in little memory. A float in a tuple takes four times as much as one in an array."""

from array import array
from collections.abc import Iterator, Sequence


class Rows:
    """A queue of rows that have `width` numbers each. Beyond `most` rows, the oldest is dropped."""

    def __init__(self, width: int, most: int | None = None) -> None:
        self._width = width
        self._most = most
        self._numbers = array("d")

    def __len__(self) -> int:
        return len(self._numbers) // self._width

    def __getitem__(self, index: int) -> Sequence[float]:
        return self._numbers[index * self._width : (index + 1) * self._width]

    def __iter__(self) -> Iterator[tuple[float, ...]]:
        return zip(*[iter(self._numbers)] * self._width, strict=True)

    def newest_first(self) -> Iterator[Sequence[float]]:
        return (self[index] for index in reversed(range(len(self))))

    def append(self, *row: float) -> None:
        if len(self) == self._most:
            self.drop_oldest()
        self._numbers.extend(row)

    def drop_oldest(self) -> None:
        del self._numbers[: self._width]

    def clear(self) -> None:
        del self._numbers[:]
