"""A metrics endpoint's series as prometheus-client's own objects, which its writers and the tests can read."""

from prometheus_client import Metric
from prometheus_client.samples import Exemplar
from prometheus_client.utils import floatToGoString

from exporters.prometheus.series import PREFIX, Distribution


def families(metrics):
    found = {}
    for series in metrics.series():
        if series.value is not None:
            name = PREFIX + series.family.name
            if name not in found:
                found[name] = Metric(name, series.family.help_text, series.family.type)
            _add_samples(found[name], series.labels, series.value)
    return list(found.values())


def _add_samples(metric, labels, value):
    if not isinstance(value, Distribution):
        metric.add_sample(metric.name + ("_total" if metric.type == "counter" else ""), labels, value)
        return
    if metric.type == "histogram":
        for index, (bound, count) in enumerate(zip((*value.bounds, "inf"), value.counts, strict=True)):
            kept = value.exemplars.get(index)
            exemplar = kept and Exemplar({"trace_id": kept.trace_id}, kept.value, kept.at)
            metric.add_sample(f"{metric.name}_bucket", labels | {"le": floatToGoString(bound)}, count, None, exemplar)
    metric.add_sample(f"{metric.name}_count", labels, value.counts[-1])
    metric.add_sample(f"{metric.name}_sum", labels, value.sum)
