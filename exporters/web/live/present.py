"""What the web UI shows of the present. It comes from memory, and is no interface for other programs."""

from collections.abc import Iterable
from typing import Any

from collector.data.status import TargetStatus
from collector.data.verdict import LEVELS, NOT_JUDGED
from collector.history.incidents import Incidents
from exporters.web.live.verdict import shown_verdict

Document = dict[str, Any]


def fleet_document(statuses: Iterable[TargetStatus]) -> list[Document]:
    """List the targets, the worst first."""
    rows = []
    for status in statuses:
        verdict = shown_verdict(status)
        rows.append(
            {
                "name": status.name,
                "labels": dict(status.labels),
                "server": status.identity.description if status.identity else None,
                "level": verdict.level,
                "headline": verdict.headline,
                "evidence": verdict.evidence[0],
                "since": verdict.since,
                "recovering_since": verdict.recovering_since,
                "learning_seconds_left": (status.verdict or NOT_JUDGED).readings.learning_seconds_left,
            }
        )
    return sorted(rows, key=lambda row: (LEVELS.index(str(row["level"])), row["name"]))


def target_document(status: TargetStatus, incidents: Incidents) -> Document:
    conditions, verdict = (status.verdict or NOT_JUDGED).conditions, shown_verdict(status)
    return {
        "name": status.name,
        "url": status.url,
        "labels": dict(status.labels),
        "server": status.identity.description if status.identity else None,
        "verdict": verdict,
        "incident": incidents.open_id(status.name, verdict.condition or ""),
        "checks": [{"name": name, "level": each.level, "summary": each.summary} for name, each in conditions.items()],
        "advice": status.advice,
        "gpu": status.gpu,
        "objectives": status.objectives,
    }
