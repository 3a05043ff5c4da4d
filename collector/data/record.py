"""The one record of a request that feeds every output."""

from typing import Literal, get_args

from msgspec import Struct

Outcome = Literal[
    "ok",
    "timeout",
    "overloaded",
    "invalid",
    "unauthorized",
    "server_error",
    "unreachable",
    "truncated",
    "bad_reply",
    "cancelled",
]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
PHASES = ("validation", "queue", "inference", "outside", "unexplained")


class Record(Struct, kw_only=True, gc=False):
    """docs/formulas.md defines the fields. None means unknown. A new field needs a default, so that old runs open."""

    step: int | None = None
    started_at: float
    schedule_lag_seconds: float = 0.0
    mode: str
    outcome: Outcome
    status: int | None = None
    error: str | None = None
    finish_reason: str | None = None
    duration_seconds: float
    ttft_seconds: float | None = None
    tpot_seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    token_source: str | None = None
    phases: dict[str, float] | None = None
    phase_source: str | None = None

    prefill_seconds: float | None = None
    decode_seconds: float | None = None
    reported_time_per_token_seconds: float | None = None
    inconsistency: str | None = None
    first_answer_seconds: float | None = None
    chunk_gaps_us: list[int] | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    asked_input_tokens: int | None = None
    asked_output_tokens: int | None = None
    retry_after_seconds: float | None = None
    reconnects: int = 0
    client_lag_seconds: float = 0.0
    client_stall_seconds: float = 0.0
    trace_id: str | None = None
    target: str | None = None
    offset_seconds: float | None = None
    slot_wait_seconds: float = 0.0
    conversation: int | None = None
    turn: int | None = None
    worker: int | None = None
    prompt: str | None = None
    reply: str | None = None

    @property
    def tokens_per_second(self) -> float | None:
        """Output tokens over the whole duration, waiting included."""
        return None if self.output_tokens is None else self.output_tokens / self.duration_seconds
