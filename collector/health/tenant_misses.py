"""Find a tenant that misses an objective far more than is allowed, which the sum over all tenants can hide."""

from collector.health.recent_misses import RecentMisses

_MOST_TENANTS = 64
_TIMES_THE_BUDGET = 3  # Among many tenants, some are over the budget by chance, or by the size of their requests.
_HIGHEST_BAR = 0.75  # A loose objective must still be possible to miss.
_NEARLY_ALL = 0.9


class TenantMisses:
    """A tenant is followed from its first miss. When there is no room, the one whose last miss is oldest leaves."""

    def __init__(self, allowed_share: float) -> None:
        self._bar = max(min(_TIMES_THE_BUDGET * allowed_share, _HIGHEST_BAR), allowed_share)
        self._tenants: dict[str, RecentMisses] = {}

    def add(self, tenant: str, misses: int, events: int, minute: float, now: float) -> None:
        if misses:
            self._tenants[tenant] = self._tenants.pop(tenant, RecentMisses(self._bar, minute))
            if len(self._tenants) > _MOST_TENANTS:
                del self._tenants[next(iter(self._tenants))]
        if recent := self._tenants.get(tenant):
            recent.add(misses, events, now)

    def judge(self, all_events: float, is_missed: bool, now: float) -> str | None:
        """Name the tenant that fares worst, unless it is nearly all of a sum that `is_missed` already."""
        missing = {name: each.totals() for name, each in self._tenants.items() if each.judge(now)[0] == "warning"}
        if not missing:
            return None
        tenant = max(missing, key=lambda name: missing[name][0] / missing[name][1])
        misses, events = missing[tenant]
        if is_missed and events >= _NEARLY_ALL * all_events:
            return None
        others = f" It fares worst of {len(missing):,} tenants that miss it." if len(missing) > 1 else ""
        return f"The tenant {tenant} missed it {misses:,.0f} of {events:,.0f} times ({misses / events:.0%}).{others}"
