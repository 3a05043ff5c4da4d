"""Gather a period from the history, say what happened in it, and write the report."""

import base64
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from collector.base.redact import printable
from collector.history.costs import Bill, bill, with_costs
from collector.history.events import alike, find_events, stored_targets, unwatched_seconds
from collector.history.incidents import Incident, find_incidents, lead_of, together
from collector.history.past import Past, Period
from collector.history.rollouts import Rollout, find_rollouts
from collector.history.usage import Attainment, Usage, attainments, usage
from exporters.formatting import counted, moment, money, number, span
from exporters.report.period import tables
from exporters.report.period.charts import charts_of
from exporters.report.period.stories import story_of
from exporters.report.rendering import render
from exporters.report.tables import Table
from exporters.series import series_of

_POINTS = 120
_MOST_ROWS = 200
_MOST_STORIES = 20
_MOST_CHARTED = 10
_NOTABLE_GAP = 60.0
_NOTABLE_ROUNDING = 120.0


class Findings(NamedTuple):
    """All lists go from the oldest to the newest, but for the usage, which has the busiest first."""

    period: Period
    services: dict[str, list[str]]
    incidents: list[list[Incident]]
    objectives: dict[str, list[Attainment]]
    usage: list[tuple[str, Usage]]
    bills: dict[str, Bill]
    rollouts: list[Rollout]


def gather(past: Past, period: Period, hourly_cost: float | None = None) -> Findings:
    services, judged = defaultdict(list), defaultdict(list)
    for target in stored_targets(past):
        if target.left_at is None or target.left_at >= period.start:
            services[target.service].append(target.name)
            judged[target.judged_as].append(target.name)
    bills = {service: bill(past, period, targets, ["model"], hourly_cost) for service, targets in services.items()}
    rows = [
        (service, row)
        for service, targets in services.items()
        for row in with_costs(usage(past, period, targets, ["model"]), bills[service], "model")
    ]
    return Findings(
        period,
        services,
        together(find_incidents(past, period, None))[::-1],
        {service: attainments(past, period, targets) for service, targets in judged.items()},
        sorted(rows, key=lambda each: -each[1].requests),
        {service: found for service, found in bills.items() if found},
        find_rollouts(past, period),
    )


def _covered_seconds(incidents: Iterable[Incident], period: Period) -> float:
    """Return how long at least one of them held."""
    total, reached = 0.0, period.start
    for incident in sorted(incidents, key=lambda each: each.start):
        end = min(incident.end or incident.seen_at, period.end)
        total += max(end - max(incident.start, reached), 0)
        reached = max(reached, end)
    return total


def _about_incidents(found: Findings) -> str:
    if not found.incidents:
        return "No incident was found."
    paged = [group for group in found.incidents if lead_of(group).severity == "page"]
    count = f"There {'was' if len(found.incidents) == 1 else 'were'} {counted(len(found.incidents), 'incident')}"
    if not paged:
        return f"{count}, and none paged."
    length = _covered_seconds((each for group in paged for each in group), found.period)
    return f"{count}, of which {len(paged):,} paged, for {span(length)} in all."


def _about_users(rows: list[Usage]) -> str:
    tenants = counted(len({row.tenant for row in rows}), "tenant")
    sent = f"{tenants} sent {counted(sum(row.requests for row in rows), 'request')}"
    if any(row.output_tokens for row in rows):
        at_least = "at least " if any(row.uncounted for row in rows) else ""
        sent += f" and got {at_least}{number(sum(row.output_tokens or 0 for row in rows))} tokens"
    if any(row.failed is None for row in rows):
        return f"{sent}."
    failed, refused = sum(row.failed or 0 for row in rows), sum(row.refused or 0 for row in rows)
    return f"{sent}. The server failed {failed:,} of them, and {refused:,} were refused."


