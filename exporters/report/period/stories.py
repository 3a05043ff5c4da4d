"""One incident as a post-mortem needs it: when, how bad, why, who was hurt, and what the charts showed."""

from typing import NamedTuple

from collector.history.aftermath import aftermath_of, felt_period, is_thinned, surroundings
from collector.history.incidents import ENDINGS, Incident, lead_of
from collector.history.past import Past, Period
from collector.history.usage import most_hurt_first, usage
from exporters.formatting import moment
from exporters.report.charts import Chart
from exporters.report.period import tables
from exporters.report.period.charts import charts_of
from exporters.report.tables import Table
from exporters.series import series_of

_POINTS = 60
_MOST_TENANTS = 20
_MOST_NAMED = 10


class Story(NamedTuple):
    id: str
    title: str
    facts: dict[str, str | None]
    charts: list[Chart]
    tables: list[Table]


def story_of(past: Past, group: list[Incident], now: float) -> Story:
    """If the incident hit several replicas, the charts and the example requests are the leading replica's."""
    lead, targets = lead_of(group), [each.target for each in group]
    aftermath = aftermath_of(past, lead, now)
    hurt_title, hurt = "Who was hurt", aftermath.tenants
    if len(group) > 1 and is_thinned(past, lead):
        hurt_title += f" on {lead.target}"
    elif len(group) > 1:
        starts, ends = zip(*(felt_period(each, past.steps[0], now) for each in group), strict=True)
        hurt = most_hurt_first(usage(past, Period(min(starts), max(ends)), targets))
    series = series_of(past, [lead.target], surroundings(lead, past.steps[0], now), _POINTS)
    slowest = sorted(aftermath.examples("slowest"), key=lambda request: -request.record.duration_seconds)
    others = [target for target in targets if target != lead.target]
    ending = f"{moment(lead.end)}. {ENDINGS[lead.ending]}" if lead.end and lead.ending else None
    facts = {
        "Server": " at ".join(filter(None, (lead.target, lead.url))),
        "Also hit": ", ".join(others[:_MOST_NAMED])
        + (f" and {len(others) - _MOST_NAMED:,} more" if others[_MOST_NAMED:] else ""),
        "Began": moment(lead.start),
        "Found": f"{moment(lead.turns[0].at)}, as a {lead.turns[0].severity}" if lead.turns else None,
        "Ended": ending or f"It was still open at {moment(lead.seen_at)}.",
        "Lasted": tables.lasted([lead]),
        "How bad": " ".join(filter(None, (lead.how_bad(), lead.summary))),
        "Likely cause": lead.why(),
        "What to do": lead.advice,
        "Incident": lead.id,
    }
    shown = [
        tables.hurt_table(hurt_title, hurt[:_MOST_TENANTS], series.generates),
        tables.requests_table("Its slowest requests", slowest, series.generates),
        tables.requests_table("Its last requests that did not succeed", aftermath.examples("failed"), series.generates),
    ]
    title = f"{lead.headline}: {tables.whose(lead.service, targets)}"
    return Story(lead.id, title, facts, charts_of(series, [lead]), shown)
