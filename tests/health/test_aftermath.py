"""What has been must not decide what is: old evidence, old outages and old settings."""

import msgspec
import pytest
from msgspec import structs

from collector.health.detector import Detector, DetectorState
from tests.health import faults
from tests.health.faults import later
from tests.health.runs import FAULT_AT, run
from tests.health.watch import watch
from tests.modelled import views
from tests.support.recordings import PACE


def saved(observations):
    return msgspec.json.decode(msgspec.json.encode(watch(observations).detector.state()), type=DetectorState)


@pytest.mark.parametrize("away", [2 * 3600, 2 * 86400])
def test_an_incident_from_long_ago_is_not_revived_and_the_baseline_is_kept(away):
    seen = watch(later(faults.between(run(), 0, 180), away), state=saved(run(speed=0.5)))
    assert not seen.opened, seen.story
    assert seen.verdict.readings.speed_ratio == pytest.approx(1, abs=0.05)


def test_an_earlier_outage_does_not_keep_the_status_ok_in_the_next():
    first_outage = faults.scrapes_fail(views.no_probes(run()), 100, 1000)
    assert watch(faults.scrapes_fail(first_outage, 1030)).verdict.status == "probes_failing"


def test_a_probe_with_a_longer_prompt_is_not_compared_with_the_short_one():
    def with_long_prompt(at, record):
        if record.ttft_seconds is None:
            return {}
        times = {"ttft_seconds": record.ttft_seconds + 0.6, "duration_seconds": record.duration_seconds + 0.6}
        return times | {"input_tokens": 4000}

    seen = watch(later(views.with_records(run(), with_long_prompt), 1400), state=saved(run()))
    assert not seen.opened, seen.story


def test_late_first_tokens_are_not_called_stalls_when_they_end():
    def late(at, record):
        if record.ttft_seconds is None or not FAULT_AT < at < FAULT_AT + 300:
            return {}
        return {"ttft_seconds": record.ttft_seconds + 3, "duration_seconds": record.duration_seconds + 3}

    seen = watch(views.with_records(run(end=1700), late))
    assert seen.opened == {"first_token_slow"}, seen.story
    assert not seen.holding


def test_saved_samples_with_other_features_are_refused_at_once():
    state = saved(run())
    for check in state.learned["step"].values():
        samples = check.memory.learned
        samples[:] = [structs.replace(each, features=(*each.features, 0.1)) for each in samples]
    with pytest.raises(ValueError, match="other features"):
        Detector(PACE, state)


def test_late_reads_on_a_busy_host_do_not_change_the_speed_ratio():
    def jittered(at, record):
        if not record.chunk_gaps_us or at >= FAULT_AT:
            return {}
        shifts = (8000, -8000, 0)
        return {"chunk_gaps_us": [gap + shifts[index % 3] for index, gap in enumerate(record.chunk_gaps_us)]}

    seen = watch(views.with_records(views.no_step_timings(run()), jittered))
    assert not seen.opened, seen.story
    assert seen.verdict.readings.speed_ratio == pytest.approx(1, abs=0.05)
