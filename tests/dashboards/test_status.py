"""What the status, the alerts and the timelines say of each target in the modelled history."""

import pytest

from collector.health.catalog import SYMPTOMS
from collector.health.symptoms.wrong_output import WrongOutput
from grafana import status
from grafana.looks import GOOD
from tests.dashboards.reading import BOARDS, find, panels
from tests.dashboards.scenes import FAULT, WITHOUT_RULES

STATUS, ALERTS = find("overview", "Status", "stat"), find("overview", "Alerts")
CONDITIONS = find("overview", "Status and conditions")
FROM_THE_SIDECAR = {
    "slow": "Generation is slower than usual",
    "degraded": "Generation is slower than usual (warning)",
    "born-slow": "It is slower than the other replicas",
    "flooded": "Users are kept waiting",
    "refusing": "Users are kept waiting",
    "hung": "Generation has stalled",
    "erring": "Users' requests are failing",
    "late": "First tokens are late",
    "cut-off": "Probes are failing",
    "buffered": "Streams arrive in lumps (warning)",
    "far": "The path to the server is slow (warning)",
    "very-far": "The path to the server is slow",
    "blind": "Metrics unreadable",
    "silent": "Waiting for an answer",
    "unmeasured": "Waiting for an answer",
}


def of(past, target, **times):
    return past.view(instance=f"{target}:10108", target=target, **times)


@pytest.mark.parametrize("target", FROM_THE_SIDECAR)
def test_a_fault_is_named_with_and_without_the_rules(past, target):
    assert of(past, target).tile(STATUS) == [FROM_THE_SIDECAR[target]]
    assert of(past, target, at=WITHOUT_RULES).tile(STATUS) == [FROM_THE_SIDECAR[target]]


@pytest.mark.parametrize("target", ["healthy", "hosted", "at-finish", "chunked"])
def test_a_healthy_target_is_not_green_until_it_has_been_learned(past, target):
    *before, last = of(past, target).tracks(CONDITIONS)["Status"]
    assert "Still learning" in before and last == "OK"
    assert set(before) <= {"Partly judged", "Still learning"}


@pytest.mark.parametrize("target", ["path", "no-tokens"])
def test_a_target_that_can_have_no_usual_speed_is_never_green(past, target):
    assert of(past, target).tracks(CONDITIONS)["Status"] == ["Partly judged"]


def test_no_target_is_ever_ok_while_its_verdict_is_not_or_an_alert_fires(past):
    is_ok = f"({status.STATUS}) == -1"
    assert status.STATES[-1].colour == GOOD

    def targets(expr):
        return {labels["target"] for labels, _ in past.view().run({"expr": expr, "instant": False})}

    for trouble in ("tokenpulse_level > 0", 'ALERTS{alertstate="firing", target!=""}'):
        assert targets(trouble)
        assert targets(f"{is_ok} and on (job, instance, target) {trouble}") == set()
    assert "healthy" in targets(is_ok)


@pytest.mark.parametrize(
    ("target", "text", "alert"),
    [
        ("floored", "Generation is slower than usual", "TokenThroughputDrop"),
        ("lagging", "It is slower than the other replicas", "ReplicaSlow"),
        ("queued", "Alert firing", "QueueTimeHigh"),
        ("gone", "Target vanished", "TargetVanished"),
    ],
)
def test_an_alert_that_no_sidecar_can_raise_sets_the_status(past, target, text, alert):
    assert of(past, target).tile(STATUS) == [text]
    assert of(past, target).tile(ALERTS) == [alert]
    assert past.view(instance="healthy:10108").tile(ALERTS) == ["None firing"]


def test_a_users_own_alert_is_not_ok(past):
    assert of(past, "custom").tile(STATUS) == ["Alert firing"]


def test_a_loading_server_is_excused_for_a_limited_time(past):
    waiting = ["Looks wrong, not confirmed", "The server has not answered yet"]
    assert of(past, "loading").tracks(CONDITIONS)["Status"] == [*waiting, "Probes are failing"]
    assert of(past, "loading", at=885).tile(STATUS) == ["The server has not answered yet"]
    assert of(past, "loading", at=915).tile(STATUS) == ["Probes are failing"]


def test_quiet_differs_from_rules_not_loaded(past):
    assert of(past, "healthy").tile(ALERTS) == ["None firing"]
    assert of(past, "healthy", at=WITHOUT_RULES).tile(ALERTS) == ["Rules not loaded"]
    assert of(past, "healthy", at=WITHOUT_RULES).tile(STATUS) == ["OK"]


@pytest.mark.parametrize("instance", ["twin:10108", "never:10108"])
def test_a_sidecar_that_is_down(past, instance):
    assert past.view(instance=instance).tile(STATUS) == ["Sidecar down"]
    assert past.view(instance=instance).tile(ALERTS) == ["SidecarDown (warning)"]
    assert past.view(instance=instance, at=WITHOUT_RULES).tile(STATUS) == ["Sidecar down"]
    assert past.view(instance=instance, at=WITHOUT_RULES).tile(ALERTS) == ["Unknown: sidecar down"]


def test_a_sidecar_that_is_down_with_its_tap(past):
    assert of(past, "in-path").tile(STATUS) == ["Sidecar down, with its tap"]
    assert of(past, "in-path").tile(ALERTS) == ["SidecarDown"]


def test_a_sidecar_that_is_down_counts_only_for_its_own_targets(past):
    assert past.view(instance="twin:10108|slow:10108", target="slow").tile(ALERTS) == ["TokenThroughputDrop"]


def test_the_timeline_lights_only_the_condition_that_holds(past):
    tracks = of(past, "slow").tracks(CONDITIONS)
    assert tracks.pop("Status")[-1] == "Generation is slower than usual"
    assert list(tracks) == [symptom.headline for symptom in SYMPTOMS]
    slow = tracks.pop("Generation is slower than usual")
    assert (slow[:2], slow[-1]) == (["Cannot tell", "No"], "Pages")
    assert tracks.pop("It is slower than the other replicas") == ["Cannot tell"]
    assert tracks.pop(WrongOutput.headline) == ["Cannot tell"]  # The modelled server's replies have no text.
    assert {states[-1] for states in tracks.values()} == {"No"}


def test_no_condition_is_clear_while_the_sidecar_is_down(past):
    tracks = past.view(instance="twin:10108", since=FAULT).tracks(CONDITIONS)
    assert tracks.pop("Status") == ["OK", "Sidecar down"]
    assert {states[-1] for states in tracks.values()} == {"Cannot tell"}


def test_without_a_sidecar_every_timeline_says_so(past):
    """Grafana would not show a timeline's text for no data."""
    nowhere = past.view(job="elsewhere")
    assert nowhere.tile(STATUS) == ["No sidecar found"]
    timelines = [panel for board in BOARDS for panel in panels(board) if panel["type"] == "state-timeline"]
    assert timelines
    for panel in timelines:
        assert {tuple(states) for states in nowhere.tracks(panel).values()} == {("No sidecar found",)}


def test_a_sidecar_that_starts_within_the_range_gets_no_row_for_the_time_before(past):
    tracks = past.view(instance="new:10108", target="rolled").tracks(find("fleet", "Status over"))
    assert list(tracks) == ["rolled @ new:10108"]


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("healthy", "No incident"),
        ("far", "The path to the server"),
        ("flooded", "Longer prompts"),
        ("hung", "No cause found"),
    ],
)
def test_the_likely_cause_is_shown(past, target, text):
    assert of(past, target).tile(find("overview", "Likely cause")) == [text]
