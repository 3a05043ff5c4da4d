"""What users sent in a period and what they got: by tenant, by route, and against the objectives."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from collector.data.replies import FINISH_LABELS, REPLY_CHECKS
from collector.data.request import SERVER_FAILURES
from collector.history.batch import Row, Values, add_values
from collector.history.past import Past, Period, mean, of_targets
from collector.history.tables import OBJECTIVES, TRAFFIC

_COLUMN_OF_OUTCOME = {
    **dict.fromkeys(map(str, SERVER_FAILURES), "failed"),
    **dict.fromkeys(("overloaded", "invalid", "unauthorized"), "refused"),
    "cancelled": "hung_up",
}
_USAGE_COLUMNS = (
    *("requests", "timed", "duration", "streamed", "ttft", "longest"),
    *("with_input", "input_tokens", "cached_tokens", "with_output", "output_tokens"),
)
_REPLY_COLUMNS = (
    *(f"finish_{label}" for label in FINISH_LABELS),
    *(column for name in REPLY_CHECKS for column in (name, f"checked_{name}")),
)


class Usage(Struct, kw_only=True):
    """The requests of one tenant. An incident's aftermath stores these, so a new field needs a default."""

    tenant: str
    model: str | None = None  # These two are set if the usage was asked for by them.
    route: str | None = None
    requests: int
    failed: int | None  # These three need the tap, because spans show few of them.
    refused: int | None
    hung_up: int | None
    ttft_seconds: float | None  # These four are means.
    duration_seconds: float | None
    mean_input_tokens: float | None
    mean_output_tokens: float | None
    longest_seconds: float | None
    input_tokens: int | None  # These three add up the requests that had a count.
    cached_tokens: int | None
    output_tokens: int | None
    uncounted: int  # So many successes lacked a count of their input or of their output.
    cost: float | None = None

    @property
    def unserved(self) -> int:
        return (self.failed or 0) + (self.refused or 0) + (self.hung_up or 0)


class Replies(Struct):
    route: str
    finishes: dict[str, int]
    checks: dict[str, tuple[int, int]]  # Each has how many had the fault, and how many were checked for it.


class Attainment(Struct, kw_only=True):
    """How one objective fared, for all requests or for those of one tenant or one replica."""

    rule: str
    target_ratio: float
    source: str
    tenant: str | None
    replica: str | None = None
    good: float
    events: float

    @property
    def whose(self) -> str | None:
        return f"the replica {self.replica}" if self.replica else self.tenant

    @property
    def is_met(self) -> bool:
        return round(self.good / self.events, 12) >= self.target_ratio


def usage(past: Past, period: Period, targets: Sequence[str] | None, by: Sequence[str] = ()) -> list[Usage]:
    """Return a row for each tenant, the busiest first. `by` may split it by `model` and `route`."""
    names = ("tenant", *by)
    where = of_targets(targets).also("source != 'probe'")
    totals: dict[Row, Values] = {}
    for (*key, source, outcome), values in past.totals(
        TRAFFIC, period, where, [*names, "source", "outcome"], _USAGE_COLUMNS
    ).items():
        count = values["requests"]
        counted = min(values.get("with_input", 0), values.get("with_output", 0))
        more = {source: count, _COLUMN_OF_OUTCOME.get(outcome, "rest"): count}
        more["uncounted"] = count - counted if outcome == "ok" else 0
        add_values(TRAFFIC, totals.setdefault(tuple(key), {}), values | more)
    rows = [_usage_of(dict(zip(names, key, strict=True)), values) for key, values in totals.items()]
    return sorted(rows, key=lambda row: (-row.requests, row.tenant))


def _usage_of(names: dict[str, str], values: Values) -> Usage:
    def tapped(name: str) -> int | None:
        return round(values.get(name, 0)) if "tap" in values else None

    def total(name: str) -> int | None:
        return round(values[name]) if name in values else None

    return Usage(
        tenant=names["tenant"],
        model=names.get("model") or None,
        route=names.get("route"),
        requests=round(values["requests"]),
        failed=tapped("failed"),
        refused=tapped("refused"),
        hung_up=tapped("hung_up"),
        ttft_seconds=mean(values, "ttft", "streamed"),
        duration_seconds=mean(values, "duration", "timed"),
        mean_input_tokens=mean(values, "input_tokens", "with_input"),
        mean_output_tokens=mean(values, "output_tokens", "with_output"),
        longest_seconds=values.get("longest"),
        input_tokens=total("input_tokens"),
        cached_tokens=total("cached_tokens"),
        output_tokens=total("output_tokens"),
        uncounted=round(values["uncounted"]),
    )


def most_hurt_first(rows: list[Usage]) -> list[Usage]:
    return sorted(rows, key=lambda row: (-row.unserved, -row.requests))


def replies(past: Past, period: Period, targets: Sequence[str] | None) -> list[Replies]:
    """Return a row for each route on which the tap has seen a success."""
    where = of_targets(targets).also("source = 'tap' AND outcome = 'ok'")
    rows = []
    for (route,), values in sorted(past.totals(TRAFFIC, period, where, ["route"], _REPLY_COLUMNS).items()):
        counts = {name: round(value) for name, value in values.items()}
        finishes = {label: count for label in FINISH_LABELS if (count := counts.get(f"finish_{label}"))}
        checks = {name: (counts[name], count) for name in REPLY_CHECKS if (count := counts.get(f"checked_{name}"))}
        rows.append(Replies(route, finishes, checks))
    return rows


def attainments(past: Past, period: Period, targets: Sequence[str] | None) -> list[Attainment]:
    """Each objective has a row for all its events, then one for each replica that missed it, and one for each tenant.

    The worst come first. One source counts at a time, so their events add up. A row names the one that counted most.
    """
    by = ("rule", "target_ratio", "source", "tenant", "target")
    totals = past.totals(OBJECTIVES, period, of_targets(targets), by, OBJECTIVES.sums)
    rows: dict[Row, Attainment] = {}
    has_replicas = targets is not None and len(targets) > 1
    by_source: defaultdict[Row, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for (rule, ratio, source, tenant, target), values in totals.items():
        for whose, where in {(None, None), (tenant or None, None), (None, target if has_replicas else None)}:
            new = Attainment(
                rule=rule, target_ratio=ratio, source=source, tenant=whose, replica=where, good=0, events=0
            )
            row = rows.setdefault((rule, whose, where), new)
            row.good += values["good"]
            row.events += values["events"]
            counted = by_source[rule, whose, where]
            counted[source] += values["events"]
            row.source = max(counted, key=counted.__getitem__)
    shown = [row for row in rows.values() if not (row.replica and row.is_met)]
    return sorted(
        shown, key=lambda row: (row.rule, bool(row.tenant), bool(row.replica), row.good / row.events, row.whose)
    )
