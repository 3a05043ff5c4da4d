"""What only a running sidecar knows of a target. It goes into the verdict, so that every output shows it."""

from collections.abc import Iterable

from collector.config.settings import Target
from collector.data.status import ObjectiveStatus
from collector.health.verdict import Concern
from collector.health.words import duration


def about_overdue_probe(open_seconds: float | None) -> list[Concern]:
    """The detector hears of a probe only when it ends, which for one that hangs is at its deadline."""
    if open_seconds is None:
        return []
    return [
        Concern("suspect", f"A probe has been open for {duration(open_seconds)}, far longer than the last one took.")
    ]


def about_objectives(objectives: Iterable[ObjectiveStatus]) -> list[Concern]:
    return [
        Concern("warning", f"{each.rule}: {each.summary}", "An objective is being missed")
        for each in objectives
        if each.level == "warning"
    ]


def about_sources(target: Target, has_probes: bool, has_metrics: bool) -> list[Concern]:
    if has_probes or has_metrics:
        return []
    evidence = "No probe is sent, and there are no server metrics. Give --interval or --metrics-url."
    if target.tap or target.spans:
        return [Concern("partial", evidence, "Only its users' requests are watched")]
    return [Concern("unknown", evidence, "Its health is not being watched")]
