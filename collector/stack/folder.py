"""Writes a set of files whole or not at all, and never over another file."""

import os
from collections.abc import Callable, Container
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from collector.base.errors import ConfigError, TokenpulseError


def write_missing(folder: Path, files: dict[Path, bytes], secret: Container[Path] = ()) -> list[Path]:
    """Write the files that `folder` lacks, and return their names. Only the user may read the `secret` ones.

    One file with other contents stops it all, because a mix of two versions or two sets of addresses may not work.
    """
    try:
        missing = [name for name in files if not os.path.lexists(folder / name)]
        different = [name for name in files if name not in missing and not _holds(folder / name, files[name])]
        if different:
            raise ConfigError(
                f"nothing was written, because {folder} has other contents in {', '.join(map(str, different))}; "
                "move those away, or write to a new folder and compare the two"
            )
        with ExitStack() as undo:
            for name in missing:
                _create(folder / name, files[name], 0o600 if name in secret else 0o666, undo)
            undo.pop_all()
    except OSError as error:
        raise TokenpulseError(f"{error.filename or folder}: {error.strerror}; nothing was written") from None
    return missing


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _create(path: Path, content: bytes, mode: int, undo: ExitStack) -> None:
    """Create a file and its folders, and tell `undo` how to remove each."""
    for parent in reversed(path.parents):
        if parent.is_dir():
            continue
        if os.path.lexists(parent):
            raise ConfigError(f"{parent} is not a folder; nothing was written")
        parent.mkdir()
        undo.callback(_remove, parent.rmdir)
    with open(path, "xb", opener=partial(os.open, mode=mode)) as file:
        undo.callback(_remove, path.unlink)
        file.write(content)


def _remove(remove: Callable[[], None]) -> None:
    """A failure to clean up must not hide the error that caused it."""
    with suppress(OSError):
        remove()
