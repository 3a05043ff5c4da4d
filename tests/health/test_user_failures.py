"""Counts of users' requests give the same verdict however often they come."""

import pytest

from collector.data.observation import ScrapeFinished, UsersCounted
from collector.data.snapshot import Scrape, Snapshot
from collector.health.detector import Detector
from collector.health.pace import Pace


@pytest.mark.parametrize("counts_a_second", [1, 40])
def test_the_whole_window_is_judged(counts_a_second):
    detector = Detector(Pace(learn_for=300, accept_after=3600))
    for number in range(100 * counts_a_second):
        outcomes = {"/generate": {"ok": 7, "truncated": 1, "server_error": 2}}
        detector.observe(UsersCounted("t", number / counts_a_second, "tap", outcomes))
    errors = detector.verdict().conditions["errors"]
    assert (errors.holds, errors.since) == (True, 0)
    failed, total = 300 * counts_a_second, 1000 * counts_a_second
    assert errors.summary.startswith(f"{failed} of the last {total} users' requests (30%) failed as server_error")


@pytest.mark.parametrize(("counts", "holds"), [({"ok": 9}, None), ({"ok": 9, "server_error": 0}, False)])
def test_a_server_that_counts_no_failures_cannot_say_that_there_are_none(counts, holds):
    detector = Detector(Pace(learn_for=300, accept_after=3600))
    for second in range(0, 30, 5):
        requests = {outcome: count * second for outcome, count in counts.items()}
        snapshot = Snapshot(
            gauges={"requests_running": 1, "requests_waiting": 0}, counters={"output_tokens": second}, requests=requests
        )
        detector.observe(ScrapeFinished("t", Scrape(second, 0.01, snapshot)))
    assert detector.verdict().conditions["errors"].holds is holds


def test_hang_ups_alone_do_not_show_that_requests_succeed():
    detector = Detector(Pace(learn_for=300, accept_after=3600))
    detector.observe(UsersCounted("t", 0, "tap", {"/generate": {"cancelled": 8, "unknown": 2}}))
    assert detector.verdict().conditions["errors"].holds is None


def test_requests_that_succeeded_long_ago_do_not_show_that_requests_succeed():
    detector = Detector(Pace(learn_for=300, accept_after=3600))
    detector.observe(UsersCounted("t", 0, "tap", {"/generate": {"ok": 8}}))
    assert detector.verdict().conditions["errors"].holds is False
    detector.advance(180)
    assert detector.verdict().conditions["errors"].holds is None
