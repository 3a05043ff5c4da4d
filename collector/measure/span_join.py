"""Join a server's spans to the requests that we saw from outside, so that each request is settled exactly once.

Spans are joined by trace id. A successful request waits for its span, and is `missing` if none comes in time.
A span with no request of ours is `alone`, and counts as a user's request.
It is dropped instead if its request is already settled (`late`), or had another trace id (`unjoinable`).
"""

from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import structs

from collector.base.holding import Holding
from collector.data.lineup import ROUNDING
from collector.data.record import Record
from collector.data.request import PROBE_TRACE_PREFIX, UNKNOWN_ROUTE, Request
from collector.data.spans import TracedRequest
from collector.measure.traced import joined, record_of

WAIT_FOR_SPAN = 12.0  # Exporters send a batch every five seconds, so this allows for one that is missed.
_WAIT_FOR_REQUEST = 1.0  # A span can overtake the relay's report of its request.
_RESULTS = ("joined", "alone", "missing", "unsampled", "late", "unjoinable")
_MOST_WAITING = 20_000
_MOST_REMEMBERED = 50_000  # The span of a request that is among this many latest never counts as another request.
_CLOCK_SKEW = 1.0
_LITTLE_OUTSIDE = 0.1
_PROOF_OF_LOST_IDS = 3


@dataclass(frozen=True, eq=False)
class _Waiting:
    request: Request
    parent_id: str | None  # This is None if no other request has the same trace id.
    is_settled: bool = False  # It waits only to be recognised, because it has no trace id to be remembered by.
    is_sampled: bool = True


def _outside(record: Record, traced: TracedRequest) -> float:
    return record.duration_seconds - traced.duration_seconds


def _fits(record: Record, traced: TracedRequest) -> bool:
    """Tell whether a span began and ended with a request, as far as two hosts' clocks can show it."""
    began_together = abs(record.started_at - traced.started_at) <= _CLOCK_SKEW
    ended_alike = (record.outcome == "ok") == (traced.outcome == "ok")
    return began_together and ended_alike and -ROUNDING <= _outside(record, traced) <= _LITTLE_OUTSIDE


class SpanJoin:
    """`settle` gets each request once, in its final form. Times are seconds on any one clock."""

    def __init__(self, target: str, settle: Callable[[Request], None]) -> None:
        self.results = Counter(dict.fromkeys(_RESULTS, 0))
        self.settle = settle
        self._target = target
        self._requests: Holding[str | None, _Waiting] = Holding(WAIT_FOR_SPAN, _MOST_WAITING)
        self._spans: Holding[str, TracedRequest] = Holding(_WAIT_FOR_REQUEST, _MOST_WAITING)
        self._open_parents: dict[str, list[str | None]] = {}  # These requests are still passing through the tap.
        self._remembered: OrderedDict[str, bool] = OrderedDict()  # This says whether each trace is sampled.
        self._traces_everything = False  # The server has sent a span that its caller had not asked for.
        self._has_tap = False

    @property
    def loses_trace_ids(self) -> bool:
        """This is true if the server's spans describe our requests, but under trace ids of its own."""
        return not self.results["joined"] and self.results["unjoinable"] >= _PROOF_OF_LOST_IDS

    def expect(self, trace_id: str | None, parent_id: str | None) -> None:
        """A request has entered the tap, so its span must not count alone."""
        self._has_tap = True
        if trace_id:
            self._open_parents.setdefault(trace_id, []).append(parent_id)

    def add_request(
        self, request: Request, parent_id: str | None, now: float, joinable: bool = True, is_sampled: bool = True
    ) -> None:
        trace_id = request.record.trace_id
        if trace_id and request.source == "tap":
            self._remember(trace_id, parent_id, is_sampled)
        if request.record.outcome != "ok" or not joinable:
            self.settle(request)
            if trace_id is None:
                self._requests.add(None, _Waiting(request, None, is_settled=True), now)
            return
        if trace_id and not (is_sampled or self._traces_everything or self._spans.under(trace_id)):
            self.results["unsampled"] += 1
            self.settle(request)
            return
        self._requests.add(trace_id, _Waiting(request, parent_id, is_sampled=is_sampled), now)
        for traced in self._spans.under(trace_id) if trace_id else ():
            if self._join(traced):
                self._spans.remove(traced.trace_id, traced)

    def _remember(self, trace_id: str, parent_id: str | None, is_sampled: bool) -> None:
        parents = self._open_parents.pop(trace_id, [])
        if parent_id in parents:
            parents.remove(parent_id)
        if parents:
            self._open_parents[trace_id] = parents
        self._remembered[trace_id] = is_sampled
        self._remembered.move_to_end(trace_id)
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.popitem(last=False)

    def add_span(self, traced: TracedRequest, now: float) -> None:
        if self._remembered.get(traced.trace_id) is False:
            self._traces_everything = True
        if not self._join(traced):
            self._spans.add(traced.trace_id, traced, now)

    def _join(self, traced: TracedRequest) -> bool:
        waiting = self._request_of(traced)
        if waiting is None:
            return False
        self._requests.remove(traced.trace_id, waiting)
        self.results["joined"] += 1
        self.settle(structs.replace(waiting.request, record=joined(waiting.request.record, traced)))
        return True

    def _request_of(self, traced: TracedRequest) -> _Waiting | None:
        """A caller's trace may hold many requests. Where their parent ids do not tell them apart, their times must."""
        in_trace = self._requests.under(traced.trace_id)
        named = [waiting for waiting in in_trace if waiting.parent_id in (None, traced.parent_id)]
        has_open_rival = traced.parent_id in self._open_parents.get(traced.trace_id, ())
        if len(named) == 1 and not has_open_rival:
            # A failure's span under a shared parent belongs to a sibling, which was settled at once.
            is_certain = named[0].parent_id is None or traced.outcome == "ok"
            return named[0] if is_certain else None
        fitting = [waiting for waiting in named or in_trace if _fits(waiting.request.record, traced)]
        return min(fitting, key=lambda waiting: _outside(waiting.request.record, traced), default=None)

    def advance(self, now: float) -> None:
        """Settle whatever has waited long enough."""
        for traced in self._spans.take_due(now):
            self._end_wait_of(traced, now)
        for waiting in self._requests.take_due(now):
            if not waiting.is_settled:
                self.results["missing" if waiting.is_sampled else "unsampled"] += 1
                self._traces_everything &= waiting.is_sampled
                self.settle(waiting.request)

    def _end_wait_of(self, traced: TracedRequest, now: float) -> None:
        trace_id = traced.trace_id
        if trace_id in self._open_parents and not self._spans.is_full:
            self._spans.add(trace_id, traced, now)  # Its user is still reading.
        elif trace_id.startswith(PROBE_TRACE_PREFIX) or trace_id in self._remembered or trace_id in self._open_parents:
            if traced.outcome == "ok":
                self.results["late"] += 1
        elif twin := self._twin_of(traced):
            self.results["unjoinable"] += 1
            self._requests.remove(twin.request.record.trace_id, twin)
            if not twin.is_settled:
                self.settle(twin.request)
        elif self.loses_trace_ids and self._has_tap:
            self.results["unjoinable"] += 1
        else:
            self.results["alone"] += 1
            self.settle(Request("spans", record_of(traced, self._target), route=traced.route or UNKNOWN_ROUTE))

    def _twin_of(self, traced: TracedRequest) -> _Waiting | None:
        """A request whose trace id did not reach the server would count twice. Its times give it away."""
        suspects = self._requests.under(None) if self.results["joined"] else self._requests
        return next((waiting for waiting in suspects if _fits(waiting.request.record, traced)), None)
