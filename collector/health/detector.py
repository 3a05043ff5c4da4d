"""The detector of one target. It takes observations in time order, and gives the verdict."""

import math
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from collector.data.observation import Observation, ProbeFinished, Recorded, ServerDetected, time_of
from collector.data.status import Identity
from collector.data.verdict import Change, Readings, Release, Verdict
from collector.health.catalog import SIGNALS, SYMPTOMS
from collector.health.headroom import Headroom
from collector.health.incidents import Incident, Incidents
from collector.health.learning.learners import Learners, LearnersState
from collector.health.pace import Pace
from collector.health.seen.answers import Answers
from collector.health.seen.load import Interval
from collector.health.seen.peers import Peers
from collector.health.seen.releases import Releases
from collector.health.seen.target import Delay, Event, Measured, Seen
from collector.health.seen.trends import Trends, TrendsState
from collector.health.serving import Restarts
from collector.health.verdict import Concern, Judged, summary_of, verdict_of


class DetectorState(Struct, kw_only=True):
    """What has been learned, and the incidents that are open. A new field needs a default, so that old files open."""

    identity: Identity | None = None
    learned: LearnersState = {}
    learning_since: float = 0.0
    releases: Releases | None = None
    trends: TrendsState = {}
    batch_limit: float | None = None
    accepted_shares: dict[str, float] = {}
    incidents: dict[str, Incident] = {}
    restarts: int = 0
    symptoms: dict[str, Any] = {}
    saved_at: float | None = None


