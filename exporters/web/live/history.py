"""What the live page remembers of each target: its requests, its server's load, and its incidents."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct

from collector.data.observation import Observation, RequestSettled, ScrapeFinished, VerdictReached
from collector.data.record import PHASES
from collector.data.request import SERVER_FAILURES, Request
from collector.data.snapshot import Scrape, Snapshot
from collector.data.status import TargetStatus
from collector.data.verdict import LEVELS, Condition, Verdict
from exporters.web.live.tenants import RecentTenants
from exporters.web.live.timeline import BUCKETS, Combine, Row, Timeline, latest, sums

BUCKET_SECONDS = 10.0
RECENT_BUCKETS = 6
_MOST_INCIDENTS = 50
_WITHOUT_SPEED = ("stalled", "probes_failing")
_LONGEST_WAIT_FOR_A_SPAN = 15.0
_REQUEST_COLUMNS: dict[str, Combine] = {
    **sums("finished", "failed", "hung_up"),
    **sums("timed", "duration", "lined_up", "lined_up_duration", *PHASES, "streamed", "ttft"),
    "longest_ttft": max,
}
_SERVER_COLUMNS = {
    **dict.fromkeys(("speed", "expected_speed", "running", "waiting"), latest),
    **sums("finished", "failed"),
}


class Group(NamedTuple):
    """Requests are averaged only with their like. Streams and whole replies often differ in what is known of them."""

    source: str
    probe: str | None
    mode: str


class Incident(Struct):
    name: str  # This is the condition's.
    level: str  # These two are from when it was at its worst.
    headline: str
    start: float
    end: float | None = None


def _columns_of(request: Request) -> dict[str, float | None]:
    record = request.record
    columns: dict[str, float | None] = {"finished": 1, "failed": 0, "hung_up": 0}
    if record.outcome == "cancelled":
        columns["hung_up"] = 1
    elif record.outcome in SERVER_FAILURES or (request.source == "probe" and record.outcome != "ok"):
        columns["failed"] = 1
    if not record.timings_trusted:
        return columns
    if record.ttft_seconds is not None:
        columns |= {"streamed": 1, "ttft": record.ttft_seconds, "longest_ttft": record.ttft_seconds}
    if record.outcome == "ok":
        columns |= {"timed": 1, "duration": record.duration_seconds}
    if record.phases:
        columns |= {"lined_up": 1, "lined_up_duration": record.duration_seconds, **record.phases}
    return columns


class TargetHistory:
    """The event loop adds to it, and any thread may read. Times are Unix times."""

    def __init__(self, bucket_seconds: float, now: float) -> None:
        self.bucket_seconds = bucket_seconds
        self.origin = now // bucket_seconds * bucket_seconds
        self.server = Timeline(_SERVER_COLUMNS)
        self.groups: dict[Group, Timeline] = {}
        self.tenants = RecentTenants(RECENT_BUCKETS * bucket_seconds)
        self.incidents: deque[Incident] = deque(maxlen=_MOST_INCIDENTS)
        self._open: dict[str, Incident] = {}
        self._snapshot: Snapshot | None = None

    def follow_settings(self, status: TargetStatus) -> None:
        """Forget the probes that a reload has removed."""
        names = {probe.name for probe in status.probes}
        self.groups = {group: kept for group, kept in self.groups.items() if group.probe in (None, *names)}

    def bucket_at(self, at: float) -> int:
        return int((at - self.origin) // self.bucket_seconds)

    def recent(self, timeline: Timeline, now: float) -> Row:
        return timeline.over(self.bucket_at(now) - RECENT_BUCKETS + 1, RECENT_BUCKETS)

    def add_request(self, request: Request, now: float) -> None:
        record = request.record
        group = Group(request.source, request.probe, record.mode)
        if group not in self.groups:
            self.groups = {**self.groups, group: Timeline(_REQUEST_COLUMNS)}
        # A request belongs to the time when it ended, though it may have waited for its span since.
        # The clock of a server may be anywhere, so its word counts only within that wait.
        ended_at = min(max(record.started_at + record.duration_seconds, now - _LONGEST_WAIT_FOR_A_SPAN), now)
        columns = _columns_of(request)
        self.groups[group].add(self.bucket_at(ended_at), columns)
        if request.source != "probe":
            self.tenants.add(request, now)

    def add_scrape(self, scrape: Scrape, now: float) -> None:
        snapshot = scrape.snapshot
        before, self._snapshot = self._snapshot, snapshot
        if snapshot is None:
            return
        columns = {
            "running": snapshot.gauges.get("requests_running"),
            "waiting": snapshot.gauges.get("requests_waiting"),
        }
        if before and before.requests and "server_error" in snapshot.requests and not snapshot.fell_since(before):
            added = snapshot.requests_since(before)
            columns["finished"] = sum(added.values())
            columns["failed"] = sum(added.get(outcome, 0) for outcome in SERVER_FAILURES)
        self.server.add(self.bucket_at(now), columns)

    def add_verdict(self, verdict: Verdict, now: float) -> None:
        readings, conditions = verdict.readings, verdict.conditions
        # The detector's speed is that of the last minutes, which must not be drawn on while nothing may be generated.
        if all(conditions[name].level in ("ok", "unknown") for name in _WITHOUT_SPEED):
            self.server.add(self.bucket_at(now), {"speed": readings.speed, "expected_speed": readings.expected_speed})
        holding = {name: condition for name, condition in conditions.items() if condition.holds}
        for name in self._open.keys() - holding.keys():
            self._open.pop(name).end = now
        for name, condition in holding.items():
            incident = self._open.get(name) or self._open_incident(name, condition, now)
            if LEVELS.index(condition.level) < LEVELS.index(incident.level):
                incident.level, incident.headline = condition.level, condition.headline

    def _open_incident(self, name: str, condition: Condition, now: float) -> Incident:
        """A condition that comes and goes keeps its first start, but was not open in between."""
        earlier_ends = [incident.end or 0 for incident in self.incidents if incident.name == name]
        start = max([condition.since or now, *earlier_ends])
        incident = self._open[name] = Incident(name, condition.level, condition.headline, start)
        self.incidents.append(incident)
        return incident


class History:
    """This is a sink of observations. It covers `seconds`, whatever the traffic."""

    def __init__(self, bucket_seconds: float = BUCKET_SECONDS, clock: Callable[[], float] = time.time) -> None:
        self.seconds = BUCKETS * bucket_seconds
        self.clock = clock
        self._bucket_seconds = bucket_seconds
        self._targets: dict[str, TargetHistory] = {}

    def of(self, target: str) -> TargetHistory:
        """A target that has had no observation yet gets an empty history, which is not kept."""
        return self._targets.get(target) or TargetHistory(self._bucket_seconds, self.clock())

    def observe(self, observation: Observation) -> None:
        if not isinstance(observation, RequestSettled | ScrapeFinished | VerdictReached):
            return
        history = self._targets[observation.target] = self.of(observation.target)
        match observation:
            case RequestSettled():
                history.add_request(observation.request, self.clock())
            case ScrapeFinished():
                history.add_scrape(observation.scrape, self.clock())
            case VerdictReached():
                history.add_verdict(observation.verdict, self.clock())

    def keep_only(self, statuses: Iterable[TargetStatus]) -> None:
        kept = {}
        for status in statuses:
            kept[status.name] = self.of(status.name)
            kept[status.name].follow_settings(status)
        self._targets = kept
