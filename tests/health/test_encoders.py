"""The verdict on a server that embeds, in virtual time."""

import math
import random

import pytest
from msgspec import structs

from collector.data.observation import ProbeFinished, ServerDetected
from collector.data.probe_text import ReplyCheck
from collector.data.record import Record
from collector.data.status import Identity
from collector.health.detector import Detector
from tests.health.watch import saved, watch
from tests.support.recordings import PACE

FAULT_AT = 1800
DETECTED = ServerDetected("t", 0, Identity("tei", "TEI", "bge", "1", task="embeddings"))


def probe(at, seconds=0.05, tokens=100, vector=(1.0, 0.0)):
    record = Record(started_at=at, mode="plain", outcome="ok", duration_seconds=seconds, task="embeddings", inputs=2)
    record = structs.replace(record, input_tokens=tokens, output_tokens=0, bad_vector=False)
    return ProbeFinished("t", at, "default", record, ReplyCheck(vector=vector))


def probes(slowdown, seed):
    """Lengths vary, and a third of the probes wait for another request's batch."""
    rng = random.Random(seed)
    yield DETECTED
    for at in range(10, 2 * FAULT_AT, 10):
        tokens = rng.randint(95, 110)
        seconds = tokens / 2000 * rng.lognormvariate(0, 0.05) * (slowdown if at > FAULT_AT else 1)
        yield probe(at, seconds + (rng.random() < 1 / 3) * rng.uniform(0, 0.2), tokens)


@pytest.mark.parametrize("seed", range(3))
def test_a_sound_server_is_ok_without_the_checks_of_streams(seed):
    watched = watch(probes(1, seed))
    assert not watched.opened, watched.story
    assert watched.verdict.conditions["slow"].holds is False
    assert watched.verdict.readings.speed == pytest.approx(2000, rel=0.15)
    assert not {"first_token_slow", "buffered"} & watched.verdict.conditions.keys()


@pytest.mark.parametrize("seed", range(3))
def test_half_the_speed_pages_in_input_tokens(seed):
    watched = watch(probes(2, seed))
    assert FAULT_AT < watched.paged_at("slow") < FAULT_AT + 600, watched.story
    assert "input tokens/s" in watched.summary("slow")


def turned(cosine):
    return cosine, math.sqrt(1 - cosine**2)


@pytest.mark.parametrize(
    ("vector", "model", "is_wrong"),
    [(turned(0.999), "bge", False), (turned(0.98), "bge", True), ((1.0, 0, 0), "bge", True), (turned(0), "e5", False)],
)
def test_a_vector_that_moves_under_one_model_name_is_wrong_also_across_a_restart(vector, model, is_wrong):
    def fed(detector, model, start, vector):
        detector.observe(ServerDetected("t", start, Identity("tei", "TEI", model, "1", task="embeddings")))
        for at in range(start + 10, start + 900, 10):
            detector.observe(detector.rated(probe(at, vector=vector)))
        return detector

    before = fed(Detector(PACE, None), "bge", 0, (1.0, 0.0))
    condition = fed(Detector(PACE, saved(before)), model, 1000, vector).verdict().conditions["wrong_output"]
    assert (condition.holds, condition.severity) == ((True, "page") if is_wrong else (False, None))
