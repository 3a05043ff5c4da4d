"""The stream of observations. Sources emit into it, and sinks subscribe to it."""

from collector.base.logs import log
from collector.data.observation import Observation, Sink


class ObservationStream:
    """Sinks run on the event loop that takes timestamps, so they must be quick."""

    def __init__(self) -> None:
        self._sinks: dict[str, Sink] = {}
        self.problem: str | None = None

    def subscribe(self, name: str, sink: Sink) -> None:
        self._sinks[name] = sink

    def emit(self, observation: Observation) -> None:
        """A sink that raises stops neither the source nor the other sinks, but the sidecar is then unhealthy."""
        for name, sink in self._sinks.items():
            try:
                sink(observation)
            except Exception:
                if self.problem is None:
                    self.problem = f"the sink '{name}' has failed; see the log"
                    log.exception("%s", self.problem)
