"""Read text files as people save them: UTF-8 or UTF-16, with or without a byte-order mark, any line ending."""

import json
from pathlib import Path

from collector.base import limits
from collector.base.errors import ConfigError


def read_text(path: Path, limit: int) -> str:
    """Return the file's text with Unix line endings. A file of more than `limit` bytes is an error."""
    data = _read_bytes(path, limit + 1)
    if len(data) > limit:
        raise ConfigError(f"{path}: the file is over the limit of {limits.describe(limit)}")
    return _decode(path, data)


def read_unlimited_text(path: Path) -> str:
    """Return the text of a file of any size, with Unix line endings."""
    return _decode(path, _read_bytes(path))


def _read_bytes(path: Path, count: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None


def _decode(path: Path, data: bytes) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        valid_start = error.object[: error.start].decode(error.encoding)
        line = _with_unix_endings(valid_start).count("\n") + 1
        raise ConfigError(f"{path}:{line}: is not valid UTF-8 or UTF-16 text; save the file as UTF-8") from None
    return _with_unix_endings(text)


def _with_unix_endings(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
