"""Write series in Prometheus's text format or in OpenMetrics, whichever the scraper asks for.

prometheus-client negotiates the format, spells the numbers, and writes the metrics of the process. Its writer escapes
and sorts the labels anew for each bucket, which is too slow for a fleet, so our own series are written here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.utils import floatToGoString

from exporters.prometheus.series import PREFIX, Distribution, Family, Series

_number: Callable[[float], str] = lru_cache(maxsize=1024)(floatToGoString)  # Most buckets repeat a neighbour's count.


def content_type_for(accept: str) -> str:
    return choose_encoder(accept)[1]


class Registry:
    """All that /metrics shows: the series that `collect` returns, and the metrics of the process."""

    def __init__(self, collect: Callable[[], Iterable[Series]]) -> None:
        self._collect = collect
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)

    def render(self, accept: str) -> Iterator[bytes]:
        """Yield the scrape in small pieces, so that nobody has to hold all of it."""
        encode, content_type = choose_encoder(accept)
        is_openmetrics = content_type.startswith("application/openmetrics-text")
        for family, members in _by_family(self._collect()).items():
            sample_name = PREFIX + family.name + ("_total" if family.type == "counter" else "")
            name = PREFIX + family.name if is_openmetrics else sample_name
            yield f"# HELP {name} {family.help_text}\n# TYPE {name} {family.type}\n".encode()
            for series in members:
                yield _lines(sample_name, series, is_openmetrics).encode()
        yield encode(self._process)  # This comes last, because in OpenMetrics it also ends the scrape.


def _by_family(every_series: Iterable[Series]) -> dict[Family, list[Series]]:
    families = defaultdict(list)
    for series in every_series:
        if series.value is not None:
            families[series.family].append(series)
    return families


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


@lru_cache(maxsize=4096)
def _pair(label: tuple[str, str]) -> str:
    return f'{label[0]}="{_escaped(label[1])}"'


@lru_cache(maxsize=256)
def _bound_pairs(bounds: tuple[float, ...]) -> list[str]:
    return [*(f'le="{_number(bound)}"' for bound in bounds), 'le="+Inf"']


def _lines(name: str, series: Series, with_exemplars: bool) -> str:
    value = series.value
    pairs = list(map(_pair, sorted(series.labels.items())))
    labels = ",".join(pairs)
    if not isinstance(value, Distribution):
        assert value is not None
        return f"{name}{{{labels}}} {_number(value)}\n"
    lines = _buckets(name, pairs, value, with_exemplars) if series.family.type == "histogram" else []
    if not value.bounds or value.bounds[0] >= 0:  # OpenMetrics allows no sum that can fall.
        lines.append(f"{name}_count{{{labels}}} {_number(value.counts[-1])}")
        lines.append(f"{name}_sum{{{labels}}} {_number(value.sum)}")
    return "\n".join(lines) + "\n"


def _buckets(name: str, pairs: list[str], value: Distribution, with_exemplars: bool) -> list[str]:
    """The label `le` takes its place among the others, which are sorted by name."""
    before = f"{name}_bucket{{" + "".join([f"{pair}," for pair in pairs if pair < "le"])
    after = "".join([f",{pair}" for pair in pairs if pair > "le"]) + "} "
    buckets = zip(_bound_pairs(value.bounds), map(_number, value.counts), strict=True)
    lines = [f"{before}{bound}{after}{count}" for bound, count in buckets]
    if with_exemplars:
        for index, exemplar in value.exemplars.items():
            lines[index] += f' # {{trace_id="{_escaped(exemplar.trace_id)}"}} {_number(exemplar.value)} {exemplar.at}'
    return lines
