"""The source that receives a server's spans. A child process takes the exports, and reports each request in them."""

import importlib.util
import socket
from collections import Counter

from collector.base.logs import FaultLog, log
from collector.config.origins import Origin
from collector.config.settings import TargetConfig
from collector.data.observation import RequestTraced, Sink
from collector.data.spans import UNKNOWN_SPANS, SpanReport, SpansUnknown, TracedRequest
from collector.data.status import SpansStatus
from collector.measure.observed_target import ObservedTarget
from collector.sources.child import ChildProcess

_REFUSAL_REASONS = ("too_large", "malformed", "busy")


def require_extra(origin: Origin) -> None:
    if not all(map(importlib.util.find_spec, ("grpc", "opentelemetry"))):
        raise origin.error("needs the 'spans' extra; install tokenpulse with it, as in pip install '.[spans]'")


class SpanReceiver:
    """A receiver outlives reloads, so that no export is refused. `follow` must come before `run`."""

    name = "spans"

    def __init__(self, listener: socket.socket) -> None:
        self._process = ChildProcess("the spans", "collector.sources.otlp", listener, SpanReport)
        self._refusals = Counter(dict.fromkeys(_REFUSAL_REASONS, 0))
        self._unknown = dict.fromkeys(UNKNOWN_SPANS, 0)

    def follow(self, target: ObservedTarget, config: TargetConfig) -> None:
        self._name = target.name
        self._faults = FaultLog(target.name)
        log.info("%s: spans on http://%s", target.name, self._process.address)

    def status(self) -> SpansStatus:
        return SpansStatus(self._process.address, dict(self._refusals), unknown=dict(self._unknown))

    def stop(self, seconds: float) -> None:
        self._process.stop(seconds)

    async def run(self, emit: Sink) -> None:
        def take(message: SpanReport) -> None:
            if isinstance(message, TracedRequest):
                emit(RequestTraced(self._name, message))
            elif isinstance(message, SpansUnknown):
                self._count_unknown(message.counts)
            else:
                self._refusals[message.reason] += 1
                self._faults.report("spans", message.reason, f"an export was refused: {message.message}")

        await self._process.run(take)

    def _count_unknown(self, counts: dict[str, int]) -> None:
        """The log names each kind once."""
        if new := [f"{count} of {UNKNOWN_SPANS[kind]}" for kind, count in counts.items() if not self._unknown[kind]]:
            log.info(
                "%s: spans that are not understood are dropped, and counted in tokenpulse_unknown_spans_total: %s",
                self._name,
                "; ".join(new),
            )
        for kind, count in counts.items():
            self._unknown[kind] += count
