"""Counts of users' requests give the same verdict however often they come."""

import pytest
from collector.health.user_failures import UserFailureJudge

from collector.data.observation import ScrapeFinished, UsersCounted
from collector.data.snapshot import Scrape, Snapshot
from collector.health.detector import Detector
from collector.health.pace import Pace


@pytest.mark.parametrize("counts_a_second", [1, 200])
def test_the_whole_window_is_judged(counts_a_second):
    judge = UserFailureJudge(Pace(learn_for=300, accept_after=3600))
    for number in range(100 * counts_a_second):
        outcomes = {"/generate": {"ok": 7, "truncated": 1, "server_error": 2}}
        judge.add_users(UsersCounted("t", number / counts_a_second, "tap", outcomes))
    finding = judge.judge(100)
    assert (finding.holds, finding.since) == (True, 0)
    assert judge.failing[:3] == (300 * counts_a_second, 1000 * counts_a_second, "server_error")


@pytest.mark.parametrize(("counts", "holds"), [({"ok": 9}, None), ({"ok": 9, "server_error": 0}, False)])
def test_a_server_that_counts_no_failures_cannot_say_that_there_are_none(counts, holds):
    detector = Detector(Pace(learn_for=300, accept_after=3600))
    for second in range(0, 30, 5):
        requests = {outcome: count * second for outcome, count in counts.items()}
        snapshot = Snapshot(
            gauges={"requests_running": 1, "requests_waiting": 0}, counters={"output_tokens": second}, requests=requests
        )
        detector.observe(ScrapeFinished("t", Scrape(second, 0.01, snapshot)))
    assert detector.health().conditions["errors"].holds is holds


def test_hang_ups_alone_do_not_show_that_requests_succeed():
    judge = UserFailureJudge(Pace(learn_for=300, accept_after=3600))
    judge.add_users(UsersCounted("t", 0, "tap", {"/generate": {"cancelled": 8, "unknown": 2}}))
    assert judge.judge(1).holds is None
