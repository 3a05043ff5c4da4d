"""The numbers and the words that the live page is given."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import structs
from pytest import approx

from collector.data.observation import RequestSettled
from collector.data.record import PHASES, Record
from collector.data.request import Request
from collector.data.verdict import LEVELS, Readings
from exporters.prometheus.page import MetricsPage
from exporters.web.live.page import LivePage
from exporters.web.server import SidecarView, serving
from tests.page.stage import FINE, HEALTHY, START, Stage, fault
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


def test_the_page_shows_the_verdicts_levels_and_order_whatever_the_figures_are(stage):
    buffered = structs.replace(fault("Lumps", "In lumps.", START, "StreamsBuffered"), level="warning")
    stage.request({"outside": 9.0}, outcome="unreachable")
    stage.judge(buffered=buffered, errors=structs.replace(FINE, level="unknown"), readings=Readings(speed_ratio=0.1))
    target = stage.document()["target"]
    assert (target["verdict"].level, target["verdict"].headline) == ("warning", "Lumps")
    checks = [(check["name"], check["level"]) for check in target["checks"]]
    assert checks[:3] == [("buffered", "warning"), ("errors", "unknown"), ("probes_failing", "ok")]


def test_targets_are_listed_by_level_with_the_learning_that_is_left():
    stage = Stage()
    for level in sorted(LEVELS):
        stage.judge(level, slow=structs.replace(FINE, level=level), readings=Readings(learning_seconds_left=90))
    stage.statuses["new"] = structs.replace(stage.statuses["ok"], name="new", verdict=None)
    rows = stage.document()["targets"]
    assert [row["name"] for row in rows] == ["fault", "warning", "suspect", "new", "unknown", "partial", "ok"]
    assert [row["learning_seconds_left"] for row in rows[3:5]] == [None, 90]


def test_an_incident_keeps_the_headline_of_its_worst_moment(stage):
    for level, headline in [("warning", "Not yet"), ("fault", "Down"), ("fault", "Failing"), ("warning", "Better")]:
        stage.play(10, probes_failing=structs.replace(fault(headline, "", START), level=level))
    assert [incident["headline"] for incident in stage.document()["target"]["incidents"]] == ["Down"]


def test_an_incident_says_where_the_time_grew_and_is_marked_from_its_start(stage):
    slow = fault("Slow", "Streams are slow.", START + 125)
    stage.play(120, {**HEALTHY, "inference": 1.2}, slow=slow)
    verdict = stage.verdict()
    assert (verdict.level, verdict.alert) == ("fault", "TokenThroughputDrop")
    assert verdict.evidence[-1] == "A probe's time has grown most in inference: 1.20 s lately, and 400 ms before."
    stage.play(10)
    [incident] = stage.document()["target"]["incidents"]
    assert (incident["start"], incident["end"]) == (START + 125, START + 250)


def test_tenants_are_listed_the_busiest_first_and_are_bounded(stage):
    for number in range(500):
        stage.request(tenant=f"t{number}")
    stage.request(tenant="t499", outcome="server_error")
    rows = stage.document()["target"]["tenants"]
    assert len(rows) == 65
    assert [(row.tenant, row.requests, row.failed) for row in rows[:2]] == [("other", 436, 0), ("t499", 2, 1)]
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


def test_no_speed_is_drawn_during_a_stall_and_a_relapse_starts_no_earlier_than_the_last_end(stage):
    stalled = {"stalled": fault("Stalled", "", START + 120), "readings": Readings(speed=62)}
    for holding in (stalled, {}, stalled):
        stage.play(20, **holding)
    target = stage.document()["target"]
    assert set(target["totals"]["speed"]) == {None}
    assert [incident["start"] - START for incident in target["incidents"]] == [120, 150]


def test_a_late_flood_has_its_own_row_and_a_429_is_a_refusal(stage):
    for tenant in [f"small-{number}" for number in range(70)] + ["flood"] * 200:
        stage.request(tenant=tenant)
    record = Record(started_at=stage.now, mode="stream", outcome="overloaded", duration_seconds=1)
    stage.live.observe(RequestSettled("t", Request("tap", record, route="/refusing", tenant="late")))
    rows = {row.tenant: row for row in stage.document()["target"]["tenants"]}
    assert rows["flood"].requests == 200 and sum(row.requests for row in rows.values()) == 271
    assert (rows["late"].refused, rows["late"].failed) == (1, 0)
    assert len(rows) <= 65


def test_spans_alone_give_no_count_of_failures(stage):
    record = Record(started_at=stage.now, mode="stream", outcome="unknown", duration_seconds=1)
    stage.live.observe(RequestSettled("t", Request("spans", record)))
    [row] = stage.document()["target"]["tenants"]
    assert (row.requests, row.failed, row.hung_up) == (1, None, None)
