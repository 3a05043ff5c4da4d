"""Turn a tapped request into a span with its phases below it. Each attribute is chosen here, and none holds text."""

import random
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from collector import __version__
from collector.data.record import PHASES, Record
from collector.data.replies import finish_label
from collector.data.request import Request, root_span_id
from collector.data.spans import OWN_ATTRIBUTE
from collector.data.status import TargetStatus

_SCOPE = InstrumentationScope("tokenpulse", __version__)
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_OPERATIONS = {"embed": "embeddings", "rerank": "rerank", "chat": "chat", "messages": "chat", "responses": "chat"}
_NO_ERRORS = ("ok", "cancelled", "unknown")  # The last two are neither a success nor a failure.


def _operation(route: str) -> str:
    return next((name for word, name in _OPERATIONS.items() if word in route), "text_completion")


def _server(target: TargetStatus | None) -> dict[str, Any]:
    url = urlsplit(target.url) if target and target.url else None
    return {
        "gen_ai.provider.name": target.identity.server if target and target.identity else "unknown",
        "server.address": url and url.hostname,
        "server.port": url and (url.port or (443 if url.scheme == "https" else 80)),
    }


def _attributes(request: Request, operation: str) -> dict[str, Any]:
    record = request.record
    is_timed = record.timings_trusted
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.request.model": request.model,
        "gen_ai.request.stream": record.mode == "stream",
        "gen_ai.response.finish_reasons": (finish_label(record.finish_reason),) if record.finish_reason else None,
        "gen_ai.response.time_to_first_chunk": record.ttft_seconds if is_timed else None,
        "gen_ai.usage.input_tokens": record.input_tokens,
        "gen_ai.usage.output_tokens": None if record.task or record.token_source == "chunks" else record.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": record.cached_tokens,
        "gen_ai.usage.reasoning.output_tokens": record.reasoning_tokens,
        "http.response.status_code": record.status,
        "error.type": None if record.outcome in _NO_ERRORS else record.outcome,
        "tokenpulse.route": request.route,
        "tokenpulse.tenant": request.tenant,
        "tokenpulse.outcome": record.outcome,
        "tokenpulse.tpot_seconds": record.tpot_seconds if is_timed else None,
        "tokenpulse.phase_source": record.phase_source if is_timed else None,
    }


def _parts(record: Record) -> Iterator[tuple[str, str | None, float, float]]:
    """Yield each part's name, the part above it, its start and its length. They lie end to end, as in a waterfall."""
    if not record.timings_trusted:
        return
    if not record.phases and record.ttft_seconds is not None:
        yield "to_first_token", None, 0.0, record.ttft_seconds
        yield "after_first_token", None, record.ttft_seconds, record.duration_seconds - record.ttft_seconds
    start = 0.0
    for phase in PHASES:
        if (length := (record.phases or {}).get(phase)) is None:
            continue
        yield phase, None, start, length
        if phase == "inference" and record.prefill_seconds is not None and record.decode_seconds is not None:
            yield "prefill", phase, start, record.prefill_seconds
            yield "decode", phase, start + record.prefill_seconds, record.decode_seconds
        start += length


def _new_span_id() -> int:
    return random.randrange(1, 2**64)


def spans_of(request: Request, trace_id: int, target: TargetStatus | None, resource: Resource) -> list[ReadableSpan]:
    """The request's own span comes first."""
    record, operation = request.record, _operation(request.route or "")
    began, own = round(record.started_at * 1e9), {OWN_ATTRIBUTE: record.target or ""}

    def context(span_id: int, is_remote: bool = False) -> SpanContext:
        return SpanContext(trace_id, span_id, is_remote, _SAMPLED)

    def span(name: str, span_id: int, start: float, length: float, **fields: Any) -> ReadableSpan:
        return ReadableSpan(
            name,
            context(span_id),
            resource=resource,
            instrumentation_scope=_SCOPE,
            start_time=began + round(start * 1e9),
            end_time=began + round(min(start + length, record.duration_seconds) * 1e9),
            **fields,
        )

    is_named_to_server = record.trace_id and not request.parent_id
    ids: dict[str | None, int] = {
        None: int(root_span_id(f"{trace_id:032x}"), 16) if is_named_to_server else _new_span_id()
    }
    attributes = _attributes(request, operation) | _server(target) | own
    spans = [
        span(
            f"{operation} {request.model}" if request.model else operation,
            ids[None],
            0.0,
            record.duration_seconds,
            parent=context(int(request.parent_id, 16), is_remote=True) if request.parent_id else None,
            kind=SpanKind.CLIENT,
            status=Status(StatusCode.UNSET if record.outcome in _NO_ERRORS else StatusCode.ERROR),
            attributes={key: value for key, value in attributes.items() if value is not None},
        )
    ]
    for name, above, start, length in _parts(record):
        ids[name], start = _new_span_id(), min(start, record.duration_seconds)
        spans.append(span(name, ids[name], start, length, parent=context(ids[above]), attributes=own))
    return spans
