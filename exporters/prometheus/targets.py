"""A target's state and its server's figures. They are built anew at each scrape, so what has vanished is gone."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from collector import __version__
from collector.data.snapshot import ServerView, Snapshot
from collector.data.status import TargetStatus

_GAUGES = {
    "requests_waiting": "Requests in the server's queue, from its metrics page.",
    "requests_running": "Requests that the server is generating for, from its metrics page.",
    "kv_cache_usage_ratio": "Share of the KV cache in use, from the server's metrics page.",
}
_COUNTERS = {
    "output_tokens": "Tokens generated for all traffic, from the server's metrics page.",
    "input_tokens": "Prompt tokens of all traffic, cached ones included, from the server's metrics page.",
    "cache_lookup_tokens": "Prompt tokens looked up in the prefix cache, from the server's metrics page.",
    "cache_hit_tokens": "Prompt tokens found in the prefix cache, from the server's metrics page.",
}
_HISTOGRAMS = {
    "validation": "Time before queueing",
    "queue": "Time in the queue",
    "inference": "Prefill and decode time",
    "request_duration": "Whole request time",
    "time_to_first_token": "Time to first token",
    "inter_token": "Gaps between tokens",
    "reported_time_per_token": "Mean time per token, prefill included,",
}


def gauge(name: str, text: str, value: float | None, labels: dict[str, str]) -> Metric:
    """An unknown value gives a family with no sample."""
    family = GaugeMetricFamily(f"tokenpulse_{name}", text, labels=list(labels))
    if value is not None:
        family.add_metric(list(labels.values()), value)
    return family


def _counter(name: str, text: str, value: float | None, labels: dict[str, str]) -> Metric:
    family = CounterMetricFamily(f"tokenpulse_{name}", text, labels=list(labels))
    if value is not None:
        family.add_metric(list(labels.values()), value)
    return family


def target_families(status: TargetStatus) -> Iterator[Metric]:
    target = {"target": status.name}
    yield gauge("build_info", "The version of tokenpulse.", 1, {**target, "version": __version__})
    yield gauge("start_time_seconds", "When watching this target began.", status.started_at, target)
    yield gauge(
        "loop_lag_seconds", "Longest stall of the timestamping loop in the last minute.", status.loop_lag, target
    )
    yield gauge("config_last_reload_successful", "0 after a reload that was refused.", status.config_ok, target)
    if found := status.identity:
        about = {"server": found.server, "model": found.model or "", "version": found.version or ""}
        yield gauge("target_info", "What the target was found to be.", 1, {**target, **about})
    for probe in status.probes:
        labels = {**target, "probe": probe.name}
        yield gauge("probe_interval_seconds", "Configured time between probe rounds.", probe.interval, labels)
        yield gauge("probe_backoff_seconds", "Extra wait before the next round, after overload.", probe.backoff, labels)
    if status.server:
        yield from _scrape_families(status.server, target)
    if status.server and status.server.snapshot:
        yield from _server_families(status.server.snapshot, target)


def _scrape_families(view: ServerView, target: dict[str, str]) -> Iterator[Metric]:
    if view.last is None:
        return
    worked = view.last.snapshot is not None and (view.snapshot is not None or view.several_processes)
    yield gauge("server_scrape_success", "1 if the last scrape worked and is recent.", worked, target)
    yield gauge("server_scrape_duration_seconds", "How long the last scrape took.", view.last.seconds, target)
    yield gauge("server_scrape_age_seconds", "Time since the last good scrape.", view.age, target)
    yield gauge("server_multiple_processes", "1 if the metrics URL leads to several.", view.several_processes, target)
    yield _counter("server_restarts", "Times that the server's counters started over.", view.restarts, target)
    yield _counter("server_running_seconds", "Running requests integrated over scrapes.", view.running_seconds, target)


def _server_families(snapshot: Snapshot, target: dict[str, str]) -> Iterator[Metric]:
    for name, text in _GAUGES.items():
        yield gauge(f"server_{name}", text, snapshot.gauges.get(name), target)
    for name, text in _COUNTERS.items():
        yield _counter(f"server_{name}", text, snapshot.counters.get(name), target)
    live = snapshot.live if "output_tokens" in snapshot.counters else None
    yield gauge("server_output_tokens_live", "1 if the token counter moves during generation.", live, target)
    for outcome, count in snapshot.requests.items():
        text = "Finished requests of all traffic, from the server's metrics page."
        yield _counter("server_requests", text, count, {**target, "outcome": outcome})
    for name, text in _HISTOGRAMS.items():
        if found := snapshot.histograms.get(name):
            family = HistogramMetricFamily(
                f"tokenpulse_server_{name}_seconds",
                f"{text} of all traffic, in the server's buckets.",
                labels=["target"],
            )
            buckets = [(floatToGoString(bound), count) for bound, count in found.buckets]  # type: ignore[no-untyped-call]
            family.add_metric([target["target"]], [*buckets, ("+Inf", found.count)], found.sum)
            yield family
