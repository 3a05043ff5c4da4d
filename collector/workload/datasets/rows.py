"""The dataset readers share rows that know their line, and a report of what was left out.

Nothing is repaired: a malformed row stops the run. A well-formed row that cannot be sent is dropped and counted.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from collector.base import limits
from collector.base.errors import ConfigError
from collector.config.lengths import MAX_TOKENS

# Without --dataset-field, the prompt is the first of these that the first row has.
PROMPT_FIELDS = ("prompt", "text_input", "inputs", "question", "instruction", "query", "text", "input", "content")
# The lookahead refuses a form such as 1.000, which could mean one or a thousand.
_NUMBER = re.compile(r"(?![1-9]\d{0,2}\.\d{3}$)\d+(\.\d+)?([eE][+-]?\d+)?")


@functools.lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """Return a field's name with its letter case and spacing set aside."""
    return "_".join(name.lower().replace("-", " ").split())


def fields_of(value: object) -> dict[str, Any]:
    """Return an object's fields by plain name. Any other value has no fields."""
    if not isinstance(value, dict):
        return {}
    return {plain_name(name): item for name, item in value.items()}


def as_number(value: object) -> float | None:
    """Return the value as a number, even if a spreadsheet turned it into text, or None if it is not one."""
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value.strip()) else None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return None


def shown(value: object) -> str:
    """Return a value from a file in a form that is short and safe to print."""
    text = repr(value[:41] if isinstance(value, str) else value)
    return text if len(text) <= 40 else text[:37] + "..."


def listed(names: Iterable[str]) -> str:
    """Return the first names as a list for a message."""
    quoted = [shown(name) for name in names]
    if len(quoted) > 12:
        quoted = [*quoted[:12], "..."]
    return ", ".join(quoted) or "none"


def line_error(path: Path, line: int, cause: str) -> ConfigError:
    return ConfigError(f"{path}:{line}: {cause}")


def check_size(path: Path, line: int, size: int) -> None:
    if size > limits.DATASET_ROW_BYTES:
        raise line_error(path, line, f"the row is over the limit of {limits.describe(limits.DATASET_ROW_BYTES)}")


class Row(Struct):
    """A row is one value from a dataset, with the line on which it starts."""

    path: Path
    line: int
    value: Any

    def error(self, cause: str) -> ConfigError:
        return line_error(self.path, self.line, cause)

    def tokens(self, name: str, value: object) -> int:
        """Return the value of the field `name` as a count of tokens."""
        number = as_number(value)
        if number is None or not 0 <= number <= MAX_TOKENS or number != int(number):
            raise self.error(f"{name} must be a whole number up to {MAX_TOKENS:,}, not {shown(value)}")
        return int(number)


@dataclass
class Report:
    """A report collects the notes on one dataset, and counts its dropped rows by reason."""

    path: Path
    remarks: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    first_lines: dict[str, int] = field(default_factory=dict)

    def note(self, remark: str) -> None:
        if remark not in self.remarks:
            self.remarks.append(remark)

    def drop(self, row: Row, reason: str) -> None:
        self.dropped[reason] += 1
        self.first_lines.setdefault(reason, row.line)

    def _reasons(self) -> str:
        return "; ".join(f"{self.dropped[why]} with {why} (first at line {at})" for why, at in self.first_lines.items())

    def nothing_kept_error(self) -> ConfigError:
        count = self.dropped.total()
        cause = f"no usable rows; dropped {count} of {count}: {self._reasons()}" if count else "has no rows"
        return ConfigError(f"{self.path}: {cause}")

    def count_kept(self, kept: int) -> None:
        """Note what was dropped, or raise an error if that was everything."""
        if not kept:
            raise self.nothing_kept_error()
        if count := self.dropped.total():
            self.note(f"dropped {count} of {count + kept} rows: {self._reasons()}")

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"{self.path}: {remark}." for remark in self.remarks)
