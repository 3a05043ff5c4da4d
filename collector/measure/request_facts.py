"""What the sender of a request knows about it, which the reply cannot tell."""

from msgspec import Struct


class Placement(Struct, frozen=True, kw_only=True, gc=False):
    """Where a request belongs in a load test. Times are on time.perf_counter's clock unless they say otherwise."""

    step: int
    worker: int
    step_start: float
    step_start_wall: float  # This is the same moment on the coordinator's wall clock.
    due: float
    slot_wait: float = 0.0
    conversation: int | None = None
    turn: int | None = None
    stored_prompt: str | None = None  # If this is set, the record keeps it, and the reply's text too.


class RequestFacts(Struct, frozen=True, kw_only=True, gc=False):
    start: float  # This is when the request was sent, on time.perf_counter's clock.
    started_at: float  # This is the same moment on the wall clock.
    trace_id: str | None = None
    target: str | None = None
    asked_input_tokens: int | None = None
    asked_output_tokens: int | None = None
    inputs: int | None = None  # An encoder was sent this many texts, and owes a result for each.
    reconnects: int = 0
    client_lag_seconds: float = 0.0
    client_stall_seconds: float = 0.0
    placement: Placement | None = None
