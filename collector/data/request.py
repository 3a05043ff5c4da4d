"""A record with what the sidecar knows of where it came from."""

from typing import Literal

from msgspec import Struct

from collector.data.record import Outcome, Record

RequestSource = Literal["probe", "tap", "spans"]

# These outcomes are the server's doing. The other failures are the caller's, or of unknown cause.
SERVER_FAILURES: tuple[Outcome, ...] = ("server_error", "truncated", "unreachable", "timeout", "overloaded")
UNKNOWN_ROUTE = "unknown"
ENCODER_ROUTES = ("/v1/embeddings", "/embed", "/api/embed", "/v1/rerank")  # Requests to these generate nothing.
NO_TENANT = "none"
OTHER_TENANTS = "other"

# The trace id of every probe starts with this, so that no sidecar takes a probe, or its span, for a user's request.
PROBE_TRACE_PREFIX = "70726f62"


class Request(Struct, frozen=True, gc=False):
    """A probe has `probe`. A user's request has `route`, and `tenant` if it named one."""

    source: RequestSource
    record: Record
    probe: str | None = None
    route: str | None = None
    tenant: str | None = None
    model: str | None = None  # The request named this model or adapter.
    prompt_bytes: int | None = None  # The tap saw about this much text in the request.
    parent_id: str | None = None  # The caller's `traceparent` named this span.
    is_sampled: bool = True  # This is false if that header asked that no span be kept.


def root_span_id(trace_id: str) -> str:
    """In a trace that the tap began, the server is told of this span, and the exported request becomes it."""
    return trace_id[16:]
