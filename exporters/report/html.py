"""The report as one HTML page that needs no network and runs no script."""

import datetime
from collections.abc import Iterator
from importlib import resources

import jinja2

from collector.base.redact import printable
from collector.data.record import PHASES
from collector.results.stored_run import Run
from collector.results.summary import StepSummary
from exporters.formatting import PHASE_COLOURS, number, seconds
from exporters.report import charts, tables
from exporters.report.charts import Chart, Line

_HALF, _FULL = 540, 1100
_CLIENT, _SERVER, _WAITING, _TAIL = "#0072B2", "#009E73", PHASE_COLOURS["queue"], "#D55E00"


def _step_charts(steps: list[StepSummary]) -> Iterator[Chart | None]:
    steps = sorted((step for step in steps if step.requests.ok), key=lambda step: step.level or 0)
    by_tokens = all(step.output_tokens_per_second for step in steps)
    speeds = [(step.output_tokens_per_second if by_tokens else step.requests_per_second) or 0 for step in steps]
    labels = [tables.level(step) for step in steps]

    def latencies(statistic: str) -> list[tuple[float, float]]:
        return [(speed, getattr(s.request_duration_seconds, statistic)) for speed, s in zip(speeds, steps, strict=True)]

    load = "concurrency" if any(step.concurrency for step in steps) else "requests/s asked for"
    unit = "output tokens/s" if by_tokens else "requests/s"
    chart = Chart("Latency against throughput", f"{unit}; points are labelled with {load}", _HALF)
    lines = [Line("P50", _CLIENT, latencies("p50")), Line("P99", _TAIL, latencies("p99"), True, labels)]
    yield charts.line_chart(chart, lines, seconds)
    means = [{name: s.phases[name].mean for name in PHASES if name in s.phases} if s.phases else {} for s in steps]
    chart = Chart("Where the time went, mean", load, _HALF)
    yield charts.stacked_chart(chart, list(zip(labels, means, strict=True)), PHASE_COLOURS, seconds)


def _timeline_charts(run: Run) -> Iterator[Chart | None]:
    timeline = run.timeline
    starts = zip(run.manifest.steps, run.summary.steps, strict=True)
    marks = [(log.offset_seconds, tables.level(step)) for log, step in starts]
    tokens = [
        Line("client", _CLIENT, timeline.client_tokens()),
        Line("server, all traffic", _SERVER, timeline.server_tokens(), True),
    ]
    requests = [
        Line("client, in flight", _CLIENT, timeline.client_in_flight()),
        Line("server, running", _SERVER, timeline.server_gauge("requests_running"), True),
        Line("server, waiting", _WAITING, timeline.server_gauge("requests_waiting"), True),
    ]
    for title, lines, text in (
        ("Output tokens/s", tokens, number),
        ("Requests", requests, number),
        ("Latency of the requests that finished", [Line("client, mean", _CLIENT, timeline.client_latency())], seconds),
    ):
        chart = Chart(title, "seconds since the start; each step's start is marked with its load", _FULL, 220)
        yield charts.line_chart(chart, lines, text, timeline.end, marks)


def as_html(run: Run) -> str:
    summary = run.summary
    source = resources.files(__package__).joinpath("page.html.j2").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    settings = {key: value for key, value in summary.config.items() if value not in (None, [], False)}
    return environment.from_string(source).render(
        summary=summary,
        heading=tables.heading(summary),
        conclusion=printable(summary.conclusion),
        started=datetime.datetime.fromtimestamp(summary.started_at, datetime.UTC).strftime("%Y-%m-%d %H:%M UTC"),
        notes=list(tables.notes(summary)),
        tables=list(tables.tables(summary)),
        step_charts=list(filter(None, _step_charts(summary.steps))),
        timeline_charts=list(filter(None, _timeline_charts(run))),
        settings={**settings, **summary.versions, **summary.host},
        margin=charts,
    )
