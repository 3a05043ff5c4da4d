"""The rolling recording in a state folder: numbered files, of which all but the open one are gzipped."""

import gzip
import math
import shutil
from pathlib import Path

from collector.data.observation import Recorded, ServerDetected, time_of
from collector.data.status import Identity
from collector.history.files import PRIVATE
from collector.history.recording import OWN_FILE_NAME, encode_line

MOST_BYTES = 64 << 20
_FILES_IN_THE_BOUND = 16  # A file is closed when it has this share of the bound, before compression.
_MOST_FILES = 1000  # Each start of the sidecar begins a file, however little it then writes.


def _files_by_number(folder: Path) -> dict[int, Path]:
    """A process that was killed just after compressing a file leaves it in both forms, and the gzipped one counts."""
    return {int(match[1]): path for path in sorted(folder.iterdir()) if (match := OWN_FILE_NAME.fullmatch(path.name))}


def recording_files(folder: Path) -> list[Path]:
    """Return the files of a folder's recording, oldest first."""
    return list(_files_by_number(folder).values())


class RollingRecording:
    """The methods block, and raise OSError. After one has failed, a later call carries on with whole lines."""

    def __init__(self, folder: Path, most_bytes: int = MOST_BYTES) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._file_bytes = most_bytes // _FILES_IN_THE_BOUND
        self._path: Path | None = None
        self._size = 0
        self._announced: dict[str, Identity] = {}  # The open file has a `server` line for each of these targets.
        self._latest = -math.inf

    def append(self, observation: Recorded, identity: Identity | None) -> None:
        """`identity` is what the target was known to be at the time, which each file has to say for itself."""
        if self._path is None or self._size >= self._file_bytes or not self._path.exists():
            self._path = self._begin_file()
        # A scrape is timed on its own thread, so it can arrive just after something that happened later.
        at = self._latest = max(time_of(observation), self._latest)
        observations = [observation]
        is_announced = isinstance(observation, ServerDetected) or self._announced.get(observation.target) == identity
        if identity and not is_announced:
            observations.insert(0, ServerDetected(observation.target, at, identity))
        data = b""
        for each in observations:
            data += encode_line(each, at, starts_file=not (self._size or data))
        with self._path.open("ab") as file:
            if file.tell() > self._size:
                file.truncate(self._size)  # A write that failed has left part of a line.
            file.write(data)
        self._size += len(data)
        if identity:
            self._announced[observation.target] = identity

    def close(self) -> None:
        """Compress the open file and any that a killed process left, and delete the oldest beyond the bound."""
        self._path = None
        self._delete_oldest()
        for path in sorted(self._folder.glob("recording-*.jsonl")):
            if OWN_FILE_NAME.fullmatch(path.name):
                self._compress(path)

    def _begin_file(self) -> Path:
        self.close()
        number = max(_files_by_number(self._folder), default=0) + 1
        path = self._folder / f"recording-{number:08}.jsonl"
        path.touch(PRIVATE)
        self._size = 0
        self._announced.clear()
        return path

    def _compress(self, path: Path) -> None:
        draft = self._folder / ".recording.new"
        try:
            draft.touch(PRIVATE)
            with path.open("rb") as source, gzip.open(draft, "wb", compresslevel=6) as target:
                shutil.copyfileobj(source, target)
            draft.replace(path.with_name(f"{path.name}.gz"))
        finally:
            draft.unlink(missing_ok=True)
        path.unlink()

    def _delete_oldest(self) -> None:
        """This leaves room for the next file, and for its compressed copy."""
        room = self._most_bytes - 2 * self._file_bytes
        for count, path in enumerate(reversed(recording_files(self._folder)), start=1):
            room -= path.stat().st_size
            if room < 0 or count >= _MOST_FILES:
                path.unlink()
