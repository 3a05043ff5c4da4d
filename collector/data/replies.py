"""How replies that succeeded are counted: by finish reason, and by what is wrong with them."""

from collector.data.record import Record

REPLY_CHECKS = ("empty", "repetitive", "bad_tool_call", "bad_json", "bad_vector")  # Each is a field of Record.
_REASONS = {
    "stop": ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "stop_word", "completed", "end_id", "word"),
    "length": ("length", "limit", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"),
    "tool_calls": ("tool_calls", "tool_use", "function_call"),
    "content_filter": ("content_filter", "refusal", "safety"),
}
_LABEL_OF_REASON = {reason: label for label, reasons in _REASONS.items() for reason in reasons}
FINISH_LABELS = (*_REASONS, "other", "none")


def finish_label(reason: str | None) -> str:
    """Return one of a few fixed names, so that no server can choose the value of a label."""
    return _LABEL_OF_REASON.get(reason.lower(), "other") if reason else "none"


def checks_of(record: Record) -> dict[str, bool]:
    """Return whether each check that was made found its fault."""
    return {name: found for name in REPLY_CHECKS if (found := getattr(record, name)) is not None}
