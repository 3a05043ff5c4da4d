"""How votes add up to an open condition."""

import pytest

from collector.health.learning.evidence import Evidence
from collector.health.pace import Pace
from tests.support.recordings import PACE


def open_times(votes, interval, pace=PACE):
    """Return the times at which the evidence was open. One usual vote at time 0 comes before the others."""
    evidence, times = Evidence(), []
    for index, vote in enumerate([-1, *votes]):
        evidence.add(index * interval, vote, pace)
        if evidence.is_open:
            times.append(index * interval)
    return times


@pytest.mark.parametrize("interval", [1, 5, 10, 15, 30])
def test_a_plain_fault_opens_in_a_minute_and_a_half_however_often_it_is_sampled(interval):
    assert open_times([1] * 100, interval)[0] == pytest.approx(90, abs=interval)


def test_rare_samples_open_at_the_third():
    assert open_times([1] * 5, 300)[0] == 900


def test_weak_votes_take_longer():
    assert open_times([0.5] * 10, 30)[0] == 180


def test_a_short_learning_time_shortens_the_wait():
    assert open_times([1] * 10, 2, Pace(20, 86400))[0] == 6


def test_bad_samples_among_as_many_good_ones_never_open():
    assert open_times([1, -1] * 100, 30) == []


def test_a_long_incident_closes_as_fast_as_a_short_one():
    assert open_times([1] * 3 + [-1] * 5, 30)[-1] == 90 + 60
    assert open_times([1] * 100 + [-1] * 5, 30)[-1] == 3000 + 60


def test_the_start_is_the_first_bad_vote_of_the_present_run():
    evidence = Evidence()
    for index, vote in enumerate([-1, 1, -1, -1, 1, 1, 1]):
        evidence.add(30 * index, vote, PACE)
    assert evidence.since == 120


def test_evidence_goes_stale_without_votes():
    evidence = Evidence()
    assert not evidence.is_fresh(0, PACE)
    evidence.add(0, -1, PACE)
    assert evidence.is_fresh(60, PACE)
    assert not evidence.is_fresh(300, PACE)
