"""When a restart is asked for, over a server's several lives."""

import pytest

from collector.data.observation import ScrapeFinished, ServerDetected
from collector.data.snapshot import Scrape, Snapshot
from collector.health.detector import Detector
from exporters.web.serving import serving_answer
from tests.health.watch import saved
from tests.support.recordings import IDENTITY, PACE

RESTART = [("down", 1), ("loading", 1)]


class Server:
    def __init__(self):
        self.at = self.tokens = 0
        self.start_sidecar()

    def start_sidecar(self, state=None):
        self.detector = Detector(PACE, state)
        self.detector.observe(ServerDetected("t", self.at, IDENTITY))

    def answer(self, problem=None, **query):
        return serving_answer({"t": self.detector.verdict()}, query, problem)

    def live(self, *stretches):
        """Each stretch is a state and its minutes. Return the answers that a liveness probe got."""
        answers = []
        for state in (state for state, minutes in stretches for _ in range(round(6 * minutes))):
            self.at += 10
            self.tokens = 0 if state == "down" else self.tokens + 100 * (state == "serving")
            counters = {} if state == "loading" else {"output_tokens": self.tokens}
            gauges = {"requests_running": 3} if counters else {}
            snapshot = Snapshot(gauges=gauges, counters=counters, live=bool(counters), asleep=state == "asleep")
            self.detector.observe(ScrapeFinished("t", Scrape(self.at, 0.0, None if state == "down" else snapshot)))
            answers.append(self.answer()[0])
        return answers


@pytest.fixture
def hung():
    server = Server()
    assert set(server.live(("serving", 5), ("hung", 1))) == {200}
    assert server.live(("hung", 1))[-1] == 503
    return server


def test_the_restart_that_cures_a_hang_is_left_to_finish(hung):
    assert set(hung.live(("down", 0.5), ("loading", 10))) == {200}
    assert hung.detector.verdict().conditions["stalled"].holds
    assert set(hung.live(("serving", 1))) == {200}


def test_a_server_that_hangs_from_its_start_is_not_restarted_but_leaves_a_balancer(hung):
    assert set(hung.live(*RESTART, ("hung", 10))) == {200}
    assert "no restart is asked for" in hung.answer()[1]
    assert hung.answer(**{"for": "balancer"})[0] == 503


def test_a_long_warm_up_is_left_alone():
    assert set(Server().live(("hung", 10))) == {200}


def test_a_sleeping_server_is_left_alone(hung):
    assert set(hung.live(("asleep", 5), ("hung", 1))) == {200}


def test_a_lost_scrape_is_not_taken_for_a_restart(hung):
    hung.at += 10
    hung.detector.observe(ScrapeFinished("t", Scrape(hung.at, 0.0, None)))
    assert hung.live(("hung", 0.5))[-1] == 503


def test_an_inherited_hang_has_to_be_seen_afresh(hung):
    hung.start_sidecar(saved(hung.detector))
    assert set(hung.live(("hung", 1))) == {200}
    assert hung.detector.verdict().conditions["stalled"].severity == "page"
    assert hung.live(("hung", 1))[-1] == 503


def test_restarts_stop_after_three_until_one_has_lasted_even_if_the_sidecar_restarts(hung):
    relapse = (*RESTART, ("serving", 3), ("hung", 3))
    assert [hung.live(*relapse)[-1] for _ in range(3)] == [503, 503, 200]
    hung.start_sidecar(saved(hung.detector))
    assert set(hung.live(*relapse)) == {200}
    assert hung.live(*RESTART, ("serving", 61), ("hung", 3))[-1] == 503


@pytest.mark.parametrize(
    "query", [{"target": "typo"}, {"target": ""}, {"taget": "t"}, {"for": "x"}, {"target": "\nNot serving"}]
)
def test_a_wrong_question_restarts_nothing_and_is_told_so(hung, query):
    status, sentence = hung.answer(**query)
    assert (status, sentence[:10]) == (200, "Not judged")
    assert "\n" not in sentence


def test_nothing_is_judged_without_a_sure_verdict(hung):
    verdict = hung.detector.verdict()
    assert serving_answer({"t": verdict, "u": None}, {"target": "t"}, None)[0] == 503
    assert serving_answer({"t": verdict, "u": None}, {"target": "u"}, None)[0] == 200
    assert serving_answer({"t": verdict, "u": verdict}, {}, None)[0] == 200
    assert hung.answer(problem="the event loop is stuck")[0] == 200
