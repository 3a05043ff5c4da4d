"""An incident has one id, its true start and end, and its worst moment, whatever happens to the sidecar."""

import pytest
from msgspec import structs
from pytest import approx

from collector.data.observation import time_of
from collector.data.verdict import Readings, Release
from collector.health.detector import Detector
from collector.history.events import Event, alike
from tests.health import faults
from tests.health.runs import FAULT_AT, run
from tests.support.recordings import PACE
from tests.ui.stage import FINE, START, Stage, fault, warning

UNKNOWN = structs.replace(FINE, holds=None, level="unknown")
END = 1500
LENGTHS = {
    "slow": (160, lambda until: run(speed=0.5, until=until, end=END)),
    "overloaded": (130, lambda until: faults.queue_delay(run(end=END), 6, until)),
    "probes_failing": (160, lambda until: faults.server_away(run(end=END), until=until)),
    "errors": (160, lambda until: faults.users_fail(run(end=END), until=until)),
    "stalled": (160, lambda until: run(hangs=True, until=until, end=END)),
    "path_slow": (160, lambda until: faults.proxy_delay(run(end=END), 1, until)),
    "buffered": (160, lambda until: faults.buffered(run(end=END), until)),
}


@pytest.mark.parametrize("condition", LENGTHS)
def test_an_incident_ends_when_its_fault_did_and_is_recovering_until_that_is_sure(condition):
    seconds, observations = LENGTHS[condition]
    stage, detector, bad, recovering = Stage(now=0), Detector(PACE), [], []
    for observation in observations(FAULT_AT + seconds):
        detector.observe(observation)
        if time_of(observation) > max(FAULT_AT - 10, stage.now + 1):
            stage.now = time_of(observation)
            stage.show(verdict := detector.verdict())
            if verdict.conditions[condition].holds:
                (recovering if verdict.conditions[condition].recovering_since else bad).append(stage.now)
    [incident] = [each for each in stage.incidents() if each["condition"] == condition]
    assert (incident["start"], incident["end"]) == approx((FAULT_AT, FAULT_AT + seconds), abs=25)
    assert incident["ending"] == "recovered"
    assert min(recovering, default=END) > FAULT_AT + seconds
    assert max(bad) < FAULT_AT + seconds + 45


def test_an_incident_keeps_its_worst_moment_and_its_cause():
    stage = Stage()
    hot = {"cause": "gpu_throttled", "cause_title": "a hot GPU", "cause_evidence": "It is hot.", "advice": "Cool it."}
    for grade, ratio, more in [
        (warning, 0.8, {}),
        (fault, 0.5, hot),
        (fault, 0.3, {}),
        (fault, 0.6, {}),
        (warning, 0.8, {}),
    ]:
        stage.play(10, slow=grade("Slow", f"It is at {ratio}.", START, **more), readings=Readings(speed_ratio=ratio))
    [incident] = stage.incidents()
    assert (incident["severity"], incident["alert"], incident["worst"]) == ("page", "TokenThroughputDrop", 0.3)
    assert (incident["summary"], incident["cause"], incident["advice"]) == (
        "It is at 0.3.",
        "gpu_throttled",
        "Cool it.",
    )
    assert [turn["severity"] for turn in incident["turns"]] == ["warning", "page", "warning"]
    assert incident["end"] is None


@pytest.mark.parametrize("first", [UNKNOWN, FINE, fault("Slow", "Checking.", START, confirmed=False)])
def test_an_incident_goes_on_through_a_restart(tmp_path, first):
    stage, slow = Stage(tmp_path), fault("Slow", "It is slow.", START)
    stage.play(60, slow=slow)
    [before] = stage.incidents()
    stage.restart()
    stage.play(60, slow=first)
    assert [(each["summary"], each["end"]) for each in stage.incidents()] == [("It is slow.", None)]
    stage.play(60, slow=slow)
    stage.play(10)
    [after] = stage.incidents()
    assert (after["id"], after["start"], after["end"]) == (before["id"], START, stage.now)


def test_an_incident_that_was_not_seen_to_end_is_not_said_to_have_recovered(tmp_path):
    stage = Stage(tmp_path)
    stage.play(60, slow=fault("Slow", "", START), errors=fault("Failing", "", START))
    stage.play(150, slow=fault("Slow", "", START, confirmed=False), errors=fault("Failing", "", START))
    stage.play(10, slow=UNKNOWN, errors=fault("Failing", "", START))
    stage.restart(after=7200)
    stage.play(300)
    endings = {each["condition"]: (each["end"] - START, each["ending"]) for each in stage.incidents()}
    assert endings == {"slow": (60, "unjudged"), "errors": (220, "unwatched")}


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_replica_that_leaves_at_fault_is_an_event_and_no_recovery(comes_back):
    stage, slow = Stage(), fault("Slow", "", START)
    stage.play(60, slow=slow)
    stage.remove("t")
    stage.now += 8
    for _ in range(30):
        stage.now += 10
        stage.judge("t" if comes_back else "other", **({"slow": slow} if comes_back else {}))
    [incident] = stage.incidents()
    assert (incident["end"], incident["ending"]) == ((None, None) if comes_back else (START + 60, "left"))
    assert (START + 60, "It left at fault: Slow") in [(each["at"], each["text"]) for each in stage.past()["events"]]


def test_a_restart_of_the_sidecar_tells_only_of_replicas_that_really_came_or_went(tmp_path):
    stage, release = Stage(tmp_path), Release(START, "The server restarted")
    for name in ("stays", "goes"):
        stage.judge(name, releases=(release,) * (name == "stays"))
    stage.restart()
    stage.history.follow([])
    for _ in range(20):
        stage.now += 10
        stage.judge("stays", releases=(release,))
        stage.judge("comes")
    events = sorted((each["target"], each["kind"]) for each in stage.past(None)["events"] if each["target"])
    assert events == [
        ("comes", "joined"),
        ("goes", "joined"),
        ("goes", "left"),
        ("stays", "joined"),
        ("stays", "release"),
    ]


def test_a_replica_that_restarts_twice_is_not_counted_as_two():
    events = [Event(START - age, name, "chat", "release", "The server restarted") for age, name in enumerate("abb")]
    assert [[each.target for each in group] for group in alike(events)] == [["a", "b"], ["b"]]


def test_another_label_loses_nothing():
    stage = Stage()
    stage.play(60, slow=fault("Slow", "", START))
    stage.judge(labels=(("zone", "b"),), slow=fault("Slow", "", START))
    assert [each["end"] for each in stage.incidents()] == [None]
    assert len(stage.requests(kept_as="latest")) == 6
