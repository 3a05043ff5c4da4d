"""Why an export is refused, whichever protocol brought it."""

from typing import Literal

from collector.base import limits

Reason = Literal["too_large", "malformed", "busy"]


class Refusal(Exception):
    """The message is in our own words, and quotes nothing from the batch."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def too_large(limit: str | None = None) -> Refusal:
    limit = limit or limits.describe(limits.SPAN_BATCH_BYTES)
    settings = (
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE, SGLang's SGLANG_OTLP_EXPORTER_MAX_EXPORT_BATCH_SIZE, "
        "or a Collector's send_batch_max_size"
    )
    return Refusal("too_large", f"the batch is over the limit of {limit}; lower {settings}")
