"""Sentences that follow a verdict's own evidence: where the time has grown, and whose requests fail."""

from collections import Counter, defaultdict
from statistics import median

from collector.data.record import PHASES
from collector.data.request import NO_TENANT, OTHER_TENANTS
from collector.history.batch import Row, Values
from collector.history.past import Buckets, Past, Period, floor, of_targets
from collector.history.tables import TRAFFIC
from collector.history.usage import usage
from exporters.formatting import percent, seconds
from exporters.web.live.verdict import ShownVerdict

RECENT_BUCKETS = 6
_EARLIER_BUCKETS = 180
_EXPLAINED_BY_PHASES = ("slow", "first_token_slow", "overloaded")
_PLACES = {
    "validation": "in validation",
    "queue": "in the queue",
    "inference": "in inference",
    "outside": "outside the server",
    "unexplained": "in time that the server does not account for",
}
_NOTABLE_GROWTH = 0.25  # A phase is named once it has grown by this share of an earlier request's duration.
_FEWEST_EARLIER_BUCKETS = 3


def context_of(verdict: ShownVerdict, past: Past, target: str, now: float) -> str | None:
    if verdict.condition in _EXPLAINED_BY_PHASES:
        return _where_time_grew(past, target, verdict.since or now, now)
    return _whose_failures(past, target, now) if verdict.condition == "errors" else None


def _probes_with_phases(past: Past, target: str, start: int, end: int) -> dict[Row, list[Values]]:
    """Return the buckets of each probe and mode, the oldest first."""
    where = of_targets([target]).also("source = 'probe' AND lined_up")
    found = past.grouped(
        TRAFFIC, Buckets(past.steps[0], start, end), where, ["probe", "mode", "at"], ["lined_up", *PHASES]
    )
    rows = defaultdict(list)
    for key in sorted(found):
        rows[key[:2]].append(found[key])
    return rows


def _median_phases(rows: list[Values]) -> dict[str, float]:
    known = [phase for phase in PHASES if all(phase in row for row in rows)]
    return {phase: median(row[phase] / row["lined_up"] for row in rows) for phase in known}


def _where_time_grew(past: Past, target: str, since: float, now: float) -> str | None:
    """Compare the phases of the latest probes, which are all alike, with those before the trouble began."""
    step = past.steps[0]
    recent = floor(now, step) - RECENT_BUCKETS * step
    end = min(floor(since, step), recent)
    before = _probes_with_phases(past, target, end - _EARLIER_BUCKETS * step, end)
    for probe, rows in _probes_with_phases(past, target, recent, floor(now, step) + step).items():
        if len(before[probe]) < _FEWEST_EARLIER_BUCKETS:
            continue
        present, earlier = _median_phases(rows[-1:]), _median_phases(before[probe])
        growth = Counter(present) - Counter(earlier)
        for phase, added in growth.most_common(1):
            if phase in earlier and added >= _NOTABLE_GROWTH * sum(earlier.values()):
                change = f"{seconds(present[phase])} lately, and {seconds(earlier[phase])} before"
                return f"A probe's time has grown most {_PLACES[phase]}: {change}."
    return None


def lately(past: Past, now: float) -> Period:
    return Period(now - 2 * RECENT_BUCKETS * past.steps[0], now + past.steps[0])


def _whose_failures(past: Past, target: str, now: float) -> str | None:
    """Name the tenant that has most of the failures, where there are several."""
    failures = Counter({row.tenant: row.failed or 0 for row in usage(past, lately(past, now), [target])})
    if len(failures) < 2 or not failures.total():
        return None
    [(tenant, count)] = failures.most_common(1)
    if tenant in (NO_TENANT, OTHER_TENANTS):
        return None
    return f"The tenant {tenant} had {percent(count / failures.total())} of the failures lately."
