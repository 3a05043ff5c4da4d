"""Decode the body of an export, reading only what the server kinds have asked for."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from collector.base import limits
from collector.data.spans import OWN_ATTRIBUTE
from collector.protocols.json_values import UNREADABLE
from collector.protocols.span import LONGEST_SECONDS, AttributeValue, Span
from collector.servers.profile import SpanMapping
from collector.sources.otlp import wire
from collector.sources.otlp.refusal import Refusal, too_large

_TRACE_ID_BYTES = 16
_SPAN_ID_BYTES = 8
_HEX = re.compile(r"(?:[0-9a-fA-F]{2}){0,16}")
_MOST_EVENTS = 16
_MOST_SPANS = 100_000
_MOST_JSON_VALUES = 500_000
_KIND_OF_PREFIX = {
    OWN_ATTRIBUTE: "tokenpulse",
    "gen_ai.": "gen_ai",
    "llm.": "gen_ai",
    "db.": "database",
    "http.": "http",
    "rpc.": "rpc",
}

Spans = Iterable[trace_pb2.Span]  # They are parsed as they are taken, which may raise Refusal.


class Batch(NamedTuple):
    spans: list[Span]  # These have a name that some kind needs.
    parents: dict[bytes, bytes]  # For every span, this maps the trace id and span id together to the parent's id.
    unknown: Counter[str]  # This counts the spans that no kind is known to send.


def parse_protobuf(body: bytes) -> Spans:
    try:
        yield from map(trace_pb2.Span.FromString, wire.spans_in(body))
    except DecodeError:
        raise Refusal("malformed", "the batch is not an OTLP trace export in protobuf") from None


class _Scope(msgspec.Struct, gc=False):
    spans: list[dict[str, Any]] | None = None


class _Resource(msgspec.Struct, rename="camel", gc=False):
    scope_spans: list[_Scope] | None = None


class _Export(msgspec.Struct, rename="camel", gc=False):
    resource_spans: list[_Resource] | None = None


def parse_json(body: bytes) -> Spans:
    if sum(map(body.count, (b",", b"{", b"["))) > _MOST_JSON_VALUES:  # Each value comes after one of these.
        raise too_large(f"{_MOST_JSON_VALUES:,} JSON values")
    try:
        for resource in msgspec.convert(msgspec.json.decode(body), _Export).resource_spans or ():
            for scope in resource.scope_spans or ():
                for span in scope.spans or ():
                    _prepare_ids(span)
                    yield json_format.ParseDict(span, trace_pb2.Span(), ignore_unknown_fields=True)
    except (*UNREADABLE, json_format.ParseError, TypeError, OverflowError):
        raise Refusal("malformed", "the batch is not an OTLP trace export in JSON") from None


def _prepare_ids(span: dict[str, Any]) -> None:
    """OTLP writes ids in hex, where protobuf's JSON parser expects base64. An id that is not hex becomes empty."""
    for key in ("traceId", "spanId", "parentSpanId"):
        text = span.get(key)
        is_hex = isinstance(text, str) and _HEX.fullmatch(text)
        span[key] = base64.b64encode(bytes.fromhex(span[key])).decode() if is_hex else ""


class Selection:
    """The spans, attributes and events that any of the server kinds needs."""

    def __init__(self, mappings: Sequence[SpanMapping]) -> None:
        self._needs_name = re.compile("|".join(mapping.names for mapping in mappings)).fullmatch
        self._is_spare = re.compile("|".join(each.spare_names for each in mappings if each.spare_names)).fullmatch
        self._mappings = mappings
        self._attributes = {key for mapping in mappings for key in mapping.attributes}
        self._events = {name for mapping in mappings for name in mapping.events}

    def select(self, spans: Spans) -> Batch:
        """Of a span with any other name, such as those that hold generated text, no attribute's value is read."""
        batch = Batch([], {}, Counter())
        for count, span in enumerate(spans, start=1):
            if count > _MOST_SPANS:
                raise too_large(f"{_MOST_SPANS:,} spans")
            is_known = bool(span.name and self._is_spare(span.name))
            if _has_ids(span):
                batch.parents[span.trace_id + span.span_id] = _parent_id(span)
                if self._needs_name(span.name) and _has_times(span):
                    batch.spans.append(reduced := self._reduce(span))
                    is_known |= any(each.is_request(reduced) or each.is_detail(reduced) for each in self._mappings)
            if not is_known:
                batch.unknown[_kind_of_unknown(span)] += 1
        return batch

    def _reduce(self, span: trace_pb2.Span) -> Span:
        events = [event.name for event in span.events if event.name in self._events]
        return Span(
            trace_id=span.trace_id,
            span_id=span.span_id,
            parent_id=_parent_id(span),
            name=span.name,
            start_ns=span.start_time_unix_nano,
            end_ns=span.end_time_unix_nano,
            failed=span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
            attributes={item.key: _value(item.value) for item in span.attributes if item.key in self._attributes},
            events=tuple(events[:_MOST_EVENTS]),
        )


def _kind_of_unknown(span: trace_pb2.Span) -> str:
    keys = [item.key for item in span.attributes]
    return next(
        (kind for start, kind in _KIND_OF_PREFIX.items() if any(key.startswith(start) for key in keys)), "other"
    )


def _is_id(value: bytes, size: int) -> bool:
    return len(value) == size and value != bytes(size)


def _parent_id(span: trace_pb2.Span) -> bytes:
    parent_id = span.parent_span_id
    return parent_id if _is_id(parent_id, _SPAN_ID_BYTES) else b""


def _has_ids(span: trace_pb2.Span) -> bool:
    return _is_id(span.trace_id, _TRACE_ID_BYTES) and _is_id(span.span_id, _SPAN_ID_BYTES)


def _has_times(span: trace_pb2.Span) -> bool:
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    return 0 < start < end <= start + LONGEST_SECONDS * 10**9


def _value(value: AnyValue) -> AttributeValue:
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value[: limits.LABEL_CHARS]
        case "int_value":
            return value.int_value
        case "double_value":
            return value.double_value
    return None
