"""The state of a watched target, as the exporters see it."""

from msgspec import Struct

from collector.data.record import Record
from collector.data.snapshot import ServerView


class Identity(Struct, frozen=True):
    server: str
    title: str
    model: str | None
    version: str | None

    @property
    def description(self) -> str:
        return f"{self.title} {self.version or ''}".strip() + f", model {self.model or 'unknown'}"


class ProbeStatus(Struct, frozen=True):
    name: str
    interval: float
    backoff: float


class StepStatus(Struct, frozen=True):
    """The step that a load test is in."""

    index: int
    concurrency: int | None
    rate: float | None
    in_flight: int


class TargetStatus(Struct, frozen=True, kw_only=True):
    name: str
    started_at: float
    identity: Identity | None  # None until the server has answered
    server: ServerView | None  # None where no metrics page is expected
    probes: tuple[ProbeStatus, ...] = ()
    step: StepStatus | None = None
    loop_lag: float | None = None
    config_ok: bool | None = None


class Probed(Struct, frozen=True):
    probe: str
    path: str
    record: Record


class ProbeResult(Struct, frozen=True):
    """The result of `tokenpulse probe` for one target."""

    status: TargetStatus
    probed: tuple[Probed, ...]
    advice: tuple[str, ...]
