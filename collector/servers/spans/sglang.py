"""SGLang's spans. The request's own prefill and inference times include the queue, so they are not read.

The queue is a span of its own, which each rank's scheduler exports from another process.
"""

from collections.abc import Sequence

from msgspec import structs

from collector.base.json_text import inner_json
from collector.data.lineup import ServerTiming
from collector.data.spans import TracedRequest
from collector.protocols.json_values import token_count
from collector.protocols.span import Span
from collector.servers.profile import SpanMapping
from collector.servers.spans import gen_ai

_WAITING = "prefill_waiting"
_MODULE = "module"
_CACHED_TOKENS = "gen_ai.usage.cached_tokens"
_FINISH_REASONS = "gen_ai.response.finish_reasons"


def _finish_reason(span: Span) -> str | None:
    """Return the reason if it is that of a success. The other one, "abort", covers hang-ups and errors alike."""
    reasons = inner_json(span.text(_FINISH_REASONS))
    return str(reasons[0]) if reasons in (["stop"], ["length"]) else None


def _is_generation(span: Span) -> bool:
    is_health_check = span.text(gen_ai.REQUEST_ID).startswith("HEALTH_CHECK")
    is_embedding = gen_ai.INPUT_TOKENS in span.attributes and gen_ai.OUTPUT_TOKENS not in span.attributes
    only_prefills = span.attributes.get(gen_ai.OUTPUT_TOKENS) == 0 and _finish_reason(span) == "length"
    return not (is_health_check or is_embedding or only_prefills)


def _awaits_details(span: Span, details: Sequence[Span]) -> bool:
    """A decode server has no prefill queue to wait for."""
    return not details and _finish_reason(span) is not None and not span.name.startswith("decode")


def _timing(span: Span, total: float, waits: Sequence[Span]) -> ServerTiming:
    """Every rank reports the same wait, so only the first is counted."""
    decode = span.time(gen_ai.DECODE)
    waits = [wait for wait in waits if span.start_ns <= wait.start_ns and wait.end_ns <= span.end_ns]
    if not waits:
        return ServerTiming(source="spans", total=total, decode=decode)
    wait = min(waits, key=lambda wait: wait.start_ns)
    inference = (span.end_ns - wait.end_ns) / 1e9
    prefill = inference - decode if decode is not None and decode <= inference else None
    return ServerTiming(
        source="spans", total=total, queue=wait.seconds, inference=inference, prefill=prefill, decode=decode
    )


def _read(span: Span, details: Sequence[Span]) -> TracedRequest | None:
    # A disaggregated request has a span on each of its two servers, and counts on the one that decodes.
    if span.name.startswith("prefill") or not _is_generation(span):
        return None
    finish_reason = _finish_reason(span)
    if finish_reason is None or span.failed:
        return span.as_request("unknown")
    total = span.time(gen_ai.TOTAL) or span.seconds
    return structs.replace(
        span.as_request("ok"),
        duration_seconds=total,
        timing=_timing(span, total, details),
        ttft_seconds=span.time(gen_ai.TTFT),
        input_tokens=token_count(span.attributes.get(gen_ai.INPUT_TOKENS)),
        output_tokens=token_count(span.attributes.get(gen_ai.OUTPUT_TOKENS)),
        cached_tokens=token_count(span.attributes.get(_CACHED_TOKENS)),
        finish_reason=finish_reason,
    )


SPANS = SpanMapping(
    names=rf"(prefill|decode)? Req .{{0,8}}|{_WAITING}",
    # These are its threads, and the stages below them.
    spare_names=r".{0,80}\(host:.{0,8} \| pid:\d+\)|tokenize|(prefill|decode)_[a-z_]+",
    attributes=(*gen_ai.ATTRIBUTES, _MODULE, _CACHED_TOKENS, _FINISH_REASONS),
    is_request=lambda span: span.text(_MODULE) == "sglang::request",
    is_detail=lambda span: span.name == _WAITING,
    read=_read,
    awaits_details=_awaits_details,
    batch_size_variable="SGLANG_OTLP_EXPORTER_MAX_EXPORT_BATCH_SIZE",
)
