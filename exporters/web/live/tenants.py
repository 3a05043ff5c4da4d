"""Who has sent the load in the last few minutes, and what they got."""

from collections import Counter

from msgspec import Struct

from collector.data.replies import FINISH_LABELS, REPLY_CHECKS, checks_of, finish_label
from collector.data.request import SERVER_FAILURES, UNKNOWN_ROUTE, Request
from exporters.prometheus.users import NO_TENANT, OTHER_TENANTS
from exporters.web.live.timeline import mean

_PERIODS = 2
_MOST_ROWS = 64
_COLUMN_OF_OUTCOME = {
    **dict.fromkeys(SERVER_FAILURES, "failed"),
    "overloaded": "refused",
    "invalid": "refused",
    "unauthorized": "refused",
    "cancelled": "hung_up",
}


class TenantRow(Struct, kw_only=True):
    tenant: str
    route: str
    requests: int
    failed: int | None  # These three need the tap, because spans show few of them.
    refused: int | None
    hung_up: int | None
    ttft_seconds: float | None  # These four are means.
    duration_seconds: float | None
    input_tokens: float | None
    output_tokens: float | None


class RepliesRow(Struct):
    route: str
    finishes: dict[str, int]
    checks: dict[str, tuple[int, int]]  # Each has how many had the fault, and how many were checked for it.


class RecentTenants:
    """This covers the present period and the one before it. One thread adds, and any thread may read."""

    def __init__(self, period_seconds: float) -> None:
        self._period_seconds = period_seconds
        self._periods: dict[int, dict[tuple[str, str], Counter[str]]] = {}

    def add(self, request: Request, now: float) -> None:
        period, record = int(now // self._period_seconds), request.record
        if period not in self._periods:
            self._periods = {old: rows for old, rows in self._periods.items() if period - _PERIODS < old < period}
        rows = self._periods.setdefault(period, {})
        key = (request.tenant or NO_TENANT, request.route or UNKNOWN_ROUTE)
        if key not in rows and len(rows) >= _MOST_ROWS:
            _fold_smallest(rows)
        added = {"requests": 1.0, request.source: 1, _COLUMN_OF_OUTCOME.get(record.outcome, "other"): 1}
        if request.source == "tap" and record.outcome == "ok":
            added[f"finish {finish_label(record.finish_reason)}"] = 1
            for name, found in checks_of(record).items():
                added |= {name: found, f"{name}_count": 1}
        values: dict[str, float | None] = {"input": record.input_tokens, "output": record.output_tokens}
        if record.timings_trusted:
            values["ttft"] = record.ttft_seconds
            values["duration"] = record.duration_seconds if record.outcome == "ok" else None
        for name, value in values.items():
            if value is not None:
                added |= {name: value, f"{name}_count": 1}
        rows.setdefault(key, Counter()).update(added)

    def since(self, now: float) -> float:
        return (now // self._period_seconds - _PERIODS + 1) * self._period_seconds

    def _totals(self, now: float) -> dict[tuple[str, str], Counter[str]]:
        totals: dict[tuple[str, str], Counter[str]] = {}
        for period, rows in self._periods.copy().items():
            if period * self._period_seconds >= self.since(now):
                for key, sums in rows.copy().items():
                    totals.setdefault(key, Counter()).update(dict(sums))
        return totals

    def rows(self, now: float) -> list[TenantRow]:
        """The busiest come first."""
        found = [_row(tenant, route, dict(sums)) for (tenant, route), sums in self._totals(now).items()]
        return sorted(found, key=lambda row: -row.requests)

    def replies(self, now: float) -> list[RepliesRow]:
        """Return a row for each route on which the tap has seen a success."""
        by_route: dict[str, Counter[str]] = {}
        for (_, route), sums in self._totals(now).items():
            by_route.setdefault(route, Counter()).update(sums)
        rows = []
        for route, sums in sorted(by_route.items()):
            finishes = {label: count for label in FINISH_LABELS if (count := sums[f"finish {label}"])}
            checks = {name: (sums[name], count) for name in REPLY_CHECKS if (count := sums[f"{name}_count"])}
            rows += [RepliesRow(route, finishes, checks)] if finishes else []
        return rows


def _fold_smallest(rows: dict[tuple[str, str], Counter[str]]) -> None:
    """Make room at the cost of the row with the fewest requests, so that a tenant that comes late can be seen."""
    named = [key for key in rows if key[0] != OTHER_TENANTS]
    smallest = min(named, key=lambda key: rows[key]["requests"])
    rows.setdefault((OTHER_TENANTS, smallest[1]), Counter()).update(rows.pop(smallest))


def _row(tenant: str, route: str, sums: dict[str, float]) -> TenantRow:
    def tapped(name: str) -> int | None:
        return round(sums.get(name, 0)) if "tap" in sums else None

    return TenantRow(
        tenant=tenant,
        route=route,
        requests=round(sums.get("requests", 0)),
        failed=tapped("failed"),
        refused=tapped("refused"),
        hung_up=tapped("hung_up"),
        ttft_seconds=mean(sums, "ttft", "ttft_count"),
        duration_seconds=mean(sums, "duration", "duration_count"),
        input_tokens=mean(sums, "input", "input_count"),
        output_tokens=mean(sums, "output", "output_count"),
    )
