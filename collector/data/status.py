"""The state of a watched target, as the exporters see it."""

from msgspec import Struct

from collector.data.gpu import GpuStatus
from collector.data.snapshot import ServerView
from collector.data.task import Task
from collector.data.verdict import Verdict

OBJECTIVE_SOURCES = ("users", "server", "probes")  # The best comes first.


class Identity(Struct, frozen=True):
    """What a target was found to be. `server` is the name of its kind, and `title` is that name for people."""

    server: str
    title: str
    model: str | None
    version: str | None
    batch_limit: int | None = None  # The user or the server has said that it runs so many requests at once.
    group: str | None = None  # Targets of one group and one model are compared with one another.
    task: Task = "generation"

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


class TapStatus(Struct, frozen=True):
    address: str
    open_requests: int
    unmeasured: int
    restarts: int
    turned_away: int = 0  # These requests got a 503, because the tap could not open a connection.


class SpansStatus(Struct, frozen=True):
    address: str
    refusals: dict[str, int]  # This counts refused exports by reason.
    results: dict[str, int] = {}  # This counts requests by what came of joining them to spans.
    coverage: float | None = None  # This is the share of the server's requests that the spans or the tap have shown.
    unknown: dict[str, int] = {}  # This counts the spans that were not understood, by kind.


class ServiceStanding(Struct, frozen=True):
    """How an objective has fared in the last minutes, over all the replicas of a service."""

    name: str
    level: str
    summary: str
    missed_by: tuple[str, ...] = ()  # These few have the most misses of the replicas that are over the budget.


class ObjectiveStatus(Struct, frozen=True, kw_only=True):
    rule: str
    target_ratio: float
    source: str | None  # This is None until some source has had an event.
    limit: float  # For the server's histograms, this is the bucket bound that stands in for the rule's limit.
    good: dict[str, float]  # These two count events by source.
    events: dict[str, float]
    level: str = "unknown"  # These two are about the last minutes, where the counts are since the start.
    summary: str = "Nothing has been counted yet."
    service: ServiceStanding | None = None  # Only a replica has this. The other fields are about it alone.


class HistoryStatus(Struct, frozen=True, kw_only=True):
    folder: str | None  # This is None if the user wants nothing on the disk.
    problem: str | None  # This says why history is not reaching the folder.
    size_bytes: int
    lost_rows: int


class ReceiverStatus(Struct, frozen=True, kw_only=True):
    """One destination of `--notify`. Its name is made from its kind and its place in the list, and is no secret."""

    name: str
    sent: int = 0
    failed: int = 0  # This counts attempts.
    dropped: int = 0
    waiting: int = 0
    problem: str | None = None  # This says why the last attempt failed.


class ExportStatus(Struct, frozen=True):
    """What has become of the tapped requests under `--otlp-endpoint`."""

    address: str  # This has no path.
    results: dict[str, int]
    problem: str | None = None  # This says why the latest were dropped.


class TargetStatus(Struct, frozen=True, kw_only=True):
    name: str
    url: str | None = None  # This has no credentials and no query.
    labels: tuple[tuple[str, str], ...] = ()  # These are the user's own, sorted by name.
    started_at: float
    identity: Identity | None  # This is None until the server has answered.
    server: ServerView | None  # This is None where no metrics endpoint is expected.
    probes: tuple[ProbeStatus, ...] = ()
    step: StepStatus | None = None
    loop_lag: float | None = None
    verdict: Verdict | None = None  # A load test has none.
    accepted_at: float | None = None  # A person has accepted the speed that the server had at this time.
    hourly_cost: float | None = None
    tap: TapStatus | None = None
    spans: SpansStatus | None = None
    gpu: GpuStatus | None = None  # This is None where no GPU exporter was named.
    objectives: tuple[ObjectiveStatus, ...] = ()
    advice: dict[str, str] = {}  # By topic, this says why something is unknown and how to get it.
