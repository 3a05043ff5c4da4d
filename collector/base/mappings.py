"""Helpers for dictionaries in which None means "unknown"."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def drop_none(values: Mapping[str, T | None]) -> dict[str, T]:
    return {name: value for name, value in values.items() if value is not None}
