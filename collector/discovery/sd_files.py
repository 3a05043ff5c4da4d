"""Find replicas in file_sd files, which another program may be rewriting."""

import fnmatch
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from collector.base import limits
from collector.base.errors import ConfigError
from collector.base.logs import log
from collector.base.textfile import read_text
from collector.config.settings import SdFiles
from collector.discovery.replica import Found, Replica
from collector.discovery.sd_format import parse_groups

_SETTLE_SECONDS = 0.2
_MOST_SETTLES = 10

_Contents = dict[Path, tuple[str, str | None]]  # Each file has its text, or else the reason why it cannot be read.


class SdFileReader:
    """As in Prometheus, a file that cannot be used keeps the replicas that it last had, and a deleted one has none.

    Likewise, a replica stays while the group that names its host cannot be used.
    """

    def __init__(self, files: SdFiles) -> None:
        self._patterns = [Path(pattern) for pattern in files.patterns]
        self._contents: _Contents | None = None
        self._last_good: dict[Path, list[Replica]] = {}
        self._found = Found()
        self._noted: dict[Path, set[str]] = {}

    def look(self) -> Found:
        """Half of a YAML file can be valid, so a change counts only when the files have stood still for a moment."""
        contents = self._read()
        if contents == self._contents:
            return self._found
        for _ in range(_MOST_SETTLES):
            time.sleep(_SETTLE_SECONDS)
            earlier, contents = contents, self._read()
            if contents == earlier:
                self._found, self._contents = self._parse(contents), contents
                return self._found
        return Found(problem="the files never stop changing; write each under another name, and then rename it")

    def _read(self) -> _Contents:
        contents: _Contents = {}
        for pattern in self._patterns:
            try:
                paths = [path for path in sorted(pattern.parent.iterdir()) if _matches(path, pattern)]
            except OSError as error:
                problem = f"{pattern.parent}: the folder cannot be read: {error.strerror}"
                known = [path for path in self._last_good if _matches(path, pattern)]
                contents |= dict.fromkeys(known or [pattern], ("", problem))
                continue
            contents |= {path: _content_of(path) for path in paths}
        return contents

    def _parse(self, contents: _Contents) -> Found:
        good = {path: replicas for path, replicas in self._last_good.items() if path in contents}
        problems = []
        for path, (text, problem) in contents.items():
            try:
                if problem is None:
                    listing = parse_groups(path, text)
                    spared = [each for each in good.get(path, ()) if each.host in listing.words_left_out]
                    good[path] = listing.replicas + spared
                    problems += listing.problems
                    self._log_new_notes(path, set(listing.notes))
            except ConfigError as error:
                problem = str(error)
            if problem:
                problems.append(problem)
        self._last_good = {path: list(dict.fromkeys(replicas)) for path, replicas in good.items()}
        self._noted = {path: notes for path, notes in self._noted.items() if path in contents}
        if problems and not good:
            return Found(problem=problems[0])
        replicas = _distinct(replica for path in contents for replica in good.get(path, ()))
        return Found(replicas, problems[0] if problems else None)

    def _log_new_notes(self, path: Path, notes: set[str]) -> None:
        for note in sorted(notes - self._noted.get(path, set())):
            log.warning("%s: %s", path, note)
        self._noted[path] = notes


def _content_of(path: Path) -> tuple[str, str | None]:
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            return "", f"{path}: is not a regular file"
        return read_text(path, limits.SD_FILE_BYTES), None
    except (ConfigError, OSError) as error:
        return "", str(error)


def _matches(path: Path, pattern: Path) -> bool:
    """Go negates a set of characters with `^`, and Python with `!`."""
    return path.parent == pattern.parent and fnmatch.fnmatchcase(path.name, pattern.name.replace("[^", "[!"))


def _distinct(replicas: Iterable[Replica]) -> tuple[Replica, ...]:
    """The first mention of an address wins. An `instance` that is taken gets the address added."""
    by_address: dict[tuple[str | None, int | None], Replica] = {}
    for replica in replicas:
        by_address.setdefault((replica.host, replica.port), replica)
    by_name: dict[str, Replica] = {}
    for replica in by_address.values():
        name = replica.name if replica.name not in by_name else f"{replica.name}/{replica.host}:{replica.port or ''}"
        by_name[name] = replace(replica, name=name)
    return tuple(by_name.values())
