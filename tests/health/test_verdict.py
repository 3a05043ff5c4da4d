"""How the symptoms come to one verdict: none clears another, and nothing is green without evidence."""

import pytest
from msgspec import structs

from collector.data.observation import ProbeFinished, time_of
from collector.health.catalog import SIGNALS, SYMPTOMS
from tests.health import faults
from tests.health.runs import CHUNKED, FAULT_AT, STALLING, run
from tests.health.watch import watch
from tests.modelled import views
from tests.support.programs import ROOT
from tests.support.recordings import observations


def test_a_mild_slowdown_does_not_cancel_the_page_for_a_queue():
    verdict = watch(faults.queue_delay(run(speed=0.83), 6)).verdict
    first, second = list(verdict.conditions.items())[:2]
    assert (first[0], first[1].alert, first[1].severity) == ("overloaded", "ServerOverloaded", "page")
    assert (second[0], second[1].alert, second[1].severity) == ("slow", "TokenThroughputDegraded", "warning")
    assert (verdict.level, verdict.status, verdict.headline) == ("fault", "overloaded", "Users are kept waiting")
    assert verdict.evidence[1].startswith("Also: generation is slower than usual.")


def test_a_slow_server_that_dies_is_called_down():
    died_at = FAULT_AT + 120
    seen = watch(faults.server_away(run(speed=0.5), start=died_at))
    assert seen.paged_at("slow") < died_at
    for at, verdict in seen.history:
        if at > died_at + 15:
            assert verdict.headline in ("The server gives no good answer", "The server is down"), at
            assert verdict.level == "fault", at
            assert not [name for name, condition in verdict.conditions.items() if condition.level == "ok"], at
    assert (seen.verdict.headline, seen.holding) == ("The server is down", {"probes_failing"})


def test_a_hung_server_that_dies_is_called_down():
    seen = watch(faults.server_away(run(hangs=True), start=FAULT_AT + 180))
    assert (seen.verdict.headline, seen.holding) == ("The server is down", {"probes_failing"})


@pytest.mark.parametrize(("seconds", "severity"), [(2, "warning"), (8, "page")])
def test_a_slow_proxy_is_blamed_on_the_path(seconds, severity):
    seen = watch(faults.proxy_delay(run(), seconds))
    path = seen.verdict.conditions["path_slow"]
    assert seen.opened == {"path_slow"}
    assert (path.severity, path.alert, path.cause) == (severity, "OutsideLatencyHigh", "path")
    assert seen.verdict.readings.outside_seconds == pytest.approx(seconds, abs=0.01)


def test_a_queue_that_has_passed_is_not_called_a_stall():
    seen = watch(faults.queue_delay(run(CHUNKED), 3, until=FAULT_AT + 150))
    assert "stalled" not in seen.opened, seen.story
    assert seen.verdict.level == "ok"


def test_metrics_that_cannot_be_read_are_not_green():
    verdict = watch(faults.scrapes_fail(run())).verdict
    assert (verdict.level, verdict.headline) == ("partial", "It answers, but its metrics cannot be read")
    assert verdict.evidence[0].startswith("The last scrape failed: refused.")


def test_a_verdict_goes_stale_without_observations():
    detector = watch(run()).detector
    assert detector.verdict().level == "ok"
    detector.advance(2000)
    verdict = detector.verdict()
    assert (verdict.level, verdict.status, verdict.readings.speed) == ("unknown", "unknown", None)
    assert {condition.level for condition in verdict.conditions.values()} == {"unknown"}


def test_a_slowdown_pages_until_it_has_mostly_recovered_and_then_warns():
    seen = watch(observations((15, 1), (10, 0.6), (10, 0.8), (10, 0.88), (10, 1)))
    assert [(change.severity, change.at // 600) for change in seen.changes] == [("page", 1), ("warning", 3), (None, 4)]


@pytest.mark.parametrize("server", [STALLING, CHUNKED])
@pytest.mark.parametrize("view", [views.everything, views.no_step_timings, views.no_probes])
def test_a_loss_of_60_percent_pages_within_a_minute(server, view):
    assert FAULT_AT < watch(view(run(server, speed=0.4))).paged_at("slow") <= FAULT_AT + 60


@pytest.mark.parametrize("server", [STALLING, CHUNKED])
def test_first_tokens_that_take_ten_times_as_long_page_within_three_minutes(server):
    usual = watch(run(server)).verdict.readings.expected_first_token_seconds
    for late in (run(server, load=0.05, prefill=10), faults.late_first_tokens(run(server), 9 * usual)):
        seen = watch(late)
        assert FAULT_AT < seen.paged_at("first_token_slow") <= FAULT_AT + 180, seen.story


@pytest.mark.parametrize(
    ("folder", "names"),
    [("symptoms", [each.name for each in SYMPTOMS]), ("signals", [each.name for each, _ in SIGNALS])],
)
def test_each_symptom_and_each_signal_is_one_file(folder, names):
    files = {path.stem for path in (ROOT / "collector/health" / folder).glob("[a-z]*.py")}
    assert sorted(files) == sorted(name.replace(" ", "_") for name in names)


def test_the_slowest_probe_decides_and_gives_the_speeds():
    def named(name, *stretches):
        probes = (each for each in observations(*stretches) if isinstance(each, ProbeFinished))
        return [structs.replace(each, probe=name) for each in probes]

    scrapes = views.no_probes(views.no_step_timings(observations((35, 1))))
    both = [*scrapes, *named("a", (15, 1), (20, 0.8)), *named("b", (25, 1), (10, 0.3))]
    verdict = watch(sorted(both, key=time_of)).verdict
    assert verdict.conditions["slow"].severity == "page"
    assert (verdict.readings.speed, verdict.readings.expected_speed) == pytest.approx((15, 50), rel=0.03)


def test_a_queue_that_cannot_be_seen_is_not_called_short():
    assert watch(views.no_metrics(observations((10, 1)))).verdict.conditions["overloaded"].holds is None
