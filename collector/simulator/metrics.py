"""TGI's /metrics page. prometheus-client cannot write it: counters lack `_total`, and a series is absent until used."""

from bisect import bisect_left
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import accumulate

from collector.simulator.dialect import Dialect
from collector.simulator.settings import Settings

_QUANTILES = ("0", "0.5", "0.9", "0.95", "0.99", "0.999", "1")


def _number(value: float) -> str:
    """As Rust prints it: no exponent and no `.0`."""
    return format(Decimal(repr(value)), "f").removesuffix(".0")


@dataclass(slots=True)
class _Series:
    value: float = 0
    counts: list[int] = field(default_factory=list)
    text: str | None = None


@dataclass(slots=True)
class _Family:
    kind: str
    help: str = ""
    label: str = ""
    bounds: tuple[float, ...] = ()
    series: dict[str, _Series] = field(default_factory=dict)
    edges: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.edges = [*map(_number, self.bounds), "+Inf"]


def _families(settings: Settings, dialect: Dialect) -> dict[str, _Family]:
    # The bounds are computed in TGI's order of operations, so that they have its rounding errors.
    seconds = tuple(accumulate(range(35), lambda bound, _: bound * 1.5, initial=0.0001))[1:]
    inputs = tuple(settings.max_input_tokens / 100 * step for step in range(1, 101))
    outputs = tuple(settings.max_total_tokens / 100 * step for step in range(1, 101))
    router = {
        "request_count": _Family("counter", "Arrivals; a chat request counts twice"),
        "request_success": _Family("counter", "Prompts answered in full"),
        "request_failure": _Family("counter", label="err"),
        "request_duration": _Family("histogram", "Seconds from handler entry to last token", bounds=seconds),
        "request_validation_duration": _Family("histogram", "Seconds before the queue", bounds=seconds),
        "request_queue_duration": _Family("histogram", "Seconds in the queue", bounds=seconds),
        "request_inference_duration": _Family("histogram", "Seconds in the batch", bounds=seconds),
        "request_mean_time_per_token_duration": _Family("histogram", "Seconds in the batch a token", bounds=seconds),
        "request_input_length": _Family("histogram", "Tokens in a prompt", bounds=inputs),
        "request_max_new_tokens": _Family("histogram", "Tokens allowed in a round", bounds=outputs),
        "request_generated_tokens": _Family("histogram", "Tokens in an answer", bounds=outputs),
    }
    if not settings.live_tokens:
        return router
    skipped = "summary" if dialect.since_2_3 else "histogram"
    return router | {
        "request_skipped_tokens": _Family(skipped, "Tokens beyond the first that a step gave a request", bounds=(0,)),
        "queue_size": _Family("gauge", "Requests waiting"),
        "batch_current_size": _Family("gauge", "Requests being decoded"),
        "batch_current_max_tokens": _Family("gauge", "Tokens reserved for the batch"),
        "batch_next_size": _Family("histogram", "Requests admitted together", bounds=tuple(range(1, 1025))),
        "batch_concat": _Family("counter", label="reason"),
        "batch_concat_duration": _Family("histogram", label="method", bounds=seconds),
        "batch_inference_count": _Family("counter", "Steps begun", "method"),
        "batch_inference_success": _Family("counter", "Steps completed", "method"),
        "batch_inference_failure": _Family("counter", label="method"),
        "batch_inference_duration": _Family("histogram", "Seconds in a whole step", "method", seconds),
        "batch_forward_duration": _Family("histogram", "Seconds of a step in the model", "method", seconds),
        "batch_decode_duration": _Family("histogram", "Seconds of a step making text", "method", seconds),
        "batch_filter_duration": _Family("histogram", "Seconds of a step handing tokens on", "method", seconds),
    }


def _samples(name: str, family: _Family, label: str, series: _Series) -> str:
    pair = f'{family.label}="{label}"' if label else ""
    labels = f"{{{pair}}}" if pair else ""
    if family.kind in ("counter", "gauge"):
        return f"{name}{labels} {_number(series.value)}\n"
    if family.kind == "summary":
        # There is no speculation, so every observation of the only summary is 0.
        lines = [f'{name}{{quantile="{quantile}"}} 0\n' for quantile in _QUANTILES]
    else:
        start = f"{name}_bucket{{{pair}{',' if pair else ''}"
        totals = zip(family.edges, accumulate(series.counts), strict=True)
        lines = [f'{start}le="{edge}"}} {total}\n' for edge, total in totals]
    lines.append(f"{name}_sum{labels} {_number(series.value)}\n{name}_count{labels} {sum(series.counts)}\n")
    return "".join(lines)


class Metrics:
    """Names are given without `tgi_`. An update to a family that the backend lacks does nothing."""

    def __init__(self, settings: Settings, dialect: Dialect) -> None:
        self._families = _families(settings, dialect)
        self._with_help = dialect.since_2_3

    def _touch(self, name: str, label: str) -> _Series | None:
        if (family := self._families.get(name)) is None:
            return None
        if (series := family.series.get(label)) is None:
            series = family.series[label] = _Series(counts=[0] * len(family.edges))
        series.text = None
        return series

    def add(self, name: str, label: str = "", amount: int = 1) -> None:
        if series := self._touch(name, label):
            series.value += amount

    def set(self, name: str, value: int) -> None:
        if series := self._touch(name, ""):
            series.value = value

    def observe(self, name: str, value: float, label: str = "", times: int = 1) -> None:
        if series := self._touch(name, label):
            series.value += value * times
            series.counts[bisect_left(self._families[name].bounds, value)] += times

    def page(self) -> str:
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
