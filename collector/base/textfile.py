"""Read text files as people save them: UTF-8 or UTF-16, with or without a byte-order mark, any line ending."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from collector.base import limits
from collector.base.errors import ConfigError


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if start[:1] == b"\0" else "utf-8-sig"


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    try:
        with path.open("rb") as raw:
            yield io.TextIOWrapper(raw, _encoding(raw.peek(4)[:4]), errors="surrogateescape")
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{path}: is not valid UTF-8 or UTF-16 text; save it as UTF-8") from None


def read_lines(path: Path, line_limit: int) -> Iterator[tuple[int, str]]:
    """Each line with its number, ending in a newline if it had any ending. A longer line than the limit is an error."""
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(line_limit + 1), ""), start=1):
            if len(line) > line_limit:
                raise ConfigError(f"{path}:{number}: the line is over the limit of {limits.describe(line_limit)}")
            try:
                line.encode()
            except UnicodeEncodeError:
                raise ConfigError(f"{path}:{number}: is not valid UTF-8 text; save the file as UTF-8") from None
            yield number, line


def read_text(path: Path, limit: int) -> str:
    """The whole file, with Unix line endings. A longer file than the limit is an error."""
    text = io.StringIO()
    for _, line in read_lines(path, limit):
        text.write(line)
        if text.tell() > limit:
            raise ConfigError(f"{path}: the file is over the limit of {limits.describe(limit)}")
    return text.getvalue()
