"""The detail dashboard shows what the client and the server each see, and whether the sidecar can be trusted."""

from functools import partial

from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from grafana import alerts, charts, queries
from grafana.charts import NO_PROBES, NO_STREAMS, PROBES_OFF, WHO, server_has_none
from grafana.layout import Band, dashboard
from grafana.looks import BLIND, DASHED, GOOD, NEUTRAL, WARNING
from grafana.panels import NO_SIDECAR, Line, Track, chart, histogram_heatmap, timeline
from grafana.promql import (
    CHART_WINDOW,
    SIDECARS,
    TARGET,
    gauge,
    present_rate,
    probes,
    rate,
    ratio,
    series,
    total,
    whole_rate,
    without_load_tests,
)
from grafana.queries import METRICS_UNREADABLE, TARGETS
from grafana.states import State

_PERCENTILES = (
    " Percentiles are estimates from buckets, and p99 of a few requests is about the slowest one. Red points mean "
    "that a percentile is over the top bucket, by an unknown amount."
)
_NO_HISTOGRAMS = "llama.cpp or hosted APIs"


def _client(title: str, description: str, name: str, empty: str) -> Panel:
    return chart(
        f"Client: {title}",
        description + _PERCENTILES,
        "s",
        empty,
        Line(queries.probe_mean(name), f"mean {WHO}"),
        *charts.percentiles(lambda matcher: rate(probes(f"{name}_bucket", matcher))),
    )


def _server_buckets(name: str, *matchers: str) -> str:
    return without_load_tests(present_rate(series(f"server_{name}_bucket", *matchers)))


def _server(title: str, description: str, name: str, lacking: str, *more: Line) -> Panel:
    return chart(
        f"Server: {title}",
        description + _PERCENTILES,
        "s",
        f"{server_has_none(lacking)}, or no request finished",
        Line(queries.server_mean(f"server_{name}"), f"mean {WHO}"),
        *charts.percentiles(partial(_server_buckets, name)),
        *more,
    )


def _server_heatmap(name: str) -> str:
    """Servers differ in their buckets, so there is an answer only where one target has any."""
    finite = _server_buckets(name, 'le!="+Inf"')
    with_buckets = f"group by ({TARGET}) ({finite})"
    of_that_target = f"{_server_buckets(name)} and on ({TARGET}) {with_buckets}"
    return total(f"{of_that_target} and on () count({with_buckets}) == 1", "le")


def _latency() -> list[Band]:
    duration = [
        _client(
            "request duration",
            "Send to last byte, for our probes. They are all alike, so any rise is bad.",
            "request_duration_seconds",
            NO_PROBES,
        ),
        _server(
            "request duration, all traffic",
            "Other people's requests have other lengths, so compare the shape with the client's, not the level. A rise "
            "on both sides is bad; a rise here alone can be longer answers. Triton has only the mean.",
            "request_duration_seconds",
            _NO_HISTOGRAMS,
        ),
    ]
    first_token = [
        _client(
            "time to first token",
            "Path, queue and prefill, for streamed probes. A rise here alone is the path.",
            "time_to_first_token_seconds",
            NO_STREAMS,
        ),
        _server(
            "time to first token, all traffic",
            "Queue and prefill, from vLLM and SGLang. A rise is a queue or longer prompts.",
            "time_to_first_token_seconds",
            "TGI, Triton, " + _NO_HISTOGRAMS,
        ),
    ]
    per_token = [
        _client(
            "time per output token",
            "The mean gap after the first token, for streamed probes. A rise is a fuller batch or a slower GPU.",
            "time_per_output_token_seconds",
            NO_STREAMS,
        ),
        _server(
            "time per token, all traffic",
            "Gaps between tokens, from vLLM and SGLang. TGI gives only a value that includes prefill, which is higher "
            "than the client's and is named as such. A rise on both sides is the model.",
            "inter_token_seconds",
            "Triton, " + _NO_HISTOGRAMS,
            Line(queries.server_mean("server_reported_time_per_token_seconds"), f"mean with prefill (TGI) {WHO}"),
        ),
    ]
    spread = [
        histogram_heatmap(
            "Client: spread of request duration (needs probes)",
            "How many probes took how long. A second band means that some are much slower than the rest. It is empty "
            "while no probe succeeds.",
            total(rate(probes("request_duration_seconds_bucket")), "le"),
        ),
        histogram_heatmap(
            "Server: spread of request duration (needs exactly one target with buckets)",
            "How many of all requests took how long. A band that climbs is bad. Servers differ in their buckets, so "
            "this is empty if several chosen targets have them. Triton, llama.cpp and hosted APIs have none.",
            _server_heatmap("request_duration_seconds"),
        ),
    ]
    return [Band(8, panels) for panels in (duration, first_token, per_token, spread)]


