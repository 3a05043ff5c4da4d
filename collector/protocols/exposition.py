"""The samples of one scrape, and the ways in which a profile selects and adds them up."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import pairwise

from collector.base import limits
from collector.data.snapshot import Histogram

Labels = Mapping[str, str]
Samples = list[tuple[Labels, float]]
_MOST_LAYOUTS = 16  # A family has one or two sets of label names. This bounds the work on a scrape with thousands.


def _totals(samples: Samples) -> Samples:
    """Drop each series that has all the labels of another one, and more."""
    if len({len(labels) for labels, _ in samples}) == 1 and all(all(labels.values()) for labels, _ in samples):
        return samples  # None has more labels than another, as on nearly every scrape.
    filled = [{key: text for key, text in labels.items() if text} for labels, _ in samples]
    layouts = sorted({frozenset(labels) for labels in filled}, key=len)[:_MOST_LAYOUTS]
    present = {frozenset(labels.items()) for labels in filled}

    def is_part(labels: Labels) -> bool:
        coarser = (layout for layout in layouts if layout < labels.keys())
        return any(frozenset((key, labels[key]) for key in layout) in present for layout in coarser)

    return [sample for sample, labels in zip(samples, filled, strict=True) if not is_part(labels)]


@lru_cache(maxsize=1024)
def _bound_of(text: str) -> float:
    """A fleet's servers have the same bounds, and so share one number for each."""
    return float(text)


class Exposition:
    """Samples by name. A name has neither the server's prefix nor `_total`.

    Where a method takes several names, they are one metric's names in different releases, and the first found is used.
    """

    def __init__(self, samples: Mapping[str, Samples], help_texts: Mapping[str, str]) -> None:
        self._samples = samples
        self._help_texts = help_texts

    def samples(self, name: str) -> Samples:
        return self._samples.get(name, [])

    def help_text(self, name: str) -> str:
        return self._help_texts.get(name, "")

    def where(self, keep: Callable[[Labels], bool]) -> "Exposition":
        kept = {}
        for name, samples in self._samples.items():
            kept[name] = [(labels, value) for labels, value in samples if keep(labels)]
        return Exposition(kept, self._help_texts)

    def label_values(self, label: str) -> set[str]:
        return {labels[label] for samples in self._samples.values() for labels, _ in samples if label in labels}

    def split(self, label: str, *names: str) -> dict[str, "Exposition"]:
        """Return the samples of these families for each value of a label."""
        parts: dict[str, dict[str, Samples]] = defaultdict(lambda: defaultdict(list))
        for name in names:
            for sample in self._samples.get(name, ()):
                if value := sample[0].get(label):
                    parts[value][name].append(sample)
        return {value: Exposition(samples, self._help_texts) for value, samples in parts.items()}

    def lacks_model(self, label: str, model: str | None) -> bool:
        """Tell whether the scrape has several models and none is this one. A lone model may be an adapter's base."""
        models = self.label_values(label)
        return len(models) > 1 and model not in models

    def of_model(self, label: str, model: str | None) -> "Exposition":
        """Leave out the series of other models, unless the scrape has only one."""
        if len(self.label_values(label)) <= 1:
            return self
        return self.where(lambda labels: labels.get(label, model) == model)

    def without_repeats(self, *repeating: str) -> "Exposition":
        """Series that differ only in these labels describe the same thing, so the largest of each group is kept."""
        merged: dict[str, Samples] = {}
        for name, samples in self._samples.items():
            largest: dict[tuple[tuple[str, str], ...], float] = {}
            for labels, value in samples:
                group = tuple(sorted(item for item in labels.items() if item[0] not in repeating))
                largest[group] = max(value, largest.get(group, 0.0))
            merged[name] = [(dict(group), value) for group, value in largest.items()]
        return Exposition(merged, self._help_texts)

    def without_parts(self, *names: str) -> "Exposition":
        """In these families, or else in all, a total stands for the series that break it down by further labels.

        A total lacks those labels, or has them empty. Leave out a family in which an empty label means "the rest".
        """
        totals = {name: _totals(found) for name, found in self._samples.items() if name in names or not names}
        return Exposition({**self._samples, **totals}, self._help_texts)

    def _values(self, names: tuple[str, ...], match: Labels) -> list[float]:
        for name in names:
            values = [value for labels, value in self._samples.get(name, ()) if match.items() <= labels.items()]
            if values:
                return values
        return []

    def total(self, *names: str, **match: str) -> float | None:
        """Return the sum over the series that have these labels."""
        values = self._values(names, match)
        return sum(values) if values else None

    def total_with(self, name: str, *further: str) -> float | None:
        """Return a family's total plus the totals of further ones, which a scrape need not have."""
        first = self.total(name)
        return None if first is None else first + sum(self.total(other) or 0 for other in further)

    def mean(self, *names: str) -> float | None:
        """Average a gauge over engines. Several processes may each give an engine's value, as they last saw it.

        One that has seen none says 0. If the others disagree, nobody knows whose value is the latest.
        """
        by_engine: dict[frozenset[tuple[str, str]], set[float]] = defaultdict(set)
        for labels, value in next(filter(None, map(self._samples.get, names)), ()):
            by_engine[frozenset(item for item in labels.items() if item[0] != "pid")].add(value)
        if not by_engine or any(len(values - {0}) > 1 for values in by_engine.values()):
            return None
        return sum(map(max, by_engine.values())) / len(by_engine)

    def grouped(self, name: str, label: str, groups: Mapping[str, str], other: str) -> dict[str, float]:
        """Add up by the group that a label's value belongs to. The server's own values never become our labels."""
        sums: dict[str, float] = defaultdict(float)
        for labels, value in self._samples.get(name, ()):
            group = groups.get(labels.get(label, ""), other)
            sums[group] += value
        return dict(sums)

    def histogram(self, *names: str) -> Histogram | None:
        """Buckets that do not make a proper histogram are left out, and the sum and count still stand."""
        for name in names:
            count, total = self.total(f"{name}_count"), self.total(f"{name}_sum")
            if count is not None and total is not None:
                return Histogram(count, total, self._buckets(name, count))
        return None

    def count_and_sum(self, name: str, **match: str) -> Histogram | None:
        """Return a histogram without its buckets, over the series that have these labels."""
        count = self.total(f"{name}_count", **match)
        total = self.total(f"{name}_sum", **match)
        return None if count is None or total is None else Histogram(count, total)

    def _buckets(self, name: str, count: float) -> tuple[tuple[float, float], ...]:
        by_bound: dict[float, list[float]] = defaultdict(list)
        try:
            for labels, value in self._samples.get(f"{name}_bucket", ()):
                by_bound[_bound_of(labels["le"])].append(value)
        except (KeyError, ValueError):
            return ()
        buckets = sorted((bound, sum(values)) for bound, values in by_bound.items() if math.isfinite(bound))
        same_layout = len({len(values) for values in by_bound.values()}) == 1
        counts = [value for _, value in buckets] + [count]
        cumulative = all(low <= high for low, high in pairwise(counts))
        if same_layout and cumulative and len(buckets) <= limits.HISTOGRAM_BUCKETS:
            shared: dict[float, float] = {}  # Most buckets repeat a neighbour's count.
            return tuple((bound, shared.setdefault(value, value)) for bound, value in buckets)
        return ()
