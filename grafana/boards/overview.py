"""The overview says whether a target is healthy, and if it is not, why."""

from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from collector.health.catalog import SYMPTOMS
from collector.health.causes.table import CAUSES
from collector.health.symptom import Symptom
from grafana import alerts, charts, queries, status
from grafana.layout import Band, dashboard
from grafana.looks import CLIENT, DASHED, NEUTRAL, PAGE, PHASES, STACKED, SUSPECT, WARNING
from grafana.panels import NO_SIDECAR, Line, Track, chart, tile, timeline
from grafana.promql import (
    NOW_WINDOW,
    PROBE,
    TARGET,
    gauge,
    present_rate,
    probe_rate_now,
    probes,
    rate,
    ratio,
    series,
    without_load_tests,
)
from grafana.queries import METRICS_UNREADABLE, PROBING, TARGETS, reading
from grafana.states import State, first_of

_CLEAR = "#2f5233"  # This green is dull, so that the one condition which holds stands out.


def _verdicts() -> list[Panel]:
    return [
        tile(
            "Status",
            "The sidecar's verdict on the worst of the chosen targets; the Fleet dashboard says which one that is. Red "
            "pages, orange warns, yellow is not confirmed, purple means that something cannot be seen, and grey that "
            "the speed cannot be judged yet. Only green is a clean result.",
            "none",
            NO_SIDECAR,
            status.WORST_STATUS,
            status.STATES,
            filled=True,
        ),
        charts.alerts_tile(),
        _cause_tile(),
    ]


def _cause_tile() -> Panel:
    of_the_first = f" and on ({TARGET}, condition) {series('first_condition')}"
    named = [
        State(cause.title[0].upper() + cause.title[1:], WARNING, series("cause_info", f'cause="{name}"') + of_the_first)
        for name, cause in CAUSES.items()
    ]
    rest = [State("No cause found", NEUTRAL, series("first_condition")), State("No incident", NEUTRAL, TARGETS)]
    return tile(
        "Likely cause",
        "What moved when a chosen target's first condition began. The alert and the sidecar's web UI have the figures "
        "and the advice, or else what was ruled out. A cause never decides whether someone is paged.",
        "none",
        NO_SIDECAR,
        f"min({first_of([*named, *rest], TARGET)})",
        [*named, *rest],
    )


def _condition_track(symptom: type[Symptom]) -> Track:
    states = (
        State("Pages", PAGE, queries.condition_at(symptom.name, "fault")),
        State("Warns", WARNING, queries.condition_at(symptom.name, "warning")),
        State("Suspected", SUSPECT, queries.condition_at(symptom.name, "suspect")),
        State("No", _CLEAR, queries.condition_at(symptom.name, "ok")),
        State("Cannot tell", NEUTRAL, f"{TARGETS} or {alerts.SIDECAR_DOWN}"),
    )
    return Track(symptom.headline, states)


def _history() -> Panel:
    return timeline(
        "Status and conditions over time",
        "The top row is the worst status. Each row below is one of the sidecar's conditions, in the order of their "
        "ranks, and is lit while it holds for any chosen target. A condition opens a little after its fault begins. "
        "Grey means that it cannot be judged: the sidecar is still learning, or cannot see what it would need.",
        Track("Status", status.STATES),
        *map(_condition_track, SYMPTOMS),
    )


def _value_tile(title: str, description: str, unit: str, expr: str, reasons: dict[str, str]) -> Panel:
    """Show a number, or else the first of the reasons why there is none. Each reason is a text with its query."""
    states = [State(text, NEUTRAL, when) for text, when in reasons.items()]
    return tile(title, description, unit, "Unknown", f"{expr} or {first_of(states)}", states)


def _stream_tiles() -> list[Panel]:
    speed = reading("speed_tokens_per_second")
    streams = probe_rate_now(probes("requests_total", 'mode="stream"', 'outcome="ok"'))
    no_stream = {"No recent stream": f"{streams} == 0", "Not measured": TARGETS}
    return [
        _value_tile(
            "Tokens/s of a stream",
            "How fast one stream gets its tokens, on the slowest chosen target. It falls as the load rises."
            + charts.OF_ENCODERS,
            "short",
            f"min({speed})",
            no_stream,
        ),
        _value_tile(
            "Of usual at this load",
            "That speed as a share of what is usual at the present load, on the worst chosen target. Near 100% the "
            "server is as fast as ever, however busy it is. By default, staying below 75% pages.",
            "percentunit",
            f"min({reading('speed_ratio')})",
            {"Not learned": speed, "No speed now": TARGETS},
        ),
        _value_tile(
            "Of its peers",
            "That speed as a share of what the other replicas in the same sidecar give at a like load, on the worst "
            "chosen target. It needs a fleet, or targets that share a group.",
            "percentunit",
            f"min({reading('peer_speed_ratio')})",
            {"Not compared": TARGETS},
        ),
        _value_tile(
            "Learning time left",
            "About how long it takes until the usual speed is learned, on the chosen target that needs longest. Until "
            "then, a slowdown can go unseen.",
            "s",
            f"max({reading('learning_seconds_left')})",
            {"Learned": reading("speed_ratio"), "Not learning": TARGETS},
        ),
        _value_tile(
            "Time to first token",
            "The mean for streamed probes, on the slowest chosen target. It includes the queue and the path.",
            "s",
            f"max({queries.probe_mean('time_to_first_token_seconds', probe_rate_now)})",
            no_stream,
        ),
    ]


