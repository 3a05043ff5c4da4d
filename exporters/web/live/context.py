"""Sentences that follow a verdict's own evidence: where the time has grown, and whose requests fail."""

from collections import Counter
from statistics import median

from collector.data.record import PHASES
from exporters.formatting import percent, seconds
from exporters.prometheus.users import NO_TENANT, OTHER_TENANTS
from exporters.web.live.history import RECENT_BUCKETS, TargetHistory
from exporters.web.live.timeline import BUCKETS, Row, Timeline

_PLACES = {
    "validation": "in validation",
    "queue": "in the queue",
    "inference": "in inference",
    "outside": "outside the server",
    "unexplained": "in time that the server does not account for",
}
_NOTABLE_GROWTH = 0.25  # A phase is named once it has grown by this share of an earlier request's duration.
_FEWEST_EARLIER_BUCKETS = 3


def _with_phases(timeline: Timeline, first: int, end: int) -> list[Row]:
    rows = [timeline.over(bucket, 1) for bucket in range(first, end)]
    return [row for row in rows if "lined_up" in row]


def _median_phases(rows: list[Row]) -> dict[str, float]:
    known = [phase for phase in PHASES if all(phase in row for row in rows)]
    return {phase: median(row[phase] / row["lined_up"] for row in rows) for phase in known}


def where_time_grew(history: TargetHistory, since: float | None, now: float) -> str | None:
    """Compare the phases of the latest probes, which are all alike, with those before the trouble began."""
    last = history.bucket_at(now)
    end = min(history.bucket_at(since or now), last - RECENT_BUCKETS)
    for timeline in [timeline for group, timeline in history.groups.items() if group.probe]:
        latest_rows = _with_phases(timeline, last - RECENT_BUCKETS, last + 1)[-1:]
        earlier_rows = _with_phases(timeline, max(last - BUCKETS, 0), end) if latest_rows else []
        if len(earlier_rows) < _FEWEST_EARLIER_BUCKETS:
            continue
        present, earlier = _median_phases(latest_rows), _median_phases(earlier_rows)
        growth = Counter(present) - Counter(earlier)
        for phase, added in growth.most_common(1):
            if phase in earlier and added >= _NOTABLE_GROWTH * sum(earlier.values()):
                change = f"{seconds(present[phase])} lately, and {seconds(earlier[phase])} before"
                return f"A probe's time has grown most {_PLACES[phase]}: {change}."
    return None


def whose_failures(history: TargetHistory, now: float) -> str | None:
    """Name the tenant that has most of the failures, where there are several."""
    failures: Counter[str] = Counter()
    for row in history.tenants.rows(now):
        failures[row.tenant] += row.failed or 0
    if len(failures) < 2 or not failures.total():
        return None
    [(tenant, count)] = failures.most_common(1)
    if tenant in (NO_TENANT, OTHER_TENANTS):
        return None
    return f"The tenant {tenant} had {percent(count / failures.total())} of the failures lately."
