"""A recording: a sidecar's observations as UTF-8 JSON lines in time order, gzipped if the name ends in `.gz`.

`_Line` and the types of its fields define every key. Defaults are left out, and unknown keys are ignored.
A later version must open every recording of an earlier one.
Add fields with defaults. Anything else needs a new format number.
"""

import gzip
import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import UNSET, Struct, UnsetType, structs

from collector.base import limits
from collector.base.errors import ConfigError
from collector.data.gpu import Gpu
from collector.data.observation import (
    GpusRead,
    ProbeFinished,
    Recorded,
    ScrapeFinished,
    ServerDetected,
    UsersCounted,
    UsersOpen,
)
from collector.data.probe_text import ReplyCheck
from collector.data.record import Record
from collector.data.snapshot import Histogram, Scrape, Snapshot
from collector.data.status import Identity
from collector.data.users import Count, Holder, KindWaits, Seconds
from collector.servers.registry import profile_of

FORMAT = 3
OWN_FILE_NAME = re.compile(r"recording-(\d{8})\.jsonl(\.gz)?")  # A sidecar gives its files such names.
_TOLERATED_DISORDER = 1.0  # Threads that take times may report them this many seconds out of order.
_LATEST_TIME = 1e11  # No clock in seconds has come this far, but Unix time in milliseconds has.


class _Server(Struct, omit_defaults=True):
    kind: str  # This is Identity's `server`. Identity explains the other keys.
    model: str | None = None
    version: str | None = None
    batch_limit: Annotated[int, msgspec.Meta(ge=1)] | None = None
    group: str | None = None


class _Histogram(Histogram, frozen=True, omit_defaults=True):
    pass


class _Snapshot(Snapshot, frozen=True, kw_only=True, omit_defaults=True):
    prompts_counted_on_arrival: bool | None = None  # type: ignore[assignment]  # None leaves it to the profile.


class _Record(Record, frozen=True, kw_only=True, omit_defaults=True):
    pass


class _Users(Struct, omit_defaults=True):
    source: str
    outcomes: dict[str, dict[str, Count]]
    empty_replies: Count | None = None


class _Open(Struct, omit_defaults=True):
    longest_context_tokens: Count
    holder: Holder | None = None
    kinds: tuple[KindWaits, ...] = ()
    token_seconds: Seconds | None = None


class _Gpus(Struct, omit_defaults=True):
    each: tuple[Gpu, ...]  # This is empty if the exporter failed.
    are_own: bool = True  # This is false if they may serve something else.


class _Line(Struct, omit_defaults=True):
    """A line has exactly one of `server`, `snapshot`, `record`, `users`, `open` and `gpus`."""

    at: float  # This is in seconds on any one clock. The sidecar writes Unix time.
    target: str
    format: int | None = None  # A file's first line has this.
    server: _Server | None = None  # This says what the target is from here on. Each of a sidecar's files repeats it.
    snapshot: _Snapshot | UnsetType | None = UNSET  # This is null if the scrape failed or reached several processes.
    answered: bool | None = None  # From format 3 on, this says beside a null snapshot whether any HTTP reply came.
    probe: str | None = None  # This names the probe of `record`, which ended at `at`.
    record: _Record | None = None
    reply: ReplyCheck | None = None  # This has the checks of that record's text.
    users: _Users | None = None  # These requests ended in the last few seconds. UsersCounted explains the keys.
    open: _Open | None = None  # These requests are open at the tap. UsersOpen explains the keys.
    gpus: _Gpus | None = None


class _Versioned(Struct):
    format: int = FORMAT


_decode_line = msgspec.json.Decoder(_Line).decode


