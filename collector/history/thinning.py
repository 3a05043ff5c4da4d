"""Keep the history within its age and its size.

Over the size, the oldest twentieth of the part with the most rows for its weight is deleted, again and again.
Incidents and events go only when nothing else is left.
"""

import sqlite3
from typing import NamedTuple

from collector.history import tables
from collector.history.tables import ALL_SUMS, PROBES, REQUESTS, Rows

_SHARE_OF_A_CUT = 0.05
_WEIGHT_OF_REQUESTS = 4  # Probes and the shorter buckets have a weight of 1.
_WEIGHT_OF_LONGEST_BUCKETS = 16
_MOST_PAGES_AT_ONCE = 2000


class Limits(NamedTuple):
    seconds: float
    bytes: int


def used_bytes(connection: sqlite3.Connection) -> int:
    """SQLite reuses the space on its freelist, so that does not count."""
    pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(connection.execute(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}").fetchone()[0])


def note_thinned(connection: sqlite3.Connection, part: str, before: float) -> None:
    earlier = connection.execute("SELECT before FROM thinned WHERE part = ?", (part,)).fetchone()
    connection.execute(tables.THINNED.insertion, (part, max([before, *(earlier or ())])))


def _cut_rows(connection: sqlite3.Connection, table: Rows, before: float) -> None:
    if connection.execute(f"DELETE FROM {table.name} WHERE id < ?", (tables.first_id(before),)).rowcount:
        note_thinned(connection, table.name, before)


def _cut_buckets(connection: sqlite3.Connection, steps: tuple[int, ...], before: int) -> None:
    for step in steps:
        deletions = [f"DELETE FROM {table.name} WHERE step = ? AND at < ?" for table in ALL_SUMS]
        if sum(connection.execute(deletion, (step, before)).rowcount for deletion in deletions):
            note_thinned(connection, str(step), before)


def _cut_incidents(connection: sqlite3.Connection, before: float) -> None:
    """An incident that is open stays, however old it is."""
    connection.execute("DELETE FROM aftermaths WHERE incident IN (SELECT id FROM incidents WHERE ended < ?)", (before,))
    deletions = ("incidents WHERE ended < ?", "events WHERE at < ?", "targets WHERE left_at < ?")
    if sum(connection.execute(f"DELETE FROM {deletion}", (before,)).rowcount for deletion in deletions):
        note_thinned(connection, "incidents", before)


def drop_expired(connection: sqlite3.Connection, steps: tuple[int, ...], oldest: float) -> None:
    before = int(oldest // steps[-1] * steps[-1])
    for table in (REQUESTS, PROBES):
        _cut_rows(connection, table, before)
    _cut_buckets(connection, steps, before)
    _cut_incidents(connection, before)


def _value_at_the_cut(connection: sqlite3.Connection, column: str, rows: str, count: int) -> float | None:
    place = int(_SHARE_OF_A_CUT * count)
    found = connection.execute(f"SELECT {column} FROM {rows} ORDER BY 1 LIMIT 1 OFFSET {place}").fetchone()
    return found[0] if found else None


def _count(connection: sqlite3.Connection, rows: str) -> int:
    return int(connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])


def cut_once(connection: sqlite3.Connection, steps: tuple[int, ...], now: float) -> bool:
    """Delete the oldest twentieth of one part, and tell whether there was anything to delete."""
    parts: list[tuple[float, int, str, Rows | int]] = []
    for table, weight in ((PROBES, 1), (REQUESTS, _WEIGHT_OF_REQUESTS)):
        count = _count(connection, table.name)
        parts.append((count / weight, count, table.name, table))
    for step in steps:
        for sums in ALL_SUMS:
            rows = f"{sums.name} WHERE step = {step} AND at + {step} <= {now}"  # A bucket that is filling stays.
            count = _count(connection, rows)
            parts.append((count / (_WEIGHT_OF_LONGEST_BUCKETS if step == steps[-1] else 1), count, rows, step))
    _, count, rows, part = max(parts, key=lambda each: each[0])
    if not count:
        return _cut_some_incidents(connection)
    if isinstance(part, Rows):
        last = tables.end_of(int(_value_at_the_cut(connection, "id", rows, count) or 0))
        _cut_rows(connection, part, last + 0.002)
    else:
        # Shorter buckets go too, so that wherever one length is kept, the longer ones are.
        before = int(_value_at_the_cut(connection, "at", rows, count) or 0) + part
        _cut_buckets(connection, steps[: steps.index(part) + 1], before)
    return True


def _cut_some_incidents(connection: sqlite3.Connection) -> bool:
    rows = "(SELECT ended AS at FROM incidents WHERE ended IS NOT NULL UNION ALL SELECT at FROM events)"
    last = _value_at_the_cut(connection, "at", rows, _count(connection, rows))
    if last is not None:
        _cut_incidents(connection, last + 0.001)
    return last is not None


def give_back_pages(connection: sqlite3.Connection, most_bytes: float) -> None:
    """Shrink a file that is larger than it may be, as it is after a burst or when its limit has been lowered."""
    pages, size = (connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
    if (excess := pages - int(most_bytes // size)) > 0:
        connection.executescript(f"PRAGMA incremental_vacuum({min(excess, _MOST_PAGES_AT_ONCE)})")
