"""Say what would have paged in a recording."""

from collections.abc import Iterator

from collector.base.redact import printable
from collector.history.backtest import Backtest, Incident, TargetResult
from exporters.formatting import counted, moment

_FIRST_UNIX_TIME = 1e9  # A smaller time is on a clock of the recording's own.


def _span(seconds: float) -> str:
    minutes, rest = divmod(round(abs(seconds)), 60)
    sign = "-" if seconds < 0 else ""
    return f"{sign}{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _moment(at: float) -> str:
    return _span(at) if at < _FIRST_UNIX_TIME else moment(at)


def _incident_lines(incident: Incident) -> Iterator[str]:
    ending = "still open at the end" if incident.end is None else f"for {_span(incident.end - incident.start)}"
    yield f"  {_moment(incident.start)}  {incident.severity.upper()}  {incident.alert} ({incident.condition}), {ending}"
    yield f"    {printable(incident.summary)}"
    if incident.cause:
        news = incident.cause_evidence if (incident.cause_evidence or "") not in incident.summary else None
        yield "    " + printable(" ".join(filter(None, (f"Likely cause: {incident.cause}.", news, incident.advice))))
    if incident.paged_at is not None and incident.paged_at > incident.start:
        yield f"    It was a warning until {_moment(incident.paged_at)}."
    if incident.lowest_speed_ratio is not None:
        yield f"    The speed fell as low as {incident.lowest_speed_ratio:.0%} of the usual one."


def _target_lines(target: TargetResult) -> Iterator[str]:
    for incident in target.incidents:
        yield from _incident_lines(incident)
    pages = sum(incident.severity == "page" for incident in target.incidents)
    warnings = len(target.incidents) - pages
    if pages:
        yield f"  {counted(pages, 'page')} and {counted(warnings, 'warning')}."
    elif warnings:
        yield f"  Nothing would have paged; {counted(warnings, 'warning')}."
    else:
        yield "  Nothing would have paged or warned."
    if target.why_unjudged:
        yield f"  Speed was never judged. {target.why_unjudged}"
    else:
        yield f"  Speed was judged for {_span(target.judged_seconds)} of {_span(target.last - target.first)}."


def backtest_lines(backtest: Backtest) -> Iterator[str]:
    for target in backtest.targets:
        yield printable(
            f"{backtest.file}: target {target.name}, from {_moment(target.first)} to {_moment(target.last)}"
        )
        yield from _target_lines(target)
