"""The JSON that the live page draws. It changes with the page, and is no interface for other programs."""

import math
from collections.abc import Iterable
from typing import Any

from msgspec import structs

from collector.data.record import PHASES
from collector.data.status import TargetStatus
from collector.data.verdict import LEVELS, NOT_JUDGED
from exporters.web.live.history import Group, History, TargetHistory
from exporters.web.live.timeline import BUCKETS, Row, mean
from exporters.web.live.verdict import explained_verdict, shown_verdict

_FEWEST_BUCKETS = 30
_MODES = {"stream": "streaming", "plain": "non-streaming"}
_LINED_UP_SHARE = 0.5  # Phases stand for a group's requests only where at least this share of them has phases.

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
                "learning_seconds_left": (status.verdict or NOT_JUDGED).readings.learning_seconds_left,
            }
        )
    return sorted(rows, key=lambda row: (LEVELS.index(str(row["level"])), row["name"]))


def target_document(status: TargetStatus, history: History, seconds: float, points: int) -> Document:
    """Describe one target, with series of about `points` values over the last `seconds`, as far as there are any."""
    now, own = history.clock(), history.of(status.name)
    conditions = (status.verdict or NOT_JUDGED).conditions
    return {
        "name": status.name,
        "labels": dict(status.labels),
        "server": status.identity.description if status.identity else None,
        "verdict": explained_verdict(status, own, now),
        "checks": [{"name": name, "level": each.level, "summary": each.summary} for name, each in conditions.items()],
        "advice": status.advice,
        "gpu": status.gpu,
        "objectives": status.objectives,
        "incidents": [structs.asdict(incident) for incident in own.incidents.copy()],
        "tenants": own.tenants.rows(now),
        "replies": own.tenants.replies(now),
        "tenants_since": max(own.tenants.since(now), own.origin),
        **_series(own, now, seconds, points),
    }


def _series(history: TargetHistory, now: float, seconds: float, points: int) -> Document:
    last = history.bucket_at(now)
    buckets = min(math.ceil(seconds / history.bucket_seconds), max(last + 1, _FEWEST_BUCKETS), BUCKETS)
    merged = math.ceil(buckets / points)
    # Each point starts at a multiple of its length, so that it keeps its value from one refresh to the next.
    starts = range((last - buckets + merged) // merged * merged, last + 1, merged)

    server = [history.server.over(start, merged) for start in starts]
    groups = []
    for group, timeline in history.groups.items():
        rows = [timeline.over(start, merged) for start in starts]
        if any(rows):
            groups.append(_group(group, rows))
    return {
        "start": history.origin + starts[0] * history.bucket_seconds,
        "step": merged * history.bucket_seconds,
        "points": len(starts),
        "watched_since": history.origin,
        "totals": _columns(server, ("speed", "expected_speed", "running", "waiting", "finished", "failed")),
        "groups": groups,
    }


def _columns(rows: list[Row], names: Iterable[str]) -> dict[str, list[float | None]]:
    return {name: [_short(row.get(name)) for row in rows] for name in names}


def _short(value: float | None) -> float | None:
    return None if value is None else round(value, 5)


def _title(group: Group) -> str:
    who = {"tap": "Users", "spans": "Users, timed by the server"}.get(group.source, "Probes")
    if group.probe not in (None, "default"):
        who = f"Probe {group.probe}"
    return f"{who}, {_MODES[group.mode]}" if group.mode in _MODES else who


def _stack(row: Row) -> dict[str, float | None]:
    """The latency and the phases of a point are means over the same requests, so the phases add up to the latency."""
    if row.get("lined_up", 0) >= _LINED_UP_SHARE * row.get("timed", math.inf):
        phases = {phase: mean(row, phase, "lined_up") for phase in PHASES}
        return {"latency": mean(row, "lined_up_duration", "lined_up"), "requests": row["lined_up"], **phases}
    latency = mean(row, "duration", "timed")
    return {"latency": latency, "requests": row.get("timed"), "unsplit": latency}


def _group(group: Group, rows: list[Row]) -> Document:
    stacks = [_stack(row) for row in rows]
    return {
        "title": _title(group),
        "source": group.source,
        "mode": group.mode,
        **{name: [_short(stack.get(name)) for stack in stacks] for name in ("latency", "requests", "unsplit", *PHASES)},
        **_columns(rows, ("finished", "failed", "hung_up", "streamed", "ttft", "longest_ttft")),
    }
