"""Is it healthy, and if not, why?"""

from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from grafana import charts, queries, states
from grafana.charts import NO_PROBES, NO_SIDECAR, WHO
from grafana.layout import Band, dashboard
from grafana.looks import CLIENT, DASHED, DOTTED, PHASES, REFERENCE, STACKED
from grafana.panels import Line, chart, tile, timeline
from grafana.promql import (
    PROBE,
    TARGET,
    gauge,
    present_rate,
    probes,
    rate,
    ratio,
    recent_rate,
    series,
    threshold,
    watched,
)
from grafana.states import NEUTRAL, PROBING, TARGETS, State

_STATUS = f"min({states.STATUS})"


def _figure(title: str, description: str, unit: str, expr: str, *reasons: tuple[str, str]) -> Panel:
    """A number, or else the first reason that holds for why there is none."""
    why = [State(text, NEUTRAL, when) for text, when in reasons]
    return tile(title, description, unit, "Unknown", f"{expr} or {states.first_of(why)}", why)


def _verdicts() -> list[Panel]:
    return [
        tile(
            "Status",
            "The worst state among the chosen targets; the Fleet dashboard says which one has it. Red is what users "
            "feel, orange is a cause or an early sign, and purple means that something cannot be seen. It changes "
            "before an alert fires. Only green is a clean result.",
            "none",
            NO_SIDECAR,
            _STATUS,
            states.HEALTH,
            filled=True,
        ),
        tile(
            "Alerts",
            "tokenpulse's alerts that fire now, silenced ones included. Any name is bad: look it up in the runbook. "
            "Purple means that alerts cannot fire, or cannot see everything.",
            "none",
            NO_SIDECAR,
            states.each_of(states.ALERTS),
            states.ALERTS,
            filled=True,
        ),
        timeline(
            "Status over time",
            "When the status changed. Anything but green is worth a look, and a gap means that no sidecar was known.",
            NO_SIDECAR,
            _STATUS,
            "status",
            states.HEALTH,
        ),
    ]


def _figures() -> list[Panel]:
    speed = queries.stream_speed(recent_rate)
    streamed = probes("requests_total", 'mode="stream"', 'outcome="ok"')
    no_stream = (
        ("Not streamed", f"{recent_rate(streamed)} > 0"),
        ("No recent reply", f"{recent_rate(streamed)} == 0"),
        ("No stream probes", TARGETS),
    )
    return [
        _figure(
            "Client: tokens/s of a stream",
            "How fast one stream gets its tokens, on the slowest chosen target. Lower is worse.",
            "short",
            f"min({speed})",
            *no_stream,
        ),
        _figure(
            "Stream speed against baseline",
            "That speed as a share of its own recent past, on the worst chosen target. By default, below 75% is a drop "
            "unless load explains it. The baseline needs the recording rules and 12 minutes of history.",
            "percentunit",
            f"min({speed} / {queries.SPEED_BASELINE})",
            ("Rules not loaded", states.NO_RULES),
            ("No speed now", f"{TARGETS} unless on ({TARGET}) {speed}"),
            ("No baseline", TARGETS),
        ),
        _figure(
            "Client: time to first token",
            "The mean for streamed probes, on the slowest chosen target. It rises with the queue and with a slow path.",
            "s",
            f"max({queries.probe_mean('time_to_first_token_seconds', over=recent_rate)})",
            *no_stream,
        ),
        _figure(
            "Client: probes that fail",
            "The share of recent probes that failed, on the worst chosen target. Anything above 0 is bad.",
            "percentunit",
            f"max({queries.failed_share(TARGET, recent_rate)})",
            ("No recent reply", PROBING),
            ("Probes are off", TARGETS),
        ),
        _figure(
            "Server: tokens/s",
            "Tokens generated for all traffic, added over the chosen targets that report them. It follows demand, so "
            "low is bad only while requests wait.",
            "short",
            f"sum({queries.SERVER_TOKENS})",
            ("Metrics unreadable", states.UNREADABLE),
            ("Measuring", gauge("server_output_tokens_live")),
            ("Not reported", TARGETS),
        ),
        _figure(
            "Server: requests waiting",
            "The longest queue among the chosen targets. Above 0 for long means that demand exceeds capacity.",
            "short",
            f"max({gauge('server_requests_waiting')})",
            ("Metrics unreadable", states.UNREADABLE),
            ("Not reported", TARGETS),
        ),
    ]


def _where_time_goes() -> Panel:
    durations, count = (rate(probes(f"request_duration_seconds_{part}")) for part in ("sum", "count"))
    others = f"unless on ({PROBE}) {queries.lined_up()}"
    return chart(
        "Where a probe's time goes: client latency over the server's phases",
        "The line is the mean latency that the client saw. The bands are the mean phases of the same requests, and add "
        "up to it. The band that grows is the cause: inference is the model, queue is capacity, outside is the network "
        "and proxies. Unexplained is what the server does not account for; on llama.cpp it holds the queue. It uses "
        "plain probes, or streamed ones where those alone have phases, pooled over the chosen targets. A gap means "
        "that no probe succeeded.",
        "s",
        NO_PROBES,
        *(Line(queries.phase_mean(phase), phase, STACKED, colour) for phase, colour in PHASES.items()),
        Line(queries.lined_up_mean("lined_up_duration_seconds_sum"), "client latency", colour=CLIENT),
        Line(
            ratio(f"{durations} {others}", f"{count} {others}"),
            "client latency where the server gives no phases",
            DASHED,
            CLIENT,
        ),
    )


def _speed() -> Panel:
    who = WHO + " {{probe}}"
    return chart(
        "Client: tokens/s of a stream",
        "How fast a probe gets its tokens; with probes off, the server's tokens over its running requests. Staying "
        "under the red line is a drop, unless load explains it. The baseline and that line need the recording rules "
        "and 12 minutes of history.",
        "short",
        charts.NO_STREAMS,
        Line(queries.stream_speed(), who),
        Line(queries.SPEED_BASELINE, f"baseline {who}", DASHED, REFERENCE),
        Line(f"{queries.SPEED_BASELINE} * {threshold('slow:ratio')}", f"slow below {who}", DOTTED, "red"),
    )


def _symptoms() -> list[Panel]:
    sent = probes("requests_total", "OUTCOME")
    return [
        chart(
            "Client: time to first token",
            "The mean for streamed probes. If it rises while stream speed holds, look at the queue and the path.",
            "s",
            charts.NO_STREAMS,
            Line(queries.probe_mean("time_to_first_token_seconds"), WHO),
        ),
        chart(
            "Client: probes a minute, by outcome",
            "Our requests as they end. Red or orange is a failure. A fall with neither means that probes are stuck.",
            "short",
            "Probes are off, or the sidecar is down",
            *charts.outcomes(f"60 * {present_rate(sent)}"),
        ),
        chart(
            "Server: requests/s, by outcome",
            "All requests that the server finished. Red is its own errors; orange is overload or bad requests.",
            "reqps",
            charts.not_from("llama.cpp or hosted APIs"),
            *charts.outcomes(watched(present_rate(series("server_requests_total", "OUTCOME")))),
        ),
    ]


def build() -> Dashboard:
    return dashboard(
        "overview",
        "Overview",
        "Is it healthy, and if not, is it the model, the queue, or the path to it?",
        [
            Band(4, _verdicts(), (5, 5, 14)),
            Band(3, _figures()),
            Band(9, [_where_time_goes()]),
            Band(7, [_speed(), charts.server_tokens(with_baseline=True)]),
            Band(7, _symptoms()),
        ],
    )
