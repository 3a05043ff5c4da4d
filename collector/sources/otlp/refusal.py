"""Why an export is refused, whichever protocol brought it."""

from typing import Literal

from collector.base import limits
from collector.servers.registry import PROFILES

Reason = Literal["too_large", "malformed", "busy"]


class Refusal(Exception):
    """The message is in our own words, and quotes nothing from the batch."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def too_large(limit: str | None = None) -> Refusal:
    limit = limit or limits.describe(limits.SPAN_BATCH_BYTES)
    of_servers = (
        f"{profile.title}'s {profile.spans.batch_size_variable}"
        for profile in PROFILES.values()
        if profile.spans and profile.spans.batch_size_variable
    )
    settings = ", ".join(("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", *of_servers, "or a Collector's send_batch_max_size"))
    return Refusal("too_large", f"the batch is over the limit of {limit}; lower {settings}")
