"""A stored run: `run.json`, `records.jsonl` and `scrapes.jsonl`. Every report is rebuilt from these three.

A later version must open every run of an earlier one. Add fields with defaults; anything else needs a new format
number and a migration.
"""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Struct

from collector.base import limits
from collector.base.errors import ConfigError, TokenpulseError
from collector.config.origins import Origins
from collector.data.gpu import GpuUse
from collector.data.snapshot import Snapshot
from collector.data.status import Identity
from collector.data.traffic import Traffic

FORMAT = 1
MANIFEST, RECORDS, SCRAPES = "run.json", "records.jsonl", "scrapes.jsonl"
_LINE_BYTES = 4 * limits.REPLY_BYTES

T = TypeVar("T")


class StepLog(Struct, kw_only=True):
    """This is a step's entry in the manifest."""

    concurrency: int | None
    rate: float | None
    duration: float | None
    offset_seconds: float  # This counts from the start of the run.
    finished: bool = False
    records: int | None = None
    cpu_share: float | None = None  # This is the share of a core that the busiest worker used.
    speed: float | None = None
    confirming: bool = False  # A search ran this step to confirm its answer.
    scale: float | None = None
    hurried: bool = False  # The search had no time to make it as long as confirming needs.
    unsent: int = 0  # These were due, but the step ended before they could be sent.
    server_after: str | None = None  # This describes the server after the step, if it had become another.
    ran_seconds: float | None = None  # This is saved as the step runs, so that a killed run still knows its length.
    gpu: GpuUse | None = None


class Manifest(Struct, kw_only=True):
    """This is the content of `run.json`."""

    format: int = FORMAT
    started_at: float
    versions: dict[str, str]
    host: dict[str, str | int | None]
    config: dict[str, Any]
    server: Identity
    expected_cache_hit_ratio: float | None = None
    same_prompt: bool | None = None  # Every conversation sent the same text. `read_manifest` never leaves it None.
    plausible_share: float = 0.0
    notes: list[str] = []
    steps: list[StepLog] = []
    finished: bool = False
    stopped_by: str | None = None
    traffic: Traffic | None = None
    out_of_time: bool = False  # A search ended because its time was up. That may have cut its last step short.


class StoredScrape(Struct, frozen=True):
    offset_seconds: float
    step: int
    role: str  # The scrapes around a step are "before" and "after", and the rest are "during".
    snapshot: Snapshot | None
    error: str | None = None


def write_file(path: Path, data: bytes) -> None:
    """Write the file whole, or not at all."""
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise _unwritable(path, error) from None


class _OutOfDescriptors(TokenpulseError):
    pass


def _unwritable(path: Path, error: OSError) -> TokenpulseError:
    kind = _OutOfDescriptors if error.errno in (errno.EMFILE, errno.ENFILE) else TokenpulseError
    return kind(f"{path}: cannot be written: {error.strerror}; 'tokenpulse report' reads what was stored")


def require_unused(folder: Path, origins: Origins) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        advice = f"give another {origins.mention('out')}"
        raise ConfigError(f"{folder} is already in use, and a run is never overwritten; {advice}")


class RunWriter:
    """Nothing is buffered, so a killed process loses only what it had not handed over."""

    def __init__(self, folder: Path, manifest: Manifest, origins: Origins) -> None:
        require_unused(folder, origins)
        self.folder = folder
        self.manifest = manifest
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._files: dict[str, BinaryIO] = {name: (folder / name).open("xb", 0) for name in (RECORDS, SCRAPES)}
        except OSError as error:
            advice = f"give another {origins.mention('out')}"
            raise ConfigError(f"{folder}: cannot hold the run: {error.strerror}; {advice}") from None
        self.save_manifest()

    def save_manifest(self) -> None:
        write_file(self.folder / MANIFEST, msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n")

    def save_progress(self) -> None:
        """While a step runs, its connections may hold every descriptor. The next save then makes up for this one."""
        with contextlib.suppress(_OutOfDescriptors):
            self.save_manifest()

    def append(self, name: str, lines: bytes) -> None:
        try:
            while lines:
                written = self._files[name].write(lines)
                lines = lines[written:]
        except OSError as error:
            raise _unwritable(self.folder / name, error) from None

    def close(self) -> None:
        for file in self._files.values():
            file.close()


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        with path.open("rb") as file:
            document = msgspec.json.decode(file.read(limits.REPLY_BYTES), type=dict)
        if document.get("format") != FORMAT:
            raise ConfigError(
                f"{path}: has format {document.get('format')}, not {FORMAT}; upgrade tokenpulse to read it"
            )
        manifest = msgspec.convert(document, Manifest)
        if manifest.same_prompt is None:  # A run from before this field says so only in a note.
            manifest.same_prompt = any(note.startswith("Every request has the same prompt") for note in manifest.notes)
        return manifest
    except OSError as error:
        raise ConfigError(
            f"{folder}: is not a stored run ({MANIFEST}: {error.strerror}); give a bench's --out"
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}: is damaged: {error}") from None


def read_lines(path: Path, kind: type[T], damaged: list[str]) -> Iterator[T]:
    """Lines that cannot be read, such as one cut off by a crash, are listed in `damaged`."""
    decode = msgspec.json.Decoder(kind).decode
    try:
        with path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(_LINE_BYTES), b""), start=1):
                try:
                    if line.strip():
                        yield decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    damaged.append(f"{path.name}:{number}")
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
