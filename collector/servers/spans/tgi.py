"""TGI's spans. The handler's span has the timings of a success, and only its descendants show why a request failed.

TGI ends a span after all of its descendants, so these normally arrive first.
"""

import re
from collections.abc import Sequence

from msgspec import structs

from collector.data.lineup import ServerTiming
from collector.data.record import Outcome
from collector.data.spans import TracedRequest
from collector.protocols.json_values import token_count
from collector.protocols.span import LONGEST_SECONDS, Span
from collector.servers.profile import SpanMapping

_ROUTE_OF_HANDLER = {
    "generate": "/generate",
    "generate_stream": "/generate_stream",
    "chat_completions": "/v1/chat/completions",
    "completions": "/v1/completions",
}
_MODE_OF_HANDLER = {"generate": "plain", "generate_stream": "stream"}
_OUTCOME_OF_FAILED_DETAIL: dict[str, Outcome] = {
    "generate_stream": "invalid",
    "apply_chat_template": "invalid",
    "generate": "server_error",
    "send_error": "server_error",
}
_TIMINGS = ("total_time", "validation_time", "queue_time", "inference_time", "time_per_token")
_MODULE = "code.namespace"
_SUCCESS = "Success"  # The handler has this event once for each non-streaming generation.
_NO_PERMITS = "no permits available"

_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?)(s|ms|µs|ns)")
_UNIT_SECONDS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}


def _is_handler(span: Span) -> bool:
    """Inner spans reuse two of the handlers' names, but come from another module."""
    if span.name not in _ROUTE_OF_HANDLER:
        return False
    return "queue_time" in span.attributes or span.text(_MODULE) == "text_generation_router::server"


def _is_detail(span: Span) -> bool:
    if not span.text(_MODULE).startswith("text_generation_"):
        return False
    return span.failed or span.name in ("async_stream", "generate")


def _seconds(text: str) -> float | None:
    """Read a duration as Rust prints it, such as 35.1ms."""
    match = _DURATION.fullmatch(text)
    if not match:
        return None
    seconds = float(match[1]) * _UNIT_SECONDS[match[2]]
    return seconds if seconds <= LONGEST_SECONDS else None


def _timing(handler: Span) -> ServerTiming | None:
    times = [_seconds(handler.text(key)) for key in _TIMINGS]
    if None in times:
        return None
    total, validation, queue, inference, per_token = times
    return ServerTiming(
        source="spans", total=total, validation=validation, queue=queue, inference=inference, per_token=per_token
    )


def _cause_of_failure(details: Sequence[Span]) -> Outcome | None:
    for span in details:
        if span.failed and span.name in _OUTCOME_OF_FAILED_DETAIL:
            return "overloaded" if _NO_PERMITS in span.events else _OUTCOME_OF_FAILED_DETAIL[span.name]
    return None


def _awaits_details(handler: Span, details: Sequence[Span]) -> bool:
    return _timing(handler) is None and _cause_of_failure(details) is None


def _read(handler: Span, details: Sequence[Span]) -> TracedRequest:
    names = [span.name for span in details]
    streaming = names.count("async_stream")
    non_streaming = max(names.count("generate"), handler.events.count(_SUCCESS))
    mode = _MODE_OF_HANDLER.get(handler.name)
    if streaming or non_streaming:
        mode = "stream" if streaming else "plain"
    route = _ROUTE_OF_HANDLER[handler.name]

    timing = _timing(handler)
    cause = _cause_of_failure(details)
    if cause or timing is None or handler.failed:
        return handler.as_request(cause or "unknown", route, mode)
    request = handler.as_request("ok", route, mode)
    # Several prompts, or a chat that starts again without tools, leave the timings of only one generation.
    if streaming + non_streaming > 1:
        return request
    return structs.replace(
        request, duration_seconds=timing.total or handler.seconds, timing=timing, output_tokens=_output_tokens(timing)
    )


def _output_tokens(timing: ServerTiming) -> int | None:
    """TGI's time per token is the inference time divided by the generated tokens."""
    if not timing.inference or not timing.per_token or timing.per_token < _UNIT_SECONDS["ns"]:
        return None
    return token_count(round(timing.inference / timing.per_token)) or None


_SPARE_NAMES = (
    "generate_stream|compat_generate|sagemaker_compatibility|vertex_compatibility|apply_chat_template|"
    "validate|validate_input|tokenize|schedule|append|queued|waiting|next_batch|batch|infer|prefill|decode|"
    "filter_batch|filter_send_generations|send_generation|send_errors?|clear_cache|"
    "health|info|get_model_info|warmup|service_discovery"
)

SPANS = SpanMapping(
    names="|".join({*_ROUTE_OF_HANDLER, *_OUTCOME_OF_FAILED_DETAIL, "async_stream"}),
    spare_names=_SPARE_NAMES,
    attributes=(*_TIMINGS, _MODULE),
    events=(_SUCCESS, _NO_PERMITS),
    is_request=_is_handler,
    is_detail=_is_detail,
    read=_read,
    awaits_details=_awaits_details,
)
