"""These queries follow an objective's error budget as ObjectiveBurning does, without needing the rules."""

from grafana.looks import NEUTRAL
from grafana.promql import ratio, series, total
from grafana.states import State

# An objective belongs to a service, so its replicas are added up.
OBJECTIVE = "job, target, objective"
_MINUTES = {"1h": 60, "30d": 30 * 24 * 60}


def of_services(expr: str) -> str:
    """A fleet's name becomes the `target`. Until they are added up, its replicas are kept apart by another label."""
    apart = f'label_replace({expr}, "watched_replica", "$1", "target", "(.+)")'
    return f'label_replace({apart}, "target", "$1", "watched_fleet", "(.+)")'


_TARGET_RATIO = of_services(series("objective_target_ratio"))
BUDGET = f"(1 - max by ({OBJECTIVE}) ({_TARGET_RATIO}))"


def _judged_by(sources: str) -> str:
    return of_services(series("objective_target_ratio", f'source=~"{sources}"'))


_SOURCES_IN_USE = f"count by ({OBJECTIVE}) (group by ({OBJECTIVE}, source) ({_TARGET_RATIO}))"
SOURCES = (
    State("Several", NEUTRAL, f"{_SOURCES_IN_USE} > 1"),
    State("Users' requests", NEUTRAL, _judged_by("users")),
    State("Server's metrics", NEUTRAL, _judged_by("server")),
    State("Probes", NEUTRAL, _judged_by("probes")),
)


def events(window: str) -> str:
    return of_services(f"increase({series('objective_events_total')}[{window}])")


def bad_share(window: str, by: str = OBJECTIVE) -> str:
    """Return the share of events that missed the objective. It is absent where there were no events."""
    good = of_services(f"increase({series('objective_good_total')}[{window}])")
    return f"clamp_min({ratio(f'{events(window)} - {good}', events(window), by)}, 0)"


def burn_rate(window: str, by: str = OBJECTIVE) -> str:
    """Return the share of bad events over the share that is allowed."""
    return f"({bad_share(window, by)} / on ({OBJECTIVE}) group_left () {BUDGET})"


def replicas_over_budget(window: str) -> str:
    """Return the burn rates above 1 of single replicas. A target that is a whole service is left out."""
    each = burn_rate(window, f"{OBJECTIVE}, watched_fleet, watched_replica")
    return f"({each} > 1 unless on (watched_fleet) vector(1))"


def watched_minutes(window: str) -> str:
    """Return for how much of a window Prometheus has data of the objective."""
    return f"clamp_max(count_over_time({BUDGET}[{window}:1m]), {_MINUTES[window]})"


def whole_burn_rate(window: str) -> str:
    """Return the burn rate of a whole window, in which time that was not watched counts as good.

    Over 30 days this is the share of the budget that is spent.
    """
    return f"({burn_rate(window)} * {watched_minutes(window)} / {_MINUTES[window]})"


def of_present_objectives(expr: str) -> str:
    """A long window also holds objectives that have since been removed."""
    return f"({expr} and {BUDGET})"


EVENTS_IN_30_DAYS = of_present_objectives(total(events("30d"), OBJECTIVE))
