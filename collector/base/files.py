"""Write a file that the user has named."""

import os
from pathlib import Path

from collector.base.errors import ConfigError


def require_writable(path: Path) -> None:
    """A long run must not end in finding that its result has nowhere to go."""
    nearest = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))  # noqa: PTH110
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise ConfigError(f"{path}: cannot be written, because {nearest} is read-only or is in the way")


def write_output(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror}") from None
