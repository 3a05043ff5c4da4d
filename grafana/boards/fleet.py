"""The fleet dashboard shows which replica is the bad one."""

from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from grafana import charts, queries, status
from grafana.charts import WHO
from grafana.layout import Band, dashboard
from grafana.looks import WARNING
from grafana.panels import (
    NO_SIDECAR,
    Column,
    LabelColumn,
    Line,
    Track,
    chart,
    marked_cells,
    state_cells,
    tile,
    timeline,
    value_table,
    width,
)
from grafana.promql import NOW_WINDOW, TARGET, gauge, larger, probe_rate_now
from grafana.queries import reading

_UNLOADED_SPEED = reading("unloaded_speed_tokens_per_second")
_RELEASES = f"group by ({TARGET}, model, version) ({queries.releases(gauge('target_info'))})"
_TO_OVERVIEW = {
    "title": "Open this target's overview",
    "url": "/d/tokenpulse-overview?${datasource:queryparam}&${__url_time_range}"
    "&var-job=${__data.fields.Job:percentencode}"
    "&var-instance=${__data.fields.Instance:percentencode}"
    "&var-target=${__data.fields.Target:percentencode}",
}


def _share_of_fastest() -> str:
    """Compare each unloaded speed with the highest of the same model. A target without a peer has no value."""
    speeds = f"({_RELEASES} * on ({TARGET}) group_left () {_UNLOADED_SPEED})"
    fastest = f"(max by (model) ({speeds}) and count by (model) ({speeds}) > 1)"
    return f"min by ({TARGET}) ({speeds} / on (model) group_left () {fastest})"


def _replicas() -> Panel:
    labels = [
        LabelColumn("Instance", "instance", (*width(140), ("links", [_TO_OVERVIEW]))),
        LabelColumn("Target", "target", width(120)),
        LabelColumn("Job", "job"),
        LabelColumn("Model", "model", width(150)),
        LabelColumn("Version", "version"),
    ]
    failures = larger(queries.user_failures_now(), queries.probe_failures_now())
    columns = [
        Column("Status", status.STATUS, properties=state_cells(status.STATES, 300)),
        Column("Tok/s", reading("speed_tokens_per_second"), "short", 1),
        Column("Of usual", reading("speed_ratio"), "percentunit", 0),
        Column("Of peers", reading("peer_speed_ratio"), "percentunit", 0),
        Column("Unloaded", _UNLOADED_SPEED, "short", 1),
        Column("Of fastest", _share_of_fastest(), "percentunit", 0),
        Column("First token", queries.probe_mean("time_to_first_token_seconds", probe_rate_now), "s"),
        Column("Queue", reading("queue_wait_seconds"), "s"),
        Column("Outside", reading("outside_seconds"), "s"),
        Column("Failed", failures, "percentunit", 0, marked_cells(WARNING, 0.01)),
        Column("Load", reading("load_ratio"), "percentunit", 0, marked_cells(WARNING, 0.9)),
        Column("Running", queries.smoothed("server_requests_running", NOW_WINDOW), "short", 1),
        Column("Waiting", queries.smoothed("server_requests_waiting", NOW_WINDOW), "short", 1),
        Column("Learning", reading("learning_seconds_left"), "s", 0),
    ]
    return value_table(
        "Replicas, worst first",
        "A row for each target, now. 'Tok/s' is the speed of one stream, and 'Of usual' sets it against this target's "
        "own past at this load, and 'Of peers' against the other replicas in its sidecar at a like load. 'Unloaded' is "
        "that speed with the load's effect taken out, and 'Of fastest' sets it against the fastest chosen target of "
        "the same model, in any sidecar. 'Failed' is the larger share, of users' requests or of probes. 'Load' is the "
        "share of capacity in use, and 'Learning' the time until the usual speed is learned. n/a is a value that this "
        "target does not give now. An instance is a link.",
        NO_SIDECAR,
        labels,
        columns,
        sort_by="Status",
        more_labels=_RELEASES,
    )


def _summary() -> list[Panel]:
    return [
        tile(
            "Worst status",
            "The worst state in the table. Only green is a clean result.",
            "none",
            NO_SIDECAR,
            status.WORST_STATUS,
            status.STATES,
            filled=True,
        ),
        tile(
            "Targets that need a look",
            "Targets with a fault, a doubt or a blind spot. They are at the top of the table.",
            "none",
            NO_SIDECAR,
            f"sum({status.IN_TROUBLE})",
        ),
        tile(
            "Targets",
            "Rows in the table. Fewer than you run means that Prometheus does not know of a sidecar.",
            "none",
            NO_SIDECAR,
            f"count({status.STATUS})",
        ),
    ]


def _speeds() -> list[Panel]:
    return [
        chart(
            "Unloaded tokens/s of a stream",
            "Each target's present speed with the load's effect taken out. A line below the others of its model is a "
            "bad replica or a slower version, and never just a busy one.",
            "short",
            "Still measuring, or the load has not varied enough to take its effect out",
            Line(_UNLOADED_SPEED, WHO),
        ),
        chart(
            "Tokens/s of a stream",
            "What a stream gets from each target at its present load." + charts.OF_ENCODERS,
            "short",
            charts.NO_SPEED,
            Line(reading("speed_tokens_per_second"), WHO),
        ),
    ]


def build() -> Dashboard:
    history = timeline(
        "Status over time",
        "One row that turns is a replica; all rows at once is demand, a release or the network. Purple means that "
        "something cannot be seen.",
        Track(WHO, status.STATES, per_target=True),
    )
    batch_size = chart(
        "Server: mean batch size",
        "Requests that generate at once. One line far above the rest is uneven routing, or a replica that is slow.",
        "short",
        charts.server_has_none("Triton or hosted APIs"),
        Line(queries.smoothed("server_requests_running"), WHO),
        top=4,
    )
    return dashboard(
        "fleet",
        "Fleet",
        "A row for each replica, worst first.",
        [
            Band(3, _summary()),
            Band(12, [_replicas()]),
            Band(8, [history]),
            Band(9, _speeds()),
            Band(9, [charts.load(), batch_size, charts.output_tokens()]),
        ],
    )
