"""What the sidecar's sources tell its sinks. Every time is on time.perf_counter's clock."""

from collections.abc import Callable

from msgspec import Struct

from collector.data.gpu import Gpu
from collector.data.probe_text import ReplyCheck
from collector.data.record import Record
from collector.data.request import Request
from collector.data.snapshot import Scrape
from collector.data.spans import TracedRequest
from collector.data.status import Identity, ProbeStatus
from collector.data.users import Holder, KindWaits
from collector.data.verdict import Release, Verdict


class ServerDetected(Struct, frozen=True):
    """A server has said what it is, for the first time or differently from before."""

    target: str
    at: float
    identity: Identity


class ScrapeFinished(Struct, frozen=True):
    target: str
    scrape: Scrape


class ProbeFinished(Struct, frozen=True):
    target: str
    at: float
    probe: str
    record: Record
    reply: ReplyCheck | None = None


class ProbeScheduled(Struct, frozen=True):
    """A probe has started, or has chosen when its next round will be."""

    target: str
    status: ProbeStatus


class UserRequestOpened(Struct, frozen=True):
    """A request has entered the tap. `parent_id` is None if no other request can have its trace id."""

    target: str
    trace_id: str | None
    parent_id: str | None


class UserRequestEnded(Struct, frozen=True):
    """A request has left the tap. It may still gain phases from its span."""

    target: str
    request: Request
    parent_id: str | None
    has_several_generations: bool  # A span times only one of them.
    is_sampled: bool = True  # This is false if its caller asked that no span be kept.


class RequestTraced(Struct, frozen=True):
    target: str
    traced: TracedRequest


class RequestSettled(Struct, frozen=True):
    """This is emitted exactly once for every probe and user's request, when its record is final."""

    target: str
    request: Request


class UsersCounted(Struct, frozen=True):
    """These users' requests have ended in the last few seconds, as one source saw them."""

    target: str
    at: float
    source: str  # This is "tap" or "spans".
    outcomes: dict[str, dict[str, int]]  # This counts them by route, and then by outcome.
    empty_replies: int | None = None  # So many of those that are `ok` had no content. Only the tap can tell.

    def total(self, outcome: str) -> int:
        """Return how many had this outcome, on all routes."""
        return sum(counts.get(outcome, 0) for counts in self.outcomes.values())


class UsersOpen(Struct, frozen=True):
    """What the tap knows of the users' requests that are being generated."""

    target: str
    at: float
    longest_context_tokens: int  # This is the largest sum of one request's prompt and its reply so far.
    holder: Holder | None = None  # This is set only where one of several tenants holds most of the work.
    kinds: tuple[KindWaits, ...] = ()  # This is empty unless some request has waited long for its first token.
    token_seconds: float | None = None  # This comes with `kinds`. It is the time of a token in recent replies.


class GpusRead(Struct, frozen=True):
    """One attempt to read a GPU exporter. It has no GPUs if it failed."""

    target: str
    at: float
    gpus: tuple[Gpu, ...]
    are_own: bool = True  # This is false if some of them may serve something else.


class VerdictReached(Struct, frozen=True):
    """The detector has judged a target again, which it does at most twice a second."""

    target: str
    verdict: Verdict
    labels: tuple[tuple[str, str], ...] = ()  # These are the user's own.
    releases: tuple[Release, ...] = ()  # These are the last few, so most have been told before.


class ObjectiveCount(Struct, frozen=True, gc=False):
    """So many events were counted for an objective, and so many of them were good."""

    rule: str
    target_ratio: float
    source: str
    tenant: str | None
    good: float
    events: float


class ObjectivesCounted(Struct, frozen=True):
    """These events have been counted in the last few seconds."""

    target: str
    counts: tuple[ObjectiveCount, ...]


# The detector reads these, and a recording holds them.
Recorded = ServerDetected | ScrapeFinished | ProbeFinished | GpusRead | UsersCounted | UsersOpen
Observation = (
    Recorded
    | ProbeScheduled
    | UserRequestOpened
    | UserRequestEnded
    | RequestTraced
    | RequestSettled
    | VerdictReached
    | ObjectivesCounted
)
Sink = Callable[[Observation], None]


def time_of(observation: Recorded) -> float:
    return observation.scrape.at if isinstance(observation, ScrapeFinished) else observation.at
