"""What the page says in situations where it once misled. Here the real detector gives it its verdicts."""

from itertools import chain, groupby
from pathlib import Path

import pytest
from msgspec import structs
from pytest import approx

from collector.data.observation import ProbeFinished, ScrapeFinished, time_of
from collector.data.record import Record
from collector.data.snapshot import Scrape, Snapshot
from collector.health.detector import Detector
from collector.health.pace import Pace
from collector.health.seen.peers import Peers
from collector.history.recording import read_recording
from tests.support.recordings import IDENTITY, PACE, observations
from tests.ui.stage import START, Stage

LEARNED = START + 600
# This is `run --learn-for 60s --interval 2s` beside the simulator, which had a queue of 3 s for 25 s.
# A minute after that, it got one of 400 ms.
TWO_QUEUES = Path(__file__).with_name("two-queues.jsonl.gz")
SHORT_QUEUE_AT = 1798676834


def served(*stretches, **options):
    return list(observations(*stretches, start=START, **options))


def watch(*streams, pace=PACE):
    """Return the stage, and every verdict that it was shown, each with its time."""
    stage, detector, verdicts = Stage(), Detector(pace), []
    for observation in chain(*streams):
        stage.now = time_of(observation)
        detector.observe(observation)
        verdicts.append((stage.now, detector.verdict()))
        stage.show(verdicts[-1][1])
    return stage, verdicts


def checks(stage):
    return {check["name"]: check for check in stage.document()["target"]["checks"]}


def failed_probe(at, outcome):
    record = Record(started_at=at, mode="stream", outcome=outcome, error=outcome, duration_seconds=0.001)
    return ProbeFinished("t", at, "default", record)


def dead(start, seconds):
    for at in range(0, seconds, 10):
        yield failed_probe(start + at, "unreachable")
        yield ScrapeFinished("t", Scrape(start + at + 5, 0.0, None, "connection refused"))


@pytest.mark.parametrize(
    ("seconds", "headline", "alert"),
    [(20, "The server gives no good answer", None), (90, "The server is down", "ProbesFailing")],
)
def test_a_slow_server_that_dies_is_no_longer_called_slow(seconds, headline, alert):
    stage, _ = watch(served((10, 1), (3, 0.5)), dead(LEARNED + 180, seconds))
    verdict = stage.verdict()
    assert (verdict.level, verdict.headline, verdict.alert) == ("fault", headline, alert)


@pytest.mark.parametrize("seconds", [10, 90])
def test_no_check_of_a_dead_server_is_green(seconds):
    stage, _ = watch(served((10, 1)), dead(LEARNED, seconds))
    assert "ok" not in {check["level"] for check in checks(stage).values()}


