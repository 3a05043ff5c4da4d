"""The load test's dashboard shows how the server takes each step."""

from functools import partial

from grafana_foundation_sdk.models import prometheus
from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from grafana import charts
from grafana.layout import Band, dashboard
from grafana.looks import CLIENT, DASHED, PHASES, STACKED, STEPS
from grafana.panels import Column, LabelColumn, Line, chart, value_table, width
from grafana.promql import LOAD_TEST, TARGET, bench, rate, ratio, series, total
from grafana.queries import FAILED

_STEP = f"{TARGET}, step"
_MIN_STEP = "5s"  # Grafana makes rate windows four times this, which is shorter than a default step.
_TABLE_WINDOW = "20s"
_IDLE = "No load test in this time range; run tokenpulse bench --listen, and scrape it every 5 s or faster"
_NO_STREAMS = "No streamed request succeeded in this time range"


def _running(expr: str) -> str:
    """Keep a value only while a test runs. Without this, rates would trail off after its end."""
    return f"({expr} and on ({TARGET}) {LOAD_TEST})"


def _rate(name: str, *matchers: str) -> str:
    return _running(rate(bench(name, *matchers)))


def _mean(name: str) -> str:
    return ratio(_rate(f"{name}_sum"), _rate(f"{name}_count"), TARGET)


def _steps() -> Panel:
    """Each step has its own counters, which start at 0, so their last values are the step's totals."""
    started = series("start_time_seconds")
    latest_run = f"{started} == last_over_time({started}[$__range] @ end())"

    def during(function: str, expr: str) -> str:
        return f"{function}_over_time(({expr} and on ({TARGET}) {latest_run})[$__range:2s])"

    def last(name: str, *matchers: str) -> str:
        return total(during("last", bench(name, *matchers)), _STEP)

    def mean(name: str) -> str:
        return f"{last(f'{name}_sum')} / ({last(f'{name}_count')} > 0)"

    def phase(name: str) -> Column:
        seconds = last("request_phase_seconds_sum", f'phase="{name}"')
        return Column(name.capitalize(), f"{seconds} / ({last('lined_up_duration_seconds_count')} > 0)", "s")

    tokens = total(f"irate({bench('output_tokens_total')}[{_TABLE_WINDOW}])", _STEP)
    return value_table(
        "Steps of the latest run",
        "Means for each step, as of the last scrape; the run's own report has the exact values. Capacity is the step "
        "after which tokens/s stops growing and latency grows instead. n/a is a value that the run does not give: "
        "streamed requests to a busy TGI have no phases.",
        _IDLE,
        [
            LabelColumn("Step", "step"),
            LabelColumn("Target", "target", width(150)),
            LabelColumn("Instance", "instance", width(150)),
            LabelColumn("Job", "job"),
        ],
        [
            Column("Clients", last("bench_concurrency")),
            Column("Asked req/s", last("bench_rate")),
            Column("Succeeded", last("requests_total", 'outcome="ok"')),
            Column("Failed", last("requests_total", FAILED)),
            Column("Output tok/s", during("avg", f"{tokens} and on ({_STEP}) {LOAD_TEST}"), "short", 0),
            Column("Latency", mean("request_duration_seconds"), "s"),
            Column("First token", mean("time_to_first_token_seconds"), "s"),
            Column("Per token", mean("time_per_output_token_seconds"), "s"),
            phase("queue"),
            phase("inference"),
            phase("outside"),
        ],
        sort_by="Step",
    )


def _load() -> list[Panel]:
    live = f"{rate(series('server_output_tokens_total'))} and {series('server_output_tokens_live')} == 1"
    return [
        chart(
            "Client: load",
            "What each step asks for, and the requests that are open. At a fixed rate, open requests that keep "
            "climbing mean that the server has fallen behind.",
            "short",
            _IDLE,
            Line(total(bench("bench_concurrency"), _STEP), "step {{step}}: clients", STEPS),
            Line(total(bench("bench_rate"), _STEP), "step {{step}}: requests/s", STEPS),
            Line(total(LOAD_TEST, TARGET), "requests open", DASHED, CLIENT),
        ),
        chart(
            "Output tokens/s",
            "What the client received, counted as requests finish, and what the server generated for everyone, where "
            "its counter is live. Flat while the load rises is saturation.",
            "short",
            _IDLE,
            Line(total(_rate("output_tokens_total"), TARGET), "client", colour="blue"),
            Line(total(_running(live), TARGET), "server, all traffic", DASHED, "purple"),
        ),
        chart(
            "Client: requests/s, by outcome",
            "Requests as they end. Orange is overload or refusal, and red is any other failure.",
            "reqps",
            _IDLE,
            *charts.outcomes(partial(_rate, "requests_total")),
        ),
    ]


