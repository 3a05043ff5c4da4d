"""The whole /metrics page: of the sidecar, or of a load test."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.registry import Collector

from collector.data.observation import Observation, ProbeFinished
from collector.data.record import Record
from collector.data.status import TargetStatus
from exporters.prometheus.requests import RequestMetrics
from exporters.prometheus.targets import gauge, target_families


class MetricsPage(Collector):
    """Reads only what is in memory, so it never waits on a server."""

    def __init__(self) -> None:
        self.statuses: Callable[[], Iterable[TargetStatus]] = tuple
        self._requests: dict[tuple[str, str], RequestMetrics] = {}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def observe(self, observation: Observation) -> None:
        if isinstance(observation, ProbeFinished):
            self.add_record(observation.target, observation.probe, observation.record)

    def add_record(self, target: str, probe: str, record: Record) -> None:
        labels = {"target": target, "probe": probe, "mode": record.mode}
        if record.step is not None:
            labels["step"] = str(record.step)
        metrics = self._requests.get((target, probe))
        if metrics is None:
            metrics = self._requests[target, probe] = RequestMetrics(tuple(labels))
        metrics.observe(tuple(labels.values()), record)

    def forget_removed(self) -> None:
        """Drop the series of targets and probes that a reload took away."""
        current = {(status.name, probe.name) for status in self.statuses() for probe in status.probes}
        self._requests = {key: metrics for key, metrics in self._requests.items() if key in current}

    def _families(self) -> Iterator[Metric]:
        for status in self.statuses():
            yield from target_families(status)
            if step := status.step:
                labels = {"target": status.name, "probe": "bench", "step": str(step.index)}
                yield gauge("bench_concurrency", "Clients in the current step.", step.concurrency, labels)
                yield gauge("bench_rate", "Requests a second that the current step asks for.", step.rate, labels)
                yield gauge("bench_requests_in_flight", "Requests open now.", step.in_flight, labels)
        for metrics in self._requests.copy().values():
            yield from metrics.collect()

    def collect(self) -> Iterable[Metric]:
        merged: dict[str, Metric] = {}
        for family in self._families():
            if family.name in merged:
                merged[family.name].samples += family.samples
            elif family.samples:
                merged[family.name] = family
        return merged.values()
