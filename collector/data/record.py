"""The one record of a request that feeds every output."""

from typing import Literal, get_args

from msgspec import Struct

from collector.data.task import Task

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
    "unknown",
]
# Only a user's request can end as "unknown". We know what our own asked for, so we can tell a wrong reply.
OUTCOMES: tuple[Outcome, ...] = tuple(outcome for outcome in get_args(Outcome) if outcome != "unknown")
PHASES = ("validation", "queue", "inference", "outside", "unexplained")
MODES = ("stream", "plain")  # Users know a non-streaming request as `plain`.
CancelReason = Literal["interruption", "descriptor_limit", "thread_limit", "stall"]
NO_TPOT_REASONS = {
    "buffered": "the tokens came at once or in a few lumps; is a proxy buffering?",
    "hidden_reasoning": "reasoning tokens were counted but not streamed.",
    "held_call": "the server held back tokens of the tool call while it parsed them, which also delays the first.",
    "unseen_tokens": "more tokens were counted than the stream's text can hold; the model may reason out of sight.",
    "undercounted": "more chunks arrived than tokens were counted; the count may leave reasoning out.",
    "several_choices": "the stream mixes several generations; ask for one.",
}

_TOLERABLE_STALL = 0.1  # This is both a number of seconds and a share of the time that is being measured.


def stall_spoils(stall_seconds: float, measured_seconds: float) -> bool:
    """Tell whether a stall of our own event loop was long enough to falsify a time that we measured."""
    return stall_seconds > _TOLERABLE_STALL * max(measured_seconds, 1.0)


class Record(Struct, frozen=True, kw_only=True, gc=False):
    """One finished request. docs/reference/json.md has the fields, in which None means unknown.

    The Recorder makes it, and afterwards it can only gain what the server says of it later: phases and counts.
    A new field needs a default, so that old stored runs still open.
    """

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
    cancelled_by: CancelReason | None = None
    no_tpot_reason: str | None = None  # This is a key of NO_TPOT_REASONS.
    grouped_by_server: bool = False  # After a lone first token, the server itself sent several in each chunk.
    # These say what is wrong with a reply that succeeded. None means that the check did not apply, or was not made.
    empty: bool | None = None
    repetitive: bool | None = None
    bad_tool_call: bool | None = None
    bad_json: bool | None = None
    bad_vector: bool | None = None
    task: Task | None = None  # This is set for a request to an encoder, which has no output tokens.
    inputs: int | None = None

    @property
    def timings_trusted(self) -> bool:
        """This is false if tokenpulse itself stalled for long enough to falsify the request's shortest time."""
        return not stall_spoils(self.client_stall_seconds, self.ttft_seconds or self.duration_seconds)

    @property
    def tokens_per_second(self) -> float | None:
        """This divides the output tokens by the whole duration, waiting included."""
        return None if self.output_tokens is None or self.task else self.output_tokens / self.duration_seconds


def metrics_of(record: Record) -> dict[str, float | None]:
    """Return a successful request's values, by the names that objectives and load tests use."""
    duration = record.duration_seconds
    ttft = record.ttft_seconds
    late = record.schedule_lag_seconds
    return {
        "latency": duration,
        "ttft": ttft,
        "tpot": record.tpot_seconds,
        "tps": record.tokens_per_second,
        "latency_from_due": duration + late,
        "ttft_from_due": None if ttft is None else ttft + late,
        "lined_up": duration if record.phases else None,
        **(record.phases or {}),
    }
