"""The charts of a period, as the web UI has them."""

from collections.abc import Iterable, Iterator, Sequence

from collector.data.record import PHASES
from collector.history.incidents import Incident
from collector.history.past import Period
from exporters.formatting import PHASE_COLOURS, number, seconds
from exporters.report.charts import BLUE, GREY, ORANGE, RED, Chart, Line, line_chart, number_axis, time_axis
from exporters.series import Columns, Group, Series

_COLOURS = PHASE_COLOURS | {"phases not known": "#BBBBBB"}
_X_TITLE = "UTC"

Values = list[float | None]


def _ratios(tables: Sequence[Columns], above: str, below: str) -> Values:
    """Divide one column by another, with each added up over the tables."""
    tops, bottoms = (zip(*(table[name] for table in tables), strict=True) for name in (above, below))
    sums = ((sum(filter(None, top)), sum(filter(None, bottom))) for top, bottom in zip(tops, bottoms, strict=True))
    return [top / bottom if bottom else None for top, bottom in sums]


def _total(values: Values) -> float:
    return sum(filter(None, values))


def _phases(series: Series, times: list[float]) -> Chart | None:
    """Chart the phases of one group of requests. Known phases come first, then users over probes, then the busiest."""

    def merit(group: Group) -> tuple[bool, bool, float]:
        columns = group.columns
        return (
            _total(columns["latency"]) > 2 * _total(columns["unsplit"]),
            group.source != "probe",
            _total(columns["finished"]),
        )

    group = max(series.groups, key=merit, default=None)
    if group is None or not _total(group.columns["latency"]):
        return None
    parts = {name: group.columns[name] for name in PHASES} | {"phases not known": group.columns["unsplit"]}
    stacks = [
        (at, {name: value for name, values in parts.items() if (value := values[index])})
        for index, at in enumerate(times)
    ]
    x = time_axis(series.start, series.start + series.points * series.step)
    chart = Chart(
        f"Where the time goes: {group.title.lower()}", _X_TITLE, x, number_axis(group.columns["latency"], seconds)
    )
    chart.add_stacks(stacks, series.step, _COLOURS, seconds)
    return chart


def _charts(series: Series) -> Iterator[Chart | None]:
    times = [series.start + (index + 0.5) * series.step for index in range(series.points)]
    x, server = time_axis(series.start, series.start + series.points * series.step), series.server
    probes, users, tapped = (
        [group.columns for group in series.groups if group.source in sources]
        for sources in (("probe",), ("tap", "spans"), ("tap",))
    )

    def line(name: str, colour: str, values: Values, dashed: bool = False) -> Line:
        return Line(name, colour, list(zip(times, values, strict=False)), dashed)

    yield _phases(series, times)
    speeds = [line("usual at this load", GREY, server["expected_speed"], True), line("measured", BLUE, server["speed"])]
    title = "Speed of a stream, tokens/s" if series.generates else "Speed of a probe, input tokens/s"
    yield line_chart(title, _X_TITLE, speeds, number, x)
    waits = [
        line("probes", GREY, _ratios(probes, "ttft", "streamed"), True),
        line("users", BLUE, _ratios(users, "ttft", "streamed")),
    ]
    yield line_chart("Mean wait for a first token", _X_TITLE, waits, seconds, x)
    loads = [line("running", BLUE, server["running"]), line("queued", ORANGE, server["waiting"], True)]
    yield line_chart("Requests in a server", _X_TITLE, loads, number, x)
    failures = [
        line("probes", GREY, _ratios(probes, "failed", "finished"), True),
        line("server's count", ORANGE, _ratios([server], "failed", "finished"), True),
        line("users", RED, _ratios(tapped, "failed", "finished")),
    ]
    yield line_chart("Share that failed", _X_TITLE, failures, lambda share: f"{100 * share:.3g}%", x)


def charts_of(series: Series, incidents: Sequence[Incident], rollouts: Iterable[Period] = ()) -> list[Chart]:
    """Incidents are bands, and restarts and rollouts are dotted lines."""
    charts, starts = [chart for chart in _charts(series) if chart], [each.start for each in rollouts]
    for chart in charts:
        for incident in incidents:
            chart.add_band(incident.start, incident.end or incident.seen_at, incident.headline)
        for start in starts:
            chart.add_mark(start, "change")
    return charts
