"""Lay out the tables of a period's report, and its usage as CSV.

Without `several`, a table has no column for the service. Without `generates`, it has none that only generation fills.
"""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import structs

from collector.base.redact import printable
from collector.data.request import NO_TENANT, Request
from collector.history.costs import Bill
from collector.history.events import Event
from collector.history.incidents import Incident, lead_of
from collector.history.rollouts import Rollout
from collector.history.usage import Attainment, Usage
from exporters.formatting import UNKNOWN, counted, moment, money, number, percent, seconds, span
from exporters.report.tables import Cell, Table, pruned
from exporters.report.text import csv_value

_SOURCES = {"users": "all users", "server": "all, by the server's count", "probes": "all, by probes"}
_NOT_RECOVERED = {"unjudged": ", then not judged", "left": ", then it left", "unwatched": ", then not watched"}
_CSV_FIELDS = [name for name in Usage.__struct_fields__ if name != "route"]


def _cells(*texts: str | None) -> list[Cell]:
    return [Cell(printable(text) if text else UNKNOWN) for text in texts]


def _time(at: float) -> str:
    return moment(at).removesuffix(" UTC")


def whose(service: str, targets: Sequence[str]) -> str:
    return targets[0] if len(targets) == 1 else f"{len(targets):,} replicas of {service}"


def lasted(group: list[Incident]) -> str:
    length = span(max(each.end or each.seen_at for each in group) - min(each.start for each in group))
    lead = lead_of(group)
    return f"{length}, still open" if lead.end is None else length + _NOT_RECOVERED.get(lead.ending or "", "")


def incidents_table(groups: Iterable[list[Incident]]) -> Table:
    rows = []
    for group in groups:
        lead = lead_of(group)
        where = whose(lead.service, [each.target for each in group])
        severity = Cell("paged" if lead.severity == "page" else "warned", bad=lead.severity == "page")
        began = _time(min(each.start for each in group))
        rows.append([*_cells(lead.headline, where, began, lasted(group)), severity, *_cells(lead.cause_title)])
    return Table(
        "Incidents", ["what", "where", "began, UTC", "lasted", "alert", "likely cause"], rows, prose=True, names=2
    )


def objectives_table(by_service: Mapping[str, list[Attainment]]) -> Table:
    """A share is rounded down, so that one which misses its target never reads as equal to it."""
    rows = [
        [
            *_cells(row.rule, service, row.whose or _SOURCES[row.source]),
            Cell("met") if row.is_met else Cell("MISSED", bad=True),
            *_cells(f"{math.floor(1e4 * row.good / row.events + 1e-6) / 100:g}%", f"{100 * row.target_ratio:g}%"),
            *_cells(f"{number(row.events - row.good)} of {number(row.events)}"),
        ]
        for service, attainments in by_service.items()
        for row in attainments
    ]
    headers = ["objective", "service" if len(by_service) > 1 else None, "whose", "result", "good", "needed", "missed"]
    return pruned("Objectives", headers, rows, names=3)


def _outcomes(row: Usage) -> list[Cell]:
    return [
        *_cells(number(row.requests)),
        Cell(number(row.failed), bad=bool(row.failed)),
        *_cells(number(row.refused), number(row.hung_up), seconds(row.ttft_seconds), seconds(row.duration_seconds)),
    ]


def _outcome_headers(generates: bool) -> list[str | None]:
    return ["requests", "server failed", "refused", "hung up", "first token" if generates else None, "latency"]


def usage_table(rows: Iterable[tuple[str, Usage]], several: bool, generates: bool) -> Table:
    def tokens(total: int | None, row: Usage) -> str:
        return number(total) + ("+" if total is not None and row.uncounted else "")

    cells = [
        [
            *_cells(row.tenant, row.model, service),
            *_outcomes(row),
            *_cells(tokens(row.input_tokens, row), number(row.cached_tokens), tokens(row.output_tokens, row)),
        ]
        for service, row in rows
    ]
    headers = ["tenant", "model", "service" if several else None, *_outcome_headers(generates), "tokens in"]
    return pruned("Usage", [*headers, *(("cached", "tokens out") if generates else (None, None))], cells, names=3)


