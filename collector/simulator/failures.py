"""These are the ways in which a request ends without an answer."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TgiFailure:
    """The `kind` is TGI's `error_type`, and also the outcome in the log of true timings."""

    kind: str
    status: int = 0
    message: str = ""


OVERLOADED = TgiFailure("overloaded", 429, "Model is overloaded")
SHARD_ERROR = TgiFailure("generation", 424, "Request failed during generation: Server error: simulated shard failure")
# These two have no status or message, because the client has left (DROPPED) or a fault closes its connection (CUT).
DROPPED = TgiFailure("dropped")
CUT = TgiFailure("cut")


def invalid(reason: str) -> TgiFailure:
    """Return the failure for a request that validation refuses."""
    return TgiFailure("validation", 422, f"Input validation error: {reason}")
