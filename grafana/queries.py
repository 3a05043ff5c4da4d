"""Quantities that several dashboards show. Only the baselines need the recording rules."""

from collections.abc import Callable

from grafana.promql import (
    PROBE,
    TARGET,
    WINDOW,
    gauge,
    present_rate,
    probes,
    rate,
    ratio,
    series,
    total,
    watched,
    whole_rate,
)

Rate = Callable[[str], str]
FAILED = 'outcome!~"ok|cancelled"'

_TOKENS, _LIVE = series("server_output_tokens_total"), series("server_output_tokens_live")
LIVE_TOKENS = watched(f"{whole_rate(_TOKENS)} and {_LIVE} == 1")
FINISHED_TOKENS = watched(f"{whole_rate(_TOKENS, '5m')} and {_LIVE} == 0")
"""A counter that moves only when a request finishes gets a long window, so that a jump is not a peak."""
SERVER_TOKENS = total(f"{LIVE_TOKENS} or {FINISHED_TOKENS}", TARGET)

_SPEED_BASELINE = "probe:tokenpulse_stream_speed:baseline"
_PROBE_BASELINE = series(_SPEED_BASELINE, 'probe!=""')
SPEED_BASELINE = f"max by ({PROBE}) ({_PROBE_BASELINE} or on ({TARGET}) {series(_SPEED_BASELINE)})"


def probe_mean(name: str, *matchers: str, by: str = TARGET, over: Rate = rate) -> str:
    return ratio(over(probes(f"{name}_sum", *matchers)), over(probes(f"{name}_count", *matchers)), by)


def server_mean(name: str) -> str:
    return watched(ratio(rate(series(f"{name}_sum")), present_rate(series(f"{name}_count")), TARGET))


def stream_speed(over: Rate = rate) -> str:
    """Tokens/s of one stream, for each probe. Without streamed probes, from a live counter and a busy batch."""
    running = f"{whole_rate(series('server_running_seconds_total'))} >= 1.5"
    from_probes = f"1 / ({probe_mean('time_per_output_token_seconds', by=PROBE, over=over)} > 0)"
    from_server = ratio(f"{LIVE_TOKENS} > 0", running, TARGET)
    return f"({from_probes} or on ({TARGET}) {from_server})"


def failed_share(by: str, over: Rate) -> str:
    return ratio(over(probes("requests_total", FAILED)), over(probes("requests_total", 'outcome!="cancelled"')), by)


def lined_up(over: Rate = rate) -> str:
    """The rate of probes with phases, in one mode for each probe: plain if it has them, else streamed.

    On TGI a streamed probe has phases only while the server is idle. Counting those would tilt a mean to quiet moments.
    """
    plain, stream = (over(probes("lined_up_duration_seconds_count", f'mode="{mode}"')) for mode in ("plain", "stream"))
    return f"({plain} > 0 or on ({PROBE}) {stream} > 0)"


def lined_up_mean(name: str, *matchers: str, by: str = "", over: Rate = rate) -> str:
    """Every phase is divided by the same count, so the means add up to the mean duration."""
    return ratio(f"{over(probes(name, *matchers))} and on ({PROBE}, mode) {lined_up(over)}", lined_up(over), by)


def phase_mean(phase: str, by: str = "", over: Rate = rate) -> str:
    return lined_up_mean("request_phase_seconds_sum", f'phase="{phase}"', by=by, over=over)


def smoothed(name: str) -> str:
    """A gauge's mean over the rate window, for one that jumps too much to compare between targets."""
    return f"max by ({TARGET}) (avg_over_time({series(name)}[{WINDOW}]) and {gauge(name)})"


def per_target(name: str) -> str:
    return f"max by ({TARGET}) ({gauge(name)})"
