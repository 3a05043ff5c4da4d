"""What only a running sidecar knows of a target. It goes into the verdict, so that every output shows it."""

from collections.abc import Iterable

from collector.config.settings import Target
from collector.data.status import ObjectiveStatus
from collector.health.verdict import Concern
from collector.health.words import duration

_MISSED = "An objective is being missed"


def about_overdue_probe(open_seconds: float | None) -> list[Concern]:
    """The detector hears of a probe only when it ends, which for one that hangs is at its deadline."""
    if open_seconds is None:
        return []
    evidence = f"A probe has been open for {duration(open_seconds)}, far longer than the last one took."
    return [Concern("suspect", evidence)]


def about_objectives(target: str, objectives: Iterable[ObjectiveStatus]) -> list[Concern]:
    return [concern for each in objectives if (concern := _about_objective(target, each))]


def _about_objective(target: str, objective: ObjectiveStatus) -> Concern | None:
    """A service's miss shows on the replicas that cause it, or on all if none of them stands out."""
    rule, service, misses = objective.rule, objective.service, objective.level == "warning"
    if service is None:
        return Concern("warning", f"{rule}: {objective.summary}", _MISSED) if misses else None
    in_all = f"across {service.name}: {service.summary}"
    if service.level == "warning" and (misses or target in service.missed_by or not service.missed_by):
        return Concern("warning", f"{rule} {in_all}", _MISSED)
    evidence = f"{rule}: {objective.summary} Counted {in_all}"
    return Concern("warning", evidence, "This replica misses an objective") if misses else None


def about_sources(target: Target, has_probes: bool, has_metrics: bool) -> list[Concern]:
    if has_probes or has_metrics:
        return []
    evidence = "No probe is sent, and there are no server metrics. Give --interval or --metrics-url."
    if target.tap or target.spans:
        return [Concern("partial", evidence, "Only its users' requests are watched")]
    return [Concern("unknown", evidence, "Its health is not being watched")]
