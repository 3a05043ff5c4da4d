"""What the sidecar and the relay tell each other. Times are on time.perf_counter's clock, which they share."""

from typing import Literal

from msgspec import Struct

from collector.protocols.asks import Asks
from collector.sources.channel import Stop

Ending = Literal[
    "complete",  # The reply's last byte was passed on.
    "hang_up",  # The user left before that.
    "cut",  # The server left in the middle of its reply.
    "unreachable",  # The server gave no reply, so the user got our 502 or the same close.
    "after_last",  # The request was sent behind one whose reply said that the connection would close.
    "turned_away",  # The relay lacked the means to connect, so the user got our 503.
    "unfinished",  # The server left without a reply while the user was still sending.
    "refused",  # The request's head was too large, so the user got our 431.
    "unreadable",  # The bytes go on being passed, but they are not being followed any more.
    "stopped",  # The relay could wait no longer for the reply to end.
    "lost",  # The relay has died, so the sidecar says this in its place.
]


class RelaySettings(Struct, frozen=True, kw_only=True, tag=True):
    host: str
    port: int
    tls: bool
    ca_file: str | None
    insecure: bool
    measured_paths: str  # A POST is measured if this regular expression matches its whole path.
    tenant_header: str | None  # This is in lower case.
    adds_traceparent: bool
    sample_seconds: float = 1.0  # This is the time between two messages of the kind `Generating`.
    excerpted_paths: str = ""  # The sidecar needs only an excerpt of the replies on these paths.
    host_header: str | None = None  # This replaces the user's.


class Opened(Struct, frozen=True, array_like=True, tag=True, gc=False):
    """The head of a measured request has arrived."""

    number: int
    start: float  # This is when its first byte arrived.
    started_at: float  # This is the same moment on the wall clock.
    path: str
    tenant: str | None
    trace_id: str | None
    parent_id: str | None  # This is None where the relay made the trace id, which no other request then shares.
    is_sampled: bool = True  # This is false if the caller's `traceparent` asks that no span be kept.


class Progress(Struct, array_like=True, tag=True, gc=False):
    """This is what has happened to a request since its last message. The last one has an ending."""

    number: int
    pieces: list[bytes] = []  # These are parts of the reply's body, and `times` says when each arrived.
    times: list[float] = []
    status: int | None = None
    headers: dict[str, str] = {}
    asks_for_stream: bool = False
    ending: Ending | None = None
    ended_at: float = 0.0
    held_seconds: float = 0.0  # The server was made to wait for this long, because the user read slowly.
    cause: str | None = None  # This says why no connection was made.
    # From this time on, the next move was the server's. It is None during the upload, or if pieces were left out.
    waits_since: float | None = None
    asks: Asks | None = None
    text_bytes: int = 0


class Unmeasured(Struct, array_like=True, tag=True):
    """Requests were passed on without being followed. A connection that is not HTTP/1 counts as one."""

    count: int


class TurnedAway(Struct, array_like=True, tag=True):
    """A request on any route got our 503."""

    cause: str


class Sampled(Struct, frozen=True, array_like=True, gc=False):
    """How far an open request has come."""

    number: int
    text_bytes: int
    pieces: int
    is_flowing: bool  # More pieces have come than have been reported, at a pace that only tokens have.
    is_stream: bool
    waits_since: float | None
    asks: Asks | None


class Generating(Struct, array_like=True, tag=True):
    requests: list[Sampled]


Order = RelaySettings | Stop
Report = Opened | Progress | Unmeasured | TurnedAway | Generating
