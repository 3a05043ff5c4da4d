"""The numbers and the words that the live page is given."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from collector.data.health import Condition, Readings
from msgspec import structs
from pytest import approx

from collector.data.observation import RequestSettled, ScrapeFinished
from collector.data.record import PHASES, Record
from collector.data.request import Request
from collector.data.snapshot import Scrape, Snapshot
from exporters.prometheus.page import MetricsPage
from exporters.web.live.page import LivePage
from exporters.web.server import SidecarView, serving
from tests.page.stage import HEALTHY, START, Stage
from tests.support.mock import Mock, tgi_pages
from tests.support.programs import wait_for
from tests.support.sidecar import QUICK, get, sidecar


@pytest.fixture
def stage():
    stage = Stage()
    stage.play(120)
    return stage


def last_point(stage, source):
    [group] = [group for group in stage.document()["target"]["groups"] if group["source"] == source]
    return {name: values[-1] for name, values in group.items() if isinstance(values, list)}


def test_the_phases_add_up_to_the_latency_of_the_same_requests(stage):
    stage.request({"queue": 1.0, "inference": 1.0}, "a")
    stage.request({"queue": 3.0, "inference": 1.0}, "a")
    stage.request(None, "a", duration_seconds=100)
    stage.request(None, "a", outcome="server_error")
    point = last_point(stage, "tap")
    assert (point["latency"], point["queue"], point["inference"]) == (3, 2, 1)
    assert point["outside"] is None
    assert (point["failed"], point["finished"]) == (1, 4)


def test_a_few_requests_with_phases_do_not_stand_for_the_many_without(stage):
    stage.request({"inference": 1.0}, "a")
    for _ in range(3):
        stage.request(None, "a", duration_seconds=9)
    point = last_point(stage, "tap")
    assert point["latency"] == point["unsplit"] == 7
    assert [point[phase] for phase in PHASES] == [None] * len(PHASES)


def test_the_history_covers_an_hour_and_then_stops_growing(stage):
    stage.play(3600)
    timelines = stage.live.history.of("t").groups
    size = len(pickle.dumps(timelines))
    stage.play(1800, {"inference": 2.0})
    stage.now += 1800
    assert len(pickle.dumps(timelines)) == size
    target = stage.document()["target"]
    assert target["points"] * target["step"] == approx(3600, abs=target["step"])
    assert set(target["groups"][0]["latency"]) == {2, None}


def test_a_server_that_is_still_being_learned_is_not_called_ok(stage):
    assert stage.verdict().level == "ok"
    stage.judge(slow=Condition(None, "Cannot tell, because it is being learned."))
    assert stage.verdict().level == "partial"


@pytest.mark.parametrize(
    "readings",
    [
        Readings(speed=10, expected_speed=30, speed_ratio=0.33),
        Readings(queue_seconds=1.7),
        Readings(first_token_seconds=1.7, expected_first_token_seconds=0.02),
        Readings(user_failure_ratio=0.5, user_failure_outcome="server_error"),
    ],
)
def test_plain_trouble_is_not_green_while_its_condition_has_yet_to_open(stage, readings):
    stage.judge(readings=readings)
    assert stage.verdict().level == "suspect"
    assert [check.level for check in stage.document()["target"]["checks"]].count("suspect") == 1


def test_a_failed_probe_is_suspect_until_one_like_it_succeeds(stage):
    stage.request(outcome="unreachable", error="connection refused")
    stage.request(mode="plain")
    assert stage.verdict().evidence == ["The last probe failed: connection refused."]
    stage.request()
    assert stage.verdict().level == "ok"


@pytest.mark.parametrize(("running", "live", "level"), [(3, True, "suspect"), (0, True, "ok"), (3, False, "ok")])
def test_a_hang_shows_before_any_request_has_timed_out(stage, running, live, level):
    for _ in range(5):
        stage.now += 5
        stage.scrape(Snapshot(gauges={"requests_running": running}, counters={"output_tokens": 7}, live=live))
    assert stage.verdict().level == level


def test_an_incident_says_where_the_time_grew_and_is_marked_from_its_start(stage):
    slow = Condition(True, "Streams are slow.", START + 125)
    stage.play(120, {**HEALTHY, "inference": 1.2}, slow=slow, readings=Readings(lowest_speed_ratio=0.3))
    verdict = stage.verdict()
    assert (verdict.level, verdict.alert) == ("fault", "TokenThroughputDrop")
    assert verdict.evidence[-1] == "A probe's time has grown most in inference: 1.20 s lately, and 400 ms before."
    stage.play(10)
    [incident] = stage.document()["target"]["incidents"]
    assert (incident["start"], incident["end"]) == (START + 125, START + 250)


def test_a_slow_path_is_named_though_no_condition_covers_it(stage):
    stage.play(60, {**HEALTHY, "outside": 0.4})
    assert stage.verdict().headline == "The path to the server is slow"
    stage.play(60)
    assert stage.verdict().level == "ok"


def test_tenants_are_listed_the_busiest_first_and_are_bounded(stage):
    for number in range(500):
        stage.request(tenant=f"t{number}")
    stage.request(tenant="t3", outcome="overloaded")
    rows = stage.document()["target"]["tenants"]
    assert len(rows) == 65
    assert [(row.tenant, row.requests, row.failed) for row in rows[:2]] == [("other", 436, 0), ("t3", 2, 1)]
    assert rows[0].ttft_seconds is None
    stage.now += 120
    assert stage.document()["target"]["tenants"] == []


@pytest.mark.parametrize("query", [{"points": "0"}, {"seconds": "99999"}, {"points": "many"}])
def test_a_bad_query_is_refused(stage, query):
    with pytest.raises(ValueError, match="goes from 1 to"):
        stage.document(**query)


def test_the_page_can_be_turned_off(tmp_path):
    with Mock(pages=tgi_pages()) as server, sidecar(tmp_path, f"{server.url}/v1", *QUICK, "--no-page") as running:
        assert "<script" not in get(f"{running.url}/")
        wait_for(lambda: running.status()["status"] == "ok")
        for route in ("api/live", "api/requests"):
            with pytest.raises(OSError, match="404"):
                get(f"{running.url}/{route}")


def test_one_slow_probe_is_no_slow_path(stage):
    stage.play(10, {**HEALTHY, "outside": 5.0})
    assert stage.verdict().level == "suspect"
    assert stage.document()["target"]["incidents"] == []


def test_viewers_that_wait_hold_up_no_scrape_and_are_bounded():
    release = threading.Event()
    view = SidecarView(statuses=lambda: release.wait(60) and [], live=LivePage())
    with serving(("127.0.0.1", 0), MetricsPage().registry, view) as url, ThreadPoolExecutor(30) as pool:
        viewers = [pool.submit(get, url.replace("metrics", "api/live")) for _ in range(30)]
        wait_for(lambda: sum(viewer.done() for viewer in viewers) == 6)
        assert get(url.replace("metrics", "-/healthy")) == "OK\n"
        assert "process_cpu_seconds_total" in get(url)
        release.set()
    assert sorted(getattr(viewer.exception(), "code", 200) for viewer in viewers) == [200] * 24 + [503] * 6


def test_rare_probes_show_a_slow_path_too(stage):
    for _ in range(3):
        stage.now += 100
        stage.request({**HEALTHY, "outside": 2.0})
    stage.now += 99
    stage.judge()
    assert stage.verdict().condition == "slow_path"


def test_a_metrics_page_that_stops_answering_is_suspect(stage):
    stage.scrape(Snapshot())
    stage.live.observe(ScrapeFinished("t", Scrape(0, 0, None, "connection refused")))
    assert stage.verdict().evidence == ["The last scrape failed: connection refused."]


def test_a_probe_that_hangs_is_suspect_before_its_deadline(stage):
    stage.statuses["t"] = structs.replace(stage.statuses["t"], overdue_probe_seconds=12)
    assert stage.verdict().evidence == ["A probe has been open for 12 s, far longer than the last one took."]


def test_a_reload_forgets_the_failure_of_a_probe_that_it_may_have_removed(stage):
    stage.request(outcome="overloaded", error="HTTP 429", mode="plain")
    stage.live.keep_only(list(stage.statuses.values()))
    assert stage.verdict().level == "ok"


def test_a_probes_failure_outlasts_changes_to_other_targets(stage):
    stage.live.keep_only(list(stage.statuses.values()))
    stage.request(outcome="overloaded", error="HTTP 429", mode="plain")
    stage.live.keep_only(list(stage.statuses.values()))
    assert "HTTP 429" in " ".join(stage.verdict().evidence)


def test_no_speed_is_drawn_during_a_stall_and_a_relapse_starts_no_earlier_than_the_last_end(stage):
    stalled = {"stalled": Condition(True, "", START + 120), "readings": Readings(speed=62)}
    for holding in (stalled, {}, stalled):
        stage.play(20, **holding)
    target = stage.document()["target"]
    assert set(target["totals"]["speed"]) == {None}
    assert [incident["start"] - START for incident in target["incidents"]] == [120, 150]


def test_a_flood_names_its_tenant(stage):
    for tenant in ["search"] * 9 + ["chat"]:
        stage.request(tenant=tenant)
    stage.judge(overloaded=Condition(True, "Requests wait.", stage.now))
    assert stage.verdict().evidence[-1] == "The tenant search sent 90% of the requests that ended lately."


def test_spans_alone_give_no_count_of_failures(stage):
    record = Record(started_at=stage.now, mode="stream", outcome="unknown", duration_seconds=1)
    stage.live.observe(RequestSettled("t", Request("spans", record)))
    [row] = stage.document()["target"]["tenants"]
    assert (row.requests, row.failed, row.hung_up) == (1, None, None)
