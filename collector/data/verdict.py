"""The verdict on one target, which every output shows as it is. `collector.health` reaches it."""

from msgspec import Struct

from collector.data.task import Task

# The worst comes first. `fault`: a condition pages. `warning`: one warns, or an objective is being missed.
# `suspect`: something looks wrong, but is not confirmed. `unknown`: nothing has been observed recently.
# `partial`: the server answers, but its speed cannot be judged or its metrics cannot be read. `ok`: none of these.
LEVELS = ("fault", "warning", "suspect", "unknown", "partial", "ok")
LEVEL_NUMBERS = {level: number for number, level in enumerate(reversed(LEVELS))}  # The metrics have these values.


class Condition(Struct, frozen=True, kw_only=True):
    holds: bool | None  # This is None while the condition cannot be judged.
    level: str
    headline: str  # These few words say what it means that the condition holds.
    summary: str  # This is the evidence, or the reason why there is none.
    # The rest is set only while the condition holds.
    since: float | None = None  # This is when the fault began, which is before the condition opened.
    confirmed: bool | None = None  # This is false while it stands without fresh evidence, as after a restart.
    recovering_since: float | None = None  # Nothing wrong has been seen since. If that lasts, the fault ended then.
    severity: str | None = None  # This is "page" or "warning".
    alert: str | None = None  # The runbook has a section of this name. A server that may be loading raises none.
    cause: str | None = None
    cause_title: str | None = None  # This is the cause in a few words.
    cause_evidence: str | None = None  # The summary ends with this. Without a cause, it says what was ruled out.
    advice: str | None = None  # This is what to do about the cause.
    first_step: str | None = None  # This is what to do where no cause is named.


class Readings(Struct, frozen=True, kw_only=True):
    """The numbers behind the conditions. Speeds are those of one stream, in tokens a second. None means unknown."""

    speed: float | None = None
    expected_speed: float | None = None
    speed_ratio: float | None = None
    lowest_speed_ratio: float | None = None  # This is known only while `slow` holds, and covers that incident.
    unloaded_speed: float | None = None
    peer_speed_ratio: float | None = None  # This is the speed as a share of the other replicas' at a like load.
    learning_seconds_left: float | None = None  # This is known only while the usual speed is being learned.
    first_token_seconds: float | None = None
    expected_first_token_seconds: float | None = None
    queue_seconds: float | None = None
    outside_seconds: float | None = None
    prompt_tokens: float | None = None  # This is the mean size of recent prompts.
    load_ratio: float | None = None  # This is the present load as a share of what the server can carry.
    user_failure_ratio: float | None = None
    user_failure_outcome: str | None = None
    probe_failure_ratio: float | None = None  # This is known only while a probe has failed three times of late.
    probe_failure_outcome: str | None = None


class Serving(Struct, frozen=True):
    """What /-/serving tells a balancer and a liveness probe."""

    fault: str | None = None  # This is `stalled` or `wrong_output`, while it pages.
    objection: str | None = None  # This says why the server should not be restarted for it.
    is_own: bool = False  # The fault is this server's, so another may do better with its requests.


class Verdict(Struct, frozen=True, kw_only=True):
    level: str
    # The status is the first condition that holds. Without one it is "ok", or "unknown" if nothing is being observed.
    status: str
    headline: str
    evidence: tuple[str, ...]
    conditions: dict[str, Condition]  # Those that page come first, then those that warn, and then the rest.
    readings: Readings
    starting: bool  # The server has never answered this sidecar, and fails only as one that loads its model does.
    lead: str | None = None  # The headline is this condition's. It is None if no condition that holds gives it.
    symptom_evidence: dict[str, str] = {}  # For each condition that holds, this is its summary without the cause.
    serving: Serving = Serving()
    task: Task = "generation"  # The speeds of an encoder are in input tokens a second.


# This stands in where there is no verdict: before the first one, in a load test, and while the detector fails.
NOT_JUDGED = Verdict(
    level="unknown",
    status="unknown",
    headline="Its health has not been judged",
    evidence=("There is no verdict in a load test, in a sidecar's first moments, or while its own log shows a fault.",),
    conditions={},
    readings=Readings(),
    starting=False,
)


class Release(Struct, frozen=True):
    """The server restarted, or began to run another version or other settings."""

    at: float
    what: str


class Change(Struct, frozen=True):
    """A condition has opened, closed, or taken another severity."""

    condition: str
    severity: str | None  # This is None once it has closed.
    was: str | None  # This is the severity that it had before.
    at: float
    summary: str

    @property
    def opened(self) -> bool:
        return self.was is None

    @property
    def closed(self) -> bool:
        return self.severity is None
