"""Stream plain text as rows: a prompt a line, or a table with a header."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from collector.base import limits
from collector.workload.datasets.rows import PROMPT_FIELDS, Report, Row, check_size, line_error, plain_name, shown
from collector.workload.datasets.source import text_lines
from collector.workload.datasets.trace_columns import INPUT_FIELDS

_HEADER_LINES, _HEADER_CHARS = 20, 100_000  # A header of several columns may be anywhere in this many first lines.
_DELIMITERS = ",;\t|"
# No text holds this delimiter, so the cells of a table with one column may have unquoted commas.
_ONE_COLUMN = "\x1f"


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: list[str]
    is_terse: bool  # No cell has more than two words, so the line is hardly a sentence.
    has_title: bool  # There is text above it.


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield whole lines. One that comes in pieces is over the limit, which the caller checks."""
    return text_lines(path, lambda: limits.DATASET_ROW_BYTES + 2)


def _size_of(line: str) -> int:
    return (len(line) if line.isascii() else len(line.encode())) - line.endswith("\n")


def top_lines(path: Path) -> list[tuple[int, str]]:
    return list(islice(text_lines(path, lambda: _HEADER_CHARS), _HEADER_LINES))


def line_rows(path: Path) -> Iterator[Row]:
    """Yield each line that is not blank."""
    for number, line in _lines(path):
        check_size(path, number, _size_of(line))
        if line.strip():
            yield Row(path, number, line.removesuffix("\n"))


def _known_columns(field: str | None) -> list[str]:
    return [*([plain_name(field)] if field else PROMPT_FIELDS), *INPUT_FIELDS]


def find_header(path: Path, field: str | None) -> Header | None:
    """Find the line near the top that names the prompt's column or a trace's. That settles the delimiter too."""
    wanted = set(_known_columns(field))
    headers = []
    has_title = False
    for number, line in top_lines(path):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [plain_name(cell) for cell in cells]
            if wanted.intersection(names) and (len(names) > 1 or not has_title):
                is_terse = all(len(cell.split()) <= 2 for cell in cells)
                headers.append(Header(number, delimiter if len(names) > 1 else _ONE_COLUMN, names, is_terse, has_title))
        has_title = has_title or bool(line.strip(_DELIMITERS + " \n") and not line.startswith("sep="))
    return max(headers, key=lambda header: (header.is_terse, len(header.names)), default=None)


def table_rows(path: Path, field: str | None, report: Report) -> Iterator[Row]:
    """Yield each row under the header as a mapping from column name to cell."""
    header = find_header(path, field)
    if header is None:
        for first in line_rows(path):
            raise first.error(
                f"no header with a column named {shown(field or 'prompt')} (the file starts {shown(first.value)}); "
                "name the column with --dataset-field, or use --dataset-format text for one prompt a line"
            )
        return
    names = header.names
    for name in _known_columns(field):
        if names.count(name) > 1:
            raise line_error(path, header.line, f"two columns are named {shown(name)}")
    if header.has_title:
        report.note(f"the header is at line {header.line}, and the text above it is not sent")
    width = max(column for column, name in enumerate(names, start=1) if name)
    for line, cells in _cells_under(path, header):
        if not any(map(str.strip, cells)):
            continue
        row = Row(path, line, dict(zip(names, cells, strict=False)))
        if all(plain_name(cell[:200]) == name for cell, name in zip_longest(cells, names, fillvalue="")):
            report.drop(row, "a repeat of the header")
        elif len(cells) < width or any(map(str.strip, cells[width:])):
            raise row.error(
                f"the header has {width} columns and this row has {len(cells)}; "
                "put a cell that holds the delimiter or a line break in double quotes"
            )
        else:
            yield row


def _cells_under(path: Path, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line and its cells. A quoted cell may span lines."""
    start, size = header.line + 1, 0

    def lines() -> Iterator[str]:
        nonlocal size
        for number, line in _lines(path):
            if number > header.line:
                size += _size_of(line) + (number > start)
                check_size(path, start, size)
                yield line

    csv.field_size_limit(2**31 - 1)  # Our own limit applies, with the same error as in the other formats.
    people_add_a_space = header.delimiter in ",;|"
    reader = csv.reader(lines(), delimiter=header.delimiter, skipinitialspace=people_add_a_space, strict=True)
    try:
        for cells in reader:
            yield start, cells
            start, size = header.line + reader.line_num + 1, 0
    except csv.Error:
        cause = 'a quoted cell does not end at its closing quote; write a quote inside it as ""'
        raise line_error(path, start, cause) from None
