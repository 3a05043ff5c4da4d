"""All that has been seen of one target, and the events that are made from its observations."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from collector.data.observation import GpusRead, ProbeFinished, ScrapeFinished, UsersCounted, UsersOpen
from collector.data.snapshot import Scrape
from collector.data.status import Identity
from collector.data.task import Task
from collector.data.users import Holder
from collector.health.learning.comparisons import Comparison
from collector.health.learning.learner import Learner, Measure, Signal
from collector.health.learning.learners import Learners
from collector.health.learning.regression import Sample
from collector.health.pace import Pace
from collector.health.seen import figures
from collector.health.seen.answers import Answers
from collector.health.seen.engines import Engines
from collector.health.seen.features import step_features
from collector.health.seen.gpus import Gpus
from collector.health.seen.kinds import Kinds
from collector.health.seen.load import Interval, LoadTracker
from collector.health.seen.pauses import Pauses
from collector.health.seen.peers import Peers
from collector.health.seen.probes import PlacedProbe, Probes
from collector.health.seen.prompts import PromptCosts
from collector.health.seen.releases import Releases
from collector.health.seen.trends import Trends
from collector.health.seen.windows import Window, Windows

BURST_MINUTES = 5  # Real servers with a full cache slowed for up to three minutes while they computed prompts again.
_SURGE_MINUTES = 15  # Without metrics, a loss only warns for this long if probes have met other requests.
_FULL_CACHE_ALLOWANCE = 0.3


class Measured(NamedTuple):
    """A signal has had a sample. There is no comparison while too little has been learned."""

    learner: Learner
    measure: Measure
    comparison: Comparison | None


Event = Scrape | Interval | Window | ProbeFinished | PlacedProbe | UsersCounted | Measured


class Delay(NamedTuple):
    """An incident, such as a long queue, that is reason enough for probes to time out."""

    since: float
    is_confirmed: bool


class Seen:
    def __init__(self, pace: Pace, learners: Learners, releases: Releases, answers: Answers) -> None:
        self.pace = pace
        self.learners = learners
        self.releases = releases
        self.answers = answers
        self.trends = Trends(pace)
        self.peers = Peers()
        self.identity: Identity | None = None
        self.load = LoadTracker()
        self.engines = Engines(pace)
        self.gpus = Gpus(pace)
        self.probes = Probes(pace, self.load)
        self.pauses = Pauses(self)
        self.kinds = Kinds(pace)
        self.may_learn = False  # This is true while the server is warm and nothing seems wrong with its speed.
        self.delays: list[Delay] = []
        self.accepted_shares: dict[str, float] = {}  # By condition, a person has accepted this share of the speed.
        self._windows = Windows(pace)
        self._open = UsersOpen("", -math.inf, 0)

    def events_of(
        self, observation: ScrapeFinished | ProbeFinished | GpusRead | UsersCounted | UsersOpen
    ) -> Iterator[Event]:
        if isinstance(observation, ScrapeFinished):
            yield from self._events_of_scrape(observation.scrape)
        elif isinstance(observation, ProbeFinished):
            self.answers.add_probe(observation)
            self.probes.add(observation)
            self.engines.add_probe(observation)
            self.kinds.add_probe(observation, self.prompt_costs)
            figures.remove_probe(self.trends, observation)
            yield observation
            if not self.answers.has_metrics(observation.at):
                yield from self._placed_probes()
        elif isinstance(observation, GpusRead):
            self.gpus.add(observation)
        elif isinstance(observation, UsersCounted):
            self.answers.add_users(observation)
            yield observation
        else:
            self._open = observation
            self.kinds.add_users(observation, self.prompt_costs)

    def _events_of_scrape(self, scrape: Scrape) -> Iterator[Event]:
        self.answers.add_scrape(scrape)
        self.engines.add_scrape(scrape)
        interval = self.load.add(scrape)
        if scrape.snapshot:
            self.releases.add_snapshot(scrape.at, scrape.snapshot)
        yield scrape
        yield from self._placed_probes()
        if interval:
            figures.add_interval(self.trends, interval)
            is_urgent = any(each.has_just_been_long() and not each.evidence.is_open for each in self.learners)
            if window := self._windows.add(interval, is_urgent):
                yield window
            yield interval

    def _placed_probes(self) -> Iterator[PlacedProbe]:
        for probe in self.probes.place():
            self.pauses.add(probe)
            yield probe

    def timeout_for(self, signal: Signal, event: Event) -> Measure | None:
        """Let a probe's timeout confirm two slow samples before it, because a slowed server soon lets none through."""
        if not isinstance(event, ProbeFinished) or event.record.outcome != "timeout":
            return None
        timeout = Measure(Sample(event.at, (), event.record.duration_seconds), event.probe, use="confirm")
        return timeout if self.learners.find(signal.name, event.probe) else None

    def step_features(self, at: float, batch: float, context: float) -> tuple[float, ...]:
        """A step waits for the longest context in its batch, which only the tap knows."""
        is_known = at - self._open.at <= self.pace.minute / 2
        return step_features(batch, context, self._open.longest_context_tokens if is_known else 0)

    def holder(self, now: float) -> Holder | None:
        """Return the tenant that holds most of the work now, if the tap knows of one."""
        return self._open.holder if now - self._open.at <= self.pace.minute / 2 else None

    @property
    def task(self) -> Task:
        """The task of the probes that succeeded decides. Until one has, the server's own word does."""
        tasks = set(self.probes.tasks.values()) or {self.identity.task if self.identity else "generation"}
        return "generation" if "generation" in tasks else min(tasks)

    @property
    def timed(self) -> tuple[str, str]:
        """These words say whose speed is judged, and in which unit."""
        return ("Streams", "tokens/s") if self.task == "generation" else ("Probes", "input tokens/s")

    @property
    def traffic(self) -> Sample | None:
        """This is the latest time for a token of all traffic."""
        learner = self.learners.freshest("traffic")
        return learner.latest if learner else None

    @property
    def prompt_costs(self) -> PromptCosts:
        learner = self.learners.freshest("traffic")
        fit = learner.baseline.fit if learner else None
        return PromptCosts(fit.costs if fit else None, self.probes.step_seconds)

    def prefill_share(self, now: float) -> float:
        """Return the share of its time that the server has lately spent on prompts, erring high."""
        costs, shares = self.prompt_costs, [0.0]
        for seconds in (self.pace.minute / 4, self.pace.minute):
            if intervals := self.load.between(now - seconds, now):
                shares.append(costs.most_seconds_in(intervals) / sum(interval.seconds for interval in intervals))
        return min(max(shares), 1.0)

    def cache_allowance(self, now: float) -> float:
        """Return how much longer times may be because the KV cache has been full of late."""
        recent = self.load.between(now - 2 * self.pace.minute, now)
        is_full = any(each.after.gauge("kv_cache_usage_ratio") >= figures.FULL_CACHE for each in recent)
        return _FULL_CACHE_ALLOWANCE if is_full else 0.0

    def minutes_of_doubt(self, now: float) -> float:
        """Return for how long a load that cannot be measured could be what slows the streams."""
        if self.answers.has_metrics(now):
            return BURST_MINUTES if self.cache_allowance(now) else 0
        if now - self.probes.queued_at <= BURST_MINUTES * self.pace.minute:
            return math.inf  # The server is full, which pages under its own name.
        return _SURGE_MINUTES if self.probes.has_met_others(now) else 0

    def is_busy(self, now: float) -> bool:
        """Tell whether the server has requests that it does not finish, by its gauges or by a probe that timed out."""
        scrape, probe = self.answers.scrape, self.answers.probe
        if scrape and scrape.snapshot and self.answers.has_metrics(now):
            return scrape.snapshot.open_requests > 0
        return probe is not None and probe.record.outcome == "timeout"
