"""The numbers and the words that the web UI is given."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import structs

from collector.data.record import PHASES
from collector.data.verdict import LEVELS, Readings
from exporters.prometheus.endpoint import MetricsEndpoint
from exporters.web.server import SidecarView, serving
from tests.support.mock import Mock, tgi_routes
from tests.support.programs import wait_for
from tests.support.sidecar import QUICK, get, sidecar
from tests.ui.stage import DAY, FINE, HEALTHY, START, Stage, fault


@pytest.fixture
def stage():
    stage = Stage()
    stage.play(120)
    return stage


def last_point(stage, source):
    [group] = [group for group in stage.past()["series"]["groups"] if group["source"] == source]
    return {name: values[-1] for name, values in group["columns"].items()}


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


def test_an_incident_says_where_the_time_grew_and_is_marked_from_its_start(stage):
    slow = fault("Slow", "Streams are slow.", START + 125)
    stage.play(120, {**HEALTHY, "inference": 1.2}, slow=slow)
    verdict = stage.verdict()
    assert (verdict.level, verdict.alert) == ("fault", "TokenThroughputDrop")
    assert stage.past()["context"] == "A probe's time has grown most in inference: 1.20 s lately, and 400 ms before."
    stage.play(10)
    [incident] = stage.past()["incidents"]
    assert (incident["start"], incident["end"]) == (START + 125, START + 250)


@pytest.mark.parametrize("query", [{"points": "0"}, {"seconds": "9" * 9}, {"from": "nan"}, {"from": 9, "to": 8}])
def test_a_bad_query_is_refused(stage, query):
    with pytest.raises(ValueError, match=r"goes from 1 to|Unix time|before it ends"):
        stage.past(**query)


def test_the_page_can_be_turned_off(tmp_path):
    with Mock(pages=tgi_routes()) as server, sidecar(tmp_path, f"{server.url}/v1", *QUICK, "--no-page") as running:
        assert "<script" not in get(f"{running.url}/")
        wait_for(lambda: running.status()["status"] == "ok")
        for route in ("api/live", "api/past", "api/requests"):
            with pytest.raises(OSError, match="404"):
                get(f"{running.url}/{route}")


def test_viewers_that_wait_hold_up_no_scrape_and_are_bounded():
    release = threading.Event()
    view = SidecarView(statuses=lambda: release.wait(60) and [], live=Stage().live)
    with serving(("127.0.0.1", 0), MetricsEndpoint().registry, view) as url, ThreadPoolExecutor(30) as pool:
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
    assert set(stage.past()["series"]["server"]["speed"]) == {None}
    assert [incident["start"] - START for incident in stage.incidents()] == [120, 150]


@pytest.mark.parametrize(("days", "step"), [(0.01, 10), (0.25, 240), (7, 5400)])
def test_any_period_has_about_as_many_points_and_every_request(days, step):
    stage = Stage()
    stage.judge()
    for _ in range(100):
        stage.now += days * DAY / 101
        stage.request({"inference": 2.0})
    series = stage.past(from_=START, to=START + days * DAY)["series"]
    [columns] = [group["columns"] for group in series["groups"]]
    assert series["step"] == step and 85 <= series["points"] <= 122
    assert sum(filter(None, columns["finished"])) == 100
    assert set(columns["latency"]) - {None} == {2}


def test_tenants_are_those_of_the_period_however_long_ago_it_was(stage):
    for tenant in [f"small-{number}" for number in range(70)] + ["flood"] * 200:
        stage.request(tenant=tenant)
    stage.request(tenant="late", outcome="overloaded")
    stage.play(7200)
    assert stage.past()["tenants"] == []
    rows = stage.past(from_=START, to=START + 600)["tenants"]
    assert (rows[0]["tenant"], rows[0]["requests"], len(rows)) == ("flood", 200, 72)
    assert [(row["refused"], row["failed"]) for row in rows if row["tenant"] == "late"] == [(1, 0)]


def test_spans_alone_give_no_count_of_failures(stage):
    stage.request(tenant="none", source="spans", outcome="unknown")
    [row] = stage.past()["tenants"]
    assert (row["requests"], row["failed"], row["hung_up"]) == (1, None, None)


def test_recent_incidents_are_listed_while_all_is_well(stage):
    stage.play(60, slow=fault("Slow", "", stage.now))
    stage.play(2 * 3600)
    for target in ("t", None):
        past = stage.past(target)
        assert (past["incidents"], [each["headline"] for each in past["earlier"]]) == ([], ["Slow"])


def test_one_fault_of_many_replicas_is_one_row_and_so_is_their_joining():
    stage = Stage()
    for number in range(30):
        stage.now += 1
        stage.judge(f"chat/{number}", labels=(("watched_fleet", "chat"),), slow=fault("Slow", "", stage.now))
    past = stage.past(None)
    assert [(each["service"], each["replicas"], each["start"]) for each in past["incidents"]] == [
        ("chat", 30, START + 1)
    ]
    assert [(each["kind"], each["replicas"]) for each in past["events"]] == [("joined", 30), ("started", 1)]
    assert len(stage.past(incident=past["incidents"][0]["id"])["replicas"]) == 29
