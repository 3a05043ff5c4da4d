"""`--phase`: an in-house server's own headers or JSON fields, read as its timings."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from collector.base.errors import ConfigError, suggest
from collector.config.values import UNITS
from collector.data.lineup import Timing
from collector.data.snapshot import known
from collector.protocols.decoder import DONE, parse
from collector.protocols.paths import Chain

_NAMES = ("total", "validation", "queue", "inference", "prefill", "decode")
_RULE = re.compile(r"(?P<name>\w+)=(?P<source>\$.*|[\w-]+):(?P<unit>ns|us|ms|s)")


class PhaseRule(NamedTuple):
    name: str
    source: str | Chain  # a header's name, or a path in the body
    unit: float

    @property
    def fits_a_stream(self) -> bool:
        """A stream's headers come before its tokens, so they cannot time the generation."""
        return not isinstance(self.source, str) or self.name not in ("total", "inference", "decode")


def parse_rules(texts: Iterable[str]) -> tuple[PhaseRule, ...]:
    rules = []
    for text in texts:
        if not (match := _RULE.fullmatch(text.strip())):
            example = "queue=X-Queue-Time:ms or total=$.took:s, with a unit of ns, us, ms or s"
            raise ConfigError(f"--phase {text}: write it like {example}")
        if match["name"] not in _NAMES:
            raise ConfigError(f"--phase: unknown phase '{match['name']}'; {suggest(match['name'], _NAMES)}")
        source = match["source"]
        where = Chain("--phase", [source]) if source.startswith("$") else source.lower()
        rules.append(PhaseRule(match["name"], where, UNITS[match["unit"]]))
    return tuple(rules)


def seconds(value: Any, unit: float) -> float | None:
    """None for a figure that is absent, NaN for one that is not a number."""
    if value is None or value == "":
        return None
    try:
        return math.nan if isinstance(value, bool) else float(value) * unit
    except (TypeError, ValueError, OverflowError):
        return math.nan


def mapped_timing(rules: Iterable[PhaseRule], headers: Mapping[str, str], events: Iterable[bytes]) -> Timing | None:
    """`events` is a plain reply's body, or the last events of a stream. Every mapped figure must be there."""
    documents = [parse(data) for data in events if data != DONE]
    figures, source = {}, "headers"
    for rule in rules:
        if isinstance(rule.source, str):
            value = headers.get(rule.source)
        else:
            found = [value for document in documents for value in rule.source.find(document)]
            value, source = found[-1] if found else None, "body"
        figures[rule.name] = seconds(value, rule.unit)
    given = known(figures)
    if len(given) < len(figures):
        return None
    if "inference" not in given and {"prefill", "decode"} <= given.keys():
        given["inference"] = given["prefill"] + given["decode"]
    return Timing(source=source, **given)
