"""Single requests in the history: their rows, and the search for the latest, the slowest and the failed."""

import heapq
import itertools
import math
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import structs

from collector.data.record import OUTCOMES, Record
from collector.data.request import NO_TENANT, OTHER_TENANTS, SERVER_FAILURES, UNKNOWN_ROUTE, Request
from collector.data.work import chunks_of
from collector.history import tables
from collector.history.batch import Row
from collector.history.past import Buckets, Past, Period, Where, ceiling, floor
from collector.history.tables import ORIGIN_COLUMNS, PHASE_COLUMNS, PROBES, RECORD_COLUMNS, REQUESTS, TRAFFIC, Rows

FILTERS = ("target", "source", "route", "tenant", "outcome")
NEVER_KEPT = ("prompt", "reply", "chunk_gaps_us")
_REST = {
    field.name: field.default
    for field in structs.fields(Record)
    if field.name not in (*RECORD_COLUMNS, *NEVER_KEPT, "phases")
}
_origin_of, _columns_of, _rest_of = attrgetter(*ORIGIN_COLUMNS), attrgetter(*RECORD_COLUMNS[1:]), attrgetter(*_REST)
_OTHER_FAILURES = tuple(outcome for outcome in (*OUTCOMES, "unknown") if outcome not in ("ok", *SERVER_FAILURES))
_STAND_INS = {"tenant": NO_TENANT, "route": UNKNOWN_ROUTE}


class _Ranking(NamedTuple):
    """Requests go by the highest value of `column`, of which `bound` is the highest in a bucket."""

    column: str = "id"
    bound: str | None = None
    outcomes: tuple[str, ...] | None = None


SetName = Literal["latest", "slowest", "failed"]
# Each set has its own share of each ranking, so that a flood of hang-ups cannot push the server's failures out.
SETS: dict[SetName, tuple[_Ranking, ...]] = {
    "latest": (_Ranking(),),
    "slowest": (_Ranking("duration_seconds", "longest"), _Ranking("ttft_seconds", "longest_ttft")),
    "failed": (_Ranking(outcomes=SERVER_FAILURES), _Ranking(outcomes=_OTHER_FAILURES)),
}


def table_of(request: Request) -> Rows:
    return PROBES if request.source == "probe" else REQUESTS


def row_of(request_id: int, target: str, request: Request) -> Row:
    record = request.record
    rest = {name: value for (name, usual), value in zip(_REST.items(), _rest_of(record), strict=True) if value != usual}
    return (
        request_id,
        *_origin_of(request),
        target,
        *_columns_of(record),
        *map((record.phases or {}).get, PHASE_COLUMNS),
        chunks_of(request),
        record.timings_trusted,
        msgspec.json.encode(rest).decode() if rest else None,
    )


def request_of(row: Row) -> Request:
    values = iter(row[1:])
    origin, fields, phases = (
        dict(zip(names, values, strict=False)) for names in (ORIGIN_COLUMNS, RECORD_COLUMNS, PHASE_COLUMNS)
    )
    fields["phases"] = {name: seconds for name, seconds in phases.items() if seconds is not None} or None
    fields |= msgspec.json.decode(row[-1] or "{}")
    return msgspec.convert({**origin, "record": fields}, Request, strict=False)


def _conditions(table: Rows, filters: Mapping[str, str]) -> tuple[Where, Where]:
    """Return what picks the requests, and what picks the sums that may hold them."""
    rows, sums = Where(), Where("source = 'probe'" if table is PROBES else "source != 'probe'")
    for name, wanted in filters.items():
        rows = rows.also(f"coalesce({name}, ?) = ?", _STAND_INS.get(name) if table is REQUESTS else None, wanted)
        sums = sums.among(name, [wanted, OTHER_TENANTS] if name == "tenant" else [wanted])
    return rows, sums


def _stored_period(past: Past, table: Rows) -> Period:
    ends = (past.connection.execute(f"SELECT {each}(id) FROM {table.name}").fetchone()[0] for each in ("min", "max"))
    first, last = (tables.end_of(each or 0) for each in ends)
    return Period(first, last + 1)


