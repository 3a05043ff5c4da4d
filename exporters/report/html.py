"""Write a load test's report as an HTML page."""

import datetime
from collections.abc import Iterator
from typing import Any

from collector.base.redact import printable
from collector.data.record import PHASES
from collector.results.stored_run import StoredRun
from collector.results.summary import StepSummary, by_level, throughputs
from exporters.formatting import PHASE_COLOURS, number, percent, seconds
from exporters.report import charts, tables
from exporters.report.charts import BLUE, GREEN, ORANGE, RED, Chart, Line
from exporters.report.pages import render

_CLIENT, _SERVER, _WAITING, _TAIL = BLUE, GREEN, ORANGE, RED


def _phase_means(step: StepSummary) -> dict[str, float]:
    phases = step.phases or {}
    return {name: phases[name].mean for name in PHASES if name in phases}


def _failed_share(step: StepSummary) -> str:
    """A server that turns most requests away looks quick, because latency covers only the rest."""
    counts = step.requests
    return f" ({percent(counts.failed / (counts.failed + counts.ok))} failed)" if counts.failed else ""


def _step_charts(steps: list[StepSummary]) -> Iterator[Chart | None]:
    steps = by_level(step for step in steps if step.requests.ok)
    speeds, in_tokens = throughputs(steps)
    labels = [tables.level_label(step) for step in steps]
    point_labels = [label + _failed_share(step) for label, step in zip(labels, steps, strict=True)]

    def latencies(statistic: str) -> list[tuple[float, float]]:
        return [(speed, getattr(s.request_duration_seconds, statistic)) for speed, s in zip(speeds, steps, strict=True)]

    load = "concurrency" if any(step.concurrency for step in steps) else "requests/s asked for"
    if any(step.speed for step in steps):
        load = "the trace's speed"
    unit = "output tokens/s" if in_tokens else "requests/s"
    lines = [
        Line("P50", _CLIENT, latencies("p50")),
        Line("P99", _TAIL, latencies("p99"), dashed=True, labels=point_labels),
    ]
    yield charts.line_chart("Latency against throughput", f"{unit}; points are labelled with {load}", lines, seconds)
    means = [_phase_means(step) for step in steps]
    yield charts.stacked_chart(
        "Where the time went, mean", load, list(zip(labels, means, strict=True)), PHASE_COLOURS, seconds
    )


def _timeline_charts(run: StoredRun) -> Iterator[Chart | None]:
    timeline = run.timeline
    starts = zip(run.manifest.steps, run.summary.steps, strict=True)
    marks = [(log.offset_seconds, tables.level_label(step)) for log, step in starts]
    tokens = [
        Line("client", _CLIENT, timeline.client_tokens()),
        Line("server, all traffic", _SERVER, timeline.server_tokens(), dashed=True),
    ]
    requests = [
        Line("client, in flight", _CLIENT, timeline.client_in_flight()),
        Line("server, running", _SERVER, timeline.server_gauge("requests_running"), dashed=True),
        Line("server, waiting", _WAITING, timeline.server_gauge("requests_waiting"), dashed=True),
    ]
    for title, lines, text in (
        ("Output tokens/s", tokens, number),
        ("Requests", requests, number),
        ("Latency of the requests that finished", [Line("client, mean", _CLIENT, timeline.client_latency())], seconds),
    ):
        x_title = "seconds since the start; each step's start is marked with its load"
        if chart := charts.line_chart(title, x_title, lines, text, charts.number_axis([timeline.end])):
            for at, label in marks:
                chart.add_mark(at, label)
            yield chart


def _settings(config: dict[str, Any]) -> dict[str, str]:
    """Return the settings that played a part, as a user would write them. A zero is a value like any other."""
    conversations = config.get("turns", 1) != 1
    plays_a_part = {
        "arrival": config.get("rate"),
        "burstiness": config.get("arrival") == "gamma",
        "search_max": config.get("search"),
        "think_time": conversations,
        "conversation_header": conversations,
        "dataset_format": config.get("dataset"),
    }
    return {
        key: printable(", ".join(map(str, value)) if isinstance(value, list) else str(value))
        for key, value in config.items()
        if value is not None and value is not False and value != [] and plays_a_part.get(key, True)
    }


def as_html(run: StoredRun) -> str:
    summary = run.summary
    return render(
        "run",
        summary=summary,
        heading=tables.heading(summary),
        conclusion=printable(summary.conclusion),
        started=datetime.datetime.fromtimestamp(summary.started_at, datetime.UTC).strftime("%Y-%m-%d %H:%M UTC"),
        notes=[remark.text for remark in tables.remarks(run)],
        tables=list(tables.tables(summary)),
        step_charts=[chart for chart in _step_charts(summary.steps) if chart],
        timeline_charts=[chart for chart in _timeline_charts(run) if chart],
        settings={**_settings(summary.config), **summary.versions, **summary.host},
    )
