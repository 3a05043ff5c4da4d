"""Keep a run's earlier reports when they are rebuilt, and say which of their figures have changed.

A later release may work a figure out differently, and someone may have quoted the old one.
"""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from collector.base.errors import TokenpulseError
from collector.results.store import write_file
from collector.results.summary import Summary

SUMMARY = "summary.json"
_NOT_FIGURES = ("conclusion", "notes", "reason", "client_limited_by", "example", "config")
_DROPPED = ("passed",)  # Earlier releases wrote this beside `verdict`, which says the same.
_MOST_NAMED = 12


class _Change(NamedTuple):
    name: str
    old: Any
    new: Any


def _archives(folder: Path) -> Iterator[Path]:
    """Yield the folders of earlier reports, oldest first, and then the one that the next would go to."""
    for number in count(1):
        yield (archive := folder / f"earlier-{number}")
        if not archive.exists():
            return


def _changes(name: str, old: Any, new: Any) -> Iterator[_Change]:
    """A field that only the new summary has is no change."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key not in _NOT_FIGURES + _DROPPED:
                yield from _changes(f"{name}.{key}".lstrip("."), old[key], new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _changes(f"{name}[{index}]", *pair)
    elif not (math.isclose(old, new) if isinstance(old, float) and isinstance(new, float) else old == new):
        yield _Change(name, old, new)


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return f"{len(value)} entries"
    return f"{value:.6g}" if isinstance(value, float) else json.dumps(value)


def note_on_changes(folder: Path, summary: Summary) -> str | None:
    """Say how `summary` differs from the first one that was written for this run."""
    archives = list(_archives(folder))
    kept = next((archive for archive in archives if (archive / SUMMARY).is_file()), None)
    try:
        first = msgspec.json.decode(((kept or folder) / SUMMARY).read_bytes(), type=dict)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None  # There is nothing to compare with. A damaged file is still kept.
    changes = list(_changes("", first, msgspec.json.decode(msgspec.json.encode(summary))))
    if not changes:
        return None
    named = [f"{name} from {_shown(old)} to {_shown(new)}" for name, old, new in changes[:_MOST_NAMED]]
    if len(changes) > _MOST_NAMED:
        named.append(f"and {len(changes) - _MOST_NAMED} more")
    where = f"{(kept or archives[-1]).name}/{SUMMARY}"
    return f"Figures have changed since this run's first summary, which is kept as {where}: {'; '.join(named)}."


def keep_earlier(folder: Path, reports: Mapping[str, bytes]) -> Path | None:
    """Copy the present reports to a new folder and return it, unless writing `reports` would lose nothing."""
    *_, archive = _archives(folder)
    try:
        present = {name: (folder / name).read_bytes() for name in reports if (folder / name).exists()}
        if all(reports[name] == data for name, data in present.items()):
            return None
        archive.mkdir()
    except OSError as error:
        raise TokenpulseError(f"{folder}: its reports cannot be kept, so none is replaced: {error.strerror}") from None
    for name, data in present.items():
        write_file(archive / name, data)
    return archive
