"""Write TGI's /metrics endpoint.

prometheus-client cannot write it, because TGI's counters lack `_total` and a series is absent until it is used.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import accumulate
from operator import mul

from collector.simulator.dialect import TgiDialect
from collector.simulator.settings import SimulatorSettings

_QUANTILES = ("0", "0.5", "0.9", "0.95", "0.99", "0.999", "1")


def _number(value: float) -> str:
    """Format a number as Rust does, with no exponent and no `.0`."""
    return format(Decimal(repr(value)), "f").removesuffix(".0")


@dataclass(slots=True)
class _MetricSeries:
    value: float = 0  # For a histogram or a summary, this is the sum.
    counts: list[int] = field(default_factory=list)  # Each bucket has its own count, which is not cumulative.
    text: str | None = None  # The rendered samples are kept until the next update.


@dataclass(slots=True)
class _MetricFamily:
    """A family has at most one label, and keeps its series by that label's value."""

    kind: str
    help: str = ""
    label: str = ""
    bounds: tuple[float, ...] = ()
    series: dict[str, _MetricSeries] = field(default_factory=dict)
    le_labels: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.le_labels = [*map(_number, self.bounds), "+Inf"]


def _families(settings: SimulatorSettings, dialect: TgiDialect) -> dict[str, _MetricFamily]:
    """Return the families that this server can export, in TGI's order."""
    # The bounds are computed in TGI's order of operations, so that they have its rounding errors.
    seconds = tuple(accumulate([1.5] * 35, mul, initial=0.0001))[1:]
    inputs = tuple(settings.max_input_tokens / 100 * step for step in range(1, 101))
    outputs = tuple(settings.max_total_tokens / 100 * step for step in range(1, 101))
    router = {
        "request_count": _MetricFamily("counter", "Arrivals; a chat request counts twice"),
        "request_success": _MetricFamily("counter", "Prompts answered in full"),
        "request_failure": _MetricFamily("counter", label="err"),
        "request_duration": _MetricFamily("histogram", "Seconds from handler entry to last token", bounds=seconds),
        "request_validation_duration": _MetricFamily("histogram", "Seconds before the queue", bounds=seconds),
        "request_queue_duration": _MetricFamily("histogram", "Seconds in the queue", bounds=seconds),
        "request_inference_duration": _MetricFamily("histogram", "Seconds in the batch", bounds=seconds),
        "request_mean_time_per_token_duration": _MetricFamily(
            "histogram", "Seconds in the batch a token", bounds=seconds
        ),
        "request_input_length": _MetricFamily("histogram", "Tokens in a prompt", bounds=inputs),
        "request_max_new_tokens": _MetricFamily("histogram", "Tokens allowed in a round", bounds=outputs),
        "request_generated_tokens": _MetricFamily("histogram", "Tokens in an answer", bounds=outputs),
    }
    if not settings.live_tokens:
        return router
    skipped = "summary" if dialect.since_2_3 else "histogram"
    return router | {
        "request_skipped_tokens": _MetricFamily(
            skipped, "Tokens beyond the first that a step gave a request", bounds=(0,)
        ),
        "queue_size": _MetricFamily("gauge", "Requests waiting"),
        "batch_current_size": _MetricFamily("gauge", "Requests being decoded"),
        "batch_current_max_tokens": _MetricFamily("gauge", "Tokens reserved for the batch"),
        "batch_next_size": _MetricFamily("histogram", "Requests admitted together", bounds=tuple(range(1, 1025))),
        "batch_concat": _MetricFamily("counter", label="reason"),
        "batch_concat_duration": _MetricFamily("histogram", label="method", bounds=seconds),
        "batch_inference_count": _MetricFamily("counter", "Steps begun", "method"),
        "batch_inference_success": _MetricFamily("counter", "Steps completed", "method"),
        "batch_inference_failure": _MetricFamily("counter", label="method"),
        "batch_inference_duration": _MetricFamily("histogram", "Seconds in a whole step", "method", seconds),
        "batch_forward_duration": _MetricFamily("histogram", "Seconds of a step in the model", "method", seconds),
        "batch_decode_duration": _MetricFamily("histogram", "Seconds of a step making text", "method", seconds),
        "batch_filter_duration": _MetricFamily("histogram", "Seconds of a step handing tokens on", "method", seconds),
    }


def _samples(name: str, family: _MetricFamily, label: str, series: _MetricSeries) -> str:
    """Render the lines of one series."""
    pair = f'{family.label}="{label}"' if label else ""
    labels = f"{{{pair}}}" if pair else ""
    if family.kind in ("counter", "gauge"):
        return f"{name}{labels} {_number(series.value)}\n"
    if family.kind == "summary":
        # The quantiles are always 0. With `accepted_drafts`, only the sum and the count are true.
        lines = [f'{name}{{quantile="{quantile}"}} 0\n' for quantile in _QUANTILES]
    else:
        before_le = f"{pair}," if pair else ""
        totals = zip(family.le_labels, accumulate(series.counts), strict=True)
        lines = [f'{name}_bucket{{{before_le}le="{le}"}} {total}\n' for le, total in totals]
    lines.append(f"{name}_sum{labels} {_number(series.value)}\n")
    lines.append(f"{name}_count{labels} {sum(series.counts)}\n")
    return "".join(lines)


class TgiMetrics:
    """Methods take a metric's name without `tgi_`. An update to a family that the backend lacks does nothing."""

    def __init__(self, settings: SimulatorSettings, dialect: TgiDialect) -> None:
        self._families = _families(settings, dialect)
        self._with_help = dialect.since_2_3

    def _series_to_update(self, name: str, label: str) -> _MetricSeries | None:
        """Find or create a series, and discard its rendered text."""
        family = self._families.get(name)
        if family is None:
            return None
        series = family.series.get(label)
        if series is None:
            series = _MetricSeries(counts=[0] * len(family.le_labels))
            family.series[label] = series
        series.text = None
        return series

    def add(self, name: str, label: str = "", amount: int = 1) -> None:
        series = self._series_to_update(name, label)
        if series:
            series.value += amount

    def set(self, name: str, value: int) -> None:
        series = self._series_to_update(name, "")
        if series:
            series.value = value

    def observe(self, name: str, value: float, label: str = "") -> None:
        series = self._series_to_update(name, label)
        if series:
            bucket = bisect_left(self._families[name].bounds, value)
            series.counts[bucket] += 1
            series.value += value

    def exposition(self) -> str:
        """Render every series that has been used, in the Prometheus text format."""
        parts = []
        for short_name, family in self._families.items():
            if not family.series:
                continue
            name = f"tgi_{short_name}"
            if family.help and self._with_help:
                parts.append(f"# HELP {name} {family.help}\n")
            parts.append(f"# TYPE {name} {family.kind}\n")
            for label, series in family.series.items():
                if series.text is None:
                    series.text = _samples(name, family, label, series)
                parts.append(series.text)
            parts.append("\n")
        return "".join(parts)
