"""The history's SQLite file, and the database in memory that stands in while the file cannot be written."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from collector.base.errors import TokenpulseError
from collector.base.logs import FaultLog, log
from collector.history import tables
from collector.history.files import PRIVATE, set_aside
from collector.history.past import Past
from collector.history.thinning import note_thinned

_PATIENCE_SECONDS = 5.0  # Another program may hold the file's lock for a moment.
_MOST_CARRIED_OVER = 5000
# These are small, and the sidecar needs them to carry on. So they are copied from a file that fails, the newest first.
_CARRIED_OVER = (tables.INCIDENTS, tables.TARGETS, tables.EVENTS, tables.NOTES)
_LONGEST_LOG_BYTES = 8 << 20


class NewerFormat(sqlite3.DatabaseError):
    pass


class Unreadable(TokenpulseError):
    exit_code = 2


def _is_unusable(error: Exception) -> bool:
    """Tell a file that is itself at fault from one whose disk is full, read-only or locked."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or isinstance(error, NewerFormat)


def _reason(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


def _format_of(connection: sqlite3.Connection) -> int:
    number: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if number > tables.FORMAT:
        raise NewerFormat(f"it has format {number}, which is newer than {tables.FORMAT}; upgrade tokenpulse to read it")
    return number


def _open_for_writing(path: Path | None) -> sqlite3.Connection:
    """With a write-ahead log, neither a kill nor a power cut can damage the file, and readers hold up no write."""
    if path:
        path.touch(PRIVATE)  # SQLite gives its log the permissions of this file.
    connection = sqlite3.connect(path or ":memory:", _PATIENCE_SECONDS, check_same_thread=False)
    try:
        if _format_of(connection) == 0:
            connection.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {'; '.join(tables.schema())}; COMMIT")
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; "
            f"PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = {_LONGEST_LOG_BYTES}"
        )
    except sqlite3.Error:
        connection.close()
        raise
    return connection


@contextmanager
def read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """Everything that is read within the block is of one moment, whatever a sidecar writes meanwhile."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", _PATIENCE_SECONDS, uri=True)) as connection:
            connection.executescript("PRAGMA temp_store = MEMORY; BEGIN")
            _format_of(connection)
            yield connection
    except sqlite3.Error as error:
        raise Unreadable(f"{path} cannot be read: {error}") from error


def _carry_over(path: Path, destination: sqlite3.Connection) -> None:
    """Take as much as can be read."""
    for table in _CARRIED_OVER:
        with suppress(Unreadable), read_only(path) as source, destination:
            newest = source.execute(f"SELECT * FROM {table.name} ORDER BY rowid DESC LIMIT {_MOST_CARRIED_OVER}")
            destination.executemany(table.insertion, reversed(newest.fetchall()))


def _move(memory: sqlite3.Connection, disk: sqlite3.Connection) -> None:
    """Copy all rows to the file, and mark what memory had thinned. Lost sums are recorded as a gap in the history."""
    lost, last_write = Past(memory).thinned, Past(disk).last_run()
    for table in tables.ALL_TABLES:
        if table is not tables.THINNED:
            disk.executemany(table.insertion, memory.execute(f"SELECT * FROM {table.name}"))
    if last_write:
        lost.pop("incidents", None)
        if sums_since := lost.pop(str(tables.STEPS[-1]), None):
            disk.execute(tables.EVENTS.insertion, (last_write, "", "", "stopped", "The disk failed, so sums were lost"))
            disk.execute(tables.EVENTS.insertion, (sums_since, "", "", "started", "Sums are kept from here on"))
    for part, before in lost.items():
        note_thinned(disk, part, before)


class Store:
    """One thread at a time may use this. Without a path, all stays in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.problem: str | None = None
        self.is_on_disk = False
        self.files_lost = 0  # This many files were damaged or deleted while they were in use.
        self.connection = _open_for_writing(None)
        self._faults = FaultLog(str(path))
        if path and not self.try_the_disk():
            _carry_over(path, self.connection)

    def change(self, job: Callable[[sqlite3.Connection], None]) -> None:
        """Do the job whole or not at all: in the file if that works, and else in memory."""
        try:
            if self.is_on_disk and self.path:
                self.path.stat()  # A file that has been deleted would go on taking writes.
            with self.connection:
                job(self.connection)
        except (sqlite3.DatabaseError, OSError) as error:
            if not self.is_on_disk:
                raise
            self.leave_the_disk(error)
            with self.connection:
                job(self.connection)

    def leave_the_disk(self, error: Exception) -> None:
        assert self.path
        memory = _open_for_writing(None)
        _carry_over(self.path, memory)  # While the file is open, this needs no room on the disk.
        with suppress(sqlite3.Error):
            self.connection.close()
        self.connection, self.is_on_disk = memory, False
        self._report(error)
        self.files_lost += _is_unusable(error) or isinstance(error, FileNotFoundError)
        if _is_unusable(error) and self._set_aside(error):
            self.try_the_disk()

    def try_the_disk(self) -> bool:
        """Move what is in memory into the file, and go on there. Tell whether that worked."""
        disk = None
        try:
            disk = _open_for_writing(self.path)
            with disk:
                disk.execute(f"PRAGMA user_version = {tables.FORMAT}")  # Only a write shows that there is room.
                _move(self.connection, disk)
        except (sqlite3.DatabaseError, OSError) as error:
            if disk:
                disk.close()
            if _is_unusable(error) and self._set_aside(error):
                return self.try_the_disk()
            self._report(error)
            return False
        self.connection.close()
        self.connection, self.is_on_disk, self.problem = disk, True, None
        self._faults.clear("history")
        return True

    def notice(self, error: BaseException | None) -> None:
        """Take a reader's error. Damage may lie where the writer never looks."""
        if self.is_on_disk and isinstance(error, sqlite3.DatabaseError) and _is_unusable(error):
            self.leave_the_disk(error)

    def _report(self, error: Exception) -> None:
        self.problem = _reason(error)
        if not _is_unusable(error):
            self._faults.report("history", "unwritable", f"{self.problem}; it is kept in memory for now")

    def _set_aside(self, error: Exception) -> bool:
        assert self.path
        try:
            new_path = set_aside(self.path, companions=("-wal", "-shm"))
        except OSError:
            return False
        log.warning("%s: %s; it was set aside as %s, and a new one begins", self.path, _reason(error), new_path.name)
        return True

    def close(self) -> None:
        """Remove the write-ahead log, so that the file can be copied alone, and read from a read-only disk."""
        with suppress(sqlite3.Error):
            self.connection.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
        self.connection.close()
