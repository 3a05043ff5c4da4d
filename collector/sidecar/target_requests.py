"""Take the requests of one target from its probes, tap and spans, and pass each on once, in its final form."""

import math
from collections import Counter, defaultdict
from time import perf_counter

from collector.base.logs import FaultLog
from collector.config.settings import Target
from collector.data.labels import FLEET_LABEL
from collector.data.observation import (
    ObjectivesCounted,
    Observation,
    ProbeFinished,
    RequestSettled,
    RequestTraced,
    ScrapeFinished,
    Sink,
    UserRequestEnded,
    UserRequestOpened,
    UsersCounted,
)
from collector.data.request import PROBE_TRACE_PREFIX, UNKNOWN_ROUTE, Request
from collector.data.snapshot import Snapshot
from collector.health.objectives import LiveObjectives
from collector.health.pace import Pace
from collector.health.standing import SharedStandings
from collector.measure.span_coverage import SpanCoverage
from collector.measure.span_join import SpanJoin

_COUNTS_IN_A_MINUTE = 12
_NO_SPANS_AFTER = 10
_LOST_IDS = "the server's spans lack our trace ids, so they cannot be joined; does something drop `traceparent`?"
_NO_SPANS = "no span of our requests has arrived; check the server's OTLP endpoint"
_FEW_SPANS = (
    "The spans show only {:.0%} of the server's requests, so users' counts are too low and objectives do not use them. "
    "If callers sample their traces, start the server with OTEL_TRACES_SAMPLER=always_on."
)


class TargetRequests:
    """This also keeps what follows from the requests: the objectives, and the counts that the detector reads."""

    emit: Sink  # The supervisor sets this before any observation comes.

    def __init__(self, target: Target, pace: Pace, faults: FaultLog) -> None:
        self._target = target
        self._minute = pace.minute
        self._faults = faults
        self._count_every = pace.minute / _COUNTS_IN_A_MINUTE
        self.join = SpanJoin(target.name, self._settle) if target.spans else None
        self.coverage = SpanCoverage()
        self.objectives = LiveObjectives(target.slo, minute=pace.minute)
        self._outcomes: defaultdict[str, defaultdict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        self._empty_replies = 0
        self._counted_at = perf_counter()

    def take_over_from(self, predecessor: "TargetRequests") -> None:
        """Requests that wait for their spans go on waiting, and objectives that stay keep their counts."""
        if self.join and predecessor.join:
            self.join, predecessor.join = predecessor.join, None
            self.join.settle = self._settle
            self.coverage = predecessor.coverage
        predecessor.flush()
        self.objectives = LiveObjectives(self._target.slo, predecessor.objectives, self._minute)

    def share_objectives(self, standings: SharedStandings) -> None:
        self.objectives.share(standings, dict(self._target.labels).get(FLEET_LABEL), self._target.name)

    def observe(self, observation: Observation) -> None:
        match observation:
            case ProbeFinished():
                self.coverage.seen["probes"] += observation.record.outcome == "ok"
                self._add(Request("probe", observation.record, probe=observation.probe), None)
            case UserRequestEnded():
                self._count(observation.request)
                joinable = not observation.has_several_generations
                self._add(observation.request, observation.parent_id, joinable, observation.is_sampled)
            case UserRequestOpened() if self.join:
                self.join.expect(observation.trace_id, observation.parent_id)
            case RequestTraced(traced=traced) if self.join:
                is_good_probe = traced.outcome == "ok" and traced.trace_id.startswith(PROBE_TRACE_PREFIX)
                self.coverage.seen["probe_spans"] += is_good_probe
                self.join.add_span(traced, perf_counter())
            case ScrapeFinished():
                self._add_snapshot(observation.scrape.snapshot)

    def _add_snapshot(self, snapshot: Snapshot | None) -> None:
        if self.join:
            self.coverage.add_snapshot(snapshot, perf_counter())
            if self.coverage.is_partial:
                self.objectives.lose_spans()
        if self._target.slo:
            self.objectives.add_snapshot(snapshot, perf_counter())

    def _add(self, request: Request, parent_id: str | None, joinable: bool = True, is_sampled: bool = True) -> None:
        if self.join:
            self.join.add_request(request, parent_id, perf_counter(), joinable, is_sampled)
        else:
            self._settle(request)

    def _settle(self, request: Request) -> None:
        if request.source == "spans":
            self._count(request)
        if not (request.source == "spans" and self.coverage.is_partial):
            self.objectives.add_request(request, perf_counter())
        self.emit(RequestSettled(self._target.name, request))

    def _count(self, request: Request) -> None:
        self._outcomes[request.source][request.route or UNKNOWN_ROUTE][request.record.outcome] += 1
        self._empty_replies += bool(request.record.empty or request.record.bad_vector)
        self.coverage.seen["users"] += request.record.outcome == "ok"

    def advice(self) -> dict[str, str]:
        """Say by topic which users are not being seen, and how to see them. Any thread may call this."""
        coverage = _FEW_SPANS.format(self.coverage.ratio or 0) if self.coverage.is_partial else ""
        found = {"span_coverage": coverage, "objectives": self.objectives.advice()}
        return {topic: text for topic, text in found.items() if text}

    def tick(self) -> None:
        now = perf_counter()
        if self.join:
            self.join.advance(now)
            self._log_join(self.join)
        if now - self._counted_at >= self._count_every:
            self._emit_counts(now)
            self.objectives.judge(now)
            for topic, text in self.advice().items():
                self._faults.report(topic, "blind", text)

    def flush(self) -> None:
        """Settle the requests that wait for their spans, and emit the counts."""
        if self.join:
            self.join.advance(math.inf)
        self._emit_counts(perf_counter())

    def _emit_counts(self, now: float) -> None:
        self._counted_at = now
        while self._outcomes:
            source, by_route = self._outcomes.popitem()
            outcomes = {route: dict(counts) for route, counts in by_route.items()}
            empty = self._empty_replies if source == "tap" else None
            self.emit(UsersCounted(self._target.name, now, source, outcomes, empty))
        self._empty_replies = 0
        if counts := self.objectives.take_counts():
            self.emit(ObjectivesCounted(self._target.name, counts))

    def _log_join(self, join: SpanJoin) -> None:
        if join.results["joined"]:
            self._faults.clear("spans")
        elif join.loses_trace_ids:
            self._faults.report("spans", "unjoinable", _LOST_IDS)
        elif join.results["missing"] >= _NO_SPANS_AFTER:
            self._faults.report("spans", "missing", _NO_SPANS)
