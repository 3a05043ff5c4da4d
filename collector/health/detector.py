"""The detector of one target. It takes observations in time order, and says which conditions hold."""

import math

from msgspec import Struct, structs

from collector.data.health import CONDITIONS, Change, Condition, Health
from collector.data.observation import Observation, ProbeFinished, ScrapeFinished, ServerDetected, UsersCounted
from collector.data.snapshot import Scrape
from collector.data.status import Identity
from collector.health import context, headroom
from collector.health.buffering import BufferingJudge
from collector.health.checks import Checks, ChecksState
from collector.health.evidence import Evidence
from collector.health.failures import ProbeFailureJudge
from collector.health.finding import Finding, duration, unknown
from collector.health.hang import HangJudge
from collector.health.inherited import Inherited
from collector.health.load import LoadTracker
from collector.health.overload import OverloadJudge
from collector.health.pace import Pace
from collector.health.pauses import Pauses
from collector.health.probe_timing import ProbeTiming
from collector.health.speed import SpeedJudge
from collector.health.traffic_timing import TrafficTiming
from collector.health.user_failures import UserFailureJudge

_SPEED_CONDITIONS = ("slow", "first_token_slow", "stalled")


class DetectorState(Struct, kw_only=True):
    """What has been learned, and the incidents that are open. A new field needs a default, so that old files open."""

    identity: Identity | None = None
    checks: ChecksState = {}
    interruptions: Evidence | None = None
    usual: context.Usual | None = None
    batch_limit: float | None = None
    open_since: dict[str, float] = {}
    saved_at: float | None = None
    lowest_speed_ratio: float | None = None


