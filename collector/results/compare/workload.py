"""Find where two steps asked different work of the server."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from collector.results import intervals
from collector.results.compare.sides import Side, Values

_NOTABLE = 1.1  # Work differs if one step had this many times the other's.
_CHANCE_MARGINS = 1.6  # Chance moves a mean length by this many 95% margins about once in 300 runs.
_FEWEST_TO_FIT = 30


class Gap(NamedTuple):
    """This is one measure of work, in both steps."""

    name: str
    unit: str
    first: float
    second: float
    lengths: tuple[Values, Values] | None = None  # A measure of length keeps each request's value, for both steps.

    @property
    def growth(self) -> float:
        return self.second / self.first

    @property
    def notable(self) -> bool:
        return not 1 / _NOTABLE < self.growth < _NOTABLE

    def warning(self, load: str) -> str:
        return (
            f"At {load} the {self.name} differs: {self.first:,.1f} against {self.second:,.1f} {self.unit}. "
            f"That favours the {'first' if self.growth > 1 else 'second'} run's latency, whatever the server did."
        )


def gaps(first: Side, second: Side, statistic: str = "mean") -> Iterator[Gap]:
    """Yield each measure that is known in both steps. Lengths are given by their "mean" or their "p99"."""
    lengths = (
        ("reply length", (first.output_tokens, second.output_tokens)),
        ("prompt length", (first.input_tokens, second.input_tokens)),
    )
    for name, tokens in lengths:
        if all(map(len, tokens)):
            a, b = (float(np.mean(each) if statistic == "mean" else np.quantile(each, 0.99)) for each in tokens)
            if a > 0 and b > 0:
                yield Gap(name, "tokens", a, b, tokens)
    if first.sent_per_second and second.sent_per_second:
        yield Gap("delivered rate", "requests/s", first.sent_per_second, second.sent_per_second)


def extra_work(first: Side, second: Side, statistic: str) -> float:
    """Return the factor, of at least 1, by which the second step's work alone could have lengthened its requests."""
    return max([1, *(gap.growth for gap in gaps(first, second, statistic))])


def extra_load(first: Side, second: Side) -> float:
    """Return the factor, of at least 1, by which an open loop sent requests faster in the second step."""
    if not first.sent_per_second or not second.sent_per_second:
        return 1
    return max(second.sent_per_second / first.sent_per_second, 1)


def _differ_by_chance(first: Values, second: Values) -> bool:
    interval = intervals.of_means(first.tolist(), second.tolist())
    return interval is not None and abs(interval.middle) <= _CHANCE_MARGINS * interval.margin


def lighter_work(first: Side, second: Side, tolerance: float) -> Gap | None:
    """Return a measure that could hide a regression: lengths shorter beyond the tolerance, or a notably lower rate."""
    for gap in gaps(first, second):
        if gap.lengths is None:
            if gap.notable and gap.growth < 1:
                return gap
        elif gap.growth * (1 + tolerance) < 1 and not _differ_by_chance(*gap.lengths):
            return gap
    return None


def at_equal_lengths(first: Side, second: Side, metric: str) -> tuple[Values, Values]:
    """Return each step's known values of a metric, adjusted by regression to the same mean lengths.

    The lengths that a run drew are most of a mixed workload's noise. Those that differ beyond chance stay as they are.
    """
    known = [~np.isnan(side.values(metric)) for side in (first, second)]
    a, b = first.values(metric)[known[0]], second.values(metric)[known[1]]
    lengths = [gap.lengths for gap in gaps(first, second) if gap.lengths]
    drawn = [pair for pair in lengths if np.ptp(pair[0]) and _differ_by_chance(*pair)]
    if not drawn or min(len(a), len(b)) < _FEWEST_TO_FIT:
        return a, b
    # Times grow in step with a length, but speeds level off, so the fit has each length's logarithm too.
    x, y = (
        np.column_stack([form(pair[run][known[run]]) for pair in drawn for form in (np.asarray, np.log1p)])
        for run in (0, 1)
    )
    # Each run is centred on its own means, so that no difference between the servers is put down to the lengths.
    centred = np.vstack([x - x.mean(axis=0), y - y.mean(axis=0)])
    slopes = np.linalg.lstsq(centred, np.concatenate([a - a.mean(), b - b.mean()]), rcond=None)[0]
    return a - (x - x.mean(axis=0)) @ slopes, b - (y - x.mean(axis=0)) @ slopes
