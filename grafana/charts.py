"""More than one dashboard has these charts, lines and texts."""

from grafana_foundation_sdk.models.dashboard import Panel

from grafana import alerts, queries
from grafana.looks import BROAD, DASHED, DOTTED, PAGE, POINTS, REFERENCE, STACKED, USUAL, WARNING
from grafana.panels import NO_SIDECAR, Line, chart, tile
from grafana.promql import TARGET, Narrowable, exceeded_bound, percentile, series, total, whole_rate, without_load_tests
from grafana.queries import reading
from grafana.states import each_of

WHO = "{{target}} @ {{instance}}"
NO_GPUS = "No GPU exporter is read, or it lacks this; see --gpu-metrics-url"

# An empty chart shows one fixed text, so that text has to allow for a healthy target that is only minutes old.
NO_PROBES = "Still measuring, or no probe succeeded, or probes are off"
NO_STREAMS = "Still measuring, or no streamed probe succeeded, or they are off"
PROBES_OFF = "Still measuring, or probes are off, or the sidecar is down"
NO_SPEED = "Still measuring, or no stream could be timed"
OF_ENCODERS = " For embeddings and reranking, it is the input tokens a second of a probe."


def server_has_none(servers: str) -> str:
    """Return the text of an empty chart whose metric these servers lack."""
    return f"Still measuring, or not reported (as by {servers}), or the metrics are unreadable"


def percentiles(buckets: Narrowable, by: str = TARGET, who: str = WHO) -> list[Line]:
    """A percentile above the top bucket leaves its line, and becomes red points named for the bound that it is over."""
    lines = []
    for name, quantile, look in (("p50", 0.5, DOTTED), ("p99", 0.99, DASHED)):
        lines.append(Line(percentile(quantile, buckets, by), f"{name} {who}", look))
        lines.append(Line(exceeded_bound(quantile, buckets, by), name + " over {{bound}} s " + who, POINTS, PAGE))
    return lines


def outcomes(rates: Narrowable) -> list[Line]:
    """Stack rates of requests by outcome. An outcome other than `ok` is drawn only while it occurs."""
    lines = [Line(total(rates('outcome="ok"'), "outcome"), "{{outcome}}", STACKED, "blue")]
    for matcher, colour in (
        ('outcome=~"cancelled|unknown"', REFERENCE),
        ('outcome=~"overloaded|invalid"', WARNING),
        ('outcome!~"ok|cancelled|unknown|overloaded|invalid"', PAGE),
    ):
        lines.append(Line(f"{total(rates(matcher), 'outcome')} > 0", "{{outcome}}", STACKED, colour))
    return lines


def alerts_tile() -> Panel:
    return tile(
        "Alerts",
        "tokenpulse's alerts that fire now, silenced ones included. Any name is bad: look it up in the runbook. "
        "Purple means that alerts cannot fire, or cannot see everything.",
        "none",
        NO_SIDECAR,
        each_of(alerts.STATES),
        alerts.STATES,
        filled=True,
    )


def speed() -> Panel:
    expected = reading("expected_speed_tokens_per_second")
    return chart(
        "Tokens/s of a stream, against usual at this load",
        "How fast one stream gets its tokens, over a grey band of what is usual at the present load. If both "
        "fall together, the cause is traffic. If they part, the server itself is slower, and a lasting fall below the "
        "red line pages. The usual speed takes about 6 minutes to learn, and has gaps at a load that is new."
        + OF_ENCODERS,
        "short",
        NO_SPEED,
        Line(reading("speed_tokens_per_second"), WHO),
        Line(expected, f"usual: {WHO}", BROAD, USUAL),
        Line(f"{expected} * {queries.PAGES_BELOW}", f"pages below: {WHO}", DOTTED, PAGE),
    )


def first_token() -> Panel:
    return chart(
        "First token without the queue, against usual",
        "The time to a first token with the queue taken out, over a grey band of what is usual at the present load. "
        "If they part, look at prefill. Both have gaps while the queue's part cannot be told.",
        "s",
        "Still measuring, or no first token could be timed apart from the queue",
        Line(reading("first_token_seconds"), WHO),
        Line(reading("expected_first_token_seconds"), f"usual: {WHO}", BROAD, USUAL),
    )


def load() -> Panel:
    ratio = reading("load_ratio")
    return chart(
        "Load, as a share of capacity",
        "The present traffic as a share of what the server can carry, by the sidecar's estimate. What is left up to "
        "100% is headroom. It counts work done, so it levels off near 100% while a queue grows. A slower server "
        "carries less, so a slowdown raises it too.",
        "percentunit",
        "Still measuring, or the server's metrics and the traffic so far do not show its capacity",
        Line(ratio, WHO),
        Line(f"group({ratio})", "capacity", DOTTED, PAGE),
        top=1,
    )


def prompt_size() -> Panel:
    return chart(
        "Server: mean prompt size, in tokens",
        "The size of recent prompts, our probes' included. A long prompt holds up every stream during its prefill.",
        "short",
        server_has_none("Triton or hosted APIs"),
        Line(reading("prompt_size_tokens"), WHO),
    )


def prompt_tokens() -> Panel:
    tokens = without_load_tests(whole_rate(series("server_input_tokens_total")))
    return chart(
        "Server: prompt tokens/s",
        "Prompt tokens of all traffic, cached ones included. A rise while requests/s holds is a flood of long prompts.",
        "short",
        server_has_none("Triton or hosted APIs"),
        Line(total(tokens, TARGET), WHO),
    )


def output_tokens() -> Panel:
    return chart(
        "Server: output tokens/s",
        "Tokens that the server generates for everyone. It follows demand, so a fall is bad only if streams slow down "
        "or requests wait as well. A counter that moves only when a request finishes (llama.cpp) is a 5-minute mean "
        "and starts after 5 minutes. A gap is unknown, not zero.",
        "short",
        server_has_none("Triton or hosted APIs"),
        Line(queries.live_tokens(), WHO),
        Line(queries.FINISHED_TOKENS, f"{WHO} (5-minute mean)"),
    )
