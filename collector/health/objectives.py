"""Count good and bad events for the objectives of a sidecar, from the best source that has any.

Users' requests are the best source, then the server's own counts and histograms, and then the probes.
For `errors`, the bad outcomes are SERVER_FAILURES. Any other failure is no event.
"""

import bisect
import math
from collections.abc import Iterable

from collector.data.objective import Objective
from collector.data.observation import ObjectiveCount
from collector.data.record import Record, metrics_of
from collector.data.request import SERVER_FAILURES, Request
from collector.data.snapshot import Histogram, Snapshot
from collector.data.status import OBJECTIVE_SOURCES, ObjectiveStatus
from collector.health.standing import SharedStanding, SharedStandings, Standing

_SERVER_HISTOGRAMS = {
    "latency": "request_duration",
    "ttft": "time_to_first_token",
    "gap": "inter_token",
    "queue": "queue",
    "inference": "inference",
}
# A source is silent after this long without an event. A few users must not be drowned by probes in between.
_SECONDS_TO_SILENCE = {"users": 3600.0, "server": 120.0, "probes": 0.0}
_FARTHEST_BOUND = 1.1  # A server's bucket bound stands in for a limit that it exceeds by this factor at most.


def _judge_request(objective: Objective, request: Request) -> list[bool]:
    """Return whether each of a request's events was good. An unknown value is no event."""
    record = request.record
    if objective.metric == "errors":
        # Spans show few of a server's failures, so they would make any server look reliable.
        counts = request.source != "spans" and (record.outcome == "ok" or record.outcome in SERVER_FAILURES)
        return [record.outcome == "ok"] if counts else []
    if not record.timings_trusted:
        return []
    if objective.metric == "gap":
        return [objective.holds(gap / 1e6) for gap in record.chunk_gaps_us or ()]
    value = metrics_of(record).get(objective.metric) if record.outcome == "ok" else _value_despite(objective, record)
    return [] if value is None else [objective.holds(value)]


def _value_despite(objective: Objective, record: Record) -> float | None:
    """A request that failed or was given up still counts against a limit that it had already waited past.

    One that timed out never got what it waited for, so it misses any limit.
    """
    if objective.metric == "ttft" and record.ttft_seconds is not None:
        return record.ttft_seconds
    is_waited_for = objective.metric == "latency" or (objective.metric == "ttft" and record.mode == "stream")
    if is_waited_for and record.outcome == "timeout":
        return math.inf
    has_waited_too_long = is_waited_for and record.outcome != "unknown" and record.duration_seconds > objective.limit
    return record.duration_seconds if has_waited_too_long else None