@pytest.mark.parametrize("backoff", [45, 110])
def test_a_server_that_refuses_every_probe_stays_at_fault_between_them(backoff):
    before = served((10, 1))
    idle, refusing = before[-1].scrape.snapshot, []
    for at in range(0, 1200, 5):
        if at % backoff == 0:
            refusing.append(failed_probe(LEARNED + at, "overloaded"))
        snapshot = structs.replace(idle, requests={**idle.requests, "overloaded": 1 + at // backoff})
        refusing.append(ScrapeFinished("t", Scrape(LEARNED + at + 1, 0.0, snapshot)))
    _, verdicts = watch(before, refusing)
    later = [verdict for at, verdict in verdicts if at >= LEARNED]
    assert [level for level, _ in groupby(verdict.level for verdict in later)] == ["suspect", "fault"]
    assert "ok" not in {verdict.conditions["probes_failing"].level for verdict in later}
    assert later[-1].conditions["overloaded"].holds


@pytest.mark.parametrize(
    ("start", "snapshot", "error", "words"),
    [(START, None, "HTTP 500", "HTTP 500"), (LEARNED, Snapshot(), None, "has no figures")],
)
def test_a_metrics_page_that_is_broken_or_empty_is_named_with_a_next_step(start, snapshot, error, words):
    def broken(each):
        if not isinstance(each, ScrapeFinished) or each.scrape.at < start:
            return each
        return ScrapeFinished("t", structs.replace(each.scrape, snapshot=snapshot, error=error, answered=True))

    verdict = watch(map(broken, served((12, 1))))[0].verdict()
    assert (verdict.level, verdict.headline) == ("partial", "It answers, but its metrics cannot be read")
    assert words in verdict.evidence[0]
    assert "Check the address" in verdict.evidence[0]


@pytest.fixture(scope="module")
def two_queues():
    return watch((entry.observation for entry in read_recording([TWO_QUEUES], [])), pace=Pace(60, 86400))


def test_a_queue_that_has_cleared_is_no_stall(two_queues):
    stage, verdicts = two_queues
    assert [incident["condition"] for incident in stage.incidents()] == ["overloaded"]
    assert [verdict.level for at, verdict in verdicts if at < SHORT_QUEUE_AT][-1] == "ok"


def test_first_tokens_that_a_short_queue_delays_are_not_called_usual(two_queues):
    stage, _ = two_queues
    assert "in the queue" in checks(stage)["first_token_slow"]["summary"]
    assert "as usual" not in checks(stage)["first_token_slow"]["summary"]


@pytest.mark.parametrize("every", [1, 2])
def test_a_replica_that_is_slow_from_its_start_heads_the_list_even_after_a_break(every):
    """With `every`, its samples are rarer, so that its evidence takes longer to add up again."""
    alike, speeds = structs.replace(IDENTITY, group="g"), {"a": 1, "b": 1, "c": 1, "d": 1, "slow": 0.25}
    streams = [served((20, speed), target=name, identity=alike) for name, speed in speeds.items()]
    stage, peers, changes = Stage(), Peers(), []
    detectors = {name: Detector(PACE, peers=peers) for name in speeds}
    for observation in sorted(chain(*streams), key=time_of):
        name, at = observation.target, time_of(observation)
        if name == "slow" and LEARNED <= at < LEARNED + 10:
            detectors[name] = Detector(PACE, detectors[name].state(), peers)
        elif name != "slow" or (at - START) // 10 % every == 0:
            changes += detectors[name].observe(observation)
    for name, detector in detectors.items():
        stage.show(detector.verdict(), name)
    rows = stage.document()["targets"]
    assert [(row["name"], row["level"]) for row in rows[:2]] == [("slow", "fault"), ("a", "ok")]
    assert not any(change.closed for change in changes)


def test_the_time_that_learning_is_said_to_take_is_the_time_that_it_takes():
    _, verdicts = watch(served((10, 1)))
    judged_at = next(at for at, verdict in verdicts if verdict.level == "ok")
    learning = [(at, verdict) for at, verdict in verdicts if START + 20 < at < judged_at - 15]
    ends = [at + verdict.readings.learning_seconds_left for at, verdict in learning]
    assert ends == approx([judged_at] * len(ends), abs=30)
    assert all("still being learned, which takes about" in verdict.evidence[0] for _, verdict in learning)


@pytest.mark.parametrize("healthy_minutes", [6, 7, 10])
def test_a_slowdown_straight_after_learning_is_given_no_false_usual_speed(healthy_minutes):
    _, verdicts = watch(served((healthy_minutes, 1), (3, 0.5)))
    usual = [verdict.readings.expected_speed for _, verdict in verdicts if verdict.readings.expected_speed]
    assert usual == approx([50] * max(len(usual), 1), rel=0.25)


@pytest.mark.parametrize("index", [1, 3, 5, 7, 9])
def test_one_probe_that_looks_too_fast_does_not_make_a_new_server_slow(index):
    """On a busy host, the chunks of a stream can be read late, and then in quick succession."""
    stream = served((10, 1))
    stream[index] = served((1, 2.5))[index]
    _, verdicts = watch(stream)
    assert {verdict.level for _, verdict in verdicts} == {"unknown", "partial", "ok"}
