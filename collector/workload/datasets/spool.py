"""Keep a dataset's rows on disk, so that memory does not grow with their number."""

import os
import struct
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from collector.base.limits import MIB

T = TypeVar("T")
_OFFSET = struct.Struct("Q")
_ITEMS_AT_ONCE = 256


class Spool(Sequence[T]):
    """A spool is a list in two temporary files: one has the items as JSON lines, and the other says where each starts.

    The files have no name, so they go with the process however it ends. Any thread may read a finished spool.
    """

    def __init__(self, kind: type[T], items: Iterable[T] = ()) -> None:
        self._decoder = msgspec.json.Decoder(kind)
        self._lines, self._offsets = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        for file in (self._lines, self._offsets):
            weakref.finalize(self, file.raw.close)
        self._offsets.write(_OFFSET.pack(0))
        self._count = self._size = 0
        for item in items:
            self.append(item)
            del item  # A large one must not stay while the next is made.
        self._flush()

    def append(self, item: T) -> None:
        self._size += self._lines.write(msgspec.json.encode(item)) + self._lines.write(b"\n")
        self._offsets.write(_OFFSET.pack(self._size))
        self._count += 1

    def _flush(self) -> None:
        self._lines.flush()
        self._offsets.flush()

    def _read(self, first: int, count: int) -> list[T]:
        """Return up to `count` items from `first` on, or only one if together they are large."""
        self._flush()
        offsets = memoryview(os.pread(self._offsets.fileno(), _OFFSET.size * (count + 1), _OFFSET.size * first))
        start, *ends = offsets.cast("Q")
        end = ends[-1] if ends[-1] - start < MIB else ends[0]
        return self._decoder.decode_lines(os.pread(self._lines.fileno(), end - start, start))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        place = range(self._count)[index]
        return [self[each] for each in place] if isinstance(place, range) else self._read(place, 1)[0]

    def __iter__(self) -> Iterator[T]:
        first = 0
        while first < self._count:
            items = self._read(first, _ITEMS_AT_ONCE)
            first += len(items)
            yield from items
