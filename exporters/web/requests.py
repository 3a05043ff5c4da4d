"""The document at /api/requests: the latest, the slowest and the failed requests of a period, or those of one trace."""

from collections import defaultdict
from typing import Any

from collector.data.request import Request
from collector.history.past import Past
from collector.history.requests import FILTERS, SETS, as_entry, find_set, find_trace
from collector.history.tables import PROBES, REQUESTS
from exporters.web.queries import BadQuery, Query, period_of, require_known, whole_number

_IN_A_SET = 50
_MOST_IN_A_DOCUMENT = 2000
_SLOWEST_SECONDS = 3600  # Unless a period is given, the slowest are of this last stretch, and the others of any age.


def requests_document(past: Past, query: Query, target_count: int, now: float) -> list[dict[str, Any]]:
    """Return the newest first. The source `users` stands for both the tap and the spans."""
    require_known(query, (*FILTERS, "trace_id", "kept_as", "from", "to", "limit"))
    if query.get("kept_as", "latest") not in SETS:
        raise BadQuery(f"kept_as is one of {', '.join(SETS)}")
    usual = _IN_A_SET if "target" in query else min(_IN_A_SET * max(target_count, 1), _MOST_IN_A_DOCUMENT)
    most = whole_number(query, "limit", usual, _MOST_IN_A_DOCUMENT)
    source = query.get("source")
    filters = {name: query[name] for name in FILTERS if name in query and (name, source) != ("source", "users")}

    found: dict[int, Request] = {}
    sets: defaultdict[int, list[str]] = defaultdict(list)
    for table in (REQUESTS, PROBES) if source is None else (PROBES if source == "probe" else REQUESTS,):
        if "trace_id" in query:
            found |= find_trace(past, table, query["trace_id"], filters, most)
            continue
        for name in (name for name in SETS if query.get("kept_as", name) == name):
            is_recent = name == "slowest" and not query.keys() & {"from", "to"}
            members = find_set(
                past, table, name, period_of(query, now - _SLOWEST_SECONDS if is_recent else 0), filters, most
            )
            found |= members
            for number in members:
                sets[number].append(name)
    newest = sorted(found, key=lambda number: (found[number].record.started_at, number), reverse=True)
    return [as_entry(found[number], sets[number]) for number in newest[:_MOST_IN_A_DOCUMENT]]
