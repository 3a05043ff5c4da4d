"""A target's status is the sidecar's verdict, with what only Prometheus knows put in its place among the levels."""

from collector.data.verdict import LEVEL_NUMBERS
from collector.health.catalog import SYMPTOMS
from collector.health.symptom import Symptom
from grafana import alerts
from grafana.looks import BLIND, GOOD, NEUTRAL, PAGE, SUSPECT, WARNING
from grafana.promql import TARGET, series, with_label
from grafana.queries import METRICS_UNREADABLE, TARGETS, condition_at
from grafana.states import State, first_of, numbered


def _at(level: str, and_also: str = "") -> str:
    is_at = f"{series('level')} == {LEVEL_NUMBERS[level]}"
    return f"{is_at} and on ({TARGET}) {and_also}" if and_also else is_at


def _first_or_firing(symptom: type[Symptom], level: str, severity: str) -> str:
    """The alert counts too, because it has your thresholds and floors, and outlasts a restart of the sidecar."""
    is_first = series("first_condition", f'condition="{symptom.name}"')
    firing = alerts.firing(symptom.alerts[severity], severity)
    return f"{is_first} and {condition_at(symptom.name, level)} or {firing}"


_PAGES = (
    *(
        State(each.headline, PAGE, _first_or_firing(each, "fault", "page"))
        for each in SYMPTOMS
        if "page" in each.alerts
    ),
    State("Fault", PAGE, _at("fault")),
    State("Target vanished", PAGE, with_label(alerts.firing("TargetVanished", "page"), "instance", "All")),
    State("Objective burning", PAGE, alerts.in_services(TARGETS, alerts.firing("ObjectiveBurning", "page"))),
    State("Sidecar down, with its tap", PAGE, alerts.SIDECAR_DOWN_WITH_TAP),
    State("An alert pages", PAGE, alerts.targets_with_firing("page")),
)
_WARNINGS = (
    State("The server has not answered yet", WARNING, _at("warning", f"{series('server_starting')} == 1")),
    *(
        State(f"{each.headline} (warning)", WARNING, _first_or_firing(each, "warning", "warning"))
        for each in SYMPTOMS
        if "warning" in each.alerts
    ),
    State("Warning in the web UI", WARNING, _at("warning")),
)
_TROUBLE = (
    *_PAGES,
    State("Sidecar down", BLIND, alerts.SIDECAR_DOWN),
    *_WARNINGS,
    State("Looks wrong, not confirmed", SUSPECT, _at("suspect")),
    State("Waiting for an answer", BLIND, _at("unknown")),
    State("Metrics unreadable", BLIND, _at("partial", METRICS_UNREADABLE)),
    State("Alert firing", WARNING, alerts.targets_with_firing()),
    State("No verdict", BLIND, f"{TARGETS} unless on ({TARGET}) {series('level')}"),
)
STATES = (
    *_TROUBLE,
    State("Still learning", NEUTRAL, _at("partial", series("learning_seconds_left"))),
    State("Partly judged", NEUTRAL, _at("partial")),
    State("OK", GOOD, _at("ok")),
)

STATUS = first_of(STATES, TARGET)
WORST_STATUS = f"min({STATUS})"

_LEAST_TROUBLE, _ = numbered(STATES)[len(_TROUBLE) - 1]
# This is 1 for a target with a fault, a doubt or a blind spot, and 0 for any other.
IN_TROUBLE = f"({STATUS}) <= bool {_LEAST_TROUBLE}"
