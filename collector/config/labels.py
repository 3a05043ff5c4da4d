"""Parse the labels that a user gives to a target."""

import re
from collections.abc import Iterable

from collector.base import limits
from collector.data.labels import RESERVED_LABELS

Labels = tuple[tuple[str, str], ...]

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")


def parse_label(text: str) -> tuple[str, str]:
    name, equals_sign, value = text.partition("=")
    if not equals_sign:
        raise ValueError("is not a label; write it like zone=eu-1")
    return checked_label(name.strip(), value)


def parse_gpu_label(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if len(value) > 1 and value[0] == value[-1] == '"':  # It was copied from the exporter's metrics.
        value = value[1:-1]
    if not (_NAME.fullmatch(name) and value and value.isprintable()):
        raise ValueError("is not a label of the GPU exporter's; write it like gpu=0 or 'pod=llm-*'")
    if "=" in value or re.fullmatch(r"\d+(,\s*\d+)+", value):
        raise ValueError("takes one label with one value; repeat it for more, or write a pattern like 'gpu=[0-3]'")
    return name, value


def checked_label(name: str, value: str) -> tuple[str, str]:
    """An empty value is allowed. As in Prometheus, it means that the label is absent."""
    if not _NAME.fullmatch(name):
        raise ValueError(f"'{name[:40]}' is not a label's name; use letters, digits and '_', and no digit first")
    if name.startswith("__"):
        raise ValueError(f"the label '{name}' starts with '__', which Prometheus keeps for itself; choose another name")
    if name in RESERVED_LABELS:
        raise ValueError(f"the label '{name}' is reserved for tokenpulse and its rules; rename it, say to 'my_{name}'")
    if len(value) > limits.LABEL_CHARS:
        raise ValueError(f"the value of the label '{name}' is over the limit of {limits.LABEL_CHARS} characters")
    if not value.isprintable():
        raise ValueError(f"the value of the label '{name}' holds a line break or an invisible character")
    return name, value.strip()


def combined(labels: Iterable[tuple[str, str]]) -> Labels:
    """Sort labels by name. The last value of a name wins, and an empty one removes the label."""
    return tuple(sorted((name, value) for name, value in dict(labels).items() if value))
