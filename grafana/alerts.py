"""These queries read what Prometheus itself knows: which alerts are active, and which sidecars it cannot scrape."""

from grafana.looks import BLIND, NEUTRAL, PAGE, WARNING
from grafana.promql import CHOSEN, SIDECARS, TARGET, with_label
from grafana.queries import TARGETS
from grafana.states import State

_COLOURS = {
    "GenerationStalled": PAGE,
    "UserRequestsFailing": PAGE,
    "TokenThroughputDrop": PAGE,
    "FirstTokenSlow": PAGE,
    "ServerOverloaded": PAGE,
    "ProbesFailing": PAGE,
    "TapTurnsUsersAway": PAGE,
    "TargetVanished": PAGE,
    "FleetEmpty": PAGE,
    "ReplicaSlow": PAGE,
    "ObjectiveBurning": PAGE,
    "SidecarDown": BLIND,
    "TokenThroughputDegraded": WARNING,
    "StreamsBuffered": WARNING,
    "QueueTimeHigh": WARNING,
    "OutsideLatencyHigh": WARNING,
    "ServerMetricsUnavailable": BLIND,
    "DiscoveryFailing": BLIND,
}
_ABOUT_DISCOVERY = ("FleetEmpty", "DiscoveryFailing")


def _active(names: str, state: str) -> str:
    return f'ALERTS{{{CHOSEN}, alertname=~"{names}", alertstate="{state}"}}'


def in_services(targets: str, services: str) -> str:
    """Return the targets that belong to these services. A replica's service is its fleet."""
    replicas = f"{targets} and on (job, watched_fleet) {_of_fleets(services)}"
    return f"({targets} and on (job, target) {services} or {replicas})"


def _of_fleets(expr: str) -> str:
    """Only a series without the label matches the bare vector."""
    return f"({expr} unless on (watched_fleet) vector(1))"


def _active_for_services(names: str, state: str, severity: str = ".*") -> str:
    """An alert about a whole service has no instance. It counts if a chosen instance has lately watched its target."""
    alert = f'ALERTS{{job=~"$job", instance="", alertname=~"{names}", alertstate="{state}", severity=~"{severity}"}}'
    watched = f"last_over_time({TARGETS}[2h])"
    return f"({alert} and on (job, target) {watched} or {_of_fleets(alert)} and on (job, watched_fleet) {watched})"


def _active_for_discovery(names: str, state: str) -> str:
    """These alerts are about replicas that are not watched, and so in no menu. They count for their whole job."""
    return f'ALERTS{{job=~"$job", alertname=~"{names}", alertstate="{state}"}}'


def firing(name: str) -> str:
    """Select an alert that fires for a chosen target. Of ObjectiveBurning, this is the page and not the ticket."""
    if name in _ABOUT_DISCOVERY:
        return _active_for_discovery(name, "firing")
    if name == "TargetVanished":
        return _active_for_services(name, "firing")
    if name == "ObjectiveBurning":
        return _active_for_services(name, "firing", "critical")
    return _active(name, "firing")


# This covers users' own alerts too. An alert about a whole service counts for each of its replicas.
TARGETS_WITH_ANY_FIRING = (
    f"{TARGETS} and on ({TARGET}) {_active('.+', 'firing')}"
    f" or {in_services(TARGETS, _active_for_services('.+', 'firing'))}"
)


def _sidecar_down() -> str:
    """Return the targets that each unreachable sidecar had. One that never answered gets the target `unknown`."""
    is_down = f"up{{{SIDECARS}}} == 0"
    remembered = f"last_over_time({TARGETS}[1d]) and on (job, instance) {is_down}"
    by_job_name = f'up{{{SIDECARS}, job=~"(.*/)?tokenpulse"}} == 0'
    by_alert = f'ALERTS{{{SIDECARS}, alertname="SidecarDown"}} and on (job, instance) {is_down}'
    has_answered = f"last_over_time(tokenpulse_start_time_seconds{{{SIDECARS}}}[1d])"
    never_answered = f"({by_job_name} or {by_alert}) unless on (job, instance) {has_answered}"
    return f"({remembered} or {with_label(never_answered, 'target', 'unknown')})"


SIDECAR_DOWN = _sidecar_down()


def _sidecar_down_alert(state: str) -> str:
    """SidecarDown has no target. It counts where the sidecar that is down watched a chosen one."""
    alert = f'ALERTS{{{SIDECARS}, alertname="SidecarDown", alertstate="{state}"}}'
    return f"({alert} and on (job, instance) {SIDECAR_DOWN})"


def _any_of_ours(state: str) -> str:
    names = "|".join(_COLOURS)
    about_no_target = f"{_sidecar_down_alert(state)} or {_active_for_discovery('|'.join(_ABOUT_DISCOVERY), state)}"
    return f"({_active(names, state)} or {_active_for_services(names, state)} or {about_no_target})"


def _state_of(name: str) -> State:
    when = _sidecar_down_alert("firing") if name == "SidecarDown" else firing(name)
    return State(name, _COLOURS[name], when)


_FIRING, _PENDING = _any_of_ours("firing"), _any_of_ours("pending")
_NO_RULES = f"({TARGETS} unless on () threshold:tokenpulse_slow:ratio)"

# The tile of alerts shows each of these that holds.
STATES = (
    *(_state_of(name) for name in _COLOURS),
    State("ObjectiveBurning, slowly", WARNING, _active_for_services("ObjectiveBurning", "firing", "warning")),
    State("Unknown: sidecar down", BLIND, f"{SIDECAR_DOWN} unless on () {_sidecar_down_alert('firing')}"),
    State("Rules not loaded", BLIND, _NO_RULES),
    State("Pending", WARNING, f"{_PENDING} unless on () ({_FIRING} or {SIDECAR_DOWN})"),
    State("None firing", NEUTRAL, f"{TARGETS} unless on () ({_FIRING} or {_PENDING} or {SIDECAR_DOWN} or {_NO_RULES})"),
)