def encode_line(observation: Recorded, at: float, starts_file: bool) -> bytes:
    """Buckets are left out, and so is all text that a user or a server wrote in a request, a reply or an error."""
    line = _Line(round(at, 6), observation.target, FORMAT if starts_file else None)
    if isinstance(observation, ServerDetected):
        identity = observation.identity
        line.server = _Server(identity.server, identity.model, identity.version, identity.batch_limit, identity.group)
    elif isinstance(observation, ScrapeFinished):
        snapshot = observation.scrape.snapshot
        line.snapshot = without_buckets(snapshot) if snapshot else None
        line.answered = None if snapshot else observation.scrape.answered
    elif isinstance(observation, UsersCounted):
        line.users = _Users(observation.source, observation.outcomes, observation.empty_replies)
    elif isinstance(observation, GpusRead):
        line.gpus = _Gpus(observation.gpus, observation.are_own)
    elif isinstance(observation, UsersOpen):
        line.open = _Open(*(getattr(observation, name) for name in _Open.__struct_fields__))
    else:
        textless = structs.replace(observation.record, prompt=None, reply=None, error=None, trace_id=None)
        line.probe = observation.probe
        line.record = _Record(**structs.asdict(textless))
        line.reply = observation.reply and structs.replace(observation.reply, sequences=0, vector=(), rule=None)
    return msgspec.json.encode(line) + b"\n"


def without_buckets(snapshot: Snapshot) -> _Snapshot:
    fields = structs.asdict(snapshot)
    fields["histograms"] = {name: _Histogram(each.count, each.sum) for name, each in snapshot.histograms.items()}
    fields["prompts_counted_on_arrival"] = snapshot.prompts_counted_on_arrival or None
    return _Snapshot(**fields)


class Entry(NamedTuple):
    """An observation, and where it was read."""

    observation: Recorded
    path: Path
    line_number: int
    follows_clock_step: bool = False  # The clock was set back between this and the target's previous line.

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.path}:{self.line_number}: {problem}")


def read_recording(paths: Iterable[Path], notes: list[str]) -> Iterator[Entry]:
    """Read files as one recording, and list in `notes` what was left out.

    A fault in a file that a sidecar wrote is an accident, so the rest is read. In any other file it is an error.
    """
    kinds: dict[str, str] = {}
    latest: dict[str, float] = {}
    scraped: set[str] = set()
    for path in paths:
        is_own = OWN_FILE_NAME.fullmatch(path.name) is not None
        has_told_of_step = False
        for number, line in _whole_lines(path, notes) if is_own else _parsed_lines(path, notes):
            if line.server:
                kinds[line.target] = line.server.kind
            if isinstance(line.snapshot, _Snapshot):
                scraped.add(line.target)
            elif line.snapshot is None and line.answered is None:
                # Without `answered`, a metrics endpoint that was never read is taken to be turned off, not down.
                line.answered = line.target not in scraped
            previous = latest.get(line.target, line.at)
            has_stepped = line.at < previous - _TOLERATED_DISORDER
            entry = Entry(_observation(line, kinds.get(line.target, "")), path, number, has_stepped)
            if has_stepped and not is_own:
                raise entry.error(f"the time goes back by {previous - line.at:,.1f} s; lines must be in time order")
            if has_stepped and not has_told_of_step:
                notes.append(f"{path}:{number}: the clock was set back by {previous - line.at:,.1f} s.")
                has_told_of_step = True
            latest[line.target] = line.at if has_stepped else max(previous, line.at)
            yield entry


def _text_lines(path: Path, notes: list[str]) -> Iterator[tuple[int, str]]:
    """A line that is over the limit comes in pieces, of which the first is over it too."""
    opener = gzip.open if path.suffix == ".gz" else open
    number = 0
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            while text := file.readline(limits.RECORDING_LINE_BYTES + 1):
                number += 1
                if not text.isspace():
                    yield number, text
    except EOFError:
        notes.append(f"{path}: the gzip data is cut off after line {number}.")
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ConfigError(f"{path}:{number + 1}: is not valid gzip data: {error}") from None
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None


def _parsed_lines(path: Path, notes: list[str]) -> Iterator[tuple[int, _Line]]:
    for number, text in _text_lines(path, notes):
        try:
            yield number, _parse(text)
        except _CutOff as problem:
            notes.append(f"{path}:{number}: {problem}, and was left out.")
        except ValueError as problem:
            raise ConfigError(f"{path}:{number}: {problem}") from None


