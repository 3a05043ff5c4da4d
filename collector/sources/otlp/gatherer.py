"""Put spans together into requests, each exactly once. This does no I/O, and the clock is an argument."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from collector.base import limits
from collector.data.spans import TracedRequest
from collector.protocols.span import Span
from collector.servers.profile import SpanMapping
from collector.sources.otlp.batch import Batch
from collector.sources.otlp.held_spans import HeldSpans, Key

WAIT_SECONDS = 2.0  # A request that has ended waits this long for details from another process.
HOLD_SECONDS = 3600.0  # A detail such as the queue's span can arrive a whole generation before its request.


class _Waiting(NamedTuple):
    span: Span
    mapping: SpanMapping
    deadline: float


class Gatherer:
    def __init__(self, mappings: Sequence[SpanMapping], emit: Callable[[TracedRequest], None]) -> None:
        self._mappings = mappings
        self._emit = emit
        self._held = HeldSpans()
        self._waiting: OrderedDict[Key, _Waiting] = OrderedDict()
        self._finished: OrderedDict[Key, None] = OrderedDict()

    def add(self, batch: Batch, now: float) -> None:
        arrived: list[Key] = []
        for span in batch.spans:
            if mapping := next((each for each in self._mappings if each.is_request(span)), None):
                arrived.append(self._add_request(span, mapping, now))
            elif span.parent_id and any(mapping.is_detail(span) for mapping in self._mappings):
                self._held.add(span.key, span.trace_id + span.parent_id, span, now)
        arrived += self._held.link(batch.parents, self._is_request, now)

        for key in arrived:
            waiting = self._waiting.get(key)
            if waiting is None:
                self._held.drop_below(key)  # These are late ranks, or part of a retried batch.
            elif not waiting.mapping.awaits_details(waiting.span, self._held.details_below(key)):
                self._finish(key)
        self.expire(now)

    def expire(self, now: float) -> None:
        """Emit the requests that can wait no longer, and forget the oldest of what is held."""
        while self._waiting:
            key = next(iter(self._waiting))
            if self._waiting[key].deadline > now and len(self._waiting) <= limits.SPAN_REQUESTS_WAITING:
                break
            self._finish(key)
        self._held.forget(before=now - HOLD_SECONDS, keep=limits.SPANS_HELD)
        while len(self._finished) > limits.SPAN_REQUESTS_REMEMBERED:
            self._finished.popitem(last=False)

    def _add_request(self, span: Span, mapping: SpanMapping, now: float) -> Key:
        key = mapping.identity(span)
        if key not in self._finished:
            first = self._waiting.setdefault(key, _Waiting(span, mapping, now + WAIT_SECONDS)).span
            if first.key != span.key:
                self._held.add(span.key, key, span, now)
        return key

    def _is_request(self, key: Key) -> bool:
        return key in self._waiting or key in self._finished

    def _finish(self, key: Key) -> None:
        waiting = self._waiting.pop(key)
        self._finished[key] = None
        request = waiting.mapping.read(waiting.span, self._held.details_below(key))
        self._held.drop_below(key)
        if request:
            self._emit(request)
