"""The charts of a load test. A comparison draws the same ones, with a line for each run."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from collector.data.objective import Objective
from collector.data.record import PHASES
from collector.results.stored_run import StoredRun
from collector.results.summary import StepSummary, by_level
from exporters.formatting import PHASE_COLOURS, in_unit, number, percent, seconds
from exporters.report import charts
from exporters.report.charts import BLUE, GREEN, GREY, ORANGE, RED, Chart, Line
from exporters.report.tables import level_label
from exporters.report.words import objective_in_words

Runs = Mapping[str, StoredRun]  # The keys are the names in a legend.
_COLOURS_OF_RUNS = (BLUE, ORANGE)


def _load_title(steps: list[StepSummary]) -> str:
    if any(step.scale for step in steps):
        return "times the peak's traffic"
    if any(step.concurrency for step in steps):
        return "requests at once"
    return "requests a second, as asked for" if any(step.rate for step in steps) else "times the trace's pace"


def _telling(run: StoredRun) -> list[StepSummary]:
    """Return the steps to chart: a search's last try at each level, and for a plan only steps over the whole peak."""
    steps = run.summary.steps
    if not run.summary.config.get("search"):
        return by_level(steps)
    steps = [step for step in steps if not step.partial and (step.confirming or not step.scale)]
    return by_level({step.level: step for step in steps}.values())


def _failed_share(step: StepSummary) -> float | None:
    counts = step.requests
    return counts.failed / (counts.failed + counts.ok) if counts.failed + counts.ok else None


def _lines(runs: Runs, figure: Callable[[StepSummary], float | None]) -> list[Line]:
    return [
        Line(name, colour, [(step.level or 1, figure(step)) for step in _telling(run)])
        for (name, run), colour in zip(runs.items(), _COLOURS_OF_RUNS, strict=False)
    ]


def _mark_failures(chart: Chart, points: list[tuple[float, float | None]], steps: list[StepSummary]) -> None:
    """A server that turns most requests away looks quick, because times cover only the rest."""
    for (x, y), step in zip(points, steps, strict=True):
        if share := _failed_share(step):
            chart.add_cross(x, y or 0, f"{percent(share) if share >= 0.01 else 'under 1%'} failed")


def _objective_chart(runs: Runs, objective: Objective, load: str) -> Chart | None:
    def value(step: StepSummary) -> float | None:
        return next((result.value for result in step.slos if result.rule == objective.text), None)

    lines = _lines(runs, value)
    levels = charts.number_axis(x for line in lines for x, _ in line.points)
    if not any(y is not None for line in lines for _, y in line.points):
        return None
    # Far beyond the limit, values would flatten the part that matters. They are drawn at the chart's top.
    highest = max(y or 0 for line in lines for _, y in line.points)
    top = min(highest, 4 * objective.limit) if objective.limit and objective.sign.startswith("<") else highest
    y = charts.number_axis([top, 1.1 * objective.limit], partial(in_unit, unit=objective.unit))
    beyond = "; a point at the top is higher still" if highest > y.end else ""
    chart = Chart(f"Objective: {objective_in_words(objective)}", load + beyond, levels, y)
    chart.add_lines(line for line in lines if any(y is not None for _, y in line.points))
    chart.add_limit(objective.limit, f"limit of {objective.text}")
    for line, (name, run) in zip(lines, runs.items(), strict=True):
        if objective.metric != "errors" and objective in run.tallies[0].objectives:
            _mark_failures(chart, list(line.points), _telling(run))
        if run.summary.capacity:
            chart.add_mark(
                run.summary.capacity, f"{name if len(runs) > 1 else 'capacity'}: {number(run.summary.capacity)}"
            )
    return chart