class Detector:
    """Times are seconds on any one clock. With saved state, that clock has to run on between processes."""

    def __init__(
        self, pace: Pace, state: DetectorState | None = None, peers: Peers | None = None, has_answered: bool = False
    ) -> None:
        state = state or DetectorState()
        self._pace = pace
        self._now = state.saved_at
        self._target: str | None = None
        self._incidents = Incidents(pace, state.incidents, state.saved_at)
        paging = [name for name, incident in state.incidents.items() if incident.severity == "page"]
        has_answered |= any(symptom.is_outage and symptom.name in paging for symptom in SYMPTOMS)
        answers = Answers(pace, may_be_loading=not has_answered)
        self._seen = Seen(pace, self._learners(state.learned), state.releases or Releases(), answers)
        self._seen.identity, self._seen.accepted_shares = state.identity, state.accepted_shares
        self._seen.trends = Trends(pace, state.trends)
        self._seen.peers = peers or self._seen.peers
        self._learning_since = state.learning_since
        self._headroom = Headroom(self._seen, state.batch_limit)
        self._symptoms = [symptom(self._seen) for symptom in SYMPTOMS]
        self._restarts = Restarts(pace, state.restarts)
        for each in self._symptoms:
            if each.name in state.symptoms:
                each.resume(state.symptoms[each.name])
        self._judged: list[Judged] = []
        self._told: dict[str, str] = {}  # This has the severity that was last reported for each open condition.

    def _learners(self, state: LearnersState) -> Learners:
        return Learners((signal for signal, _ in SIGNALS), self._pace, state)

    def state(self) -> DetectorState:
        """The result shares memory with the detector, so it must be encoded before the next observation."""
        return DetectorState(
            identity=self._seen.identity,
            learned=self._seen.learners.state(),
            learning_since=self._learning_since,
            releases=self._seen.releases,
            trends=self._seen.trends.state(),
            batch_limit=self._headroom.batch_limit,
            accepted_shares=self._seen.accepted_shares,
            incidents=self._incidents.state(),
            restarts=self._restarts.count,
            symptoms={each.name: saved for each in self._symptoms if (saved := each.state()) is not None},
            saved_at=self._now,
        )

    @property
    def releases(self) -> list[Release]:
        return self._seen.releases.changes

    def rated(self, probe: ProbeFinished) -> ProbeFinished:
        """Give a live probe the scores that stand in for its text, before it is observed and recorded."""
        for symptom in self._symptoms:
            probe = symptom.rated(probe)
        return probe

    def observe(self, observation: Observation) -> list[Change]:
        """Take an observation, and return the conditions that it changed."""
        if not isinstance(observation, Recorded):
            return []
        now = time_of(observation)
        if self._target is None:
            self._target = observation.target
            self._join_peers()
        if isinstance(observation, ServerDetected):
            self._add_identity(now, observation.identity)
            return self.advance(now)
        self._seen.may_learn = self._may_learn(now)
        for event in self._seen.events_of(observation):
            self._handle(event)
        return self.advance(now)

    def _handle(self, event: Event) -> None:
        seen = self._seen
        for signal, measure_of in SIGNALS:
            if (measure := measure_of(event, seen)) and (measure.sample.seconds > 0 or measure.use == "clear"):
                learner = seen.learners.of(signal, measure.key)
                self._handle(Measured(learner, measure, learner.add(measure, seen.may_learn)))
        for symptom in self._symptoms:
            symptom.observe(event)
        self._restarts.observe(event)
        if isinstance(event, Interval):
            self._headroom.learn()

    def _may_learn(self, now: float) -> bool:
        """Nothing is learned in the first minute, during a slowdown or a stall, or while any signal is suspicious."""
        in_incident = any(symptom.stops_learning and symptom.name in self._told for symptom in self._symptoms)
        return not (in_incident or self._seen.answers.warm_in(now) or self._seen.learners.any_suspicious(now))

    def _add_identity(self, at: float, identity: Identity) -> None:
        """Another model starts over. Another version does not, because a slower release is an incident."""
        seen = self._seen
        before = seen.identity or identity
        # A restarting server may not give its model or version. The last known ones stay, so that a change shows.
        model, version = identity.model or before.model, identity.version or before.version
        seen.identity = structs.replace(identity, model=model, version=version)
        if before.model and identity.model and before.model != identity.model:
            self._forget(at)
            seen.accepted_shares, seen.answers.first_success, seen.trends = {}, None, Trends(self._pace)
            seen.probes.tasks.clear()
            self._symptoms = [type(each)(seen) if each.depends_on_load else each for each in self._symptoms]
            for symptom in self._symptoms:
                symptom.start_over()
        seen.releases.add_identity(at, before, seen.identity)
        self._join_peers()

    def _accept(self, at: float, now: float) -> None:
        self._learning_since = now
        for symptom in self._symptoms:
            symptom.accept(at)
        if (shares := self._incidents.accept(at)) is not None:
            accepted = self._seen.accepted_shares
            accepted |= {name: share * accepted.get(name, 1.0) for name, share in shares.items()}
            self._forget(now)

    def _forget(self, now: float) -> None:
        """Start to learn afresh, and drop the incidents that were measured against the old baselines."""
        seen = self._seen
        for symptom in self._symptoms:
            if symptom.pages_below and symptom.stops_learning:
                self._incidents.drop(symptom.name)
        seen.learners = self._learners({})
        self._headroom = Headroom(seen, None)
        self._learning_since = now
        self._join_peers()

    def _join_peers(self) -> None:
        if self._target is not None and self._seen.identity:
            self._seen.peers.join(self._target, self._seen.identity, self._seen.learners)

    def advance(self, now: float) -> list[Change]:
        """Judge the conditions at this time, and return those that changed."""
        seen = self._seen
        now = self._now = max(now, self._now if self._judged and self._now is not None else -math.inf)
        if self._pace.accepted_at is not None and self._learning_since < self._pace.accepted_at <= now:
            self._accept(self._pace.accepted_at, now)
        # Probes that fail are judged last, so that it is known which incidents they may belong to.
        seen.delays, self._judged = [], []
        generates = seen.task == "generation"
        for symptom in reversed(self._symptoms):
            if symptom.needs_generation and not (generates or symptom.name in self._told):
                continue
            finding = self._incidents.follow(symptom, symptom.judge(now), now)
            self._incidents.explain(symptom.name, finding, seen, now)
            self._judged.insert(0, judged := Judged(symptom, finding, self._incidents.open.get(symptom.name)))
            if symptom.delays_probes and (delay := _delay_of(judged, now)):
                seen.delays.append(delay)
        self._restarts.judge(self._judged, now)
        return [change for judged in self._judged if (change := self._change_in(judged, now))]

    def _change_in(self, judged: Judged, now: float) -> Change | None:
        name = judged.symptom.name
        was, severity = self._told.pop(name, None), judged.incident.severity if judged.incident else None
        if severity:
            self._told[name] = severity
        if severity == was:
            return None
        if was is None and judged.symptom.stops_learning:
            for learner in self._seen.learners:
                learner.baseline.forget_waiting()
        return Change(name, severity, was, now, summary_of(judged, self._seen, now))

    def verdict(self, concerns: Sequence[Concern] = ()) -> Verdict:
        """Return the verdict as of the last observation or `advance`, of which there must have been one."""
        seen, now = self._seen, self._now or 0.0
        figures = {name: value for each in self._judged for name, value in each.symptom.readings(now).items()}
        slowdown = self._incidents.open.get("slow")
        sizes = [each.prompt_tokens for each in seen.load.between(now - self._pace.minute, now) if each.prompt_tokens]
        readings = Readings(
            **figures,
            lowest_speed_ratio=slowdown.lowest_share if slowdown else None,
            prompt_tokens=sum(sizes) / len(sizes) if sizes else None,
            load_ratio=self._headroom.load_ratio(now, figures["speed_ratio"]),
        )
        verdict = verdict_of(self._judged, seen, readings, concerns, now)
        return structs.replace(verdict, serving=self._restarts.serving, task=seen.task)


def _delay_of(judged: Judged, now: float) -> Delay | None:
    """An incident that pages explains probes' timeouts. A warning or a suspicion only postpones `probes_failing`."""
    incident = judged.incident
    if incident and incident.severity == "page":
        return Delay(incident.since, is_confirmed=True)
    return Delay(now, is_confirmed=False) if incident or judged.finding.is_suspected else None
