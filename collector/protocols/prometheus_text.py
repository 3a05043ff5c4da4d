"""Read the few metric families that we need from a scrape in Prometheus's text format.

prometheus-client parses each series. It is given only those that we need, because parsing a whole scrape would hold
the interpreter for tens of milliseconds, while timestamps wait to be taken.
"""

import re
from collections import defaultdict
from functools import cache, lru_cache

from prometheus_client.parser import text_string_to_metric_families

from collector.base import limits
from collector.protocols.exposition import Exposition, Labels
from collector.protocols.long_text import matches

_FIRST_SAMPLE_LINE = re.compile(r"^[ \t]*[^#\s].{0,4096}", re.MULTILINE)
# The labels end at the first brace outside quotes. A timestamp or an exemplar may follow the value.
_LABELS_AND_VALUE = r'[^\S\n]*+(\{(?:[^"}\n]++|"(?:[^"\\\n]++|\\.)*+")*+\})?[^\S\n]*+(\S*)'
_SAMPLE = re.compile(rf"\s*[a-zA-Z_:][\w:]*+{_LABELS_AND_VALUE}")
_BOUND = re.compile(r'(?<=[{,])le="([\w.+-]+)"(?:,|(?=\}))')
_LARGEST_VALUE = 1e30

_LabelSet = frozenset[tuple[str, str]]


class ExpositionError(ValueError):
    pass


class NoMetrics(ExpositionError):
    """What answered is not this server's metrics endpoint."""


@lru_cache(maxsize=4096)
def _parse_labels(text: str | None) -> tuple[Labels, _LabelSet]:
    """Parsing would be nearly all of the cost of a scrape, so results are kept.

    A fleet can have more sets of labels than are kept. The buckets of a histogram then still share one parse.
    """
    labels: Labels
    if text and (bound := _BOUND.search(text)):
        rest = text[: bound.start()] + text[bound.end() :]
        if _BOUND.search(rest):
            raise ValueError("the label le is given twice")
        others, _ = _parse_labels(rest)
        labels = {**others, "le": bound[1]}
    else:
        [family] = text_string_to_metric_families(f"series{text or ''} 0")
        labels = family.samples[0].labels
    return labels, frozenset(labels.items())


def _is_sample(line: str) -> bool:
    match = _SAMPLE.match(line)
    if match is None:
        return False
    try:
        _parse_labels(match[1])
        float(match[2])
    except (ValueError, IndexError):
        return False
    return True


def _prefix_pattern(prefix: str) -> str:
    """Some servers end their prefix with a colon or an underscore, depending on the release."""
    return rf"[ \t]*{prefix[:-1]}[:_]" if prefix else r"[ \t]*"


@cache
def _wanted_lines(prefix: str, families: tuple[str, ...]) -> re.Pattern[str]:
    name = f"((?:{'|'.join(families)})(?:_bucket|_sum|_count)?)(?:_total)?"
    return re.compile(rf"\n{_prefix_pattern(prefix)}{name}(?=[{{ \t]){_LABELS_AND_VALUE}.*")


@cache
def _help_lines(prefix: str, families: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"\n# HELP {_prefix_pattern(prefix)}({'|'.join(families)})(?:_total)? (.*)")


def has_prefix(text: str, prefix: str) -> bool:
    return any(matches(re.compile(f"^{_prefix_pattern(prefix)}", re.MULTILINE), text))


def has_family(text: str, name: str) -> bool:
    return any(matches(re.compile(rf"^[ \t]*{name}[{{ \t]", re.MULTILINE), text))


def parse_exposition(text: str, prefix: str, families: tuple[str, ...]) -> Exposition:
    """Raise NoMetrics if the series are another program's. An empty scrape is fine, because some servers start so."""
    _require_expected_metrics(text, prefix)
    text = "\n" + text
    # A series counts once, however many spellings it has. Some servers give each counter with and without `_total`.
    samples: dict[str, dict[_LabelSet, tuple[Labels, float]]] = defaultdict(dict)
    unusable = set()
    for seen, match in enumerate(matches(_wanted_lines(prefix, families), text)):
        name, labels_text, value_text = match.groups()
        is_too_long = len(match[0].encode()) > 1 + limits.METRICS_LINE_BYTES  # The match begins with a newline.
        if is_too_long and name.endswith("_info"):  # A long list of settings must not cost us the scrape.
            continue
        if is_too_long:
            limit = limits.describe(limits.METRICS_LINE_BYTES)
            raise ExpositionError(f"a line of {prefix}{name} on the metrics endpoint is over the limit of {limit}")
        if seen >= limits.METRICS_SERIES:
            raise ExpositionError(f"the metrics endpoint is over the limit of {limits.METRICS_SERIES:,} series")
        try:
            (labels, label_set), value = _parse_labels(labels_text), float(value_text)
        except (ValueError, IndexError):
            problem = "broken labels, or a value that is not a number"
            raise ExpositionError(f"the metrics endpoint gives {prefix}{name} {problem}") from None
        # NaN fails this test too. The whole family is dropped, because a sum without this sample would be wrong.
        if 0 <= value < _LARGEST_VALUE:
            samples[name][label_set] = (labels, value)
        else:
            unusable.add(name)
    usable = {name: list(found.values()) for name, found in samples.items() if name not in unusable}
    return Exposition(usable, {match[1]: match[2] for match in matches(_help_lines(prefix, families), text)})


def _require_expected_metrics(text: str, prefix: str) -> None:
    first = next(matches(_FIRST_SAMPLE_LINE, text), None)
    if first is None:
        return
    if not _is_sample(first[0]) and not (prefix and has_prefix(first[0], prefix)):
        raise NoMetrics("the metrics endpoint is not in Prometheus's text format; check --metrics-url")
    if not has_prefix(text, prefix):
        raise NoMetrics(f"the metrics endpoint has no {prefix}* series; check --metrics-url and --server")
