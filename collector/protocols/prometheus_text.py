"""Read the few families that we need from a Prometheus text page."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from itertools import pairwise

from prometheus_client.parser import text_string_to_metric_families

from collector.base import limits
from collector.data.snapshot import Histogram

Labels = Mapping[str, str]
Samples = list[tuple[Labels, float]]

_SAMPLE = re.compile(r"[ \t]*[A-Za-z_:][\w:]*[ \t]*(\{.*\})?[ \t]+[-+]?(\d|\.\d|Inf|NaN)")
_FIRST_SAMPLE = re.compile(r"^[ \t]*[^#\s].{0,4096}", re.MULTILINE)
_LONGEST_SERIES = 2048


class PageError(ValueError):
    pass


@lru_cache(maxsize=16384)
def _labels(text: str) -> Labels:
    """Parsing labels is nearly all of the parser's cost, and they are the same at every scrape."""
    try:
        return next(iter(text_string_to_metric_families(f"series{text} 0"))).samples[0].labels
    except (ValueError, IndexError):
        raise PageError("the metrics page has a line with broken labels") from None


@cache
def _wanted(prefix: str, families: tuple[str, ...]) -> re.Pattern[str]:
    # SGLang's names come with a colon or an underscore, and a counter with or without _total.
    name = f"{prefix[:-1]}[:_]((?:{'|'.join(families)})(?:_bucket|_sum|_count)?)(?:_total)?"
    return re.compile(rf"\n{name}(\{{.*\}})?[ \t]+(\S+)")


def has_prefix(text: str, prefix: str) -> bool:
    return re.search(rf"^{prefix[:-1]}[:_]", text, re.MULTILINE) is not None


class Page:
    """Samples by name, without prefix or `_total`."""

    def __init__(self, samples: Mapping[str, Samples]) -> None:
        self._samples = samples

    @classmethod
    def parse(cls, text: str, prefix: str, families: tuple[str, ...]) -> "Page":
        """An empty page is fine: that is how TGI starts. A page about something else is not."""
        if first := _FIRST_SAMPLE.search(text):
            if not _SAMPLE.match(first[0]):
                raise PageError("the metrics page is not in Prometheus's text format; check --metrics-url")
            if not has_prefix(text, prefix):
                raise PageError(f"the metrics page has no {prefix}* series; check --metrics-url and --server")
        samples: dict[str, Samples] = defaultdict(list)
        unusable = set()
        for seen, match in enumerate(_wanted(prefix, families).finditer("\n" + text)):
            name, labels, figure = match.groups("")
            if seen >= limits.METRICS_SERIES or len(labels) > _LONGEST_SERIES:
                raise PageError(f"the metrics page is over the limit of {limits.METRICS_SERIES:,} series of 2 KiB")
            try:
                value = float(figure)
            except ValueError:
                raise PageError(f"the metrics page gives {prefix}{name} a value that is not a number") from None
            if not 0 <= value < 1e30:  # also true of NaN; a sum without this sample would be wrong too
                unusable.add(name)
            samples[name].append((_labels(labels) if labels else {}, value))
        return cls({name: found for name, found in samples.items() if name not in unusable})

    def where(self, keep: Callable[[Labels], bool]) -> "Page":
        return Page({name: [s for s in found if keep(s[0])] for name, found in self._samples.items()})

    def label_values(self, label: str) -> set[str]:
        return {labels[label] for found in self._samples.values() for labels, _ in found if label in labels}

    def of_model(self, label: str, model: str | None) -> "Page":
        """Only this model's series, if the page has any under that name. An adapter's name is not there."""
        return (
            self.where(lambda labels: labels.get(label, model) == model) if model in self.label_values(label) else self
        )

    def without_repeats(self, *repeating: str) -> "Page":
        """Series that differ only in these labels describe the same thing: keep the largest of each such group."""
        merged: dict[str, Samples] = {}
        for name, found in self._samples.items():
            groups: dict[tuple[tuple[str, str], ...], float] = {}
            for labels, value in found:
                key = tuple(sorted(item for item in labels.items() if item[0] not in repeating))
                groups[key] = max(value, groups.get(key, 0.0))
            merged[name] = [(dict(key), value) for key, value in groups.items()]
        return Page(merged)

    def total(self, *names: str, **match: str) -> float | None:
        """The sum over the series of the first of these names that has any."""
        for name in names:
            if values := [v for labels, v in self._samples.get(name, ()) if match.items() <= labels.items()]:
                return sum(values)
        return None

    def mean(self, *names: str) -> float | None:
        found = next(filter(None, map(self._samples.get, names)), None)
        return sum(value for _, value in found) / len(found) if found else None

    def grouped(self, name: str, label: str, groups: Mapping[str, str], other: str) -> dict[str, float]:
        """Sums by what `groups` makes of a label. The server's own values never become our labels."""
        sums: dict[str, float] = defaultdict(float)
        for labels, value in self._samples.get(name, ()):
            sums[groups.get(labels.get(label, ""), other)] += value
        return dict(sums)

    def histogram(self, *names: str) -> Histogram | None:
        """Buckets that do not make a proper histogram are left out; the sum and count still stand."""
        for name in names:
            count, total = self.total(f"{name}_count"), self.total(f"{name}_sum")
            if count is not None and total is not None:
                return Histogram(count, total, self._buckets(name, count))
        return None

    def _buckets(self, name: str, count: float) -> tuple[tuple[float, float], ...]:
        by_bound: dict[float, list[float]] = defaultdict(list)
        try:
            for labels, value in self._samples.get(f"{name}_bucket", ()):
                by_bound[float(labels["le"])].append(value)
        except (KeyError, ValueError):
            return ()
        buckets = sorted((bound, sum(values)) for bound, values in by_bound.items() if math.isfinite(bound))
        same_layout = len({len(values) for values in by_bound.values()}) == 1
        cumulative = all(low <= high for low, high in pairwise([*(value for _, value in buckets), count]))
        return tuple(buckets) if same_layout and cumulative and len(buckets) <= limits.HISTOGRAM_BUCKETS else ()