def _latency_chart(runs: Runs, load: str) -> Chart | None:
    steps = {name: [step for step in _telling(run) if step.requests.ok] for name, run in runs.items()}
    in_tokens = all(step.output_tokens_per_second for own in steps.values() for step in own)

    def points(own: list[StepSummary], statistic: str) -> list[tuple[float, float | None]]:
        speeds = [(step.output_tokens_per_second if in_tokens else step.requests_per_second) or 0 for step in own]
        return [(x, getattr(step.request_duration_seconds, statistic)) for x, step in zip(speeds, own, strict=True)]

    lines = []
    for (name, own), colour in zip(steps.items(), _COLOURS_OF_RUNS, strict=False):
        whose = f"{name}, " if len(runs) > 1 else ""
        lines.append(Line(f"{whose}half within", colour, points(own, "p50")))
        lines.append(Line(f"{whose}99 in 100 within", colour, points(own, "p99"), True, [*map(level_label, own)]))
    x_title = f"{'output tokens' if in_tokens else 'requests'} a second; labels are {load}"
    chart = charts.line_chart("Latency against throughput", x_title, lines, seconds)
    for own in steps.values() if chart else ():
        _mark_failures(chart, points(own, "p50"), own)  # type: ignore[arg-type]
    return chart


def _phases_chart(runs: Runs, load: str) -> Chart | None:
    suffixes = zip(runs.values(), (", 1st", ", 2nd") if len(runs) > 1 else ("",), strict=True)
    bars = [(step, suffix) for run, suffix in suffixes for step in _telling(run) if step.requests.ok]
    stacks = [
        (
            level_label(step) + suffix,
            {phase: step.phases[phase].mean for phase in PHASES if step.phases and phase in step.phases},
        )
        for step, suffix in sorted(bars, key=lambda bar: bar[0].level or 0)
    ]
    return charts.stacked_chart("Where the time went, mean", load, stacks, PHASE_COLOURS, seconds)


def step_charts(runs: Runs) -> list[Chart]:
    steps = [step for run in runs.values() for step in _telling(run)]
    load = _load_title(steps)
    objectives = {each.text: each for run in runs.values() for tally in run.tallies for each in tally.objectives}
    drawn = [_objective_chart(runs, objective, load) for objective in objectives.values()]
    if any(step.requests.failed for step in steps) and all(each.metric != "errors" for each in objectives.values()):
        drawn.append(charts.line_chart("Requests that failed", load, _lines(runs, _failed_share), percent))
    return [chart for chart in (*drawn, _latency_chart(runs, load), _phases_chart(runs, load)) if chart]


def _over_time(runs: Runs) -> Iterator[tuple[str, list[Line], charts.Text]]:
    is_alone = len(runs) == 1
    tokens, requests, latency, failures = [], [], [], []
    for (name, run), colour in zip(runs.items(), _COLOURS_OF_RUNS, strict=False):
        timeline, whose = run.timeline, "client" if is_alone else name
        tokens.append(Line(whose, colour, timeline.client_tokens()))
        requests.append(Line(f"{whose}, in flight", colour, timeline.client_in_flight()))
        latency.append(Line(f"{whose}, mean", colour, timeline.client_latency()))
        failures.append(Line(whose, RED if is_alone else colour, timeline.client_failures()))
        if is_alone:
            tokens.append(Line("server, all traffic", GREEN, timeline.server_tokens(), dashed=True))
            requests.append(Line("server, running", GREEN, timeline.server_gauge("requests_running"), dashed=True))
            requests.append(Line("server, waiting", GREY, timeline.server_gauge("requests_waiting"), dashed=True))
    yield "Failed requests a second", failures, number
    yield "Output tokens/s", tokens, number
    yield "Requests", requests, number
    yield "Latency of the requests that finished", latency, seconds


def timeline_charts(runs: Runs) -> Iterator[Chart]:
    first = next(iter(runs.values()))
    x = charts.number_axis(run.timeline.end for run in runs.values())
    for title, lines, text in _over_time(runs):
        x_title = "seconds since the start; each step's start is marked with its load"
        if chart := charts.line_chart(title, x_title, lines, text, x):
            for log, step in zip(first.manifest.steps, first.summary.steps, strict=True):
                chart.add_mark(log.offset_seconds, level_label(step))
            yield chart
