"""The series of the /metrics endpoint, before they are written as text.

A fleet has tens of thousands of them. They refer to nothing that could refer back, so the garbage collector, whose
pauses would delay timestamps, is told to leave them alone.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from collector.data.snapshot import Histogram

PREFIX = "tokenpulse_"


class Family(Struct, frozen=True, gc=False):
    name: str  # This has neither the prefix nor `_total`.
    type: Literal["counter", "gauge", "histogram", "summary"]
    help_text: str


class Exemplar(Struct, frozen=True, gc=False):
    trace_id: str
    value: float
    at: float


class Distribution(Struct, frozen=True, gc=False):
    """The value of a histogram, or of a summary, which has no bounds."""

    bounds: tuple[float, ...]  # The last bucket has no bound.
    counts: Sequence[float]  # Each bucket's count includes those below it, so the last is the whole count.
    sum: float
    exemplars: Mapping[int, Exemplar]  # The key is a bucket's index.


class Series(Struct, frozen=True, gc=False):
    family: Family
    labels: dict[str, str]
    value: float | Distribution | None  # An unknown value is left out.


def gauge(name: str, help_text: str, value: float | None, labels: dict[str, str]) -> Series:
    return Series(Family(name, "gauge", help_text), labels, value)


def counter(name: str, help_text: str, value: float | None, labels: dict[str, str]) -> Series:
    return Series(Family(name, "counter", help_text), labels, value)


def histogram(name: str, help_text: str, value: Histogram, labels: dict[str, str]) -> Series:
    bounds = tuple([bound for bound, _ in value.buckets])
    counts = (*[count for _, count in value.buckets], value.count)
    return Series(Family(name, "histogram", help_text), labels, Distribution(bounds, counts, value.sum, {}))
