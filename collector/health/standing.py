"""Tell how an objective has fared of late, for one target or for all the replicas of a service."""

import math
from weakref import WeakValueDictionary

from collector.data.objective import Objective
from collector.data.status import ServiceStanding
from collector.health.recent_misses import RecentMisses
from collector.health.tenant_misses import TenantMisses

_MOST_NAMED = 5
_JUDGEMENTS_IN_A_MINUTE = 60


class Standing:
    def __init__(self, objective: Objective, minute: float) -> None:
        self.allowed = round(1 - objective.good_share(), 12)
        self.recent = RecentMisses(self.allowed, minute)
        self.tenants = TenantMisses(self.allowed)

    def add(self, misses: float, events: float, tenant: str | None, now: float) -> None:
        self.recent.add(misses, events, now)
        if tenant:
            self.tenants.add(tenant, round(misses), round(events), self.recent.minute, now)

    def judge(self, now: float) -> tuple[str, str]:
        """Return a level and its evidence."""
        level, summary = self.recent.judge(now)
        about_tenant = self.tenants.judge(self.recent.totals()[1], level == "warning", now)
        return ("warning", f"{about_tenant} In all, {summary}") if about_tenant else (level, summary)


class SharedStanding:
    """The events of a replica that has left still count, as they do in Prometheus. Any thread may read `latest`."""

    def __init__(self, service: str, objective: Objective, minute: float) -> None:
        self.whole = Standing(objective, minute)
        self.replicas: WeakValueDictionary[str, RecentMisses] = WeakValueDictionary()
        self.latest = ServiceStanding(service, *self.whole.judge(0.0))
        self._judged_at = -math.inf

    def judge(self, now: float) -> None:
        """Judge at most once a second, because each of up to a thousand replicas calls this."""
        if now - self._judged_at < self.whole.recent.minute / _JUDGEMENTS_IN_A_MINUTE:
            return
        self._judged_at = now
        level, summary = self.whole.judge(now)
        over = [(name, *each.totals()) for name, each in self.replicas.items() if each.is_over_budget(now)]
        worst = sorted(over, key=lambda each: (-each[1], each[0]))[:_MOST_NAMED]
        if worst:
            named = ", ".join(f"{name} ({misses:,.0f} of {events:,.0f})" for name, misses, events in worst)
            rest = f" and {len(over) - len(worst):,} more" if len(over) > len(worst) else ""
            summary = f"{summary} Over the budget: {named}{rest}."
        self.latest = ServiceStanding(self.latest.name, level, summary, tuple(name for name, _, _ in worst))


# The key is a service's name and a rule. A standing lasts as long as some replica counts towards it.
SharedStandings = WeakValueDictionary[tuple[str, str], SharedStanding]
