"""What the replicas cost in a period: the time in which they were idle, and the rest by the work that users caused."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from collector.history.batch import Row
from collector.history.past import Past, Period, of_targets
from collector.history.tables import SERVER, TRAFFIC
from collector.history.usage import Usage

_NEARLY_ALL = 0.99


class Bill(NamedTuple):
    shares: dict[Row, float]  # A key is a tenant, followed by the values of `by`.
    idle: float
    replica_hours: float
    is_whole: bool  # No work was done while there was no price.

    @property
    def total(self) -> float:
        return self.idle + sum(self.shares.values())


def bill(
    past: Past, period: Period, targets: Sequence[str], by: Sequence[str], hourly_cost: float | None = None
) -> Bill | None:
    """`hourly_cost` replaces the one that the sidecar had. Without either, nothing is known."""
    where = of_targets(targets)
    time, busy, work = ("watched", "busy", "work") if hourly_cost else ("priced", "priced_busy", "priced_work")
    work_by_target: defaultdict[str, dict[Row, float]] = defaultdict(dict)
    is_whole = True
    for (target, *key), values in past.totals(
        TRAFFIC, period, where.also("source != 'probe'"), ["target", "tenant", *by], ["work", "priced_work"]
    ).items():
        is_whole &= values.get(work, 0) >= _NEARLY_ALL * values.get("work", 0)
        if work in values:
            work_by_target[target][tuple(key)] = values[work]

    shares: defaultdict[Row, float] = defaultdict(float)
    idle = hours = 0.0
    for (target,), values in past.totals(SERVER, period, where, ["target"], [time, busy, "cost"]).items():
        if not (seconds := values.get(time)):
            continue
        cost = hourly_cost * seconds / 3600 if hourly_cost else values["cost"]
        all_work = sum(work_by_target[target].values())
        busy_cost = cost * min(values.get(busy, 0) / seconds, 1) if all_work else 0
        for row, amount in work_by_target[target].items():
            shares[row] += busy_cost * amount / all_work if amount else 0
        idle += cost - busy_cost
        hours += seconds / 3600
    return Bill(dict(shares), idle, hours, is_whole) if hours else None


def with_costs(rows: list[Usage], found: Bill | None, by: str) -> list[Usage]:
    """The rows and the bill are both split by tenant, and by this one other field."""
    shares = found.shares if found else {}
    return [structs.replace(row, cost=shares.get((row.tenant, getattr(row, by) or ""))) for row in rows]