def _latency(title: str, description: str, name: str, empty: str) -> Panel:
    return chart(
        f"Client: {title}",
        f"{description} Red points mean that a percentile is over the top bucket.",
        "s",
        empty,
        *charts.percentiles(partial(_rate, f"{name}_bucket")),
    )


def _phases() -> list[Panel]:
    lined_up = _rate("lined_up_duration_seconds_count")

    def server(name: str) -> str:
        seconds = _running(rate(series(f"server_{name}_seconds_sum")))
        count = _running(rate(series(f"server_{name}_seconds_count")))
        return ratio(seconds, count)

    return [
        chart(
            "Where our requests' time goes",
            "Mean latency over the mean phases of the same requests. The band that grows with the load is the limit.",
            "s",
            "The server has given no timings for our requests. On TGI, use --mode plain, or read the next panel",
            *(
                Line(ratio(_rate("request_phase_seconds_sum", f'phase="{phase}"'), lined_up), phase, STACKED, colour)
                for phase, colour in PHASES.items()
            ),
            Line(ratio(_rate("lined_up_duration_seconds_sum"), lined_up), "client latency", colour=CLIENT),
        ),
        chart(
            "Server: where all traffic's time goes",
            "The server's own means, which cover streams and other people's requests. A growing queue is saturation.",
            "s",
            charts.server_has_none("llama.cpp or hosted APIs"),
            *(Line(server(phase), phase, STACKED, PHASES[phase]) for phase in ("inference", "queue", "validation")),
        ),
    ]


def _limits() -> list[Panel]:
    return [
        chart(
            "Server: batch and queue",
            "Requests that run and that wait. A flat batch with a growing queue is the server's limit.",
            "short",
            charts.server_has_none("hosted APIs"),
            Line(total(_running(series("server_requests_running")), TARGET), "running", colour=PHASES["inference"]),
            Line(total(_running(series("server_requests_waiting")), TARGET), "waiting", colour=PHASES["queue"]),
            top=4,
        ),
        chart(
            "Client: is the load generator keeping up?",
            "How long after their due time requests were sent. If it is more than a small part of the latency, the "
            "client holds the load back: add --workers.",
            "s",
            _IDLE,
            Line(_mean("schedule_lag_seconds"), "mean schedule lag", colour="blue"),
            top=0.1,
        ),
    ]


def _gpus() -> list[Panel]:
    return [
        chart(
            "GPU: use",
            "The mean over the GPUs. It reaches 100% long before the server is full.",
            "percentunit",
            charts.NO_GPUS,
            Line(f"avg by ({TARGET}) {_running(series('gpu_utilization_ratio'))}", "use", colour="blue"),
            top=1,
        ),
        chart(
            "GPU: power",
            "All the GPUs together. The run's report has the joules a token of each step.",
            "watt",
            charts.NO_GPUS,
            Line(total(_running(series("gpu_power_watts")), TARGET), "power", colour="blue"),
        ),
    ]


def _shorten_windows(panel: Panel) -> None:
    for query in panel.targets or ():
        assert isinstance(query, prometheus.Dataquery)
        query.interval = _MIN_STEP


def build() -> Dashboard:
    latency = [
        _latency("request duration", "It bends upward past capacity.", "request_duration_seconds", _IDLE),
        _latency("time to first token", "It jumps once requests queue.", "time_to_first_token_seconds", _NO_STREAMS),
        _latency("time per output token", "It rises as batches fill.", "time_per_output_token_seconds", _NO_STREAMS),
    ]
    bands = [Band(7, [_steps()]), Band(8, _load()), Band(8, _phases()), Band(8, latency), Band(7, _limits())]
    bands.append(Band(7, _gpus()))
    for band in bands:
        for panel in band.panels:
            _shorten_windows(panel)
    return dashboard(
        "bench",
        "Load test",
        "Follows tokenpulse bench --listen step by step.",
        bands,
        menus_from="bench_requests_in_flight",
        marks_releases=False,
        since="now-15m",
        refresh="5s",
    )
