"""Read a trace's rows into its requests, in time order."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import pairwise

import msgspec
from msgspec import Struct

from collector.workload.datasets.rows import Report, Row, fields_of, listed, shown
from collector.workload.datasets.spool import Spool
from collector.workload.datasets.trace_columns import Columns

_LATEST_TIME = 1e19
_NUMBER = "a number"
_MODES = {"1": "stream", "true": "stream", "0": "plain", "false": "plain", "": None, "none": None}


class TracedRequest(Struct, frozen=True, gc=False, array_like=True):
    line: int
    time: float  # A number stays in the trace's own unit, and a date becomes seconds.
    is_date: bool
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    hash_ids: tuple[str, ...]
    mode: str | None = None


def _time(row: Row, name: str, value: object) -> tuple[float, str]:
    """Return the time and the form in which it is written."""
    if isinstance(value, str) and ":" in value:
        with suppress(ValueError):
            date = datetime.fromisoformat(value.strip())
            if date.tzinfo:
                return date.timestamp(), "a date with a zone"
            return date.replace(tzinfo=UTC).timestamp(), "a date with no zone"
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if 0 <= float(value) < _LATEST_TIME:
                return float(value), _NUMBER
    raise row.error(f"{name} must be a number such as 1.5 or a date such as 2024-05-10 18:15:46.68, not {shown(value)}")


def _hash_ids(row: Row, ids: object) -> tuple[str, ...]:
    if not isinstance(ids, list) or not all(isinstance(item, int | float | str) for item in ids):
        raise row.error(f"hash_ids must be a list of block ids, not {shown(ids)}")
    return tuple([repr(int(item) if type(item) is float and item.is_integer() else item) for item in ids])


def _mode(row: Row, streamed: object) -> str | None:
    if (word := str(streamed).strip().lower().removesuffix(".0")) not in _MODES:
        raise row.error(f"streamed must be 1, 0, true or false, not {shown(streamed)}")
    return _MODES[word]


def _requests(rows: Iterable[Row], columns: Columns, report: Report) -> Iterator[TracedRequest]:
    first_form = None
    for row in rows:
        fields = fields_of(row.value)
        for name in (columns.time, columns.input, columns.output):
            if name not in fields:
                raise row.error(f"no field is named {name!r}; the row has {listed(fields)}")
        input_tokens = row.tokens(columns.input, fields[columns.input])
        output_tokens = row.tokens(columns.output, fields[columns.output])
        if not input_tokens or not output_tokens:
            report.drop(row, "a length of 0")
            continue
        time, form = _time(row, columns.time, fields[columns.time])
        first_form = first_form or form
        if form != first_form:
            raise row.error(f"{columns.time} is {form}, but in the first row it is {first_form}")
        cached_tokens = row.tokens("cached_tokens", fields["cached_tokens"]) if fields.get("cached_tokens") else 0
        if cached_tokens > input_tokens:
            raise row.error(f"cached_tokens is {cached_tokens}, which is more than the prompt's {input_tokens} tokens")
        ids = _hash_ids(row, fields["hash_ids"]) if fields.get("hash_ids") else ()
        mode = _mode(row, fields.get("streamed"))
        yield TracedRequest(row.line, time, form != _NUMBER, input_tokens, output_tokens, cached_tokens, ids, mode)


def _sorted(trace: Iterable[TracedRequest]) -> Iterator[TracedRequest]:
    """SQLite sorts in temporary files. Requests with the same time keep their order."""
    decode = msgspec.json.Decoder(TracedRequest).decode
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE trace (time, request)")
        database.executemany("INSERT INTO trace VALUES (?, ?)", ((it.time, msgspec.json.encode(it)) for it in trace))
        for (request,) in database.execute("SELECT request FROM trace ORDER BY time, rowid"):
            yield decode(request)


def requests_by_time(rows: Iterable[Row], columns: Columns, report: Report) -> Sequence[TracedRequest]:
    trace = Spool(TracedRequest, _requests(rows, columns, report))
    if all(earlier.time <= later.time for earlier, later in pairwise(trace)):
        return trace
    report.note("the rows are not in time order, and are sent by timestamp")
    return Spool(TracedRequest, _sorted(trace))
