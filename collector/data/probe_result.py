"""What `tokenpulse probe` found out about one target."""

from msgspec import Struct

from collector.data.record import Record
from collector.data.status import TargetStatus


class ProbedRequest(Struct, frozen=True):
    probe: str
    path: str
    record: Record
    problem: str | None = None  # This says what is wrong with a reply that succeeded.
    is_unchecked: bool = False  # The problem is only that the reply could not be judged.


class ProbeResult(Struct, frozen=True):
    status: TargetStatus
    requests: tuple[ProbedRequest, ...]
    advice: tuple[str, ...]  # Each sentence says why something is unknown, and how to get it.

    @property
    def found_a_server(self) -> bool:
        """A server that identified itself counts as found, even if all our requests to it failed."""
        return self.status.identity is not None or any(request.record.outcome == "ok" for request in self.requests)
