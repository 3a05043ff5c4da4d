"""Read a dataset's text piece by piece. The file may be compressed with gzip."""

import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from collector.base.errors import ConfigError
from collector.base.textfile import not_text_error
from collector.workload.datasets.rows import line_error


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """Return the suffix that tells the format, which is `.csv` for `trace.csv.gz`."""
    return (path.with_suffix("") if _is_compressed(path) else path).suffix.lower()


def text_lines(path: Path, most_chars: Callable[[], int]) -> Iterator[tuple[int, str]]:
    """Yield each line's number and its text, with a Unix ending. A line over `most_chars()` comes in pieces."""
    number, starts_line = 1, True
    try:
        with gzip.open(path) if _is_compressed(path) else path.open("rb") as file:
            text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]))
            while piece := text.readline(most_chars()):
                if "\0" in piece or piece[-1] == "\x1a":
                    raise line_error(path, number, "holds a NUL or Ctrl-Z, so it is not text; save the file as UTF-8")
                # Each of several files that were joined may have brought its byte-order mark.
                yield number, piece.lstrip("\ufeff") if starts_line else piece
                starts_line = piece[-1] == "\n"
                number += starts_line
    except UnicodeDecodeError as error:
        raise not_text_error(path, error, number) from None
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
