"""The detector's verdict on one target. docs/detector.md explains how it is reached. None means unknown."""

from msgspec import Struct

# These are in the order in which they explain an incident, which is also the order of their severity.
CONDITIONS = ("stalled", "errors", "slow", "first_token_slow", "overloaded", "probes_failing", "buffered")


class Condition(Struct, frozen=True):
    holds: bool | None  # This is None while the condition cannot be judged.
    summary: str  # This is the evidence, or the reason why there is none.
    since: float | None = None  # This is when the fault began, which is before the condition opened.


class Readings(Struct, frozen=True, kw_only=True):
    """The numbers behind the conditions. Speeds are those of one stream, in tokens a second."""

    speed: float | None = None
    expected_speed: float | None = None
    speed_ratio: float | None = None
    lowest_speed_ratio: float | None = None  # This is known only while `slow` holds, and covers that incident.
    unloaded_speed: float | None = None
    first_token_seconds: float | None = None
    expected_first_token_seconds: float | None = None
    queue_seconds: float | None = None
    prompt_tokens: float | None = None  # This is the mean size of recent prompts.
    load_ratio: float | None = None  # This is the present load as a share of what the server can carry.
    user_failure_ratio: float | None = None
    user_failure_outcome: str | None = None
    probe_failure_ratio: float | None = None  # This is known only while a probe has failed three times of late.
    probe_failure_outcome: str | None = None


class Health(Struct, frozen=True, kw_only=True):
    # The status is the first condition that holds. Without one it is "ok", or "unknown" if nothing is being observed.
    status: str
    conditions: dict[str, Condition]
    readings: Readings
    starting: bool  # The server has never answered this sidecar, and fails only as one that loads its model does.


class Change(Struct, frozen=True):
    """A condition has opened or closed."""

    condition: str
    opened: bool
    at: float
    summary: str