def _ranked_buckets(
    past: Past, ranking: _Ranking, sums: Where, period: Period, step: int
) -> Iterator[tuple[float, Period]]:
    """Yield each part of the period that has such requests, with the highest rank that one of them can have."""
    buckets = Buckets(step, floor(period.start, step), ceiling(period.end, step))
    for (at,), values in past.grouped(TRAFFIC, buckets, sums, ["at"], [ranking.bound or "requests"]).items():
        bound = values.get(ranking.bound) if ranking.bound else at + step
        if bound is not None:
            yield bound, Period(max(at, period.start), min(at + step, period.end))


def _ranked_ids(
    past: Past, table: Rows, ranking: _Ranking, rows: Where, period: Period, most: int
) -> Iterator[tuple[float, int]]:
    where = rows.also("id >= ? AND id < ?", *map(tables.first_id, period))
    if ranking.bound:
        where = where.also(f"trusted AND {ranking.column} IS NOT NULL")
    query = f"SELECT id, {ranking.column} FROM {table.name} WHERE {where.sql} ORDER BY 2 DESC LIMIT {most}"
    for found, value in past.connection.execute(query, where.values):
        yield value if ranking.bound else tables.end_of(found), found


def _best_ids(
    past: Past, table: Rows, ranking: _Ranking, period: Period, filters: Mapping[str, str], most: int
) -> Iterator[int]:
    """Yield ids, the best first. The sums serve as the index: only the bucket with the highest bound is opened."""
    rows, sums = (each.among("outcome", ranking.outcomes) for each in _conditions(table, filters))
    stored = _stored_period(past, table)
    period = Period(max(period.start, stored.start), min(period.end, stored.end))
    # An entry is a request's id, or a part of the period with the lengths of bucket into which it can still be split.
    heap: list[tuple[float, int, int | tuple[Period, tuple[int, ...]]]] = [(0, 0, (period, past.steps))]
    order = itertools.count(1)
    while heap:
        entry = heapq.heappop(heap)[2]
        if isinstance(entry, int):
            yield entry
            continue
        within, steps = entry
        if steps and past.thinned.get(str(steps[-1]), -math.inf) <= floor(within.start, steps[-1]):
            for bound, part in _ranked_buckets(past, ranking, sums, within, steps[-1]):
                heapq.heappush(heap, (-bound, -next(order), (part, steps[:-1])))
        else:
            for rank, found in _ranked_ids(past, table, ranking, rows, within, most):
                heapq.heappush(heap, (-rank, -found, found))


def find_set(
    past: Past, table: Rows, name: SetName, period: Period, filters: Mapping[str, str], most: int
) -> dict[int, Request]:
    """Return by id up to `most` requests of each of the set's rankings, among those that ended in the period."""
    ids = {
        found
        for ranking in SETS[name]
        for found in itertools.islice(_best_ids(past, table, ranking, period, filters, most), most)
    }
    rows = past.connection.execute(f"SELECT * FROM {table.name} WHERE id IN ({', '.join(map(str, ids))})")
    return {row[0]: request_of(row) for row in rows}


def find_trace(past: Past, table: Rows, trace_id: str, filters: Mapping[str, str], most: int) -> dict[int, Request]:
    """The query goes from each slot of the index that has requests to the next, and looks the trace up in each."""
    where, bits = _conditions(table, filters)[0], tables.TRACE_SLOT_BITS
    rows = past.connection.execute(
        f"WITH RECURSIVE slots(slot) AS (SELECT max(id) >> {bits} FROM {table.name} UNION ALL "
        f"SELECT (SELECT max(id) FROM {table.name} WHERE id < slot << {bits}) >> {bits} "
        "FROM slots WHERE slot IS NOT NULL) "
        f"SELECT {table.name}.* FROM slots CROSS JOIN {table.name} "
        f"WHERE id >> {bits} = slot AND trace_id = ? AND {where.sql} LIMIT {most}",
        (trace_id.lower(), *where.values),
    )
    return {row[0]: request_of(row) for row in rows}


def as_entry(request: Request, sets: list[str]) -> dict[str, Any]:
    """Return a request as /api/requests has it."""
    origin = structs.asdict(request)
    del origin["parent_id"], origin["is_sampled"]  # The history does not keep these.
    fields = structs.asdict(origin.pop("record"))
    return {**origin, "kept_as": sets, **{name: value for name, value in fields.items() if name not in NEVER_KEPT}}
