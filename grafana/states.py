"""Health in words. A query gives a state's number, and the panel maps the number to its text and colour."""

from collections.abc import Sequence
from typing import NamedTuple

from grafana import queries
from grafana.promql import (
    LOAD_TEST,
    PROBE,
    SIDECARS,
    TARGET,
    gauge,
    probes,
    recent_rate,
    series,
    tagged,
    threshold,
)

PAGE, WARNING, BLIND, NEUTRAL, GOOD = "red", "orange", "purple", "#6e7b8b", "green"


class State(NamedTuple):
    text: str
    colour: str
    when: str


def numbered(states: Sequence[State]) -> list[tuple[int, State]]:
    """The first state is the worst and gets the lowest number. All are negative, so none is a measurement."""
    return list(enumerate(states, -len(states)))


def first_of(states: Sequence[State], by: str = "") -> str:
    """The number of the first state that holds, for each group."""
    return " or ".join(f"group by ({by}) ({state.when}) * {number}" for number, state in numbered(states))


def each_of(states: Sequence[State]) -> str:
    """A series for every state that holds."""
    return " or ".join(tagged(f"group({s.when}) * {number}", "state", s.text) for number, s in numbered(states))


TARGETS = gauge("start_time_seconds")
_DOWN = f"up{{{SIDECARS}}} == 0"
_REMEMBERED = f"last_over_time({series('start_time_seconds')}[1d]) and on (job, instance) {_DOWN}"
_NAMELESS = (
    f'(up{{{SIDECARS}, job=~"(.*/)?tokenpulse"}} == 0'
    f" or instance:tokenpulse_sidecar:present{{{SIDECARS}}} and on (job, instance) {_DOWN})"
    f" unless on (job, instance) last_over_time(tokenpulse_start_time_seconds{{{SIDECARS}}}[1d])"
)
SIDECAR_DOWN = (
    f"({_REMEMBERED} unless on ({TARGET}) last_over_time({LOAD_TEST}[1d]) or {tagged(_NAMELESS, 'target', 'unknown')})"
)
NO_RULES = f"({TARGETS} unless on () threshold:tokenpulse_slow:ratio)"
UNREADABLE = f"{gauge('server_scrape_success')} == 0"
PROBING = probes("probe_interval_seconds")
_ANSWERED = recent_rate(probes("requests_total", 'outcome="ok"')) + " > 0"


def _recorded(name: str) -> str:
    return series(f"target:tokenpulse_{name}")


def _above(name: str) -> str:
    return f"{_recorded(f'{name}_seconds:mean2m')} > {threshold(f'{name}:seconds')}"


_STARTING = _recorded("starting:present")
_SLOW = f"{queries.stream_speed(recent_rate)} < {queries.SPEED_BASELINE} * {threshold('slow:ratio')}"
_FAILING = f"{recent_rate(probes('requests_total', queries.FAILED))} > 0"

HEALTH = (
    State("Stalled", PAGE, _recorded("stalled:present")),
    State("Probes failing", PAGE, _recorded("failing:ratio")),
    State("Throughput drop", PAGE, _recorded("drop:tokens_per_second")),
    State("Sidecar down", BLIND, SIDECAR_DOWN),
    State("Probe errors", WARNING, f"{_FAILING} unless on ({TARGET}) {_STARTING}"),
    State("Long queue", WARNING, _above("queue")),
    State("Slow path", WARNING, _above("outside")),
    State("Streams slow", WARNING, _SLOW),
    State("Metrics unreadable", BLIND, f"{UNREADABLE} unless on ({TARGET}) {_STARTING}"),
    State(
        "Alert firing",
        WARNING,
        f'ALERTS{{{SIDECARS}, target=~"$target", alertstate="firing"}} and on ({TARGET}) {TARGETS}',
    ),
    State("Server starting", NEUTRAL, _STARTING),
    State("No recent reply", BLIND, f"{PROBING} unless on ({PROBE}) {_ANSWERED}"),
    State(
        "Nothing measured", BLIND, f"{TARGETS} unless on ({TARGET}) ({PROBING} or {series('server_scrape_success')})"
    ),
    State("Rules not loaded", BLIND, NO_RULES),
    State("No baseline", NEUTRAL, f"{TARGETS} unless on ({TARGET}) {queries.SPEED_BASELINE}"),
    State("OK", GOOD, TARGETS),
)

STATUS = first_of(HEALTH, TARGET)
IN_TROUBLE = f"({STATUS}) < bool {next(number for number, s in numbered(HEALTH) if s.text == 'Rules not loaded')}"
"""1 for a target whose state is its own fault or blind spot, else 0."""

_SEVERITIES = {
    "GenerationStalled": PAGE,
    "ProbesFailing": PAGE,
    "TokenThroughputDrop": PAGE,
    "SidecarDown": BLIND,
    "QueueTimeHigh": WARNING,
    "OutsideLatencyHigh": WARNING,
    "ServerMetricsUnavailable": BLIND,
}


def _alerts(names: str, state: str) -> str:
    """SidecarDown has no target. It counts where the sidecar that is down watched a chosen one."""
    which = f'{SIDECARS}, alertname=~"{names}", alertstate="{state}"'
    own = f'ALERTS{{{which}, target=~"$target", target!=""}}'
    if "SidecarDown" not in names:
        return own
    return f'({own} or ALERTS{{{which}, target=""}} and on (job, instance) {SIDECAR_DOWN})'


_FIRING, _PENDING = (_alerts("|".join(_SEVERITIES), state) for state in ("firing", "pending"))
_ALL_QUIET = f"{TARGETS} unless on () ({_FIRING} or {_PENDING} or {SIDECAR_DOWN} or {NO_RULES})"

ALERTS = (
    *(State(name, colour, _alerts(name, "firing")) for name, colour in _SEVERITIES.items()),
    State("Unknown: sidecar down", BLIND, f"{SIDECAR_DOWN} unless on () {_alerts('SidecarDown', 'firing')}"),
    State("Rules not loaded", BLIND, NO_RULES),
    State("Pending", WARNING, f"{_PENDING} unless on () ({_FIRING} or {SIDECAR_DOWN})"),
    State("None firing", NEUTRAL, _ALL_QUIET),
)