class ObjectiveCounter:
    """A source counts only while every better one is silent, so no request counts twice."""

    def __init__(self, objective: Objective, minute: float) -> None:
        self.objective = objective
        self._source: str | None = None
        self._silent_at = -math.inf
        self._limit = objective.limit
        self._counted_at = -math.inf
        self._tapped_at = -math.inf
        self.advice: str | None = None  # This says why the server's histogram cannot be used.
        self._good = dict.fromkeys(OBJECTIVE_SOURCES, 0.0)
        self._events = dict.fromkeys(OBJECTIVE_SOURCES, 0.0)
        self._untold: dict[tuple[str, str | None], tuple[float, float]] = {}
        self.own = Standing(objective, minute)
        self.shared: SharedStanding | None = None
        self._standing = self.own.judge(0.0)

    def _count(
        self, source: str, good: float, events: float, limit: float, now: float, tenant: str | None = None
    ) -> None:
        is_lesser = OBJECTIVE_SOURCES.index(source) > OBJECTIVE_SOURCES.index(self._source or source)
        if events and not (is_lesser and now < self._silent_at):
            self._source, self._limit, self._counted_at = source, limit, now
            self._silent_at = now + _SECONDS_TO_SILENCE[source]
            self._events[source] += events
            self._good[source] += good
            self.own.add(events - good, events, tenant, now)
            if self.shared:
                self.shared.whole.add(events - good, events, tenant, now)
            earlier_good, earlier_events = self._untold.get((source, tenant), (0.0, 0.0))
            self._untold[source, tenant] = (earlier_good + good, earlier_events + events)

    def take_counts(self) -> list[ObjectiveCount]:
        """Return what has been counted since the last call."""
        untold, self._untold = self._untold, {}
        rule, ratio = self.objective.text, self.objective.good_share()
        return [ObjectiveCount(rule, ratio, *whose, *counts) for whose, counts in untold.items()]

    def add_request(self, request: Request, now: float) -> None:
        # Until something has been counted, a probe that fails may only mean that the server is loading its model.
        if self._source is None and request.source == "probe" and request.record.outcome != "ok":
            return
        if verdicts := _judge_request(self.objective, request):
            if request.source == "tap":
                self._tapped_at = now
            elif request.source == "probe" and self._shows_a_hang(request.record, now):
                self._end_unless_tapped()
            source = "probes" if request.source == "probe" else "users"
            self._count(source, sum(verdicts), len(verdicts), self.objective.limit, now, request.tenant)

    def _shows_a_hang(self, probe: Record, now: float) -> bool:
        """The server's counts and spans show only what ends, so in a hang they fall silent and the probes take over."""
        return probe.outcome == "timeout" and self._counted_at <= now - probe.duration_seconds / 2

    def _end_unless_tapped(self) -> None:
        self._silent_at = min(self._silent_at, self._tapped_at + _SECONDS_TO_SILENCE["users"])

    def lose_spans(self) -> None:
        if self._source == "users":
            self._end_unless_tapped()

    def lose_server(self) -> None:
        """A server that is down counts none of its failures, so the probes take over at once."""
        if self._source == "server":
            self._silent_at = -math.inf

    def add_scrapes(self, before: Snapshot, after: Snapshot, now: float) -> None:
        """Count what the server added between two scrapes of one process."""
        metric = self.objective.metric
        if metric == "errors" and "server_error" in after.requests:
            added = after.requests_since(before)
            good = added.get("ok", 0)
            failed = sum(added.get(outcome, 0) for outcome in SERVER_FAILURES)
            self._count("server", good, good + failed, self.objective.limit, now)
        elif (name := _SERVER_HISTOGRAMS.get(metric)) in after.histograms:
            self._add_histogram(after.histograms[name].since(before.histograms.get(name)), now)

    def _add_histogram(self, added: Histogram, now: float) -> None:
        """The first bound from the limit on is used, so every request that counts as bad really was."""
        limit = self.objective.limit
        index = bisect.bisect_left(added.buckets, (limit, -1))
        if index < len(added.buckets) and added.buckets[index][0] <= _FARTHEST_BOUND * limit:
            bound, good = added.buckets[index]
            self.advice = None
            self._count("server", min(max(good, 0), added.count), added.count, bound, now)
        elif added.buckets:
            nearest = " or ".join(f"{bound:g}s" for bound, _ in added.buckets[max(index - 1, 0) : index + 1])
            self.advice = (
                f"{self.objective.text} is judged by probes alone, because the server has no bucket at that limit; "
                f"choose {nearest}, or give --tap."
            )

    def judge(self, now: float) -> None:
        self._standing = self.own.judge(now)
        if self.shared:
            self.shared.judge(now)

    def status(self) -> ObjectiveStatus:
        good = self._good.copy()  # Another thread may count meanwhile, and the good must never exceed the events.
        level, summary = self._standing
        return ObjectiveStatus(
            rule=self.objective.text,
            target_ratio=self.objective.good_share(),
            source=self._source,
            limit=self._limit,
            good=good,
            events=self._events.copy(),
            level=level,
            summary=summary,
            service=self.shared.latest if self.shared else None,
        )


class LiveObjectives:
    """The constructor keeps the counts of those rules that `earlier` had too. `minute` is the detector's."""

    def __init__(
        self, objectives: Iterable[Objective], earlier: "LiveObjectives | None" = None, minute: float = 60.0
    ) -> None:
        kept = earlier._counters if earlier else {}
        self._counters: dict[str, ObjectiveCounter] = {
            objective.text: kept.get(objective.text) or ObjectiveCounter(objective, minute) for objective in objectives
        }
        for counter in self._counters.values():
            counter.own.recent.minute = minute  # A reload may have changed it.
        self._snapshot: Snapshot | None = None

    def share(self, standings: SharedStandings, service: str | None, replica: str) -> None:
        """From now on, count towards the objectives of this service too, if there is one."""
        for rule, counter in self._counters.items():
            recent, shared = counter.own.recent, None
            if service:
                new = SharedStanding(service, counter.objective, recent.minute)
                shared = standings.setdefault((service, rule), new)
                shared.whole.recent.minute = recent.minute
                shared.replicas[replica] = recent
            counter.shared = shared

    def add_request(self, request: Request, now: float) -> None:
        for counter in self._counters.values():
            counter.add_request(request, now)

    def add_snapshot(self, snapshot: Snapshot | None, now: float) -> None:
        """A snapshot without counts may be one whose counts are withheld, so it is no start to count from."""
        before, self._snapshot = self._snapshot, snapshot
        for counter in self._counters.values():
            if snapshot is None:
                counter.lose_server()
            elif before and before.totals() and not snapshot.fell_since(before):
                counter.add_scrapes(before, snapshot, now)

    def lose_spans(self) -> None:
        """The spans show only some of the users, so they give way to the next source at once."""
        for counter in self._counters.values():
            counter.lose_spans()

    def judge(self, now: float) -> None:
        """Bring the level of each status up to date."""
        for counter in self._counters.values():
            counter.judge(now)

    def take_counts(self) -> tuple[ObjectiveCount, ...]:
        return tuple(count for counter in self._counters.values() for count in counter.take_counts())

    def advice(self) -> str:
        counters = self._counters.values()
        return " ".join(each.advice for each in counters if each.advice and each.status().source != "users")

    def statuses(self) -> tuple[ObjectiveStatus, ...]:
        return tuple(counter.status() for counter in self._counters.values())