def _saturation() -> list[Band]:
    hits = present_rate(series("server_cache_hit_tokens_total"))
    lookups = present_rate(series("server_cache_lookup_tokens_total"))
    no_cache = server_has_none("TGI, Triton, " + _NO_HISTOGRAMS)
    queue = [
        chart(
            "Server: requests waiting",
            "Queue depth. Above 0 for long means that demand exceeds capacity.",
            "short",
            server_has_none("hosted APIs"),
            Line(queries.per_target("server_requests_waiting"), WHO),
            top=4,
        ),
        _server(
            "time in the queue",
            "How long all requests waited before they ran. By default a mean above 1 s raises QueueTimeHigh.",
            "queue_seconds",
            _NO_HISTOGRAMS,
        ),
        _server(
            "inference time",
            "Prefill and decode, for all requests. A rise with answers of the same length is the model.",
            "inference_seconds",
            "SGLang, " + _NO_HISTOGRAMS,
        ),
    ]
    memory = [
        chart(
            "Server: batch size",
            "Requests that generate at once. A flat top with a queue behind it is the server's limit.",
            "short",
            server_has_none("Triton or hosted APIs"),
            Line(queries.per_target("server_requests_running"), WHO),
            top=4,
        ),
        chart(
            "Server: KV cache in use",
            "From vLLM and SGLang. Near 100%, requests wait or are pre-empted.",
            "percentunit",
            no_cache,
            Line(queries.per_target("server_kv_cache_usage_ratio"), WHO),
            top=1,
        ),
        chart(
            "Server: prefix cache hits",
            "The share of prompt tokens found in the cache, from vLLM and SGLang. A fall means more prefill work.",
            "percentunit",
            no_cache,
            Line(without_load_tests(ratio(hits, lookups, TARGET)), WHO),
            top=1,
        ),
    ]
    load = [charts.load(), charts.prompt_size(), charts.prompt_tokens()]
    return [Band(8, queue), Band(7, load), Band(7, memory), Band(7, _engine())]


def _engine() -> list[Panel]:
    def counted(name: str) -> str:
        return present_rate(series(f"server_{name}_total"))

    def per_minute(name: str) -> Line:
        return Line(without_load_tests(f"60 * {total(counted(name), TARGET)}"), WHO)

    accepted = without_load_tests(ratio(counted("speculative_accepted_tokens"), counted("speculative_steps"), TARGET))
    return [
        chart(
            "Server: preemptions a minute",
            "Requests that lost their place in a full KV cache, and are computed again. Anything above 0 is bad.",
            "short",
            server_has_none("TGI, llama.cpp, or SGLang before its first"),
            per_minute("preemptions"),
            top=4,
        ),
        chart(
            "Server: tokens a speculative step",
            "One token, and the drafted ones that are accepted. A fall towards 1 slows every stream.",
            "short",
            server_has_none("a server that does not speculate"),
            Line(f"1 + ({accepted}) or {queries.per_target('server_speculative_tokens_per_step')}", WHO),
            top=4,
        ),
        chart(
            "Server: failed KV transfers a minute",
            "KV caches that did not get from a worker that prefills to one that decodes. Anything above 0 is bad.",
            "short",
            server_has_none("a server that is not disaggregated, or SGLang before its first"),
            per_minute("kv_transfer_failures"),
            top=4,
        ),
    ]


def _gpus() -> list[Band]:
    def each_gpu(title: str, description: str, unit: str, name: str, top: float | None = None) -> Panel:
        line = Line(f"max by ({TARGET}, gpu_index) ({gauge(name)})", "GPU {{gpu_index}} " + WHO)
        return chart(f"GPU: {title}", description, unit, charts.NO_GPUS, line, top=top)

    state = [
        each_gpu("use", "How much of the time each GPU is busy.", "percentunit", "gpu_utilization_ratio", top=1),
        each_gpu(
            "clock",
            "A busy GPU whose clock and power both fall is throttled. Idle or at its power cap, a lower one is usual.",
            "rothz",
            "gpu_clock_hertz",
        ),
        each_gpu("temperature", "Near 90 °C, NVIDIA's GPUs slow themselves.", "celsius", "gpu_temperature_celsius"),
    ]
    energy = [
        each_gpu("power", "A flat top is the power cap, where healthy GPUs often sit.", "watt", "gpu_power_watts"),
        chart(
            "GPU: joules a token",
            "The GPUs' energy for an output token, prompts and idle time included. It falls as batches fill.",
            "joule",
            "Still measuring, or no GPU exporter, no tokens, or GPUs that may be shared; the web UI says which",
            Line(queries.per_target("gpu_joules_per_token"), WHO),
        ),
    ]
    return [Band(7, state), Band(7, energy)]


