"""Read text files as people save them: UTF-8 or UTF-16, with or without a byte-order mark, any line ending."""

import json
from pathlib import Path

from collector.base import limits
from collector.base.errors import ConfigError


def read_text(path: Path, limit: int) -> str:
    """Return the file's text with Unix line endings. A file of more than `limit` bytes is an error."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise ConfigError(f"{path}: the file is over the limit of {limits.describe(limit)}")
    try:
        return _with_unix_endings(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        raise not_text_error(path, error) from None


def not_text_error(path: Path, error: UnicodeDecodeError, first_line: int = 1) -> ConfigError:
    """Name the line of the bad byte. The bytes that were being decoded start on `first_line`."""
    valid_start = error.object[: error.start].decode(error.encoding)
    line = first_line + _with_unix_endings(valid_start).count("\n")
    return ConfigError(f"{path}:{line}: is not valid UTF-8 or UTF-16 text; save the file as UTF-8")


def _with_unix_endings(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
