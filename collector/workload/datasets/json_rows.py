"""Read JSON rows one at a time: one a line, spread over lines, or the items of an array of any size."""

import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from collector.base import limits
from collector.base.errors import ConfigError
from collector.base.textfile import open_text
from collector.workload.datasets.rows import ROW_TOO_LARGE, Row, fields_of, shown

_CHUNK = 1 << 18
_LONGEST_CUT_TOKEN = 16
_BLANK = re.compile(r"[\s\ufeff\x1a]*")  # joined files have byte-order marks inside, and DOS ones end in Ctrl-Z
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_TOO_DEEP = f"the row nests deeper than the limit of {limits.NESTING} levels"


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"the field {shown(name)} appears twice")
        fields[name] = value
    return fields


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{shown(text)} is not a finite number")
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite)


class _Scanner:
    """A window on the file that holds little more than the value being read."""

    def __init__(self, path: Path, read: Callable[[int], str]) -> None:
        self.path = path
        self.line = 1
        self.consumed = 0
        self._read = read
        self._text = ""
        self._at = 0

    def error(self, cause: str, lines_on: int = 0) -> ConfigError:
        return ConfigError(f"{self.path}:{self.line + lines_on}: {cause}")

    def _extend(self) -> bool:
        held = len(self._text) - self._at
        if held > limits.DATASET_ROW_BYTES:
            raise self.error(ROW_TOO_LARGE)
        more = self._read(max(_CHUNK, held))
        if not more:
            return False
        self._text, self._at = self._text[self._at :] + more, 0
        if not more.isascii() and (bad := _SURROGATE.search(self._text)):
            raise self.error("is not valid UTF-8 text; save the file as UTF-8", self._text.count("\n", 0, bad.start()))
        return True

    def advance(self, length: int) -> None:
        self.line += self._text.count("\n", self._at, self._at + length)
        self._at += length
        self.consumed += length

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end of the file."""
        while True:
            if blank := _BLANK.match(self._text, self._at):
                self.advance(blank.end() - self._at)
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos >= len(self._text) - _LONGEST_CUT_TOKEN
                if not (cut and self._extend()):
                    lines_on = self._text.count("\n", self._at, error.pos)
                    start = f" in the row that starts at line {self.line}" if lines_on else ""
                    found = self._text[error.pos : error.pos + 20].partition("\n")[0]
                    place = repr(found) if found else "the end of the line"
                    cause = f"invalid JSON{start}: {error.msg.removesuffix(' at')} at {place}"
                    raise self.error(cause, lines_on) from None
            except RecursionError:
                raise self.error(_TOO_DEEP) from None
            except ValueError as error:
                raise self.error(str(error)) from None

    def row(self) -> Row:
        self.peek()
        value, end = self._decode()
        if end - self._at > limits.DATASET_ROW_BYTES:
            raise self.error(ROW_TOO_LARGE)
        if limits.too_deep(value):
            raise self.error(_TOO_DEEP)
        row = Row(self.path, self.line, value)
        self.advance(end - self._at)
        return row


def _is_message(value: object) -> bool:
    names = fields_of(value).keys()
    return names >= {"role", "content"} or names >= {"from", "value"}


def _items(scanner: _Scanner) -> Iterator[Row]:
    start = scanner.line
    scanner.advance(1)
    while scanner.peek() not in ("]", ""):
        yield scanner.row()
        if scanner.peek() == ",":
            scanner.advance(1)
        elif scanner.peek() not in ("]", ""):
            raise scanner.error("invalid JSON: expected ',' or ']' after a row")
    if not scanner.peek():
        raise scanner.error(f"invalid JSON: the file ends inside the array that starts at line {start}")
    scanner.advance(1)


def _array_rows(scanner: _Scanner) -> Iterator[Row]:
    """An array's items are rows, except that an array of chat messages is one row."""
    line, start = scanner.line, scanner.consumed
    messages: list[Any] = []
    for number, item in enumerate(_items(scanner)):
        if messages or (number == 0 and _is_message(item.value)):
            messages.append(item.value)
            if scanner.consumed - start > limits.DATASET_ROW_BYTES:
                raise Row(scanner.path, line, None).error(ROW_TOO_LARGE)
        else:
            yield item
    if messages:
        yield Row(scanner.path, line, messages)


def json_rows(path: Path) -> Iterator[Row]:
    with open_text(path) as file:
        scanner = _Scanner(path, file.read)
        while first := scanner.peek():
            if first == "[":
                yield from _array_rows(scanner)
            else:
                yield scanner.row()