def _own(name: str) -> str:
    """Select a metric of the sidecar as a whole, which has no target."""
    return f"tokenpulse_{name}{{{SIDECARS}}}"


_DROPPED_SPANS = f'tokenpulse_exported_requests_total{{{SIDECARS}, result="dropped"}}'
_SIDECAR = (
    State("Sidecar down", BLIND, alerts.SIDECAR_DOWN),
    State("Metrics unreadable", BLIND, METRICS_UNREADABLE),
    State("Several servers at one metrics URL", BLIND, f"{gauge('server_multiple_processes')} == 1"),
    State("Config reload refused", WARNING, f"{gauge('config_last_reload_successful')} == 0"),
    State("State not saved", WARNING, f"{TARGETS} and on (job, instance) {_own('state_saved')} == 0"),
    State("Messages do not arrive", WARNING, f"{TARGETS} and on (job, instance) {_own('notifications_waiting')} > 0"),
    State("Spans are dropped", WARNING, f"{TARGETS} and on (job, instance) {rate(_DROPPED_SPANS)} > 0"),
    State("Server restarted", WARNING, without_load_tests(f"{rate(series('server_restarts_total'))} > 0")),
    State("Probes backing off", WARNING, f"{probes('probe_backoff_seconds')} > 0"),
    State("Reading the server's metrics", GOOD, gauge("server_scrape_success")),
    State("Server has no metrics", NEUTRAL, TARGETS),
)


def _sidecar() -> list[Band]:
    def count(name: str, by: str = TARGET) -> str:
        return total(f"increase({probes(name)}[{CHART_WINDOW}])", by)

    state = timeline(
        "Sidecar: state",
        "Whether the sidecar runs and can read the server. While it is purple, the server's panels are blind.",
        Track(WHO, _SIDECAR, per_target=True),
    )
    health = [
        chart(
            "Sidecar: reading the server's metrics",
            "How old the last good scrape is, and how long the last one took. An age that climbs is bad.",
            "s",
            "The server has no metrics endpoint, or the sidecar is down",
            Line(queries.per_target("server_scrape_age_seconds"), f"age {WHO}"),
            Line(queries.per_target("server_scrape_duration_seconds"), f"took {WHO}", DASHED),
        ),
        chart(
            "Sidecar: its own longest stall",
            "The longest pause in the last minute of the loop that takes timestamps. Above 100 ms, give it more CPU.",
            "s",
            NO_SIDECAR,
            Line(queries.per_target("loop_lag_seconds"), WHO),
            top=0.1,
        ),
        chart(
            "Sidecar: timings left out",
            "Probes whose timings were dropped because the sidecar stalled, or because the server's timings cannot be "
            "true. Above 0 for long, the latency panels rest on fewer requests.",
            "short",
            PROBES_OFF,
            Line(count("timings_discarded_total"), f"sidecar stalled {WHO}"),
            Line(count("inconsistencies_total", f"{TARGET}, kind"), "{{kind}} " + WHO),
            top=4,
        ),
        chart(
            "Sidecar: tokens/s spent on probes",
            "Output tokens that probing costs. If it is much of the server's total, probe less often.",
            "short",
            NO_PROBES,
            Line(total(whole_rate(probes("output_tokens_total")), TARGET), WHO),
        ),
    ]
    notifications = f"increase({_own('notifications_total')}[{CHART_WINDOW}])"
    keeping = [
        chart(
            "Sidecar: size of its history",
            "What the history holds. At keep_size, old detail is thinned, so single requests reach back less far.",
            "bytes",
            NO_SIDECAR,
            Line(_own("history_size_bytes"), "{{instance}}"),
        ),
        chart(
            "Sidecar: messages sent, and what was lost",
            "Notifications by result, and rows that did not reach the history. Anything but sent is bad.",
            "short",
            NO_SIDECAR,
            Line(notifications, "{{result}} {{receiver}} {{instance}}"),
            Line(f"increase({_own('history_lost_rows_total')}[{CHART_WINDOW}])", "rows lost {{instance}}", DASHED),
            top=4,
        ),
    ]
    return [Band(4, [state]), Band(7, health), Band(7, keeping)]


def build() -> Dashboard:
    return dashboard(
        "detail",
        "Server detail",
        "What the client and the server each see. It reads best with one target chosen.",
        [
            "Against what is usual at this load",
            Band(8, [charts.speed(), charts.first_token()]),
            "Latency: our probes on the left, all the server's traffic on the right",
            *_latency(),
            "Saturation",
            *_saturation(),
            "The GPUs",
            *_gpus(),
            "The sidecar",
            *_sidecar(),
        ],
    )
