"""The watcher of one target: it chooses the target's sources, and knows the target's status."""

from msgspec import structs

from collector.base.errors import ConfigError
from collector.base.lag import LagMonitor
from collector.base.logs import FaultLog
from collector.base.redact import redact
from collector.config.settings import ProbeConfig, TargetConfig
from collector.data.lineup import corrected
from collector.data.observation import (
    Observation,
    ProbeScheduled,
    Recorded,
    RequestTraced,
    ServerDetected,
    Sink,
    VerdictReached,
)
from collector.data.spans import TracedRequest
from collector.data.status import ProbeStatus, SpansStatus, TapStatus, TargetStatus
from collector.data.verdict import Verdict
from collector.health.seen.peers import Peers
from collector.health.verdict import Concern
from collector.measure import advice
from collector.measure.gpu_meter import GpuMeter
from collector.measure.gpu_reader import GpuReader
from collector.measure.observed_target import ObservedTarget
from collector.measure.prober import Prober
from collector.servers.registry import booking, profile_of
from collector.sidecar import concerns
from collector.sidecar.probe_gate import HELD, GatedProbe, ProbeGate, needs_gate
from collector.sidecar.target_health import TargetHealth
from collector.sidecar.target_requests import TargetRequests
from collector.sources.detection import DetectionSource
from collector.sources.gpu_metrics import GpuMetricsSource
from collector.sources.probes import ProbeSource
from collector.sources.server_metrics import ServerMetricsSource
from collector.sources.source import Source, SourceContext
from collector.sources.spans import require_extra


class Watcher:
    """The constructor raises ConfigError for anything that would keep the target from being watched."""

    def __init__(self, config: TargetConfig, peers: Peers | None = None) -> None:
        self.config = config
        self.name = config.target.name
        self.target = ObservedTarget(config.target)
        self._prober = Prober(self.target, config.probes)
        self._gpu_reader = GpuReader(config.target) if config.target.gpu_metrics_url else None
        self._gpu_meter = GpuMeter()
        self._url = redact(config.target.url.shown)  # Its path may hold a key, which has been registered by now.
        if config.target.url.paid and not all(probe.interval_given for probe in config.probes):
            raise ConfigError(f"{self.name} charges for each request; choose how often to probe with --interval")
        self.health = TargetHealth(config.target, peers)
        self._announced: Verdict | None = None
        self._faults = FaultLog(self.name)
        if config.target.spans:
            require_extra(config.target.origins["spans"])
        self.requests = TargetRequests(config.target, self.health.pace, self._faults)
        self._active_probes = [probe for probe in config.probes if probe.interval]
        self._schedule = {probe.name: ProbeStatus(probe.name, probe.interval, 0.0) for probe in self._active_probes}
        self._gate = ProbeGate(self.target)
        self._gated = {probe.name for probe in self._active_probes if needs_gate(self.target, probe)}

    def take_over_from(self, predecessor: "Watcher") -> None:
        """Keep what was learned before a reload. If only certificates are read again, the detector itself goes on."""
        self.requests.take_over_from(predecessor.requests)
        if predecessor.config == self.config:
            self.health = predecessor.health
        else:
            verdict = predecessor.health.latest
            self.health.resume(predecessor.health.detector.state(), bool(verdict and not verdict.starting))

    def sources(self, lag: LagMonitor, stagger: float) -> list[Source]:
        context = SourceContext(self.target, lag, self._faults, stagger)
        probes = [self._probe_source(context, probe) for probe in self._active_probes]
        gpus = [GpuMetricsSource(context, self._gpu_reader, self._gpu_meter)] if self._gpu_reader else []
        return [DetectionSource(context), ServerMetricsSource(context), *gpus, *probes]

    def _probe_source(self, context: SourceContext, probe: ProbeConfig) -> Source:
        source = ProbeSource(context, self._prober, probe, lambda finished: self.health.detector.rated(finished))
        if probe.name not in self._gated:
            return source
        return GatedProbe(source, context, self._gate, probe, self._prober)

    def observe(self, observation: Observation) -> None:
        """Take an observation of this watcher's own target."""
        if isinstance(observation, Recorded):
            self.health.observe(observation)
        if isinstance(observation, RequestTraced):
            observation = structs.replace(observation, traced=self._in_our_phases(observation.traced))
        self.requests.observe(observation)
        if isinstance(observation, ProbeScheduled):
            self._schedule[observation.status.name] = observation.status
        elif isinstance(observation, ServerDetected):
            self._gate.notice_detection()
            try:
                self._prober.follow_detection()
            except ConfigError as error:
                self._faults.report("detection", "settings", str(error))

    def _in_our_phases(self, traced: TracedRequest) -> TracedRequest:
        if traced.timing is None:
            return traced
        timing = structs.replace(traced.timing, prompt_tokens=traced.input_tokens)
        return structs.replace(traced, timing=corrected(timing, booking(self.target.server), traced.output_tokens))

    @property
    def _held(self) -> set[str]:
        return self._gated if self._gate.is_holding else set()

    def _concerns(self) -> list[Concern]:
        has_probes = bool(self._schedule.keys() - self._held)
        return [
            *concerns.about_objectives(self.name, self.requests.objectives.statuses()),
            *concerns.about_overdue_probe(self._prober.overdue_seconds()),
            *concerns.about_sources(self.config.target, has_probes, self.target.expects_metrics),
        ]

    def judge(self) -> None:
        self.health.tick(self._concerns())

    def tick(self, emit: Sink) -> None:
        self.requests.tick()
        self.judge()
        self.announce(emit)

    def announce(self, emit: Sink) -> None:
        verdict = self.health.latest
        if verdict and verdict is not self._announced:
            self._announced = verdict
            emit(VerdictReached(self.name, verdict, self.config.target.labels, tuple(self.health.detector.releases)))

    def status(self, tap: TapStatus | None = None, spans: SpansStatus | None = None) -> TargetStatus:
        """The arguments describe the target's listeners. Any thread may call this."""
        held = self._held
        if spans and (join := self.requests.join):
            spans = structs.replace(spans, results=dict(join.results), coverage=self.requests.coverage.ratio)
        status = structs.replace(
            self.target.status(),
            url=self._url,
            probes=tuple(probe for probe in self._schedule.values() if probe.name not in held),
            verdict=self.health.latest,
            accepted_at=self.config.target.accepted_at,
            hourly_cost=self.config.target.hourly_cost,
            tap=tap,
            gpu=self._gpu_meter.status if self._gpu_reader else None,
            spans=spans if self.requests.join else None,
            objectives=self.requests.objectives.statuses(),
        )
        profile = profile_of(self.target.server.kind)
        lacking = advice.about_target(status, profile, self.config.target.scraping, self._prober.advice)
        if status.gpu and status.gpu.note:
            lacking["gpu"] = status.gpu.note
        if held:
            lacking["probes"] = f"Probes without an interval: {HELD}."
        return structs.replace(status, advice=lacking | self.requests.advice())

    async def close(self) -> None:
        await self._prober.close()
        await self.target.close()
        if self._gpu_reader:
            await self._gpu_reader.aclose()
