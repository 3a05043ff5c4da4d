"""The document at /api/incidents."""

from collector.history.incidents import Incident, find_incidents
from collector.history.past import Past
from exporters.web.queries import Query, period_of, require_known, whole_number

_USUAL_LIMIT, _MOST = 1000, 10_000


def incidents_document(past: Past, query: Query) -> list[Incident]:
    require_known(query, ("target", "from", "to", "limit"))
    targets = [query["target"]] if "target" in query else None
    return find_incidents(past, period_of(query), targets, whole_number(query, "limit", _USUAL_LIMIT, _MOST))