def _whole_lines(path: Path, notes: list[str]) -> Iterator[tuple[int, _Line]]:
    """Damage inside gzip data can change a number unseen, so such a file is checked before any of it is used."""
    skipped, first_problem = 0, ""
    try:
        if path.suffix == ".gz":
            deque(_text_lines(path, []), maxlen=0)
        for number, text in _text_lines(path, notes):
            try:
                yield number, _parse(text)
            except ValueError as problem:
                skipped += 1
                first_problem = first_problem or f"{path}:{number}: {problem}"
    except ConfigError as problem:
        notes.append(f"{problem}. The file was left out.")
    if skipped == 1:
        notes.append(f"{first_problem}. It was left out.")
    elif skipped:
        notes.append(f"{first_problem}. It was left out, with {skipped - 1:,} more of this file's lines.")


class _CutOff(ValueError):
    pass


def _parse(text: str) -> _Line:
    """The message of the ValueError says what is wrong with the line."""
    if len(text.removesuffix("\n").encode(errors="surrogateescape")) > limits.RECORDING_LINE_BYTES:
        raise ValueError(f"is over the limit of {limits.describe(limits.RECORDING_LINE_BYTES)}")
    try:
        return _decode(text)
    except msgspec.ValidationError as error:
        raise ValueError(f"is not a line of a recording: {error}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        if text.startswith("{") and not text.endswith("\n"):
            raise _CutOff("the last line is cut off") from None
        if isinstance(error, UnicodeError):
            advice = "save the file as UTF-8, or end its name in .gz if it is gzipped"
            raise ValueError(f"is not UTF-8 text; {advice}") from None
        raise ValueError(f"is not one JSON object on a line: {error}") from None


def _decode(text: str) -> _Line:
    try:
        line = _decode_line(text)
    except msgspec.ValidationError:
        # The lines of a newer format may have any shape.
        _require_known_format(msgspec.json.decode(text, type=_Versioned).format)
        raise
    _require_known_format(line.format or FORMAT)
    contents = [each is not None for each in (line.server, line.record, line.users, line.gpus, line.open)]
    if sum(contents) + (line.snapshot is not UNSET) != 1:
        raise ValueError("a line must have exactly one of 'server', 'snapshot', 'record', 'users', 'gpus' and 'open'")
    if abs(line.at) >= _LATEST_TIME:
        raise ValueError("'at' is too large to be a time in seconds")
    return line


def _require_known_format(number: int) -> None:
    if number > FORMAT:
        raise ValueError(f"has format {number}, which is newer than {FORMAT}; upgrade tokenpulse to read it")


def _observation(line: _Line, kind: str) -> Recorded:
    profile = profile_of(kind)
    if server := line.server:
        identity = Identity(kind, profile.title, server.model, server.version, server.batch_limit, server.group)
        return ServerDetected(line.target, line.at, identity)
    if line.users:
        return UsersCounted(line.target, line.at, **structs.asdict(line.users))
    if line.gpus:
        return GpusRead(line.target, line.at, line.gpus.each, line.gpus.are_own)
    if line.open:
        return UsersOpen(line.target, line.at, **structs.asdict(line.open))
    if line.record:
        record = Record(**structs.asdict(line.record))
        return ProbeFinished(line.target, line.at, line.probe or "default", record, line.reply)
    if not isinstance(line.snapshot, _Snapshot):
        error = "the scrape failed" if line.answered else "the server did not answer"
        return ScrapeFinished(line.target, Scrape(line.at, 0.0, None, error, answered=bool(line.answered)))
    fields = structs.asdict(line.snapshot)
    if line.snapshot.prompts_counted_on_arrival is None:
        fields["prompts_counted_on_arrival"] = bool(profile.metrics and profile.metrics.prompts_counted_on_arrival)
    return ScrapeFinished(line.target, Scrape(line.at, 0.0, Snapshot(**fields)))
