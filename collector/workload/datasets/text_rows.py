"""Read rows from plain text: a prompt a line, or a table with a header."""

import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from collector.base import limits
from collector.base.errors import ConfigError
from collector.base.textfile import read_lines
from collector.workload.datasets.rows import PROMPT_FIELDS, ROW_TOO_LARGE, Report, Row, plain_name, shown

HEADER_SEARCH_LINES = 20
_HEADER_CHARS = 100_000
_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\x1f"  # a delimiter that no text holds, so that a lone column may have bare commas


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: list[str]


def lines_of(path: Path) -> Iterator[str]:
    """The lines, less the byte-order marks and Ctrl-Z that joining files leaves in them."""
    for number, line in read_lines(path, limits.DATASET_ROW_BYTES):
        if "\0" in line:
            raise ConfigError(f"{path}:{number}: holds a NUL character, so it is not text; save the file as UTF-8")
        yield line.lstrip("\ufeff").removesuffix("\x1a")


def line_rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(lines_of(path), start=1):
        if line.strip():
            yield Row(path, number, line.removesuffix("\n"))


def find_header(lines: Iterable[str], field: str | None) -> Header | None:
    """The first of the widest lines near the top that name the prompt's column."""
    wanted = {plain_name(field)} if field else set(PROMPT_FIELDS)
    headers = []
    for number, line in enumerate(itertools.islice(lines, HEADER_SEARCH_LINES), start=1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:_HEADER_CHARS]], delimiter=delimiter, skipinitialspace=True), [])
            names = [plain_name(cell) for cell in cells]
            if wanted.intersection(names):
                headers.append(Header(number, delimiter if len(names) > 1 else _ONE_COLUMN, names))
    return max(headers, key=lambda header: len(header.names), default=None)


def _records(path: Path, header: Header) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.DATASET_ROW_BYTES))
    row = Row(path, header.line + 1, None)
    size = 0

    def measured_lines() -> Iterator[str]:
        nonlocal size
        for line in itertools.islice(lines_of(path), header.line, None):
            size += len(line)
            if size > limits.DATASET_ROW_BYTES:
                raise row.error(ROW_TOO_LARGE)
            yield line

    padded = header.delimiter in ",;|"  # people type a space after these
    reader = csv.reader(measured_lines(), delimiter=header.delimiter, skipinitialspace=padded, strict=True)
    try:
        for cells in reader:
            yield Row(path, row.line, cells)
            row, size = Row(path, header.line + reader.line_num + 1, None), 0
    except csv.Error:
        raise row.error('a quoted cell does not end at its closing quote; write a quote inside it as ""') from None


def _check_width(row: Row, names: Sequence[str]) -> None:
    cells = row.value
    named = max(column for column, name in enumerate(names, start=1) if name)
    if len(cells) < named or any(cell.strip() for cell in cells[named:]):
        raise row.error(
            f"the header has {named} columns and this row has {len(cells)}; "
            "put a cell that holds the delimiter or a line break in double quotes"
        )


def table_rows(path: Path, field: str | None, report: Report) -> Iterator[Row]:
    """Each row as a mapping from column name to cell."""
    header = find_header(lines_of(path), field)
    if header is None:
        first = next(line_rows(path), None)
        if first is None:
            return
        raise first.error(
            f"no header with a column named {shown(field or 'prompt')} (the file starts {shown(first.value)}); "
            "name the column with --dataset-field, or use --dataset-format text for one prompt a line"
        )
    for name in {plain_name(field)} if field else PROMPT_FIELDS:
        if header.names.count(name) > 1:
            raise Row(path, header.line, None).error(f"two columns are named {shown(name)}")
    if any(line.strip(_DELIMITERS + " \n") for line in itertools.islice(lines_of(path), header.line - 1)):
        report.note(f"the header is at line {header.line}, and the text above it is not sent")
    for row in _records(path, header):
        if not any(cell.strip() for cell in row.value):
            continue
        if [plain_name(cell) for cell in row.value] == header.names:
            report.drop(row, "a repeat of the header")
        elif row.value == ["```"]:
            report.drop(row, "only a Markdown fence")
        else:
            _check_width(row, header.names)
            yield Row(path, row.line, dict(zip(header.names, row.value, strict=False)))