def costs_table(bills: Mapping[str, Bill], usage: Iterable[tuple[str, Usage]], several: bool, generates: bool) -> Table:
    tenants: defaultdict[tuple[str, str], list[Usage]] = defaultdict(list)
    for service, row in usage:
        if row.cost is not None:
            tenants[service, row.tenant].append(row)
    rows = []
    for (service, tenant), own in sorted(tenants.items(), key=lambda item: -sum(row.cost or 0 for row in item[1])):
        cost, tokens = sum(row.cost or 0 for row in own), sum(row.output_tokens or 0 for row in own)
        is_known = bills[service].is_whole and not any(row.uncounted for row in own)
        of_a_million = 1e6 * cost / tokens if tokens and is_known else None
        rows.append(_cells(tenant, service, money(cost), percent(cost / bills[service].total), money(of_a_million)))
    idle = [
        _cells("(idle time)", service, money(bill.idle), percent(bill.idle / bill.total), None)
        for service, bill in bills.items()
    ]
    headers = ["tenant", "service" if several else None, "cost", "share", "a million tokens out" if generates else None]
    return pruned("Cost", headers, idle + rows, names=2)


def usage_csv(rows: Iterable[tuple[str, Usage]]) -> str:
    """Unknown is an empty cell."""
    output = io.StringIO()
    writer = csv.DictWriter(output, ["service", *_CSV_FIELDS], extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for service, row in rows:
        values = {"service": service, **structs.asdict(row)}
        writer.writerow(
            {name: round(value, 6) if isinstance(value, float) else csv_value(value) for name, value in values.items()}
        )
    return output.getvalue()


def hurt_table(title: str, rows: Iterable[Usage], generates: bool) -> Table:
    cells = [[*_cells(row.tenant), *_outcomes(row), *_cells(seconds(row.longest_seconds))] for row in rows]
    return pruned(title, ["tenant", *_outcome_headers(generates), "longest"], cells, names=1)


def requests_table(title: str, requests: Iterable[Request], generates: bool) -> Table:
    rows = []
    for request in requests:
        record = request.record
        sender = f"probe {request.probe}" if request.probe else request.tenant or NO_TENANT
        times = (
            seconds(record.ttft_seconds),
            seconds((record.phases or {}).get("queue")),
            seconds(record.duration_seconds),
        )
        outcome = Cell(record.outcome.replace("_", " "), bad=record.outcome != "ok")
        rows.append([*_cells(sender, record.trace_id, _time(record.started_at)), outcome, *_cells(*times)])
    headers = ["from", "trace id", "began, UTC", "outcome", "first token" if generates else None, "queue", "latency"]
    return pruned(title, headers, rows, names=2)


def _rollout_result(rollout: Rollout) -> list[Cell]:
    found = rollout.comparison
    if found is None:
        return _cells(None, None, f"Cannot tell, because {rollout.why_not}.")
    change = (
        f"{abs(found.change):.0%} {'slower' if found.change < 0 else 'faster'}" if found.is_clear else "No clear change"
    )
    loads = dict.fromkeys(f"{load:.0f}" for load in (found.lowest_load, found.highest_load))
    how = f"by {found.source}, with about {' to '.join(loads)} running"
    result = f"{change} ({found.change:+.1%} ± {found.margin:.1%}), {how}."
    return [*_cells(number(found.before), number(found.after)), Cell(result, bad=found.is_clear and found.change < 0)]


def rollouts_table(rollouts: Iterable[Rollout], several: bool) -> Table:
    rows = [
        [*_cells(each.service, ". ".join(each.changes), _time(each.period.start)), *_rollout_result(each)]
        for each in rollouts
    ]
    headers = ["service" if several else None, "what changed", "began, UTC", "before", "after", "result"]
    return pruned("Rollouts", headers, rows, prose=True, names=2)


def events_table(groups: Iterable[list[Event]]) -> Table:
    rows = []
    for group in groups:
        first = group[-1]
        where = first.target if len(group) == 1 else f"{counted(len(group), 'replica')} of {first.service}"
        rows.append(_cells(_time(first.at), where, first.text))
    return Table("Events", ["time, UTC", "where", "what"], rows, prose=True, names=2)
