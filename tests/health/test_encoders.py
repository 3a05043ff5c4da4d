"""The verdict on a server that embeds, in virtual time."""

import math

import pytest

from collector.health.detector import Detector
from collector.health.seen.peers import Peers
from tests.health.watch import saved, watch
from tests.modelled.encoder import detected, observations, probe
from tests.support.recordings import PACE

CHANGE_AT, END = 1500, 2700


@pytest.mark.parametrize("load", [{}, {"rate": 5}, {"clients": 8}])
def test_a_sound_server_is_ok_without_the_checks_of_streams(load):
    watched = watch(observations(END, **load))
    assert watched.opened == ({"overloaded"} if "clients" in load else set()), watched.story  # Theirs wait for 2 s.
    assert watched.verdict.conditions["slow"].holds is False
    assert not {"first_token_slow", "buffered"} & watched.verdict.conditions.keys()


@pytest.mark.parametrize("metrics", [True, False])
@pytest.mark.parametrize("clients", [1, 2, 4, 8])
def test_an_indexing_job_that_shares_the_probes_batches_is_no_slowdown(clients, metrics):
    watched = watch(observations(END, clients, CHANGE_AT, metrics=metrics))
    assert watched.paged <= ({"overloaded"} if clients > 2 else set()), watched.story
    assert not (metrics and "slow" in watched.opened), watched.story


@pytest.mark.parametrize("load", [{}, {"rate": 3}, {"clients": 8}])
def test_half_the_speed_pages(load):
    watched = watch(observations(END, slower_from=CHANGE_AT, **load))
    assert CHANGE_AT < watched.paged_at("slow") < CHANGE_AT + 600, watched.story
    assert watched.verdict.conditions["slow"].headline == "Inputs are read more slowly than usual"


def test_a_hang_asks_for_a_restart():
    watched = watch(observations(CHANGE_AT + 400, rate=3, hangs_from=CHANGE_AT))
    assert (watched.verdict.serving.fault, watched.verdict.serving.objection) == ("stalled", None), watched.story


def turned(cosine):
    return cosine, math.sqrt(1 - cosine**2)


def fed(detector, server, vector):
    detector.observe(server)
    for at in range(server.at + 10, server.at + 900, 10):
        detector.observe(detector.rated(probe(at, vector=vector)))
    return detector


@pytest.mark.parametrize("is_a_new_replica", [False, True])
@pytest.mark.parametrize(
    ("vector", "model", "is_wrong"),
    [(turned(0.999), "bge", False), (turned(0.98), "bge", True), ((1.0, 0, 0), "bge", True), (turned(0), "e5", False)],
)
def test_a_vector_that_moves_under_one_model_name_pages(vector, model, is_wrong, is_a_new_replica):
    peers = Peers()
    before = fed(Detector(PACE, None, peers), detected(group="search"), (1.0, 0.0))
    after = Detector(PACE, None, peers) if is_a_new_replica else Detector(PACE, saved(before))
    verdict = fed(after, detected(1000, model, "new", "search"), vector).verdict()
    condition = verdict.conditions["wrong_output"]
    assert (condition.holds, condition.severity) == ((True, "page") if is_wrong else (False, None))
    assert not is_wrong or verdict.serving.objection
