"""The watcher of one target: it chooses the target's sources, and knows the target's status."""

from msgspec import structs

from collector.base.errors import ConfigError
from collector.base.lag import LagMonitor
from collector.base.logs import FaultLog
from collector.config.settings import TargetConfig
from collector.data.observation import Observation, ProbeScheduled, ServerDetected
from collector.data.status import ProbeStatus, TargetStatus
from collector.measure.observed_target import ObservedTarget
from collector.measure.prober import Prober
from collector.sidecar.target_health import TargetHealth
from collector.sources.detection import DetectionSource
from collector.sources.probes import ProbeSource
from collector.sources.server_metrics import ServerMetricsSource
from collector.sources.source import Source, SourceContext


class Watcher:
    """The constructor raises ConfigError for anything that would keep the target from being watched."""

    def __init__(self, config: TargetConfig) -> None:
        self.config = config
        self.name = config.target.name
        self._target = ObservedTarget(config.target)
        self._prober = Prober(self._target, config.probes)
        if config.target.url.paid and any("interval" not in probe.origins for probe in config.probes):
            raise ConfigError(f"{self.name} charges for each request; choose how often to probe with --interval")
        self.health = TargetHealth(config.target)
        self._faults = FaultLog(self.name)
        self._active_probes = [probe for probe in config.probes if probe.interval]
        self._schedule = {probe.name: ProbeStatus(probe.name, probe.interval, 0.0) for probe in self._active_probes}

    def take_over_from(self, predecessor: "Watcher") -> None:
        """Keep what was learned before a reload. If only certificates are read again, the detector itself goes on."""
        if predecessor.config == self.config:
            self.health = predecessor.health
        else:
            self.health.resume(predecessor.health.detector.state())

    def sources(self, lag: LagMonitor, stagger: float) -> list[Source]:
        context = SourceContext(self._target, lag, self._faults, stagger)
        probes = [ProbeSource(context, self._prober, probe) for probe in self._active_probes]
        return [DetectionSource(context), ServerMetricsSource(context), *probes]

    def observe(self, observation: Observation) -> None:
        """Take an observation of this watcher's own target."""
        self.health.observe(observation)
        if isinstance(observation, ProbeScheduled):
            self._schedule[observation.status.name] = observation.status
        elif isinstance(observation, ServerDetected):
            try:
                self._prober.follow_detection()
            except ConfigError as error:
                self._faults.report("detection", "settings", str(error))

    def status(self) -> TargetStatus:
        """Any thread may call this."""
        return structs.replace(self._target.status(), probes=tuple(self._schedule.values()), health=self.health.latest)

    async def close(self) -> None:
        await self._prober.close()
        self._target.close()
