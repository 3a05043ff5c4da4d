"""Replicas are compared with one another at a like load."""

import math

import pytest
from msgspec import structs

from collector.data.observation import ServerDetected, time_of
from collector.health.detector import Detector
from collector.health.seen.peers import Peers
from tests.health import faults
from tests.health.runs import CHUNKED, END, FAULT_AT, run
from tests.modelled import views
from tests.support.recordings import PACE


def replica(start=0, **changes):
    """A replica that starts at FAULT_AT has been as slow as its `speed` from its start."""
    detected, *rest = run(CHUNKED, **changes)
    return [structs.replace(detected, at=start), *faults.between(rest, start, math.inf)]


def verdicts(replicas, view=views.everything, identities=(), pace=PACE):
    peers, merged = Peers(), []
    detectors = [Detector(pace, peers=peers) for _ in replicas]
    for index, observations in enumerate(replicas):
        for each in view(observations):
            if isinstance(each, ServerDetected):
                fields = {"group": "fleet"} | dict(identities).get(index, {})
                each = structs.replace(each, identity=structs.replace(each.identity, **fields))
            merged.append((time_of(each), index, structs.replace(each, target=str(index))))
    opened = set()
    for _, index, observation in sorted(merged, key=lambda item: item[:2]):
        opened |= {(index, change.condition) for change in detectors[index].observe(observation) if change.opened}
    return [detector.verdict() for detector in detectors], opened


@pytest.mark.parametrize("view", [views.everything, views.counters_only], ids=lambda view: view.__name__)
def test_a_replica_that_is_slow_from_its_start_pages_though_no_replica_is_ever_idle(view):
    (*peers, slow), opened = verdicts([replica(load=0.4), replica(load=0.5), replica(FAULT_AT, speed=0.5)], view)
    assert opened == {(2, "replica_slow")}
    assert (slow.level, slow.conditions["replica_slow"].alert) == ("fault", "ReplicaSlow")
    assert slow.readings.peer_speed_ratio == pytest.approx(0.5, abs=0.1)
    assert {peer.level for peer in peers} == {"ok"}


def test_a_replica_with_more_of_the_traffic_is_not_slow():
    results, opened = verdicts([replica(load=0.1), replica(load=0.25), replica(load=0.5)])
    assert not opened
    assert results[1].readings.peer_speed_ratio == pytest.approx(1, abs=0.1)


def test_a_fleet_that_slows_as_one_blames_no_replica():
    _, opened = verdicts([replica(speed=0.5), replica(load=0.2, speed=0.5), replica(load=0.15, speed=0.5)])
    assert opened == {(index, "slow") for index in range(3)}


@pytest.mark.parametrize("other", [{"model": "larger"}, {"group": "another"}, {"group": None}])
def test_only_targets_of_one_group_and_model_are_compared(other):
    (_, slow), opened = verdicts([replica(load=0.5), replica(FAULT_AT, speed=0.5)], identities={1: other})
    assert not opened
    assert slow.conditions["replica_slow"].holds is None


def test_a_person_accepts_a_replica_on_a_slower_gpu():
    replicas = [replica(load=0.5, end=END + 600), replica(FAULT_AT, speed=0.5, end=END + 600)]
    (_, slow), opened = verdicts(replicas, pace=structs.replace(PACE, accepted_at=END))
    assert opened == {(1, "replica_slow")}
    assert slow.conditions["replica_slow"].holds is False
    assert slow.readings.peer_speed_ratio == pytest.approx(0.5, abs=0.1)
