"""The tables of the history.

A later version must open every file of an earlier one. So any change here needs a new format number, a migration and
a fixture. The columns are spelled out, so that no change elsewhere can alter them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

FORMAT = 1
FILE_NAME = "history.sqlite"
LAST_RUN = "last run"  # This note has the time of the last write.
STEPS = (10, 120, 1800)  # Sums are kept over buckets of each of these lengths, in seconds. Each divides the next.
# A request's id is the millisecond in which it ended, followed by this many bits that tell it from others.
SERIAL_BITS = 20
TRACE_SLOT_BITS = 36  # Trace ids are indexed within each minute or so, which keeps new entries close together.


@dataclass(frozen=True, eq=False)
class Rows:
    """A table in which a row replaces any other with its key."""

    name: str
    columns: tuple[str, ...]
    key: str

    @property
    def definition(self) -> str:
        return f"CREATE TABLE {self.name} ({', '.join(self.columns)}, PRIMARY KEY ({self.key}))"

    @cached_property
    def insertion(self) -> str:
        return f"INSERT OR REPLACE INTO {self.name} VALUES ({', '.join('?' * len(self.columns))})"


@dataclass(frozen=True, eq=False)
class Sums:
    """A table with a row for each bucket of time and each set of keys. A new row is added to the one that is there."""

    name: str
    keys: tuple[str, ...]  # A key that does not apply is empty.
    sums: tuple[str, ...]  # A value that is not known is null.
    maxima: tuple[str, ...] = ()

    @cached_property
    def values(self) -> tuple[str, ...]:
        return (*self.sums, *self.maxima)

    @property
    def definition(self) -> str:
        key = ", ".join(("step", "at", *self.keys))
        values = ", ".join(f"{name} REAL" for name in self.values)
        return f"CREATE TABLE {self.name} ({key}, {values}, PRIMARY KEY ({key})) WITHOUT ROWID"

    @cached_property
    def insertion(self) -> str:
        key = ("step", "at", *self.keys)
        combined = {name: f"{name} + excluded.{name}" for name in self.sums}
        combined |= {name: f"max({name}, excluded.{name})" for name in self.maxima}
        changes = ", ".join(f"{name} = coalesce({both}, {name}, excluded.{name})" for name, both in combined.items())
        places = ", ".join("?" * (len(key) + len(self.values)))
        return f"INSERT INTO {self.name} VALUES ({places}) ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"


PHASE_COLUMNS = ("validation", "queue", "inference", "outside", "unexplained")
ORIGIN_COLUMNS = ("source", "probe", "route", "tenant", "model", "prompt_bytes")
RECORD_COLUMNS = (
    *("target", "trace_id", "started_at", "mode", "outcome", "status", "finish_reason"),
    *("duration_seconds", "ttft_seconds", "first_answer_seconds", "tpot_seconds", "prefill_seconds", "decode_seconds"),
    *("input_tokens", "cached_tokens", "output_tokens", "token_source", "phase_source", "empty", "repetitive"),
)
# `rest` is JSON, with those of the record's other fields that differ from their defaults.
_REQUEST_COLUMNS = ("id INTEGER", *ORIGIN_COLUMNS, *RECORD_COLUMNS, *PHASE_COLUMNS, "chunks", "trusted", "rest")
REQUESTS = Rows("requests", _REQUEST_COLUMNS, "id")
PROBES = Rows("probes", _REQUEST_COLUMNS, "id")
# Each `document` is JSON.
INCIDENTS = Rows("incidents", ("id", "target", "began", "ended", "document"), "id")
AFTERMATHS = Rows("aftermaths", ("incident", "document"), "incident")
TARGETS = Rows("targets", ("name", "left_at", "document"), "name")
EVENTS = Rows("events", ("at", "target", "service", "kind", "text"), "at, target, text")
NOTES = Rows("notes", ("name", "document"), "name")
THINNED = Rows("thinned", ("part", "before"), "part")

TRAFFIC = Sums(
    "traffic",
    keys=("target", "source", "probe", "mode", "tenant", "route", "model", "outcome"),
    sums=(
        *("requests", "timed", "duration", "streamed", "ttft", "paced", "tpot"),
        *("lined_up", "lined_up_duration", *PHASE_COLUMNS),
        *("with_input", "input_tokens", "with_cached", "cached_tokens", "with_output", "output_tokens"),
        *("work", "priced_work"),
        *("finish_stop", "finish_length", "finish_tool_calls", "finish_content_filter", "finish_other", "finish_none"),
        *("checked_empty", "empty", "checked_repetitive", "repetitive"),
        *("checked_bad_tool_call", "bad_tool_call", "checked_bad_json", "bad_json"),
        *("checked_bad_vector", "bad_vector"),
    ),
    maxima=("longest", "longest_ttft"),
)
SERVER = Sums(
    "server",
    keys=("target",),
    sums=(
        *("with_speed", "speed", "with_expected_speed", "expected_speed"),
        *("with_running", "running", "with_waiting", "waiting"),
        *("finished", "failed", "output_tokens", "stream_seconds"),
        *("watched", "busy", "priced", "priced_busy", "cost"),
    ),
)
OBJECTIVES = Sums("objectives", keys=("target", "rule", "target_ratio", "source", "tenant"), sums=("good", "events"))

ALL_SUMS = (TRAFFIC, SERVER, OBJECTIVES)
Table = Rows | Sums
ALL_TABLES: tuple[Table, ...] = (REQUESTS, PROBES, INCIDENTS, AFTERMATHS, TARGETS, EVENTS, NOTES, THINNED, *ALL_SUMS)


def schema() -> Iterator[str]:
    yield from (table.definition for table in ALL_TABLES)
    for table in (REQUESTS, PROBES):
        yield (
            f"CREATE INDEX {table.name}_by_trace ON {table.name} (id >> {TRACE_SLOT_BITS}, trace_id) "
            "WHERE trace_id IS NOT NULL"
        )
    yield "CREATE INDEX incidents_by_start ON incidents (began, ended, target)"
    yield f"PRAGMA user_version = {FORMAT}"


def first_id(at: float) -> int:
    """Return the lowest id of the requests that ended at this time or later."""
    return round(1000 * at) << SERIAL_BITS


def end_of(request_id: int) -> float:
    return (request_id >> SERIAL_BITS) / 1000
