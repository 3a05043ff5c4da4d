"""Charts and lines that more than one dashboard has."""

from grafana_foundation_sdk.models.dashboard import Panel

from grafana import queries
from grafana.looks import DASHED, DOTTED, POINTS, REFERENCE, STACKED
from grafana.panels import Line, chart
from grafana.promql import TARGET, percentile, percentile_over, series, total

WHO = "{{target}} @ {{instance}}"
NO_SIDECAR = "No sidecar found"
NO_PROBES = "No probe succeeded, or probes are off"
NO_STREAMS = "No streamed probe succeeded, or they are off"
NO_PHASES = "No phases: the server gave no timings for our requests"


def not_from(servers: str) -> str:
    return f"Not reported by {servers}. On other servers: their metrics are unreadable"


def percentiles(buckets: str) -> list[Line]:
    """A percentile above the top bucket is not on its line: it is red points, named for the bound that it is over."""
    lines = []
    for name, quantile, look in (("p50", 0.5, DOTTED), ("p99", 0.99, DASHED)):
        lines.append(Line(percentile(quantile, buckets), f"{name} {WHO}", look))
        lines.append(Line(percentile_over(quantile, buckets), f"{name} over {{{{bound}}}} s {WHO}", POINTS, "red"))
    return lines


def outcomes(rates: str) -> list[Line]:
    """`rates` has OUTCOME where a matcher on that label goes. Red is kept for failures."""
    kinds = (
        ('outcome="ok"', "blue"),
        ('outcome="cancelled"', REFERENCE),
        ('outcome=~"overloaded|invalid"', "orange"),
        ('outcome!~"ok|cancelled|overloaded|invalid"', "red"),
    )
    lines = []
    for matcher, colour in kinds:
        expr = total(rates.replace("OUTCOME", matcher), "outcome")
        lines.append(Line(expr if colour == "blue" else f"{expr} > 0", "{{outcome}}", STACKED, colour))
    return lines


def server_tokens(with_baseline: bool) -> Panel:
    baseline = f"max by ({TARGET}) ({series('target:tokenpulse_server_output_tokens:baseline')})"
    return chart(
        "Server: tokens/s of all traffic",
        "Tokens that the server generates for everyone. It follows demand, so a fall is bad only if streams slow down "
        "or requests wait as well. A counter that moves only when a request finishes (llama.cpp) is a 5-minute mean "
        "and starts after 5 minutes. A gap is unknown, not zero."
        + (" The dashed baseline needs the recording rules." if with_baseline else ""),
        "short",
        not_from("Triton or hosted APIs"),
        Line(total(queries.LIVE_TOKENS, TARGET), WHO),
        Line(total(queries.FINISHED_TOKENS, TARGET), f"{WHO} (5-minute mean)"),
        *(
            [Line(f"{baseline} and {queries.SERVER_TOKENS}", f"baseline {WHO}", DASHED, REFERENCE)]
            if with_baseline
            else []
        ),
    )
