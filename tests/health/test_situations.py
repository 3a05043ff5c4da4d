"""Situations that a person on call meets, each with the verdict that it must get."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.health import faults
from tests.health.runs import CHUNKED, FAULT_AT, run
from tests.health.watch import watch
from tests.modelled.views import counted_at_finish, counters_only, in_lumps, no_metrics, no_probes, no_step_timings


class Situation(NamedTuple):
    observations: Callable
    verdict: str = "ok"  # Any other verdict is a condition, which must open in time and stay open.
    minutes: float = 3
    may_also: str | None = None  # This condition is true as well, so it may open.


LONG_PROMPTS = 7500, 80
LONG_GENERATIONS = 0.02, 300, 6000
S = Situation
SITUATIONS = {
    # The server changes.
    "40% slower": S(lambda: run(speed=0.6), "slow"),
    "40% slower, chunked prefill": S(lambda: run(CHUNKED, speed=0.6), "slow"),
    "40% slower on an idle server": S(lambda: run(load=0, speed=0.6), "slow"),
    "40% slower as traffic rises": S(lambda: run(speed=0.6, later_load=0.4), "slow"),
    "15% slower": S(lambda: run(speed=0.85), "slow", 5),
    "a release half as fast": S(lambda: faults.becomes(run(speed=0.5), version="2"), "slow"),
    "a release as fast as the last": S(lambda: faults.becomes(faults.server_restarts(run()), version="2")),
    "first tokens take 5 s more": S(lambda: faults.late_first_tokens(run(), 5), "first_token_slow"),
    "first tokens take 260 ms more": S(lambda: faults.late_first_tokens(run(), 0.26), "first_token_slow", 5),
    "prefill takes three times as long": S(lambda: run(prefill=3), "first_token_slow", 5, "slow"),
    "the engine hangs": S(lambda: run(hangs=True), "stalled"),
    "the engine stops again and again": S(lambda: run(pauses=True), "stalled", 6, "slow"),
    "every user's request fails, and probes pass": S(lambda: faults.users_fail(run()), "errors"),
    "a fifth of users' requests fail": S(lambda: faults.users_fail(run(), 0.2), "errors"),
    "one user's request in a hundred fails": S(lambda: faults.users_fail(run(), 0.01)),
    "users send invalid requests": S(lambda: faults.users_fail(run(), 0.5, "invalid")),
    "users give up their requests": S(lambda: faults.users_fail(run(), 0.5, "cancelled")),
    "the server restarts in 30 s": S(lambda: faults.server_restarts(run())),
    "the server is gone": S(lambda: faults.server_away(run()), "probes_failing"),
    "the server is gone, probes off": S(lambda: no_probes(faults.server_away(run())), "probes_failing", 1.5),
    # The traffic changes.
    "steady traffic": S(run),
    "steady traffic, chunked prefill": S(lambda: run(CHUNKED)),
    "traffic falls": S(lambda: run(later_load=0.05)),
    "traffic stops and returns": S(lambda: run(later_load=0, until=1140)),
    "traffic triples": S(lambda: run(load=0.15, later_load=0.45)),
    "traffic triples, chunked prefill": S(lambda: run(CHUNKED, load=0.15, later_load=0.45)),
    "traffic comes to a server that was always idle": S(lambda: run(load=0, later_load=0.5)),
    "demand exceeds capacity": S(lambda: run(later_load=1.5), "overloaded", 4),
    "demand exceeds capacity, chunked prefill": S(
        lambda: run(CHUNKED, later_load=1.5), "overloaded", 4
    ),
    "the server refuses a third of users": S(lambda: faults.users_fail(run(), 0.33, "overloaded"), "overloaded"),
    "long prompts crowd streams out": S(lambda: run(tenant=(0.45, *LONG_PROMPTS)), "overloaded", 5),
    "long prompts exceed capacity": S(lambda: run(tenant=(1.15, *LONG_PROMPTS)), "overloaded", 4),
    "long prompts exceed capacity, chunked prefill": S(
        lambda: run(CHUNKED, tenant=(0.6, *LONG_PROMPTS)), "overloaded", 4
    ),
    # The path changes.
    "a proxy adds 500 ms": S(lambda: faults.proxy_delay(run(), 0.5), "path_slow", 1),
    "a proxy adds 2 s": S(lambda: faults.proxy_delay(run(), 2), "path_slow", 1),
    "a proxy adds 8 s, chunked prefill": S(lambda: faults.proxy_delay(run(CHUNKED), 8), "path_slow", 1),
    "a proxy adds 600 ms, no metrics": S(lambda: no_metrics(faults.proxy_delay(run(), 0.6)), "path_slow", 1),
    "a proxy buffers streams": S(lambda: faults.buffered(run()), "buffered"),
    "a proxy buffers streams, no metrics": S(lambda: no_metrics(faults.buffered(run())), "buffered"),
    "the path gives 502": S(lambda: no_metrics(faults.probes_fail(run(), "server_error")), "probes_failing"),
    "a third of probes fail": S(lambda: faults.probes_fail(run(), "bad_reply", every=3), "probes_failing"),
    "an hour of 503 with Retry-After": S(
        lambda: faults.maintenance(no_metrics(run())), "probes_failing", 4, "overloaded"
    ),
    # The measurements are rough.
    "speed jitters by 15%": S(lambda: faults.noisy_steps(run(), 0.15)),
    "one probe is slow": S(lambda: faults.one_slow_probe(run())),
    "steps vary by 28%": S(lambda: faults.noisy_steps(no_step_timings(run()), 0.28)),
    "steps vary by 28%, half the speed under load": S(
        lambda: faults.noisy_steps(no_step_timings(run(speed=0.5)), 0.28), "slow", 4
    ),
    "steps vary by 28%, half the speed": S(
        lambda: faults.noisy_steps(no_step_timings(run(load=0, speed=0.5)), 0.28), "slow", 4
    ),
    "chunks begin to come in pairs": S(lambda: in_lumps(run(), start=FAULT_AT)),
    "chunks come in pairs, 40% slower": S(lambda: in_lumps(no_step_timings(run(speed=0.6))), "slow"),
    # The sidecar sees less.
    "no step timings, 40% slower": S(lambda: no_step_timings(run(speed=0.6)), "slow"),
    "probes off, 40% slower": S(lambda: no_probes(run(speed=0.6)), "slow"),
    "probes off, the engine hangs": S(lambda: no_probes(run(hangs=True)), "stalled"),
    "probes off, traffic stops and returns": S(lambda: no_probes(run(later_load=0, until=1140))),
    "counters only, 40% slower": S(lambda: counters_only(run(speed=0.6)), "slow", 4),
    "counters only, traffic triples": S(lambda: counters_only(run(load=0.15, later_load=0.45))),
    "counters only, demand exceeds capacity": S(lambda: counters_only(run(later_load=1.5)), "overloaded", 4),
    "counted at finish, 40% slower": S(lambda: counted_at_finish(run(speed=0.6)), "slow"),
    "counted at finish, the engine hangs": S(
        lambda: counted_at_finish(run(hangs=True)), "stalled", 3
    ),
    "counted at finish, demand exceeds capacity": S(
        lambda: counted_at_finish(run(later_load=1.5)), "overloaded", 4
    ),
    "counted at finish, long generations": S(lambda: counted_at_finish(run(load=0, tenant=LONG_GENERATIONS))),
    "counted at finish, long generations, probes off": S(
        lambda: counted_at_finish(run(load=0, tenant=LONG_GENERATIONS, probe_interval=None))
    ),
    "no metrics, 40% slower": S(lambda: no_metrics(run(speed=0.6)), "slow", 4),
    "no metrics, the engine hangs": S(lambda: no_metrics(run(hangs=True)), "probes_failing", 4),
    "no metrics, long prompts exceed capacity": S(
        lambda: no_metrics(run(tenant=(1.15, *LONG_PROMPTS))), "probes_failing", 6, "overloaded"
    ),
    "no metrics, non-streaming probes": S(lambda: no_metrics(faults.only_non_streaming(run()))),
    "the metrics break": S(lambda: faults.scrapes_fail(run())),
    "the metrics break, 40% slower": S(lambda: faults.scrapes_fail(run(speed=0.6)), "slow", 4),
    "a third of scrapes fail, 40% slower": S(lambda: faults.scrapes_fail(run(speed=0.6), 0, every=3), "slow", 4),
    "counters reset": S(lambda: faults.counters_reset(run())),
    "counters reset, 40% slower": S(lambda: faults.counters_reset(run(speed=0.6), FAULT_AT + 240), "slow"),
    "counters are withheld for 3 minutes": S(lambda: faults.counters_withheld(run(), until=FAULT_AT + 180)),
    "counters are withheld for 3 minutes, probes off": S(
        lambda: no_probes(faults.counters_withheld(run(), until=FAULT_AT + 180))
    ),
    "counters are withheld, 40% slower": S(lambda: faults.counters_withheld(run(speed=0.6)), "slow", 4),
    "a probe every 2 minutes": S(lambda: no_metrics(run(load=0, probe_interval=120))),
    "a probe every 2 minutes, half the speed": S(
        lambda: no_metrics(run(load=0, speed=0.5, probe_interval=120, end=1620)), "slow", 10
    ),
}  # fmt: skip
HEALTHY = [name for name, situation in SITUATIONS.items() if situation.verdict == "ok"]
FAULTY = [name for name in SITUATIONS if name not in HEALTHY]


@functools.cache
def watched(name):
    return watch(SITUATIONS[name].observations())


@pytest.mark.parametrize("name", HEALTHY)
def test_opens_nothing(name):
    seen = watched(name)
    assert not seen.opened, seen.story
    assert seen.verdict.status == "ok"


@pytest.mark.parametrize("name", FAULTY)
def test_opens_the_right_condition(name):
    _, verdict, minutes, may_also = SITUATIONS[name]
    seen = watched(name)
    assert seen.opened - {may_also} == {verdict}, seen.story
    assert FAULT_AT < seen.opened_at(verdict) <= FAULT_AT + 60 * minutes, seen.story
    assert not seen.closings(verdict), seen.story


def test_status_is_never_ok_while_a_condition_holds():
    for name in FAULTY:
        for _, health in watched(name).history:
            holding = [key for key, condition in health.conditions.items() if condition.holds]
            if holding:
                assert health.status in holding, name


def test_only_a_hang_that_live_counters_show_asks_for_a_restart():
    def asks(name):
        return any(each.serving.fault and not each.serving.objection for _, each in watched(name).history)

    assert set(filter(asks, SITUATIONS)) == {"the engine hangs", "probes off, the engine hangs"}


def test_a_target_that_can_have_no_baseline_is_only_partly_judged():
    health = watched("no metrics, non-streaming probes").verdict
    assert (health.status, health.level) == ("ok", "partial")
    assert health.conditions["slow"].holds is None
    assert health.readings.speed_ratio is None


def test_a_slowdown_is_stated_as_now_against_usual():
    seen = watched("40% slower")
    readings = seen.verdict.readings
    assert readings.speed_ratio == pytest.approx(0.6, abs=0.05)
    assert readings.lowest_speed_ratio == pytest.approx(0.6, abs=0.08)
    now_and_usual = (
        f"Streams get {readings.speed:.0f} tokens/s where {readings.expected_speed:.0f} is usual at this load"
    )
    assert seen.summary("slow").startswith(f"{now_and_usual} ({readings.speed_ratio:.0%}) since 0:1")
    assert seen.verdict.conditions["slow"].since == pytest.approx(FAULT_AT, abs=30)
    assert "version" not in seen.summary("slow")


def test_the_speeds_of_an_idle_server_are_those_of_its_hardware():
    readings = watched("40% slower on an idle server").verdict.readings
    assert readings.expected_speed == pytest.approx(1 / 0.026, rel=0.05)
    assert readings.speed == pytest.approx(0.6 / 0.026, rel=0.05)
    assert readings.unloaded_speed == pytest.approx(0.6 / 0.026, rel=0.05)


def test_a_slowdown_names_the_release_that_came_with_it():
    assert watched("a release half as fast").summary("slow").endswith("The version changed from 1 to 2 at 0:15:00.")


def test_late_first_tokens_are_stated_as_now_against_usual():
    seen = watched("first tokens take 5 s more")
    assert seen.verdict.readings.first_token_seconds == pytest.approx(5.1, abs=0.2)
    assert seen.verdict.readings.expected_first_token_seconds < 0.2
    assert seen.summary("first_token_slow").startswith("Without the queue, first tokens take 5.")
    assert "Ruled out: " in seen.summary("first_token_slow")


def test_overload_by_long_prompts_names_their_size():
    seen = watched("long prompts exceed capacity")
    assert seen.verdict.readings.prompt_tokens > 2500
    assert "The mean prompt grew from" in seen.summary("overloaded")


@pytest.mark.parametrize(
    ("name", "share"), [("every user's request fails, and probes pass", 1), ("a fifth of users' requests fail", 0.2)]
)
def test_the_share_of_users_who_fail_leaves_probes_out(name, share):
    readings = watched(name).verdict.readings
    assert readings.user_failure_ratio == pytest.approx(share, abs=0.02)
    assert readings.user_failure_outcome == "server_error"


def test_failing_probes_name_their_outcome():
    seen = watched("the path gives 502")
    assert seen.verdict.readings.probe_failure_ratio == 1
    assert "server_error" in seen.summary("probes_failing")


@pytest.mark.parametrize("name", ["counters are withheld for 3 minutes", "counters reset"])
def test_a_gap_in_the_counters_shows_no_wrong_number(name):
    for at, health in watched(name).history:
        readings = health.readings
        if at > FAULT_AT:
            assert readings.prompt_tokens is None or 300 < readings.prompt_tokens < 1200, at
            assert readings.load_ratio is None or 0.1 < readings.load_ratio < 0.5, at


@pytest.mark.parametrize(("name", "load"), [("steady traffic", 0.25), ("traffic triples", 0.45)])
def test_the_load_ratio_is_near_the_share_of_capacity(name, load):
    assert watched(name).verdict.readings.load_ratio == pytest.approx(load, abs=0.12)


def test_probes_during_a_gap_in_the_scrapes_do_not_change_the_share_of_users_who_fail():
    seen = watch(faults.scrapes_fail(faults.users_fail(run(), 0.2), FAULT_AT - 300, FAULT_AT))
    shares = [health.readings.user_failure_ratio for at, health in seen.history if at > FAULT_AT + 60]
    assert max(share for share in shares if share) < 0.25
