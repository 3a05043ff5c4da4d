"""Write the history from a thread of its own, and let other threads read it."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from collector.base.errors import describe_error
from collector.base.logs import FaultLog
from collector.history import aftermath, tables, thinning
from collector.history.batch import Batch, Pending
from collector.history.incidents import find_incident
from collector.history.past import Past
from collector.history.store import Store, Unreadable, read_only

_WRITE_EVERY = 2.0  # A kill loses what came in this long.
_TRY_THE_DISK_EVERY = 30.0
_EXPIRE_EVERY = 600.0
_HUNG_AFTER = 30.0
_READERS_PATIENCE = 0.5
_LONGEST_TIDYING = 1.0
_THINNED_FROM = 0.95  # The rest of the size is for the write-ahead log.
_MEMORY_BYTES = 8 << 20
_MEMORY_BYTES_FOR_A_TARGET = 32 << 10


class Writer:
    """`flush` and `reading` block. Nothing else does, and any thread may call any method."""

    def __init__(
        self, path: Path | None, limits: thinning.Limits, steps: tuple[int, ...], clock: Callable[[], float]
    ) -> None:
        self.pending = Pending(steps)
        self.target_count = 0
        self.size_bytes = 0
        self._limits = limits
        self._steps = steps
        self._clock = clock
        self._store = Store(path)
        self._lock = threading.RLock()  # Whoever holds this may use the store.
        self._busy_since: float | None = None
        self._tried_the_disk_at = clock()
        self._expired_at = -math.inf
        self._ended: dict[str, float] = {}  # These incidents get their aftermath from that time on.
        self._wake = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._work, name="history", daemon=True)
        self._faults = FaultLog("the history")

    @property
    def is_on_disk(self) -> bool:
        return self._store.is_on_disk

    @property
    def files_lost(self) -> int:
        return self._store.files_lost

    @property
    def _is_hung(self) -> bool:
        busy_since = self._busy_since
        return busy_since is not None and time.monotonic() - busy_since > _HUNG_AFTER

    def problem(self) -> str | None:
        return "the disk does not answer" if self._is_hung else self._store.problem

    def start(self) -> None:
        self._thread.start()

    def hurry(self) -> None:
        self._wake.set()

    def close(self, seconds: float) -> bool:
        """Tell whether everything was written in that time."""
        self._is_closing = True
        if self._thread.ident is None:
            self.start()
        self.hurry()
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _work(self) -> None:
        while not self._is_closing:
            self._wake.wait(_WRITE_EVERY)
            self._wake.clear()
            self.flush()
            self.tidy()
        self.flush()
        with self._turn("writing"):
            if self._store.path and not self.is_on_disk:
                self._store.try_the_disk()
            self._add_aftermaths(math.inf)
            self._store.close()

    @contextmanager
    def _turn(self, activity: str) -> Iterator[None]:
        """A fault of our own must not end the thread."""
        with self._lock:
            self._busy_since = time.monotonic()
            try:
                yield
                self._faults.clear(activity)
            except Exception as error:
                self._faults.report(activity, "failed", f"{describe_error(error)}; watching goes on")
            self._busy_since = None

    def flush(self) -> None:
        with self._turn("writing"):
            batch, now = self.pending.take(), self._clock()
            count = len(batch)
            try:
                if count:
                    self._store.change(lambda connection: _write(connection, batch, now))
            except Exception:
                self.pending.lost += count
                raise
            for incident_id, _, _, end, _ in batch.rows[tables.INCIDENTS].values():
                if end is not None:
                    self._ended[incident_id] = end + 3 * self._steps[0]  # Its last requests may wait for their spans.

    def tidy(self) -> None:
        with self._turn("tidying"):
            store, now = self._store, self._clock()
            if store.path and not store.is_on_disk and abs(now - self._tried_the_disk_at) >= _TRY_THE_DISK_EVERY:
                self._tried_the_disk_at = now
                store.try_the_disk()
            self._add_aftermaths(now)
            if abs(now - self._expired_at) >= _EXPIRE_EVERY:
                self._expired_at = now
                store.change(
                    lambda connection: thinning.drop_expired(connection, self._steps, now - self._limits.seconds)
                )
            self._keep_within_size(now)

    def _add_aftermaths(self, due_by: float) -> None:
        def add(connection: sqlite3.Connection) -> None:
            past, deadline = Past(connection, self._steps), time.monotonic() + _LONGEST_TIDYING
            while due and time.monotonic() < deadline:
                del self._ended[due[-1]]
                if incident := find_incident(past, due.pop()):
                    document = msgspec.json.encode(aftermath.work_out(past, incident, self._clock())).decode()
                    connection.execute(tables.AFTERMATHS.insertion, (incident.id, document))

        if due := [incident_id for incident_id, at in self._ended.items() if at <= due_by]:
            self._store.change(add)

    def _keep_within_size(self, now: float) -> None:
        """Much that is over the size is cut in several turns, so that new rows need not wait for it."""
        in_memory = _MEMORY_BYTES + _MEMORY_BYTES_FOR_A_TARGET * self.target_count
        most = _THINNED_FROM * min(self._limits.bytes, math.inf if self.is_on_disk else in_memory)
        deadline, can_cut = time.monotonic() + _LONGEST_TIDYING, True

        def cut(connection: sqlite3.Connection) -> None:
            nonlocal can_cut
            self.size_bytes = thinning.used_bytes(connection)
            can_cut = self.size_bytes > most and thinning.cut_once(connection, self._steps, now)
            if not can_cut:
                thinning.give_back_pages(connection, most)

        while can_cut and time.monotonic() < deadline:
            self._store.change(cut)

    @contextmanager
    def reading(self) -> Iterator[Past]:
        """What waits is written first, unless the writer is busy. This raises Unreadable."""
        if self._is_hung:
            raise Unreadable("the history cannot be read, because its disk does not answer")
        if self._lock.acquire(timeout=_READERS_PATIENCE):
            try:
                self.flush()
            finally:
                self._lock.release()
        if self._store.path and self.is_on_disk:
            try:
                with read_only(self._store.path) as connection:
                    yield Past(connection, self._steps)
            except Unreadable as error:
                with self._turn("reading"):
                    self._store.notice(error.__cause__)
                raise
        else:
            with self._lock:
                yield Past(self._store.connection, self._steps)


def _write(connection: sqlite3.Connection, batch: Batch, now: float) -> None:
    for table, rows in batch.by_table():
        connection.executemany(table.insertion, rows)
    connection.execute(tables.NOTES.insertion, (tables.LAST_RUN, str(now)))