def _failure_tiles() -> list[Panel]:
    return [
        _value_tile(
            "Users' requests failing",
            "The share of requests that the server failed or refused in the last 2 minutes, by its own count, on the "
            "worst chosen target. It cannot see what fails before the server, as in a proxy.",
            "percentunit",
            f"max({queries.user_failures_now()})",
            {
                "Metrics unreadable": METRICS_UNREADABLE,
                "None ended": without_load_tests(rate(series("server_requests_total"), NOW_WINDOW)),
                "Not reported": TARGETS,
            },
        ),
        _value_tile(
            "Probes failing",
            "The share of recent probes that failed, on the worst chosen target. Anything above 0 is bad.",
            "percentunit",
            f"max({queries.probe_failures_now()})",
            {"No recent reply": PROBING, "Probes are off": TARGETS},
        ),
    ]


def _load_tiles() -> list[Panel]:
    return [
        _value_tile(
            "Capacity in use",
            "The present traffic as a share of what the server can carry, on the busiest chosen target. The rest is "
            "headroom. It is an estimate, which needs the server's metrics and some variety of load.",
            "percentunit",
            f"max({reading('load_ratio')})",
            {"Metrics unreadable": METRICS_UNREADABLE, "Cannot tell": TARGETS},
        ),
        _value_tile(
            "Requests waiting",
            "The longest queue among the chosen targets. Above 0 for long means that demand exceeds capacity.",
            "short",
            f"max({gauge('server_requests_waiting')})",
            {"Metrics unreadable": METRICS_UNREADABLE, "Not reported": TARGETS},
        ),
        _value_tile(
            "Server: output tokens/s",
            "Tokens generated for all traffic, added over the chosen targets that report them. It follows demand, so "
            "low is bad only while requests wait.",
            "short",
            f"sum({queries.SERVER_TOKENS_NOW})",
            {
                "Metrics unreadable": METRICS_UNREADABLE,
                "Measuring": gauge("server_output_tokens_live"),
                "Not reported": TARGETS,
            },
        ),
    ]


def _first_token_and_queue() -> Panel:
    return chart(
        "Time to first token, and in the queue",
        "The mean time to a first token that streamed probes saw, and how long requests wait in the server's queue. If "
        "both rise together, the cause is capacity.",
        "s",
        charts.NO_STREAMS,
        Line(queries.probe_mean("time_to_first_token_seconds"), f"first token: {charts.WHO}"),
        Line(reading("queue_wait_seconds"), f"queue: {charts.WHO}", DASHED, PHASES["queue"]),
    )


def _where_time_goes() -> Panel:
    without_phases = f"unless on ({PROBE}) {queries.lined_up()}"
    seconds = f"{rate(probes('request_duration_seconds_sum'))} {without_phases}"
    count = f"{rate(probes('request_duration_seconds_count'))} {without_phases}"
    return chart(
        "Where a probe's time goes: client latency over the server's phases",
        "The line is the mean latency that the client saw. The bands are the mean phases of the same requests, and add "
        "up to it. The band that grows is the cause: inference is the model, queue is capacity, outside is the network "
        "and proxies. Unexplained is what the server does not account for; on llama.cpp it holds the queue. It uses "
        "non-streaming probes, or streamed ones where those alone have phases, pooled over the chosen targets. A gap "
        "means that no probe succeeded.",
        "s",
        charts.NO_PROBES,
        *(Line(queries.phase_mean(phase), phase, STACKED, colour) for phase, colour in PHASES.items()),
        Line(queries.lined_up_mean("lined_up_duration_seconds_sum"), "client latency", colour=CLIENT),
        Line(ratio(seconds, count), "client latency where the server gives no phases", DASHED, CLIENT),
    )


def _requests() -> list[Panel]:
    def served(matcher: str) -> str:
        return without_load_tests(present_rate(series("server_requests_total", matcher)))

    def probed(matcher: str) -> str:
        return f"60 * {present_rate(probes('requests_total', matcher))}"

    return [
        chart(
            "Server: requests/s, by outcome",
            "All requests that the server finished. Red is its own errors; orange is overload or bad requests.",
            "reqps",
            charts.server_has_none("llama.cpp or hosted APIs"),
            *charts.outcomes(served),
        ),
        chart(
            "Client: probes a minute, by outcome",
            "Our requests as they end. Red or orange is a failure. A fall with neither means that probes take longer.",
            "short",
            charts.PROBES_OFF,
            *charts.outcomes(probed),
        ),
    ]


def build() -> Dashboard:
    return dashboard(
        "overview",
        "Overview",
        "Is it healthy, and if not, is it the model, the queue, or the path to it?",
        [
            Band(9, [*_verdicts(), _history()], widths=(4, 4, 4, 12)),
            Band(3, _stream_tiles(), widths=(5, 5, 5, 5, 4)),
            Band(3, [*_failure_tiles(), *_load_tiles()], widths=(5, 5, 5, 5, 4)),
            Band(8, [charts.speed(), _first_token_and_queue(), charts.first_token()], widths=(10, 7, 7)),
            Band(8, [_where_time_goes()]),
            Band(7, [charts.load(), charts.prompt_size(), charts.prompt_tokens()]),
            Band(7, [charts.output_tokens(), *_requests()]),
        ],
    )
