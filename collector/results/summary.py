"""These records are `summary.json`. In every field, None means unknown."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from collector.data.status import Identity
from collector.data.task import Task
from collector.data.traffic import Traffic

StepVerdict = Literal["met", "missed", "inconclusive"]
RunVerdict = Literal["passed", "failed", "inconclusive"]
DoubtKind = Literal[
    "partial",
    "changed",
    "unreachable",
    "outage",
    "empty",
    "stray_failures",
    "cap",
    "unsent",
    "few_requests",
    "conversations",
    "client_limited",
    "short",
    "rising",
    "cold",
    "noise",
    "unknown",
]


class Stat(Struct, frozen=True):
    mean: float
    p50: float | None = None
    p90: float | None = None
    p99: float | None = None
    max: float | None = None
    count: int = 0


class Counts(Struct, frozen=True):
    ok: int
    failed: int
    cancelled: int


class FailureCount(Struct):
    count: int
    example: str


class CheckCount(Struct):
    found: int = 0
    checked: int = 0


class ObjectiveResult(Struct, frozen=True):
    rule: str
    value: float | None
    unit: str
    met: bool
    few_samples: bool
    judged: bool = True  # This is false if the value was within the limit only until the server stopped answering.


class TurnSummary(Struct, frozen=True):
    turn: int
    request_duration_seconds: Stat | None
    ttft_seconds: Stat | None
    mean_input_tokens: float | None
    cache_hit_ratio: float | None


class StepSummary(Struct, frozen=True, kw_only=True):
    step: int
    concurrency: int | None
    rate: float | None
    partial: bool
    requests: Counts
    errors: dict[str, FailureCount]
    elapsed_seconds: float
    request_duration_seconds: Stat | None
    ttft_seconds: Stat | None
    tpot_seconds: Stat | None
    chunk_gap_seconds: Stat | None
    schedule_lag_seconds: Stat | None
    duration_from_due_seconds: Stat | None
    ttft_from_due_seconds: Stat | None
    phases: dict[str, Stat] | None
    phase_source: str | None
    lined_up_duration_seconds: Stat | None
    inconsistencies: dict[str, int]
    no_tpot_reasons: dict[str, int]
    input_tokens: int | None
    output_tokens: int | None
    asked_input_tokens: int | None
    asked_output_tokens: int | None
    cache_hit_ratio: float | None
    requests_per_second: float | None
    input_tokens_per_second: float | None
    output_tokens_per_second: float | None
    request_tokens_per_second: Stat | None
    below_threshold: int | None
    slos: list[ObjectiveResult]
    goodput_per_second: float | None
    turns: list[TurnSummary]
    reconnects: int
    client_lag_seconds: float | None
    client_stall_seconds: float | None
    client_limited: bool
    client_limited_by: str | None
    speed: float | None = None
    confirming: bool = False
    unsent: int = 0
    empty_replies: int = 0
    finish_reasons: dict[str, int] = {}
    reply_checks: dict[str, CheckCount] = {}  # A check that applied to no reply is left out.
    verdict: StepVerdict = "inconclusive"
    doubt: DoubtKind | None = None
    reason: str | None = None  # This explains a miss or a doubt.
    backlog_grows: bool = False
    needs_more_load: bool = False  # The only objectives that were missed are ones that more load cures.
    silent_seconds: float | None = None  # The step ended in a hang: for this long requests waited, and none succeeded.
    gpus: int | None = None
    gpu_utilization_ratio: float | None = None
    gpu_watts: float | None = None
    gpu_lowest_clock_mhz: float | None = None
    gpu_highest_celsius: float | None = None
    gpu_joules_per_output_token: float | None = None
    gpu_note: str | None = None  # This says why one of the GPUs' figures is unknown.
    scale: float | None = None
    cost_per_million_output_tokens: float | None = None
    # These are set only for embeddings and reranking.
    task: Task | None = None
    inputs_per_second: float | None = None
    cost_per_million_input_tokens: float | None = None

    @property
    def level(self) -> float | None:
        """This is the concurrency, the rate, or a trace's speed or scale. A trace at its own pace has none."""
        return self.concurrency or self.rate or self.speed or self.scale

    @property
    def replays_trace(self) -> bool:
        return not (self.concurrency or self.rate)

    @property
    def load(self) -> str:
        """This is the level in words, such as "concurrency 4"."""
        return describe_load(self.concurrency, self.rate, self.speed, self.scale)


class Replicas(Struct, frozen=True, kw_only=True):
    """These are the replicas that a multiple of today's traffic needs."""

    growth: float
    count: int
    fewest: int
    most: int | None
    with_spare: int
    hourly_cost: float | None  # This includes the spare.


class Plan(Struct, frozen=True, kw_only=True):
    peaks_carried: float  # One replica carries this many times today's peak. The next two are the ends of its range.
    fewest_peaks: float | None
    most_peaks: float | None
    step: int  # This step measured `peaks_carried`.
    replicas: list[Replicas]
    cost_at_capacity: float | None  # Both are for a million output tokens.
    cost_at_recorded_use: float | None
    traffic: Traffic
    assumptions: list[str]


class Summary(Struct, frozen=True, kw_only=True):
    format: int
    partial: bool
    stopped_by: str | None
    verdict: RunVerdict
    conclusion: str
    capacity: float | None  # This is the result of a search.
    first_missed: float | None  # This is the lowest level at which a search found the objectives clearly missed.
    unconfirmed_capacity: float | None = None  # A search that ran out of time saw this level pass.
    plan: Plan | None = None
    notes: list[str]
    steps: list[StepSummary]
    started_at: float
    server: Identity
    config: dict[str, Any]
    versions: dict[str, str]
    host: dict[str, str | int | None]


def describe_load(concurrency: int | None, rate: float | None, speed: float | None, scale: float | None) -> str:
    if concurrency:
        return f"concurrency {concurrency}"
    if rate:
        return f"{rate:g} requests/s"
    if scale:
        return f"{scale:g} times the peak's traffic"
    return "the trace's own pace" if speed in (None, 1) else f"{speed:g} times the trace's pace"


def cost_of_a_million(hourly_cost: float | None, tokens_per_second: float | None) -> float | None:
    return hourly_cost / 3600 / tokens_per_second * 1e6 if hourly_cost and tokens_per_second else None


def by_level(steps: Iterable[StepSummary]) -> list[StepSummary]:
    return sorted(steps, key=lambda step: step.level or 0)


def enough_samples(statistic: str, count: int) -> bool:
    """A percentile means little unless at least one sample lies beyond it."""
    if not statistic.startswith("p"):
        return True
    percent = float(statistic[1:])
    return count >= 5 and count * min(percent, 100 - percent) >= 99.999
