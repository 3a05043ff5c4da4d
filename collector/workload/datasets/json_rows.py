"""Stream JSON as rows: values that follow one another, or the items of an array."""

import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import ijson
import msgspec

from collector.base import limits
from collector.workload.datasets.rows import Report, Row, check_size, fields_of, line_error, shown
from collector.workload.datasets.source import text_lines

# The parser starts an unfinished string again with each piece, so the pieces of a long string are larger.
_PIECE_CHARS, _PIECE_CHARS_IN_STRING = 1 << 16, 1 << 21
# Text that was cut inside an emoji has half of a surrogate pair, which the parser would turn into other characters.
# We put two noncharacters in its place, and drop any row that holds them.
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w))")
_CHARS_OF_ESCAPES = "\\u0123456789abcdefABCDEF"
_HALF_A_PAIR = "\ufdd0\ufdef"

_Events = list[tuple[str, Any]]


def _parsed_pieces(path: Path, line_of_row: Callable[[], int]) -> Iterator[tuple[int, int, _Events]]:
    """Yield each piece's line, its size in bytes, and what the parser found in it."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    line, size, held, is_blank = 1, 0, "", True

    def piece_chars() -> int:
        return _PIECE_CHARS_IN_STRING if size and not events else _PIECE_CHARS

    try:
        for line, piece in text_lines(path, piece_chars):
            events.clear()
            size = len(piece.encode())
            whole = piece.rstrip(_CHARS_OF_ESCAPES)  # An escape that may go on in the next piece waits for it.
            text, held = (held + whole, piece[len(whole) :]) if whole else ("", held + piece)
            if text:  # The parser takes an empty piece for the end.
                is_blank = is_blank and text.isspace()
                parser.send(_ESCAPE.sub(lambda found: _HALF_A_PAIR if found[1] else found[0], text).encode())
            yield line, size, events
        events.clear()
        if held or not is_blank:
            parser.send(held.encode() + b"\n")
            parser.close()
        yield line, 0, events
    except (ArithmeticError, SystemError):  # The parser raises the second for a whole number of thousands of digits.
        raise line_error(path, line, "a number is too large") from None
    except (ijson.JSONError, ValueError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")  # The other lines quote the file, which may be private.
        where = f", in the row that starts at line {line_of_row()}" if 0 < line_of_row() < line else ""
        raise line_error(path, line, f"invalid JSON: {cause}{where}; see --dataset-format") from None


def _is_message(value: object) -> bool:
    names = fields_of(value).keys()
    return names >= {"role", "content"} or names >= {"from", "value"}


class _Builder:
    """A builder puts the parser's events together. An array's items are rows, but an array of messages is one row."""

    def __init__(self, path: Path, report: Report) -> None:
        self.row = Row(path, 0, None)  # This is the unfinished row. Its line is 0 until it has begun.
        self._report = report
        self._open: list[Any] = []
        self._name = ""
        self._items_given: int | None = None  # This is a count while we are in an array of rows.
        self._is_sendable = True

    def rows(self, line: int, events: _Events) -> Iterator[Row]:
        """Yield the rows that these events finish."""
        open_values = self._open
        for kind, value in events:
            if type(value) is str and _HALF_A_PAIR in value:
                self._is_sendable = False
            if kind == "map_key":
                if value in open_values[-1]:
                    raise self.row.error(f"the field {shown(value)} appears twice")
                self._name = value
                continue
            if kind in ("end_map", "end_array"):
                value = open_values.pop()
            elif kind == "start_array" and not open_values:
                open_values.append([])
                self._items_given = 0
                continue
            else:
                self.row.line = self.row.line or line
                value = self._add(kind, value)
                if kind in ("start_map", "start_array"):
                    continue
            if len(open_values) <= 1 and (row := self._finished(value)):
                yield row

    def _add(self, kind: str, value: Any) -> Any:
        """Put a value that begins into the object or array that is open."""
        parent = self._open[-1] if self._open else []
        if kind in ("start_map", "start_array"):
            value = {} if kind == "start_map" else []
            self._open.append(value)
            if len(self._open) - (self._items_given is not None) > limits.NESTING:
                raise self.row.error(f"the row nests deeper than the limit of {limits.NESTING} levels")
        elif type(value) is Decimal and not math.isfinite(value := float(value)):
            raise self.row.error("a number is too large")
        if type(parent) is dict:
            parent[self._name] = value
        else:
            parent.append(value)
        return value

    def _finished(self, value: Any) -> Row | None:
        """Return the row, if the value that has just ended is one."""
        if self._items_given is None:
            if self._open:
                return None
        elif not self._open or (self._items_given == 0 and _is_message(value)):
            self._items_given = None
            return None
        else:
            self._open[0].clear()
            self._items_given += 1
        row, self.row = self.row, Row(self.row.path, 0, None)
        row.value = value
        if not self._is_sendable:
            self._is_sendable = True
            self._report.drop(row, "half of a surrogate pair")
            return None
        return row


def json_rows(path: Path, report: Report) -> Iterator[Row]:
    """Yield one row at a time. A row over a limit is refused before the rest of it is read."""
    builder = _Builder(path, report)
    size = values = 0  # These count the pieces that lie wholly in the unfinished row.
    size_before = 0  # The row may have begun in the piece before those.
    for line, piece_size, events in _parsed_pieces(path, lambda: builder.row.line):
        unfinished = builder.row
        for row in builder.rows(line, events):
            if size_before + size + piece_size > limits.DATASET_ROW_BYTES:
                check_size(path, row.line, len(msgspec.json.encode(row.value)))
            yield row
        if builder.row is not unfinished:
            size_before, size, values = piece_size, 0, 0
            continue
        size, values = size + piece_size, values + len(events)
        check_size(path, unfinished.line or line, size)
        if values > limits.DATASET_ROW_VALUES:
            raise unfinished.error(f"the row is over the limit of {limits.DATASET_ROW_VALUES:,} names and values")
