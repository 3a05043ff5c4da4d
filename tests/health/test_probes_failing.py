"""Probes that fail are one steady incident, which ends when they stop failing or stop being sent."""

import random

import pytest

from collector.data.observation import ProbeFinished, ScrapeFinished, UsersCounted, time_of
from collector.data.record import Record
from collector.data.snapshot import Scrape
from collector.health.detector import Detector
from tests.health import faults
from tests.health.runs import FAULT_AT, run
from tests.health.watch import saved, watch
from tests.modelled import views
from tests.support.recordings import PACE


def probes(seconds, share_at, seed=0):
    """A probe that hangs takes 30 s, and the next one waits for it."""
    rng, at = random.Random(seed), 0
    while at < seconds:
        outcome, duration = ("timeout", 30) if rng.random() < share_at(at) else ("ok", 1)
        record = Record(started_at=at, mode="plain", outcome=outcome, duration_seconds=duration)
        yield ProbeFinished("t", at + duration, "default", record)
        at += max(duration, 10)


@pytest.mark.parametrize("seed", range(5))
def test_half_of_all_probes_timing_out_is_one_incident(seed):
    seen = watch(probes(9000, lambda at: 0.5 if 600 < at < 7800 else 0, seed))
    assert [change.severity for change in seen.changes] == ["page", None], seen.story
    assert seen.opened_at("probes_failing") < 600 + 360
    assert 7500 < seen.closings("probes_failing")[0] < 7800 + 300


def test_one_probe_in_a_hundred_failing_is_no_incident():
    assert not watch(probes(4 * 3600, lambda at: 0.01)).opened


def test_the_incident_ends_when_probes_pause():
    seen = watch(faults.between(faults.probes_fail(run(), "server_error"), 0, FAULT_AT + 200))
    assert seen.holding == {"probes_failing"}
    changes = [change for at in range(FAULT_AT + 200, FAULT_AT + 600, 10) for change in seen.detector.advance(at)]
    assert [(change.condition, change.closed) for change in changes] == [("probes_failing", True)]


def test_with_probes_off_the_incident_ends_as_soon_as_the_server_is_back():
    seen = watch(views.no_probes(faults.server_away(run(), until=FAULT_AT + 200)))
    assert seen.closings("probes_failing") == [pytest.approx(FAULT_AT + 200, abs=6)]


def test_a_server_that_serves_its_users_is_not_down_because_its_metrics_are():
    def observations():
        for at in range(0, 1800, 5):
            yield ScrapeFinished("t", Scrape(at, 0.0, None, "refused"))
            if at % 300 == 0:
                yield UsersCounted("t", at + 1, "tap", {"/generate": {"ok": 1}})

    assert not watch(observations()).opened


def test_requests_that_a_dying_server_still_finishes_do_not_prove_it_up():
    dying = [*views.no_probes(faults.server_away(run())), UsersCounted("t", FAULT_AT + 10, "tap", {"/": {"ok": 3}})]
    assert watch(sorted(dying, key=time_of)).paged_at("probes_failing") < FAULT_AT + 90


def test_a_restart_does_not_resolve_the_page_of_rare_probes():
    failure = Record(started_at=0, mode="plain", outcome="unauthorized", duration_seconds=1)
    before = watch(ProbeFinished("t", at, "default", failure) for at in range(0, 3000, 600))
    detector, changes = Detector(PACE, saved(before.detector)), []
    for at in range(2500, 6000, 10):
        changes += detector.advance(at) if at % 600 != 100 else detector.observe(ProbeFinished("t", at, "p", failure))
    assert [change.severity for change in changes] == ["page"]
