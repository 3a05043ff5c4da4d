"""Which replica is the bad one?"""

from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

from grafana import charts, queries, states
from grafana.charts import NO_SIDECAR, WHO
from grafana.layout import Band, dashboard
from grafana.looks import Properties
from grafana.panels import Column, Line, chart, rows, state_cells, tile, timeline
from grafana.promql import TARGET, gauge, recent_rate

_SPEED = "Stream tok/s"
_TO_OVERVIEW = {
    "title": "Open this target's overview",
    "url": "/d/tokenpulse-overview?${datasource:queryparam}&${__url_time_range}"
    + "".join(f"&var-{label}=${{__data.fields.{label.capitalize()}:percentencode}}" for label in TARGET.split(", ")),
}


def _laggards() -> Properties:
    """The first step is also the colour of a cell with no value, so it is neutral."""
    steps = [(None, "transparent"), (0, states.WARNING), (0.8, "transparent")]
    thresholds = model.ThresholdsConfig(
        mode=model.ThresholdsMode.ABSOLUTE, steps=[model.Threshold(value, colour) for value, colour in steps]
    )
    return (
        ("thresholds", thresholds),
        ("color", model.FieldColor(mode=model.FieldColorModeId.THRESHOLDS)),
        (
            "custom.cellOptions",
            common.TableColoredBackgroundCellOptions(mode=common.TableCellBackgroundDisplayMode.BASIC),
        ),
    )


def _replicas() -> model.Panel:
    each_probe = queries.stream_speed(recent_rate)
    speed = f"min by ({TARGET}) ({each_probe})"
    models = f"group by ({TARGET}, model) ({gauge('target_info')})"
    with_model = f"({models} * on ({TARGET}) group_left () {speed})"
    best = f"(max by (model) ({with_model}) and count by (model) ({with_model}) > 1)"
    probed, everyone = queries.phase_mean("queue", TARGET, recent_rate), queries.server_mean("server_queue_seconds")
    columns = [
        Column("Status", states.STATUS, properties=state_cells(states.HEALTH)),
        Column(_SPEED, speed, "short", 1),
        Column(
            "Of fastest",
            f"min by ({TARGET}) ({with_model} / on (model) group_left () {best})",
            "percentunit",
            0,
            _laggards(),
        ),
        Column("Of baseline", f"min by ({TARGET}) ({each_probe} / {queries.SPEED_BASELINE})", "percentunit", 0),
        Column("First token", queries.probe_mean("time_to_first_token_seconds", over=recent_rate), "s"),
        Column("Queue", f"{probed} > {everyone} or {everyone} or {probed}", "s"),
        Column("Outside", queries.phase_mean("outside", TARGET, recent_rate), "s"),
        Column("Failed", queries.failed_share(TARGET, recent_rate), "percentunit", 0),
        Column("Server tok/s", queries.SERVER_TOKENS, "short", 0),
        Column("Running", queries.smoothed("server_requests_running"), "short", 1),
        Column("Waiting", queries.smoothed("server_requests_waiting"), "short", 1),
    ]
    wide: Properties = (("custom.width", 150),)
    return rows(
        "Replicas, slowest first",
        "A row for each target, now. Targets with no speed come first. 'Of fastest' compares a stream's speed with the "
        "fastest chosen target of the same model, and is orange below 80%: with as many requests running as its peers, "
        "that is a bad GPU. The last three columns are the server's own; the rest are from probes, except that "
        "'Queue' is the longer of the probes' mean and that of all traffic, as in the alert. n/a is a figure "
        "that this target does not give now, and 'Of baseline' needs the recording rules. An instance is a link.",
        NO_SIDECAR,
        {"instance": "Instance", "target": "Target", "job": "Job", "model": "Model"},
        columns,
        sort_by=_SPEED,
        label_properties=[
            ("Instance", (*wide, ("links", [_TO_OVERVIEW]))),
            ("Target", wide),
            ("Model", (("custom.width", 190),)),
        ],
        facts=models,
    )


def _summary() -> list[model.Panel]:
    """A target with a long queue is not slow for each token, and may be far down the table."""
    return [
        tile(
            "Worst status",
            "The worst state in the table, whether or not its row is in view. Only green is a clean result.",
            "none",
            NO_SIDECAR,
            f"min({states.STATUS})",
            states.HEALTH,
            filled=True,
        ),
        tile(
            "Targets that need a look",
            "Targets with a fault or a blind spot of their own. Above 0 is bad: sort the table by status.",
            "none",
            NO_SIDECAR,
            f"sum({states.IN_TROUBLE})",
        ),
        tile(
            "Targets",
            "Rows in the table. Fewer than you run means that Prometheus does not know of a sidecar.",
            "none",
            NO_SIDECAR,
            f"count({states.STATUS})",
        ),
    ]


def build() -> model.Dashboard:
    status = timeline(
        "Status over time",
        "One row that turns is a replica; all rows at once is demand, a release or the network. Purple means that "
        "something cannot be seen.",
        NO_SIDECAR,
        states.STATUS,
        WHO,
        states.HEALTH,
    )
    speed = chart(
        "Client: tokens/s of a stream",
        "A line for each target. One that leaves the others of its model is the bad replica.",
        "short",
        charts.NO_STREAMS,
        Line(f"min by ({TARGET}) ({queries.stream_speed()})", WHO),
    )
    running = chart(
        "Server: mean batch size",
        "Requests that generate at once. One line far above the rest is uneven routing, or a replica that is slow.",
        "short",
        charts.not_from("Triton or hosted APIs"),
        Line(queries.smoothed("server_requests_running"), WHO),
        top=4,
    )
    return dashboard(
        "fleet",
        "Fleet",
        "A row for each replica, slowest first.",
        [
            Band(3, _summary()),
            Band(12, [_replicas()]),
            Band(8, [status]),
            Band(9, [speed, running, charts.server_tokens(with_baseline=False)]),
        ],
    )
