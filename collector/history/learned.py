"""The file that keeps what a target's detector has learned.

A later version must open every file of an earlier one. Add fields with defaults; anything else needs a new format
number and a migration.
"""

import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from collector.base import limits
from collector.health.detector import Detector, DetectorState
from collector.health.pace import Pace
from collector.history.files import private
from collector.history.learned_format_1 import from_format_1
from collector.history.place import file_name

FORMAT = 2
_KEEP_ABSENT_SECONDS = 7 * 86_400
_MOST_ABSENT = limits.TARGETS  # A whole fleet may be away at once.


class UnusableState(Exception):
    """The message says what is wrong with the file."""


class _Versioned(Struct):
    format: int


class _Learned(_Versioned):
    target: str
    detector: DetectorState


def learned_path(folder: Path, target: str) -> Path:
    return folder / f"learned-{file_name(target)}.json"


def encode_state(target: str, state: DetectorState) -> bytes:
    return msgspec.json.encode(_Learned(FORMAT, target, state)) + b"\n"


def write_state(path: Path, data: bytes, waits_for_disk: bool = True) -> None:
    """Replace the file whole or not at all. With `waits_for_disk`, that holds even if the machine loses power."""
    draft = path.with_name(f".{path.name}.new")
    try:
        with open(draft, "wb", opener=private) as file:
            file.write(data)
            if waits_for_disk:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_state(path: Path, pace: Pace) -> DetectorState | None:
    """Return None if there is no file, and raise UnusableState if a detector cannot work with it."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.REPLY_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UnusableState(f"cannot be read: {error.strerror}") from None
    try:
        number = msgspec.json.decode(data, type=_Versioned).format
        if number > FORMAT:
            raise UnusableState(f"has format {number}, which is newer than {FORMAT}")
        if number == 1:
            data = msgspec.json.encode(from_format_1(data))
        _try_out(msgspec.json.decode(data, type=_Learned).detector, pace)
        return msgspec.json.decode(data, type=_Learned).detector  # The trial has changed the first copy.
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UnusableState(f"is damaged: {error}") from None


def _try_out(state: DetectorState, pace: Pace) -> None:
    """Values of the right types can still be impossible, and may then raise anything."""
    try:
        detector = Detector(pace, state)
        detector.advance(time.time())
        detector.verdict()
    except Exception as error:
        raise UnusableState(f"is damaged: the detector cannot use it: {error!r}") from None


def delete_stale(folder: Path, watched: Iterable[str]) -> None:
    """Of targets that are not watched, keep the files of those that left last, and none for longer than a week."""
    in_use = {learned_path(folder, target) for target in watched}
    drafts = folder.glob(".learned-*.json.new")  # A process that was killed may have left one.
    absent = [(path.stat().st_mtime, path) for path in (*folder.glob("learned-*.json"), *drafts) if path not in in_use]
    for count, (saved_at, path) in enumerate(sorted(absent, reverse=True), start=1):
        if count > _MOST_ABSENT or time.time() - saved_at > _KEEP_ABSENT_SECONDS:
            path.unlink()
