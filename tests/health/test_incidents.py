"""The course of an incident of each condition: its recovery, and a restart of the sidecar in the middle of it."""

import pytest

from tests.health import faults
from tests.health.runs import FAULT_AT, run
from tests.health.watch import watch, watch_with_restart
from tests.support.recordings import observations

RESTART_AT, MENDED_AT, END = FAULT_AT + 270, FAULT_AT + 540, FAULT_AT + 960
INCIDENTS = {
    "stalled": lambda: run(load=0.02, hangs=True, until=MENDED_AT, end=END),
    "errors": lambda: faults.users_fail(run(end=END), until=MENDED_AT),
    "slow": lambda: run(speed=0.6, until=MENDED_AT, end=END),
    "first_token_slow": lambda: faults.late_first_tokens(run(end=END), 5, until=MENDED_AT),
    "overloaded": lambda: run(later_load=1.15, until=MENDED_AT, end=END),
    "probes_failing": lambda: faults.server_away(run(end=END), until=MENDED_AT),
    "path_slow": lambda: faults.proxy_delay(run(end=END), 0.6, until=MENDED_AT),
    "buffered": lambda: faults.buffered(run(end=END), until=MENDED_AT),
}


@pytest.mark.parametrize("condition", INCIDENTS)
def test_recovery_closes_a_condition_once(condition):
    seen = watch(INCIDENTS[condition]())
    assert seen.opened == {condition}, seen.story
    assert len(seen.closings(condition)) == 1, seen.story
    assert MENDED_AT <= seen.closings(condition)[0] <= MENDED_AT + 300, seen.story
    assert seen.verdict.status == "ok", seen.story
    assert seen.verdict.conditions[condition].since is None


@pytest.mark.parametrize("condition", INCIDENTS)
def test_an_incident_keeps_its_start_through_a_restart_and_closes_when_mended(condition):
    before, after = watch_with_restart(INCIDENTS[condition](), RESTART_AT)
    assert condition in before.holding, before.story
    for at, health in after.history:
        if at < MENDED_AT:
            assert health.conditions[condition].holds, f"at {at:.0f} s: {after.story}"
            assert health.conditions[condition].since == before.verdict.conditions[condition].since
    assert after.verdict.status == "ok", after.story


def test_a_restart_of_a_healthy_sidecar_opens_nothing_and_keeps_the_baseline():
    before, after = watch_with_restart(faults.between(run(), 0, FAULT_AT + 150), FAULT_AT)
    assert not after.opened, after.story
    assert after.verdict.readings.expected_speed == pytest.approx(before.verdict.readings.expected_speed, rel=0.2)


def test_a_slowdown_that_begins_while_the_sidecar_is_away_is_caught():
    _, after = watch_with_restart(run(speed=0.6), FAULT_AT - 10)
    assert after.opened_at("slow") <= FAULT_AT + 180


def test_a_model_that_changes_while_the_sidecar_is_away_starts_over():
    stream = faults.becomes(observations((15, 1), (10, 0.5)), at=1210, model="larger")
    before, after = watch_with_restart(stream, 1200)
    assert before.holding == {"slow"}
    assert not after.holding


def test_a_hang_stays_open_through_the_restart_of_the_server():
    seen = watch(faults.server_away(run(hangs=True), start=FAULT_AT + 240, until=FAULT_AT + 300))
    assert seen.verdict.status == "stalled"
    assert not seen.closings("stalled")
