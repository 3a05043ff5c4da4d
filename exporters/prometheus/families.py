"""Make a metric family with one sample. An unknown value gives a family with none."""

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from collector.data.snapshot import Histogram


def gauge_family(name: str, help_text: str, value: float | None, labels: dict[str, str]) -> Metric:
    family = GaugeMetricFamily(f"tokenpulse_{name}", help_text, labels=list(labels))
    if value is not None:
        family.add_metric(list(labels.values()), value)
    return family


def counter_family(name: str, help_text: str, value: float | None, labels: dict[str, str]) -> Metric:
    family = CounterMetricFamily(f"tokenpulse_{name}", help_text, labels=list(labels))
    if value is not None:
        family.add_metric(list(labels.values()), value)
    return family


def histogram_family(name: str, help_text: str, histogram: Histogram, labels: dict[str, str]) -> Metric:
    family = HistogramMetricFamily(f"tokenpulse_{name}", help_text, labels=list(labels))
    buckets = [(floatToGoString(bound), count) for bound, count in histogram.buckets]  # type: ignore[no-untyped-call]
    family.add_metric(list(labels.values()), [*buckets, ("+Inf", histogram.count)], histogram.sum)
    return family