def answer(found: Findings) -> Iterator[str]:
    """Yield the few sentences with which the report begins."""
    yield _about_incidents(found)
    if found.usage:
        yield _about_users([row for _, row in found.usage])
    if bills := found.bills.values():
        total, idle = sum(each.total for each in bills), sum(each.idle for each in bills)
        hours = number(sum(each.replica_hours for each in bills))
        yield f"The {hours} replica hours with a price cost {money(total)}, of which {idle / total:.0%} was idle."
    objectives = [(service, row) for service, rows in found.objectives.items() for row in rows if row.whose is None]
    missed = {f"{row.rule} on {service}": None for service, row in objectives if not row.is_met}
    if objectives:
        yield (
            f"Objectives that were missed: {', '.join(missed)}." if missed else "Every objective was met on the whole."
        )
    for rollout in found.rollouts:
        if (result := rollout.comparison) and result.is_clear and result.change < 0:
            when = moment(rollout.period.start)
            yield f"After the change of {when}, {rollout.service} was {-result.change:.0%} slower."


def notes(past: Past, found: Findings) -> Iterator[str]:
    period = found.period
    if (gap := unwatched_seconds([past], period)) >= _NOTABLE_GAP:
        yield f"The history has no sums for {span(gap)} of this period, so requests and incidents may be missing."
    start, end = past.rounded(period)
    if max(period.start - start, end - period.end) >= _NOTABLE_ROUNDING:
        yield f"Old detail has been thinned, so usage and objectives cover {moment(start)} to {moment(end)}."
    if any(row.uncounted for _, row in found.usage):
        yield "A count of tokens with a plus sign lacks the requests whose replies had none."
    if len(found.incidents) > _MOST_STORIES:
        yield f"Only the {_MOST_STORIES} worst incidents have a part of their own."
    if len(found.services) > _MOST_CHARTED:
        yield f"Only {_MOST_CHARTED} services have charts: those with the most incidents."


def as_html(past: Past, found: Findings, last_run: float) -> str:
    period, left_out = found.period, list[str]()

    several, generates = len(found.services) > 1, any(each.task == "generation" for each in stored_targets(past))

    def shown(table: Table) -> Table:
        if len(table.rows) > _MOST_ROWS:
            left_out.append(f"{table.title}: only the first {_MOST_ROWS} of {len(table.rows):,} rows are shown.")
        return table._replace(rows=table.rows[:_MOST_ROWS])

    leads = defaultdict(list)
    for lead in map(lead_of, found.incidents):
        leads[lead.service].append(lead)
    charts = {}
    for service in sorted(found.services, key=lambda name: -len(leads[name]))[:_MOST_CHARTED]:
        rollouts = [each.period for each in found.rollouts if each.service == service]
        charts[service] = charts_of(series_of(past, found.services[service], period, _POINTS), leads[service], rollouts)
    worst = sorted(
        found.incidents, key=lambda group: (lead_of(group).severity != "page", -_covered_seconds(group, period))
    )
    told = sorted(worst[:_MOST_STORIES], key=lambda group: group[-1].start)
    return render(
        "period",
        subject=printable(next(iter(found.services)))
        if len(found.services) == 1
        else counted(len(found.services), "service"),
        when=f"{moment(period.start)} to {moment(period.end)}, {span(period.end - period.start)}",
        answer=list(answer(found)),
        is_alarming=any(lead_of(group).severity == "page" for group in found.incidents),
        incidents=shown(tables.incidents_table(found.incidents)),
        objectives=shown(tables.objectives_table(found.objectives)),
        usage=shown(tables.usage_table(found.usage, several, generates)),
        csv=base64.b64encode(tables.usage_csv(found.usage).encode("utf-8-sig")).decode(),
        costs=shown(tables.costs_table(found.bills, found.usage, several, generates)),
        rollouts=shown(tables.rollouts_table(found.rollouts, several)),
        events=shown(tables.events_table(alike(find_events(past, period, None))[::-1])),
        services=charts,
        stories=[story_of(past, group, last_run) for group in told],
        notes=[*notes(past, found), *left_out],
    )
