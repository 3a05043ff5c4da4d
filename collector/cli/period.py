"""Open a state folder's history, and choose a period of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from collector.base.errors import ConfigError
from collector.history.past import Past, Period
from collector.history.place import folders_with_history, state_home
from collector.history.rolling import recording_files
from collector.history.store import Unreadable, read_only
from collector.history.tables import FILE_NAME
from exporters.formatting import moment


def only_state_folder() -> Path:
    folders = folders_with_history()
    if len(folders) == 1:
        return folders[0]
    found = f"choose one of {', '.join(map(str, folders))}" if folders else f"{state_home()} has none"
    raise ConfigError(f"no folder was given; {found}")


def is_state_folder(folder: Path) -> bool:
    return (folder / FILE_NAME).exists() or (folder.is_dir() and bool(recording_files(folder)))


@contextmanager
def history_in(folder: Path) -> Iterator[Past]:
    if not (path := folder / FILE_NAME).exists():
        raise ConfigError(
            f"{folder}: has a recording but no history; 'tokenpulse backtest {folder}' finds its incidents"
        )
    try:
        with read_only(path) as connection:
            yield Past(connection)
    except msgspec.DecodeError as error:
        raise Unreadable(f"{path} is damaged: {error}") from None


def require_in_order(start: float | None, end: float | None) -> None:
    if start is not None and end is not None and start >= end:
        raise ConfigError(f"--from is {moment(start)}, which is not before --to, {moment(end)}")


def chosen_period(past: Past, start: float | None, end: float | None) -> Period:
    """An end that is not given is that of the history."""
    first, last = past.earliest(), past.last_run()
    if first is None or last is None:
        raise ConfigError("the history is empty")
    require_in_order(start, end)
    period = Period(first if start is None else start, last + 0.001 if end is None else end)
    if period.start > last or period.end <= first:
        raise ConfigError(f"the history has nothing in that period; it goes from {moment(first)} to {moment(last)}")
    return period
