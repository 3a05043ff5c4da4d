"""Assemble the /metrics endpoint of the sidecar or of a load test."""

import time
from collections.abc import Callable, Iterable, Iterator

from collector.base.limits import MAX_TENANTS
from collector.data.fleet import FleetStatus
from collector.data.observation import Observation, RequestSettled
from collector.data.record import Record
from collector.data.status import ExportStatus, ReceiverStatus, TargetStatus
from collector.history.keeper import History
from exporters.prometheus.exposition import Registry
from exporters.prometheus.fleets import fleet_series
from exporters.prometheus.own import export_series, history_series, receiver_series
from exporters.prometheus.requests import RequestMetrics
from exporters.prometheus.roster import Roster
from exporters.prometheus.series import Series, gauge
from exporters.prometheus.targets import target_series
from exporters.prometheus.users import UserMetrics


class MetricsEndpoint:
    """A scrape reads only what is in memory, so it never waits on a server.

    Its owner sets `statuses` to a function that returns the present state of each target.
    """

    def __init__(self, max_tenants: int = MAX_TENANTS) -> None:
        self.statuses: Callable[[], Iterable[TargetStatus]] = lambda: ()
        self.fleets: Callable[[], Iterable[FleetStatus]] = lambda: ()
        self.config_ok: Callable[[], bool | None] = lambda: None  # A load test has no reloads.
        self.history: History | None = None
        self.receivers: Callable[[], Iterable[ReceiverStatus]] = lambda: ()
        self.export: Callable[[], ExportStatus | None] = lambda: None
        self.ui_url: str | None = None
        self._roster = Roster()
        self._requests: dict[str, RequestMetrics] = {}
        self._users: dict[str, UserMetrics] = {}
        self._max_tenants = max_tenants
        self.registry = Registry(self.series)

    def observe(self, observation: Observation) -> None:
        if not self._roster.admits(observation) or not isinstance(observation, RequestSettled):
            return
        target, request = observation.target, observation.request
        if request.probe:
            self.add_record(target, request.probe, request.record)
            return
        if target not in self._users:
            self._users[target] = UserMetrics(self._max_tenants)
        self._users[target].observe(request, time.monotonic())

    def add_record(self, target: str, probe: str, record: Record) -> None:
        if target not in self._requests:
            self._requests[target] = RequestMetrics()
        self._requests[target].observe(probe, record)

    def forget_removed(self) -> None:
        """Drop the series of targets and probes that have gone, and of targets whose labels have changed."""
        staying = {status.name: status for status in self._roster.update(self.statuses())}
        self._requests = {target: metrics for target, metrics in self._requests.items() if target in staying}
        for target, metrics in self._requests.items():
            metrics.keep_only({probe.name for probe in staying[target].probes})
        seen = {target for target, status in staying.items() if status.tap or status.spans}
        self._users = {target: metrics for target, metrics in self._users.items() if target in seen}

    def series(self) -> Iterator[Series]:
        fleets, statuses = list(self.fleets()), list(self.statuses())
        for fleet in fleets:
            yield from fleet_series(fleet)
        yield from self._reload_series(statuses or fleets)
        if self.history:
            yield from history_series(self.history.status())
        yield from receiver_series(self.receivers())
        if export := self.export():
            yield from export_series(export)
        for status in statuses:
            labels = dict(status.labels, target=status.name)
            yield from target_series(status, labels)
            yield from self._incident_series(status, labels)
            for metrics in (self._requests.get(status.name), self._users.get(status.name)):
                if metrics:
                    yield from metrics.series(labels)

    def _incident_series(self, status: TargetStatus, target: dict[str, str]) -> Iterator[Series]:
        for name, condition in status.verdict.conditions.items() if status.verdict and self.history else ():
            if condition.holds and self.history and (found := self.history.incidents.open_id(status.name, name)):
                link = f"{self.ui_url}/#incident={found}" if self.ui_url else ""
                labels = {**target, "condition": name, "incident_url": link, "server_url": status.url or ""}
                yield gauge("incident_info", "Where an open incident is shown, and the server's address.", 1, labels)

    def _reload_series(self, owners: Iterable[TargetStatus | FleetStatus]) -> Iterator[Series]:
        """Dashboards list targets by this metric. While there is none, the fleets have it, or else the sidecar."""
        for labels in [dict(owner.labels, target=owner.name) for owner in owners] or [{}]:
            yield gauge("config_last_reload_successful", "0 after a reload that was refused.", self.config_ok(), labels)
