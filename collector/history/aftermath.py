"""Who was hurt in an incident, and some of its requests. This is stored with it, and outlasts thinning."""

import math

import msgspec
from msgspec import Struct

from collector.data.request import Request
from collector.history.batch import Row
from collector.history.incidents import Incident
from collector.history.past import Past, Period
from collector.history.requests import SetName, find_set, request_of, row_of
from collector.history.tables import PROBES, REQUESTS
from collector.history.usage import Usage, most_hurt_first, usage

_MOST_TENANTS = 32
_MARGIN_BUCKETS = 30
_EXAMPLES = 5  # So many are kept of each ranking of the slowest and of the failed.


class Aftermath(Struct):
    """A new field needs a default."""

    tenants: list[Usage]
    tenant_count: int
    rows: dict[SetName, list[Row]]  # These are rows of the table `requests`, or of `probes` if no user's is known.

    def examples(self, name: SetName) -> list[Request]:
        return [request_of(row) for row in self.rows.get(name, ())]


def felt_period(incident: Incident, step: int, now: float) -> Period:
    """Return the incident's period plus one bucket, because a request that it held up ends just after it."""
    return Period(incident.start, now if incident.end is None else incident.end + step)


def surroundings(incident: Incident, step: int, now: float) -> Period:
    """Return the period that an incident's charts show."""
    end = incident.end or now
    margin = max(_MARGIN_BUCKETS * step, (end - incident.start) / 2)
    return Period(incident.start - margin, min(end + margin, now))


def work_out(past: Past, incident: Incident, now: float) -> Aftermath:
    period = felt_period(incident, past.steps[0], now)
    tenants = most_hurt_first(usage(past, period, [incident.target]))
    rows: dict[SetName, list[Row]] = {}
    names: tuple[SetName, ...] = ("slowest", "failed")
    for name in names:
        found = find_set(past, REQUESTS if tenants else PROBES, name, period, {"target": incident.target}, _EXAMPLES)
        rows[name] = [row_of(number, incident.target, request) for number, request in sorted(found.items())]
    return Aftermath(tenants[:_MOST_TENANTS], len(tenants), rows)


def is_thinned(past: Past, incident: Incident) -> bool:
    return incident.start < max(past.thinned.values(), default=-math.inf)


def aftermath_of(past: Past, incident: Incident, now: float) -> Aftermath:
    stored = past.connection.execute("SELECT document FROM aftermaths WHERE incident = ?", (incident.id,)).fetchone()
    if stored and is_thinned(past, incident):
        return msgspec.json.decode(stored[0], type=Aftermath)
    return work_out(past, incident, now)
