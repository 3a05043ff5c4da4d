"""What the detector learns, what it refuses to learn, and when it starts over."""

import pytest

from collector.health.detector import Detector
from tests.health import faults
from tests.health.runs import FAULT_AT, run
from tests.health.watch import watch
from tests.modelled import views
from tests.support.recordings import PACE, observations


@pytest.mark.parametrize("view", [views.everything, views.counters_only], ids=lambda view: view.__name__)
def test_a_worse_slowdown_is_never_harder_to_catch(view):
    soonest = FAULT_AT + 300
    for loss in (0.2, 0.4, 0.7, 0.9, 0.95):
        seen = watch(view(run(speed=1 - loss)))
        assert FAULT_AT < seen.opened_at("slow") <= soonest + 45, f"{loss:.0%} slower: {seen.story}"
        assert seen.opened - {"overloaded"} == {"slow"}, f"{loss:.0%} slower: {seen.story}"
        assert not seen.closings("slow"), f"{loss:.0%} slower: {seen.story}"
        soonest = min(soonest, seen.opened_at("slow"))


def test_a_fresh_sidecar_is_not_green_and_counts_down_its_learning():
    seen = watch(faults.between(run(), 0, 480))
    learning = [(at, verdict) for at, verdict in seen.history if 30 < at < 340]
    assert not seen.opened
    assert {(verdict.status, verdict.level) for _, verdict in learning} == {("ok", "partial")}
    for at, verdict in learning:
        assert verdict.readings.learning_seconds_left == pytest.approx(365 - at, abs=20)
        assert verdict.readings.expected_speed is None
    assert "takes about 5 minutes more" in learning[1][1].evidence[0]
    assert "takes about 3 minutes more" in learning[7][1].evidence[0]
    assert (seen.verdict.level, seen.verdict.readings.learning_seconds_left) == ("ok", None)


def test_a_server_that_degrades_while_it_is_learned_is_not_learned():
    seen = watch(observations((2, 1), (20, 0.3), (12, 1)))
    assert 120 < seen.paged_at("slow") < 240, seen.story
    assert 22 * 60 < seen.closings("slow")[0] < 27 * 60, seen.story
    assert seen.verdict.readings.expected_speed == pytest.approx(50, rel=0.02)


@pytest.mark.parametrize("view", [views.everything, views.counters_only], ids=lambda view: view.__name__)
def test_a_server_that_crawls_from_its_start_pages(view):
    seen = watch(view(faults.between(run(load=0.004, speed=0.02), FAULT_AT + 60)))
    assert seen.paged_at("slow") < FAULT_AT + 360, seen.story
    assert all(verdict.level != "ok" for _, verdict in seen.history)


def test_a_new_replica_shows_its_unloaded_speed_before_it_has_a_baseline():
    seen = watch(faults.between(run(load=0, speed=0.5), FAULT_AT, FAULT_AT + 240))
    assert seen.verdict.readings.unloaded_speed == pytest.approx(0.5 / 0.026, rel=0.05)


def test_a_server_that_never_starts_fails_its_probes_as_one_that_loads():
    seen = watch(faults.server_away(faults.between(run(), 0.1, 240), start=0))
    assert seen.verdict.status == "probes_failing"
    assert seen.verdict.starting
    assert (seen.verdict.level, seen.verdict.conditions["probes_failing"].alert) == ("warning", None)


def test_a_server_that_never_starts_pages_once_it_has_had_time_to_load():
    seen = watch(faults.server_away(faults.between(run(), 0.1), start=0))
    assert seen.paged_at("probes_failing") == pytest.approx(900, abs=15)


def test_hours_of_an_incident_are_not_learned():
    seen = watch(observations((15, 1), (180, 0.6)))
    assert not seen.closings("slow")
    assert seen.verdict.readings.expected_speed == pytest.approx(50, rel=0.02)


def test_a_second_incident_is_measured_against_the_same_usual_speed():
    seen = watch(observations((15, 1), (30, 0.6), (10, 1), (5, 0.6)))
    assert len(seen.closings("slow")) == 1
    assert seen.verdict.readings.speed_ratio == pytest.approx(0.6, abs=0.02)


def test_a_gradual_decline_is_not_learned():
    decline = [(2, 1 - step / 100) for step in range(1, 31)]
    seen = watch(observations((30, 1), *decline))
    assert seen.holding == {"slow"}
    assert seen.verdict.readings.expected_speed == pytest.approx(50, rel=0.05)


def test_another_model_starts_over():
    seen = watch(faults.becomes(observations((15, 1), (15, 0.5)), model="larger"))
    assert not seen.opened
    assert seen.verdict.readings.expected_speed == pytest.approx(25, rel=0.02)


def test_another_model_ends_an_incident():
    seen = watch(faults.becomes(observations((15, 1), (10, 0.5)), at=1200, model="larger"))
    assert seen.closings("slow") == [1200]


@pytest.mark.parametrize(
    "identities", [[{"model": "larger"}], [{"model": None}, {"model": "larger"}]], ids=["directly", "after no name"]
)
def test_another_model_is_noticed(identities):
    stream = observations((15, 1), (5, 0.5))
    for index, identity in enumerate(identities):
        stream = faults.becomes(stream, at=FAULT_AT + index, **identity)
    assert not watch(stream).opened


def test_a_slowdown_shows_the_time_of_day_on_a_unix_clock():
    seen = watch(observations((15, 1), (5, 0.5), start=20_000 * 86400 + 14 * 3600))
    assert seen.summary("slow").startswith(
        "Streams get 25 tokens/s where 50 is usual at this load (50%) since 14:15 UTC."
    )


def test_the_usual_speed_is_never_made_up_while_the_speed_changes():
    detector, usual = Detector(PACE), set()
    for observation in observations((15, 1), (5, 0.4), (6, 1)):
        detector.observe(observation)
        usual.add(detector.verdict().readings.expected_speed)
    assert all(45 < speed < 55 for speed in usual - {None})
    assert len(usual) > 10
