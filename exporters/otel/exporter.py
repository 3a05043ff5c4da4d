"""Hold tapped requests in a bounded queue, from which a thread sends them as spans, and count what becomes of each."""

import random
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable

from msgspec import structs
from opentelemetry.sdk.trace.sampling import Decision

from collector.base.logs import FaultLog, log
from collector.data.observation import Observation, RequestSettled
from collector.data.request import Request
from collector.data.status import ExportStatus, TargetStatus
from exporters.otel.destination import Destination
from exporters.otel.spans import spans_of

_MOST_WAITING = 10_000
_BATCH = 64  # A request has up to eight spans, and OpenTelemetry's usual batch is 512.
_PAUSE_SECONDS = 1.0
_CLOSING_SECONDS = 2.0


class TraceExporter:
    """`observe` never waits for the receiver. Any thread may call `status`."""

    def __init__(self, destination: Destination, statuses: Callable[[], Iterable[TargetStatus]]) -> None:
        self._destination = destination
        self._statuses = statuses
        self._waiting: deque[tuple[Request, int]] = deque()  # Each has its trace id, and stays until it is counted.
        self._results = Counter(sent=0, unsampled=0, dropped=0)
        self._problem: str | None = None
        self._lock = threading.Lock()
        self._faults = FaultLog(destination.name)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="otlp", daemon=True)

    def start(self) -> None:
        self._thread.start()
        log.info("tapped requests are exported to %s over %s", self._destination.name, self._destination.protocol)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSING_SECONDS)
        if self._waiting:
            log.warning("%s: stopping with requests not exported: %d", self._destination.name, len(self._waiting))

    def status(self) -> ExportStatus:
        with self._lock:
            return ExportStatus(self._destination.name, dict(self._results), self._problem)

    def observe(self, observation: Observation) -> None:
        """What is known only from a received span is never sent on, so exports cannot go round in a loop."""
        if not isinstance(observation, RequestSettled) or observation.request.source != "tap":
            return
        request, record = observation.request, observation.request.record
        trace_id = int(record.trace_id, 16) if record.trace_id else random.randrange(1, 2**128)
        if not (request.is_sampled if request.parent_id else self._samples(trace_id)):
            self._count("unsampled", 1)
        elif len(self._waiting) >= _MOST_WAITING:
            self._drop(1, self._problem or "it takes them more slowly than they come")
        else:
            slim = structs.replace(request, record=structs.replace(record, chunk_gaps_us=None))
            self._waiting.append((slim, trace_id))

    def _samples(self, trace_id: int) -> bool:
        return self._destination.sampler.should_sample(None, trace_id, "").decision is Decision.RECORD_AND_SAMPLE

    def _count(self, result: str, count: int) -> None:
        with self._lock:
            self._results[result] += count

    def _drop(self, count: int, problem: str) -> None:
        self._problem = problem
        self._faults.report("exporting", "dropped", f"spans are dropped: {problem}")
        self._count("dropped", count)

    def _run(self) -> None:
        is_closing = False
        while not is_closing:
            is_closing = self._closing.wait(_PAUSE_SECONDS)
            while self._waiting:
                count = min(len(self._waiting), _BATCH)
                if problem := self._send([self._waiting[index] for index in range(count)]):
                    self._drop(count, problem)
                else:
                    if len(self._waiting) < _MOST_WAITING // 2:
                        self._problem = None
                        self._faults.clear("exporting")
                    self._count("sent", count)
                for _ in range(count):
                    self._waiting.popleft()
                if count < _BATCH and not is_closing:
                    break  # The next batch gets time to fill.

    def _send(self, batch: list[tuple[Request, int]]) -> str | None:
        try:
            targets, spans = {status.name: status for status in self._statuses()}, []
            for request, trace_id in batch:
                spans += spans_of(
                    request, trace_id, targets.get(request.record.target or ""), self._destination.resource
                )
            return self._destination.send(spans)
        except Exception as error:  # The thread must outlive any one batch.
            return f"the export failed with {type(error).__name__}"
