"""The state of a watched target, as the exporters see it."""

from msgspec import Struct

from collector.data.health import Health
from collector.data.snapshot import ServerView


class Identity(Struct, frozen=True):
    """What a target was found to be. `server` is the name of its kind, and `title` is that name for people."""

    server: str
    title: str
    model: str | None
    version: str | None

    @property
    def description(self) -> str:
        software = f"{self.title} {self.version}" if self.version else self.title
        return f"{software}, model {self.model or 'unknown'}"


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
    identity: Identity | None  # This is None until the server has answered.
    server: ServerView | None  # This is None where no metrics page is expected.
    probes: tuple[ProbeStatus, ...] = ()
    step: StepStatus | None = None
    loop_lag: float | None = None
    config_ok: bool | None = None
    health: Health | None = None  # A load test has none.
