"""What the replicas cost in a period: the time in which they were idle, and the rest by the work that users caused."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from collector.history.batch import Row
from collector.history.past import Past, Period, of_targets
from collector.history.tables import SERVER, TRAFFIC
from collector.history.usage import Usage


class Bill(NamedTuple):
    shares: dict[Row, float]  # A key is a tenant, followed by the values of `by`.
    idle: float
    replica_hours: float

    @property
    def total(self) -> float:
        return self.idle + sum(self.shares.values())


def bill(
    past: Past, period: Period, targets: Sequence[str], by: Sequence[str], hourly_cost: float | None = None
) -> Bill | None:
    """`hourly_cost` replaces the one that the sidecar had. Without either, nothing is known."""
    where = of_targets(targets)
    work_by_target: defaultdict[str, dict[Row, float]] = defaultdict(dict)
    for (target, *key), values in past.totals(
        TRAFFIC, period, where.also("source != 'probe'"), ["target", "tenant", *by], ["work"]
    ).items():
        work_by_target[target][tuple(key)] = values.get("work", 0)

    shares: defaultdict[Row, float] = defaultdict(float)
    idle = hours = 0.0
    for (target,), values in past.totals(
        SERVER, period, where, ["target"], ["watched", "busy", "priced", "cost"]
    ).items():
        watched = values.get("watched", 0)
        seconds = watched if hourly_cost else values.get("priced", 0)
        if not seconds:
            continue
        cost = hourly_cost * seconds / 3600 if hourly_cost else values["cost"]
        work = work_by_target[target]
        all_work = sum(work.values())
        busy_cost = cost * min(values.get("busy", 0) / watched, 1) if all_work else 0
        for row, amount in work.items():
            shares[row] += busy_cost * amount / all_work if amount else 0
        idle += cost - busy_cost
        hours += seconds / 3600
    return Bill(dict(shares), idle, hours) if hours else None


def with_costs(rows: list[Usage], found: Bill | None, by: str) -> list[Usage]:
    """The rows and the bill are both split by tenant, and by this one other field."""
    shares = found.shares if found else {}
    return [structs.replace(row, cost=shares.get((row.tenant, getattr(row, by) or ""))) for row in rows]
