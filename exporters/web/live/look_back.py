"""What the web UI shows of a period or of one incident. It is no interface for other programs."""

from msgspec import structs

from collector.history import costs, usage
from collector.history.aftermath import aftermath_of, felt_period, is_thinned, surroundings
from collector.history.events import alike, find_events, stored_targets
from collector.history.incidents import ENDINGS, Incident, find_incidents, lead_of, together
from collector.history.past import Past, Period, ceiling, floor
from collector.history.requests import as_entry
from exporters.series import series_of
from exporters.web.live.present import Document

_MOST_READ = 3000  # Of incidents and of events, each of which a fleet may have for every replica.
_MOST_LISTED = 100
_EARLIER_INCIDENTS = 5
_MOST_TENANTS = 200


def _listed(group: list[Incident]) -> Document:
    lead = lead_of(group)
    ends = [each.end for each in group if each.end is not None]
    shown = ("id", "target", "service", "severity", "headline", "cause_title", "recovering_since", "ending")
    return {name: getattr(lead, name) for name in shown} | {
        "start": min(each.start for each in group),
        "end": max(ends) if len(ends) == len(group) else None,
        "replicas": len(group),
    }


def _happenings(past: Past, period: Period, targets: list[str] | None) -> Document:
    """Recent incidents are listed even if the period has none."""
    groups = together(find_incidents(past, period, targets, _MOST_READ))
    before = find_incidents(past, Period(0, period.start), targets, _MOST_READ if targets is None else _MOST_LISTED)
    earlier = together(each for each in before if each.end is not None and each.end < period.start)
    events = alike(find_events(past, period, targets, _MOST_READ))
    return {
        "period": period,
        "kept_since": past.earliest(),
        "incidents": [_listed(group) for group in groups[:_MOST_LISTED]],
        "has_more": max(len(groups), len(events)) > _MOST_LISTED,
        "earlier": [_listed(group) for group in earlier[:_EARLIER_INCIDENTS]],
        "events": [{**group[0]._asdict(), "replicas": len(group)} for group in events[:_MOST_LISTED]],
    }


def _judged_with(past: Past, target: str) -> list[str]:
    """Return the targets that share this one's objectives, itself included."""
    watched = next(iter(stored_targets(past, name=target)), None)
    if watched is None or watched.judged_as == target:
        return [target]
    return [each.name for each in stored_targets(past) if each.judged_as == watched.judged_as]


def _users(past: Past, period: Period, target: str) -> Document:
    judged = _judged_with(past, target)
    attainments = usage.attainments(past, period, judged)
    bill = costs.bill(past, period, [target], by=["route"])
    tenants = costs.with_costs(usage.usage(past, period, [target], by=["route"]), bill, "route")
    return {
        "counted": past.rounded(period),
        "tenants": tenants[:_MOST_TENANTS],
        "tenant_count": len(tenants),
        "cost": bill and {"total": bill.total, "idle": bill.idle},
        "replies": usage.replies(past, period, [target]),
        "attainments": [
            structs.asdict(each) | {"is_met": each.is_met, "whose": each.whose} for each in attainments[:_MOST_TENANTS]
        ],
        "shares_objectives": len(judged) > 1,
    }


def _charts(past: Past, period: Period, target: str, points: int) -> Document:
    return {
        "watched": next(iter(stored_targets(past, name=target)), None),
        "series": series_of(past, [target], period, points),
        "rows_since": {name: past.thinned.get(name) for name in ("requests", "probes")},
        **_happenings(past, period, [target]),
    }


def period_document(past: Past, period: Period, target: str | None, points: int) -> Document:
    if target is None:
        return _happenings(past, period, None)
    whole = Period(period.start, period.end + 0.001)  # What has ended at this very moment is in the next bucket.
    return _charts(past, period, target, points) | _users(past, whole, target)


def incident_document(past: Past, incident: Incident, points: int, now: float) -> Document:
    end, step = incident.end or now, past.steps[0]
    around, felt = surroundings(incident, step, now), felt_period(incident, step, now)
    document = _charts(past, around, incident.target, points) | _users(past, felt, incident.target)
    aftermath = aftermath_of(past, incident, now)
    groups = together(find_incidents(past, Period(incident.start, end), None, _MOST_READ))
    others = next((group for group in groups if incident in group), [])
    return document | {
        "incident": structs.asdict(incident)
        | {"how_bad": incident.how_bad(), "how_it_ended": incident.ending and ENDINGS[incident.ending]},
        "replicas": [{"id": each.id, "target": each.target} for each in others if each != incident],
        "tenants": aftermath.tenants,
        "tenant_count": aftermath.tenant_count,
        "counted": Period(floor(felt.start, step), ceiling(felt.end, step)),
        # Once the requests have been thinned, only those that were stored with the incident are left.
        "examples": [as_entry(request, [name]) for name in aftermath.rows for request in aftermath.examples(name)]
        if is_thinned(past, incident)
        else None,
    }
