"""These queries read what Prometheus itself knows: which alerts are active, and which sidecars it cannot scrape."""

from collector.health.catalog import SYMPTOMS
from grafana.looks import BLIND, NEUTRAL, PAGE, WARNING
from grafana.promql import CHOSEN, SIDECARS, TARGET, with_label
from grafana.queries import TARGETS
from grafana.states import State

_LABELS = {"page": "critical", "warning": "warning", None: ".*"}  # Alerts have these labels for the severities.


def _of_symptoms(severity: str, colour: str) -> dict[tuple[str, str], str]:
    return {(each.alerts[severity], severity): colour for each in SYMPTOMS if severity in each.alerts}


# Each key is an alert with a severity. The sidecar's are in the order of its verdict.
_COLOURS = {
    **_of_symptoms("page", PAGE),
    ("TapTurnsUsersAway", "page"): PAGE,
    ("TargetVanished", "page"): PAGE,
    ("FleetEmpty", "page"): PAGE,
    ("ObjectiveBurning", "page"): PAGE,
    ("SidecarDown", "page"): PAGE,
    ("SidecarDown", "warning"): BLIND,
    **_of_symptoms("warning", WARNING),
    ("ObjectiveBurning", "warning"): WARNING,
    ("QueueTimeHigh", "warning"): WARNING,
    ("ServerMetricsUnavailable", "warning"): BLIND,
    ("DiscoveryFailing", "warning"): BLIND,
    ("NotificationsFailing", "warning"): WARNING,
    ("StateNotSaved", "warning"): WARNING,
    ("SpansDropped", "warning"): WARNING,
}
_ABOUT_DISCOVERY = ("FleetEmpty", "DiscoveryFailing")
_ABOUT_THE_SIDECAR = ("NotificationsFailing", "StateNotSaved", "SpansDropped")


def _matchers(names: str, state: str, severity: str | None = None) -> str:
    return f'alertname=~"{names}", alertstate="{state}", severity=~"{_LABELS[severity]}"'


def _active(names: str, state: str, severity: str | None = None) -> str:
    return f"ALERTS{{{CHOSEN}, {_matchers(names, state, severity)}}}"


def in_services(targets: str, services: str) -> str:
    """Return the targets that belong to these services. A replica's service is its fleet."""
    replicas = f"{targets} and on (job, watched_fleet) {_of_fleets(services)}"
    return f"({targets} and on (job, target) {services} or {replicas})"


def _of_fleets(expr: str) -> str:
    """Only a series without the label matches the bare vector."""
    return f"({expr} unless on (watched_fleet) vector(1))"


def _active_for_services(names: str, state: str, severity: str | None = None) -> str:
    """An alert about a whole service has no instance. It counts if a chosen instance has lately watched its target."""
    alert = f'ALERTS{{job=~"$job", instance="", {_matchers(names, state, severity)}}}'
    watched = f"last_over_time({TARGETS}[2h])"
    return f"({alert} and on (job, target) {watched} or {_of_fleets(alert)} and on (job, watched_fleet) {watched})"


def _active_for_discovery(names: str, state: str) -> str:
    """These alerts are about replicas that are not watched, and so in no menu. They count for their whole job."""
    return f'ALERTS{{job=~"$job", {_matchers(names, state)}}}'


def _active_for_sidecars(names: str, state: str) -> str:
    """These alerts have no target. They count where their sidecar watches a chosen one."""
    return f"(ALERTS{{{SIDECARS}, {_matchers(names, state)}}} and on (job, instance) {TARGETS})"


def firing(name: str, severity: str) -> str:
    """Select an alert that fires for a chosen target. `severity` is "page" or "warning"."""
    if name in _ABOUT_DISCOVERY:
        return _active_for_discovery(name, "firing")
    if name in _ABOUT_THE_SIDECAR:
        return _active_for_sidecars(name, "firing")
    if name in ("TargetVanished", "ObjectiveBurning"):
        return _active_for_services(name, "firing", severity)
    if name == "SidecarDown":
        return _sidecar_down_alert("firing", severity)
    return _active(name, "firing", severity)


def targets_with_firing(severity: str | None = None) -> str:
    """This covers users' own alerts too. An alert about a whole service counts for each of its replicas."""
    of_services = in_services(TARGETS, _active_for_services(".+", "firing", severity))
    return f"{TARGETS} and on ({TARGET}) {_active('.+', 'firing', severity)} or {of_services}"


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
SIDECAR_DOWN_WITH_TAP = (
    f"{SIDECAR_DOWN} and on (job, instance) ALERTS{{{SIDECARS}, {_matchers('SidecarDown', 'firing', 'page')}}}"
)


def _sidecar_down_alert(state: str, severity: str | None = None) -> str:
    """SidecarDown has no target. It counts where the sidecar that is down watched a chosen one."""
    alert = f"ALERTS{{{SIDECARS}, {_matchers('SidecarDown', state, severity)}}}"
    return f"({alert} and on (job, instance) {SIDECAR_DOWN})"


def _any_of_ours(state: str) -> str:
    names = "|".join(dict.fromkeys(name for name, _ in _COLOURS))
    about_no_target = f"{_sidecar_down_alert(state)} or {_active_for_discovery('|'.join(_ABOUT_DISCOVERY), state)}"
    about_no_target += f" or {_active_for_sidecars('|'.join(_ABOUT_THE_SIDECAR), state)}"
    return f"({_active(names, state)} or {_active_for_services(names, state)} or {about_no_target})"


def _state_of(name: str, severity: str) -> State:
    also_pages = severity == "warning" and (name, "page") in _COLOURS
    return State(f"{name} (warning)" if also_pages else name, _COLOURS[name, severity], firing(name, severity))


_FIRING, _PENDING = _any_of_ours("firing"), _any_of_ours("pending")
_NO_RULES = f"({TARGETS} unless on () threshold:tokenpulse_slow:ratio)"

# The tile of alerts shows each of these that holds.
STATES = (
    *(_state_of(name, severity) for name, severity in _COLOURS),
    State("Unknown: sidecar down", BLIND, f"{SIDECAR_DOWN} unless on () {_sidecar_down_alert('firing')}"),
    State("Rules not loaded", BLIND, _NO_RULES),
    State("Pending", WARNING, f"{_PENDING} unless on () ({_FIRING} or {SIDECAR_DOWN})"),
    State("None firing", NEUTRAL, f"{TARGETS} unless on () ({_FIRING} or {_PENDING} or {SIDECAR_DOWN} or {_NO_RULES})"),
)
