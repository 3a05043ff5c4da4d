"""What the dataset readers share: rows that know their place, and an account of what was left out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from collector.base import limits
from collector.base.errors import ConfigError
from collector.config.lengths import MAX_TOKENS

PROMPT_FIELDS = ("prompt", "text_input", "inputs", "question", "instruction", "query", "text", "input", "content")
_NUMBER = re.compile(r"(?![1-9]\d{0,2}\.\d{3}$)\d+(\.\d+)?([eE][+-]?\d+)?")  # 1.000 could mean a thousand
ROW_TOO_LARGE = f"the row is over the limit of {limits.describe(limits.DATASET_ROW_BYTES)}"


def plain_name(name: str) -> str:
    """A field's name with its letter case and spacing set aside."""
    return "_".join(name.lower().replace("-", " ").split())


def fields_of(value: object) -> dict[str, Any]:
    """An object's fields by plain name; none for any other value."""
    return {plain_name(name): item for name, item in value.items()} if isinstance(value, dict) else {}


def as_number(value: object) -> float | None:
    """A number, which a spreadsheet may have turned into text."""
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value.strip()) else None
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def shown(value: object) -> str:
    """A value from a file, short and safe to print."""
    text = repr(value)
    return text if len(text) <= 40 else text[:37] + "..."


def listed(names: Iterable[str]) -> str:
    every = [shown(name) for name in names]
    return ", ".join(every[:12]) + (", ..." if len(every) > 12 else "") or "none"


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    value: Any

    def error(self, cause: str) -> ConfigError:
        return ConfigError(f"{self.path}:{self.line}: {cause}")

    def tokens(self, name: str, value: object) -> int:
        number = as_number(value)
        if number is None or not 0 <= number <= MAX_TOKENS or number % 1:
            raise self.error(f"{name} must be a whole number up to {MAX_TOKENS:,}, not {shown(value)}")
        return int(number)


@dataclass
class Report:
    """The notes on one dataset, and the lines of its dropped rows by reason."""

    path: Path
    remarks: dict[str, None] = field(default_factory=dict)
    dropped: dict[str, list[int]] = field(default_factory=dict)

    def note(self, remark: str) -> None:
        self.remarks[remark] = None

    def drop(self, row: Row, reason: str) -> None:
        self.dropped.setdefault(reason, []).append(row.line)

    def finish(self, kept: Sequence[object]) -> tuple[str, ...]:
        """The notes, or an error if no row was kept."""
        count = sum(map(len, self.dropped.values()))
        reasons = "; ".join(
            f"{len(lines)} with {why} (first at line {lines[0]})" for why, lines in self.dropped.items()
        )
        if not kept:
            cause = f"no usable rows; dropped {count} of {count}: {reasons}" if count else "has no rows"
            raise ConfigError(f"{self.path}: {cause}")
        if count:
            self.note(f"dropped {count} of {count + len(kept)} rows: {reasons}")
        return tuple(f"{self.path}: {remark}." for remark in self.remarks)
