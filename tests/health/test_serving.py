"""When a restart is asked for, over a server's several lives."""

import re

import pytest

from collector.config.settings import RequestSettings
from collector.data.observation import ProbeFinished, ScrapeFinished, ServerDetected, UsersCounted
from collector.data.record import Record
from collector.data.snapshot import Scrape, Snapshot
from collector.health.detector import Detector
from exporters.web.serving import serving_answer
from tests.health.replying import SOUND, probed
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


def test_a_probe_shows_a_restart_before_a_rare_scrape_does(hung):
    down = Record(started_at=hung.at, mode="plain", outcome="unreachable", duration_seconds=0)
    hung.detector.observe(ProbeFinished("t", hung.at + 1, "default", down))
    assert hung.answer()[0] == 200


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


def asks(detector, **query):
    return serving_answer({"t": detector.verdict()}, query, None)[0] == 503


def test_replies_that_turn_wrong_ask_for_one_restart_and_not_for_a_second():
    detector, events, _ = probed(SOUND[:45] + [""] * 20)
    assert asks(detector)
    last = events[-1]
    down = Record(started_at=last.at, mode="plain", outcome="unreachable", duration_seconds=0)
    detector.observe(ProbeFinished("t", last.at + 5, "default", down))
    assert not asks(detector)
    back = last.at + 1800  # Users are served before the first probe of the new process has ended.
    detector.observe(UsersCounted("t", back, "tap", {"/generate": {"ok": 50}}, empty_replies=0))
    for at in range(back + 5, back + 200, 5):
        detector.observe(ProbeFinished("t", at, "default", last.record, last.reply))
        assert not asks(detector)
    assert asks(detector, **{"for": "balancer"})


def test_wrong_replies_that_are_inherited_or_only_warn_ask_for_no_restart():
    inherited = probed([""] * 20, state=saved(probed(SOUND[:45] + [""] * 20).detector))
    from_the_start = probed([""] * 40)
    assert [each.condition.severity for each in (inherited, from_the_start)] == ["page", "warning"]
    assert not asks(inherited.detector)
    assert not asks(from_the_start.detector, **{"for": "balancer"})


def test_without_metrics_a_restart_is_asked_for_only_briefly():
    detector = probed(SOUND[:45] + [""] * 90).detector
    assert "can go unseen" in detector.verdict().serving.objection


def test_users_empty_replies_cannot_restart_or_drain_a_server():
    detector, events, _ = probed(SOUND[:45])
    last = events[-1]
    for step in range(1, 120):
        at = last.at + 5 * step
        detector.observe(ProbeFinished("t", at, "default", last.record, last.reply))
        detector.observe(UsersCounted("t", at, "tap", {"/generate": {"ok": 50}}, empty_replies=50 * (step > 80)))
    assert detector.verdict().conditions["wrong_output"].severity == "page"
    assert not asks(detector) and not asks(detector, **{"for": "balancer"})


def test_a_hung_server_stays_out_of_a_balancer_while_its_incident_stands(hung):
    assert hung.answer(**{"for": "balancer"})[0] == 503
    hung.live(("down", 3))  # The incident stands, though nothing shows whether it goes on.
    assert hung.answer(**{"for": "balancer"})[0] == 503


def test_an_expectation_that_was_never_met_pages_but_acts_against_no_server():
    settings = RequestSettings(prompt="The capital?", expect=re.compile("Pariss"))
    assert probed(["It is Paris."], settings=settings).condition.holds is None
    mistyped = probed(["It is Paris."] * 20, settings=settings)
    assert mistyped.condition.severity == "page"
    assert not asks(mistyped.detector) and not asks(mistyped.detector, **{"for": "balancer"})
    broken = probed(["Pariss"] * 20 + ["Lyon"] * 20, settings=settings).detector
    assert asks(broken) and asks(broken, **{"for": "balancer"})


def test_a_rollout_whose_replies_are_wrong_from_its_start_is_not_restarted():
    detector, events, _ = probed(SOUND[:45])
    last, empty = events[-1], probed([""]).events[-1]
    down = Record(started_at=last.at, mode="plain", outcome="unreachable", duration_seconds=0)
    detector.observe(ProbeFinished("t", last.at + 5, "default", down))
    for at in range(last.at + 10, last.at + 200, 5):
        detector.observe(ProbeFinished("t", at, "other", last.record, last.reply))
        detector.observe(ProbeFinished("t", at, "default", empty.record, empty.reply))
        assert not asks(detector)
    assert asks(detector, **{"for": "balancer"})
