"""What `tokenpulse probe` found out about one target."""

from msgspec import Struct

from collector.data.record import Record
from collector.data.status import TargetStatus


class ProbedRequest(Struct, frozen=True):
    probe: str
    path: str
    record: Record


class ProbeResult(Struct, frozen=True):
    status: TargetStatus
    requests: tuple[ProbedRequest, ...]
    advice: tuple[str, ...]  # Each sentence says why something is unknown, and how to get it.
