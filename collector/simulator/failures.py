"""The ways a request ends without an answer."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Failure:
    """`kind` is TGI's `error_type`, and the outcome in the timings log."""

    kind: str
    status: int = 0
    message: str = ""


OVERLOADED = Failure("overloaded", 429, "Model is overloaded")
GENERATION = Failure("generation", 424, "Request failed during generation: Server error: simulated shard failure")
# Nobody hears of these two: the connection is gone.
DROPPED = Failure("dropped")
CUT = Failure("cut")


def invalid(reason: str) -> Failure:
    return Failure("validation", 422, f"Input validation error: {reason}")
