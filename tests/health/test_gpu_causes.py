"""The GPU is named when it moved with the symptom, and never for what a healthy GPU does."""

import pytest
from msgspec import structs

from collector.data.observation import GpusRead, time_of
from collector.history.backtest import run_backtest
from collector.history.recording import encode_line
from tests.health import runs
from tests.health.runs import FAULT_AT
from tests.health.watch import watch
from tests.modelled.gpu_readings import FAULTY, HARMLESS, THROTTLED, with_gpus
from tests.support.recordings import PACE


def run(**fault):
    """A light load and an early end keep these runs quick."""
    return runs.run(load=0.1, end=FAULT_AT + 330, **fault)


def named(observations, condition):
    found = watch(observations).verdict.conditions[condition]
    assert found.holds
    return found.cause, f"{found.summary} {found.cause_evidence}"


@pytest.mark.parametrize(("state", "all_counters"), [("power brake", False), *((state, True) for state in THROTTLED)])
def test_a_throttled_gpu_is_named_with_its_clock_before_and_after(state, all_counters):
    cause, text = named(with_gpus(run(speed=0.4), state, FAULT_AT, all_counters=all_counters), "slow")
    assert cause == "gpu_throttled"
    assert f"GPU 3's clock fell from 1,980 to 812 MHz at {90 if state == 'throttled' else 52} °C" in text


@pytest.mark.parametrize("state", HARMLESS)
def test_what_healthy_gpus_do_explains_no_slowdown(state):
    cause, text = named(with_gpus(run(speed=0.4), state, FAULT_AT), "slow")
    assert cause is None
    if state == "unreadable":
        assert "a throttled GPU" in text.partition("Could not be seen")[2]
    if state == "healthy":
        assert "a throttled GPU" in text.partition("Ruled out")[2].partition(".")[0]


def test_an_earlier_fall_does_not_explain_a_slowdown():
    assert named(with_gpus(run(speed=0.4), "throttled", FAULT_AT - 390, share=0.7), "slow")[0] is None


def test_a_small_fall_does_not_explain_a_collapse():
    cause, text = named(with_gpus(run(speed=0.1), "throttled", FAULT_AT, share=0.75, all_counters=True), "slow")
    assert cause is None
    assert "does not account for this" in text


@pytest.mark.parametrize(
    ("state", "since", "is_cause"),
    [
        *((state, FAULT_AT, True) for state in FAULTY),
        ("faulty", FAULT_AT - 600, False),
        ("faulty", FAULT_AT + 240, False),
        ("stale xid", FAULT_AT, False),
        ("application's xid", FAULT_AT, False),
    ],
)
def test_only_a_new_fault_of_the_hardware_explains_a_stall(state, since, is_cause):
    cause, text = named(with_gpus(run(hangs=True), state, since), "stalled")
    assert (cause == "gpu_fault") == is_cause, text


def test_an_old_xid_that_was_blank_for_a_while_is_not_new():
    def blanked(each):
        if isinstance(each, GpusRead) and FAULT_AT - 100 < each.at < FAULT_AT:
            return structs.replace(each, gpus=tuple(structs.replace(gpu, xids={}) for gpu in each.gpus))
        return each

    assert named(map(blanked, with_gpus(run(hangs=True), "stale xid")), "stalled")[0] != "gpu_fault"


def test_a_cause_without_a_symptom_opens_nothing():
    assert not watch(with_gpus(run(), "throttled", FAULT_AT)).opened


@pytest.mark.parametrize(("state", "cause"), [("throttled", "gpu_throttled"), ("faulty", "gpu_fault")])
def test_a_backtest_gives_the_same_cause(tmp_path, state, cause):
    observations = with_gpus(run(speed=0.4), state, FAULT_AT)
    path = tmp_path / "gpus.jsonl"
    path.write_bytes(b"".join(encode_line(each, time_of(each), False) for each in observations))
    [target] = run_backtest(str(path), PACE).targets
    assert [each.cause for each in target.incidents if each.condition == "slow"] == [cause]