class Detector:
    """Times are seconds on any one clock. With saved state, that clock has to run on between processes."""

    def __init__(self, pace: Pace, state: DetectorState | None = None) -> None:
        state = state or DetectorState()
        self._pace = pace
        self._now = -math.inf
        self._identity = state.identity
        self._load = LoadTracker()
        self._hang = HangJudge(self._pace)
        self._probe_failures = ProbeFailureJudge(self._pace)
        self._user_failures = UserFailureJudge(self._pace)
        self._buffering = BufferingJudge(self._pace)
        self._start_learning(state)
        self._findings: dict[str, Finding] = {}
        self._accepted: set[str] = set()
        self._open_since: dict[str, float] = {}
        self._inherited = Inherited(pace, state.open_since, state.saved_at)
        self._probe_failures.may_be_loading = state.open_since.keys().isdisjoint(("probes_failing", "stalled"))
        self._first_success: float | None = None
        self._last_success = -math.inf
        self._last_attempt: float | None = None
        self._attempt_interval = 0.0
        self._last_scrape: Scrape | None = None
        self._scrape_interval = 0.0

    def _start_learning(self, state: DetectorState) -> None:
        self._checks = Checks(self._pace, state.checks)
        pauses = Pauses(self._pace, self._load, self._checks)
        self._traffic_timing = TrafficTiming(self._pace, self._checks, state.interruptions or Evidence())
        self._probe_timing = ProbeTiming(self._pace, self._load, self._checks, pauses, self._traffic_timing)
        self._speed = SpeedJudge(self._pace, self._checks, self._probe_timing, self._traffic_timing, pauses)
        self._overload = OverloadJudge(self._pace, self._load)
        self._usual = state.usual or context.Usual()
        self._batch_limit = state.batch_limit
        self._lowest_speed_ratio = state.lowest_speed_ratio

    def state(self) -> DetectorState:
        """The result shares memory with the detector, so it must be encoded before the next observation."""
        return DetectorState(
            identity=self._identity,
            checks=self._checks.state(),
            interruptions=self._traffic_timing.interruptions,
            usual=self._usual,
            batch_limit=self._batch_limit,
            open_since=self._inherited.open_since | self._open_since,
            saved_at=self._now if self._findings else self._inherited.saved_at,
            lowest_speed_ratio=self._lowest_speed_ratio,
        )

    def observe(self, observation: Observation) -> list[Change]:
        """Take an observation, and return the conditions that it opened or closed."""
        if isinstance(observation, ServerDetected):
            self._add_identity(observation.at, observation.identity)
            return self.advance(observation.at)
        if isinstance(observation, ScrapeFinished):
            self._add_scrape(observation.scrape)
            return self.advance(observation.scrape.at)
        if isinstance(observation, ProbeFinished):
            self._add_probe(observation)
            return self.advance(observation.at)
        if isinstance(observation, UsersCounted):
            self._user_failures.add_users(observation)
            self._overload.add_users(observation, self._has_metrics(observation.at))
            return self.advance(observation.at)
        return []

    def _add_identity(self, at: float, identity: Identity) -> None:
        """Another model starts over. Another version does not, because a slower release is an incident."""
        before = self._identity or identity
        # A server that is restarting may not say what it is. That does not make it the same as whatever comes next.
        model, version = identity.model or before.model, identity.version or before.version
        self._identity = structs.replace(identity, model=model, version=version)
        if before.model and identity.model and before.model != identity.model:
            self._start_learning(DetectorState())
            self._inherited.open_since.clear()
            self._first_success = None
        elif before.version and identity.version and before.version != identity.version:
            self._usual.version_change = (at, before.version, identity.version)

    def _note_success(self, at: float) -> None:
        self._first_success = at if self._first_success is None else self._first_success
        self._last_success = at

    def _note_attempt(self, at: float) -> None:
        """The status is unknown once a few attempts in a row have failed, however far apart they are."""
        if self._last_attempt is not None:
            self._attempt_interval = max(at - self._last_attempt, 0.9 * self._attempt_interval)
        self._last_attempt = at

    def _is_cold(self, at: float) -> bool:
        """A server's first requests are slow while it warms up, so they are not learned."""
        return self._first_success is None or at - self._first_success < self._pace.minute

    def _may_learn(self, at: float) -> bool:
        in_incident = any(name in self._open_since for name in _SPEED_CONDITIONS)
        interruptions = self._traffic_timing.interruptions
        interrupted = interruptions.suspicious and interruptions.is_fresh(at, self._pace)
        return not (in_incident or self._is_cold(at) or self._checks.any_suspicious(at) or interrupted)

    def _add_scrape(self, scrape: Scrape) -> None:
        if self._last_scrape:
            self._scrape_interval = scrape.at - self._last_scrape.at
        self._last_scrape = scrape
        self._note_attempt(scrape.at)
        if scrape.snapshot:
            self._note_success(scrape.at)
            self._probe_failures.may_be_loading = False
        interval = self._load.add(scrape)
        self._hang.add_scrape(scrape, self._checks.most_seconds_for_open_requests(interval) if interval else 0.0)
        may_learn = self._may_learn(scrape.at)
        self._probe_timing.place(may_learn)
        if interval is None:
            return
        self._traffic_timing.add(interval, may_learn)
        self._overload.add_interval(interval, self._checks, self._traffic_timing.latest)
        self._user_failures.add_interval(interval)
        self._batch_limit = headroom.learn_batch_limit(self._load, self._batch_limit)
        if may_learn and not self._overload.evidence.suspicious:
            self._usual.add(interval)

    def _has_metrics(self, now: float) -> bool:
        scrape = self._last_scrape
        if scrape is None or scrape.snapshot is None or not scrape.snapshot.gauges:
            return False
        return now - scrape.at <= max(3 * self._scrape_interval, self._pace.minute / 2)

    def _add_probe(self, probe: ProbeFinished) -> None:
        self._note_attempt(probe.at)
        if probe.record.outcome == "ok":
            self._note_success(probe.at)
        has_metrics = self._has_metrics(probe.at)
        self._hang.add_probe(probe)
        self._probe_failures.add_probe(probe)
        self._user_failures.add_probe(probe)
        self._buffering.add_probe(probe)
        self._overload.add_probe(probe, has_metrics)
        self._probe_timing.add(probe)
        if not has_metrics:
            self._probe_timing.place(self._may_learn(probe.at))

    def advance(self, now: float) -> list[Change]:
        """Judge the conditions at this time, and return those that opened or closed."""
        now = self._now = max(now, self._now)
        self._accepted = self._accept_a_lasting_change(now)
        judged = self._judge(now).items()
        self._findings = {name: self._inherited.carry_on(name, finding, now) for name, finding in judged}
        changes = []
        for name, finding in self._findings.items():
            if bool(finding.holds) == (name in self._open_since):
                continue
            if finding.holds:
                self._open(name, now if finding.since is None else finding.since)
            else:
                del self._open_since[name]
            changes.append(Change(name, bool(finding.holds), now, self._summary(name)))
        if "slow" not in self._open_since:
            self._lowest_speed_ratio = None
        elif ratio := self._speed.speed_ratio(now):
            self._lowest_speed_ratio = min(ratio, self._lowest_speed_ratio or ratio)
        return changes

    def _open(self, name: str, since: float) -> None:
        self._open_since[name] = since
        if name in _SPEED_CONDITIONS:
            self._checks.forget_waiting()

    def _accept_a_lasting_change(self, now: float) -> set[str]:
        """Start over if a slowdown has lasted long enough, and return the conditions that end by it."""
        slowdowns = self._open_since.keys() & {"slow", "first_token_slow"}
        if not any(now - self._open_since[name] > self._pace.accept_after for name in slowdowns):
            return set()
        self._start_learning(DetectorState())
        return slowdowns

    def _judge(self, now: float) -> dict[str, Finding]:
        slow, first_token_slow, pausing = self._speed.diagnose(now)
        hang = self._hang.judge(now)
        if "slow" not in self._open_since:
            if hang.holds:
                slow = unknown("nothing is being generated")
            elif self._speed.blames_without_load and self._overload.evidence.suspicious:
                slow = unknown("the server has a queue, and without its metrics the load cannot be allowed for")
        stalled = hang if hang.holds or pausing is None else pausing
        return {
            "stalled": stalled,
            "errors": self._user_failures.judge(now),
            "slow": slow,
            "first_token_slow": first_token_slow,
            "overloaded": self._overload.judge(now, slow, bool(stalled.holds), self._speed),
            "probes_failing": self._probe_failures.judge(now),
            "buffered": self._buffering.judge(now),
        }

    def _summary(self, name: str) -> str:
        if name in self._accepted:
            return f"It has lasted for {duration(self._pace.accept_after)}, so it is learned as the usual speed."
        sentences = [self._findings[name].describe()]
        if name in self._open_since:
            if name in ("slow", "first_token_slow", "overloaded"):
                sentences.append(context.describe_load(self._usual, self._load, self._now, self._pace))
            sentences.append(context.describe_release(self._usual, self._open_since[name]))
        return " ".join(sentence for sentence in sentences if sentence)

    def health(self) -> Health:
        """Return the verdict as of the last observation or `advance`, of which there must have been one."""
        now = self._now
        conditions = {
            name: Condition(self._findings[name].holds, self._summary(name), self._open_since.get(name))
            for name in CONDITIONS
        }
        readings = self._speed.readings(now)
        stated = self._identity.batch_limit if self._identity else None
        # A limit that the server has been seen to pass is wrong, as when it is that of one engine among several.
        # One that a queue has shown comes first, because a server may state only an upper bound.
        batch_limit = self._batch_limit or (stated if stated and self._load.largest_batch <= stated else None)
        load_ratio = headroom.load_ratio(now, self._checks, self._load, self._pace, batch_limit, readings.speed_ratio)
        probes, users = self._probe_failures.worst, self._user_failures.failing
        readings = structs.replace(
            readings,
            lowest_speed_ratio=self._lowest_speed_ratio,
            queue_seconds=self._overload.queue_seconds if self._overload.evidence.is_fresh(now, self._pace) else None,
            prompt_tokens=context.recent_prompt_tokens(self._load, now, self._pace),
            load_ratio=load_ratio,
            user_failure_ratio=users.ratio if users else None,
            user_failure_outcome=users.outcome if users else None,
            probe_failure_ratio=probes.ratio if probes else None,
            probe_failure_outcome=probes.outcome if probes else None,
        )
        return Health(
            status=self._status(now),
            conditions=conditions,
            readings=readings,
            starting=self._probe_failures.may_be_loading,
        )

    def _status(self, now: float) -> str:
        for name in CONDITIONS:
            if name in self._open_since:
                return name
        is_observed = now - self._last_success <= max(self._pace.minute, 2.5 * self._attempt_interval)
        return "ok" if is_observed else "unknown"
