"""What a server's spans say about one request. None means unknown."""

from msgspec import Struct

from collector.data.lineup import ServerTiming
from collector.data.record import Outcome

OWN_ATTRIBUTE = "tokenpulse.target"  # Every span that we export has this.
# A span that we cannot read is told by these words alone, since its name and its attributes may hold a user's text.
UNKNOWN_SPANS = {
    "tokenpulse": "a tokenpulse's own export",
    "gen_ai": "GenAI calls, as an application traces them",
    "database": "database calls",
    "http": "HTTP requests",
    "rpc": "RPC calls",
    "other": "no convention that we know",
}


class TracedRequest(Struct, frozen=True, kw_only=True, tag=True):
    """This holds no text that a user or the model wrote."""

    trace_id: str  # Ids are in lower-case hex, as in a `traceparent` header.
    parent_id: str | None  # This is the caller's span, which `traceparent` named.
    started_at: float  # This is Unix time on the server's clock.
    duration_seconds: float
    outcome: Outcome  # This is "unknown" where the spans show neither a success nor the cause of a failure.
    route: str | None = None  # This is a path such as "/v1/chat/completions", from a fixed set.
    mode: str | None = None
    timing: ServerTiming | None = None  # Only a success has one. Its source is "spans".
    ttft_seconds: float | None = None  # This runs from the request's arrival, so it includes the queue.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    finish_reason: str | None = None


class BatchRefused(Struct, frozen=True, tag=True):
    """The receiver has refused an export."""

    reason: str  # This is "too_large", "malformed" or "busy".
    message: str  # This is in our own words, and quotes nothing from the batch.


class SpansUnknown(Struct, frozen=True, tag=True):
    """An export held spans that no server kind is known to send."""

    counts: dict[str, int]  # The keys are among those of UNKNOWN_SPANS.


SpanReport = TracedRequest | BatchRefused | SpansUnknown
