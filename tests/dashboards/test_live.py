"""The committed queries, on a real Prometheus that scrapes real sidecars and real load tests."""

import math
import re
from statistics import median

import pytest

from grafana.looks import PHASES
from tests.dashboards.mocks import TOP_BUCKET
from tests.dashboards.preview import picture
from tests.dashboards.reading import BOARDS, find, panels
from tests.dashboards.rig import ALERTS, FAULTS, WINDOW, recording

pytestmark = pytest.mark.alone
STATUS, FIRING = find("overview", "Status", "stat"), find("overview", "Alerts")
CENTREPIECE, REPLICAS = find("overview", "Where"), find("fleet", "Replicas")
SERVER_HEATMAP = find("detail", "Server: spread")


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    with recording(tmp_path_factory.mktemp("dashboards")) as result:
        yield result


def typical(view, panel):
    """Each line's median, by its legend."""
    return {name: median(value for _, value in points) for name, points in view.lines(panel).items()}


def figure(view, title):
    [shown] = view.tile(find("overview", title, "stat"))
    return shown


@pytest.mark.parametrize("board", BOARDS)
def test_every_query_returns_numbers(taken, board):
    empty = []
    for panel in panels(board):
        view = taken.view(target="slow") if panel == SERVER_HEATMAP else taken.view()
        for query in panel["targets"]:
            values = [value for _, points in view.run(query) for _, value in points]
            assert all(map(math.isfinite, values)), (panel["title"], query["refId"])
            if not values:
                empty.append((panel["title"], query["refId"]))
    assert empty == []


def menu_entries(view, board, name):
    """Return what one of a dashboard's menus offers, given the view's choices in the others."""
    [menu] = [menu for menu in BOARDS[board]["templating"]["list"] if menu["name"] == name]
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", menu["query"]).groups()
    return {labels[label] for labels, _ in view.run({"expr": selector, "instant": False})}


@pytest.mark.parametrize("board", ["overview", "detail", "fleet"])
def test_the_menus_offer_the_sidecars_and_their_targets(taken, board):
    sidecars = {taken.addresses[name] for name in ("main", "kinds", "twin")}
    assert menu_entries(taken.view(), board, "job") == {"tokenpulse"}
    instances = menu_entries(taken.view(), board, "instance")
    assert instances >= sidecars
    assert instances <= set(taken.addresses.values())  # A load test exports its start time too, so it may be listed.
    assert menu_entries(taken.view(job="elsewhere"), board, "instance") == set()
    assert menu_entries(taken.view(on="main"), board, "target") == {"healthy", *FAULTS}
    assert menu_entries(taken.view(on="twin"), board, "target") == {"healthy"}


def test_the_menus_offer_the_load_tests_and_their_targets(taken):
    load_tests = {taken.addresses[name] for name in ("made-up", "sweep", "rerun")}
    assert menu_entries(taken.view(), "bench", "job") == {"tokenpulse"}
    assert menu_entries(taken.view(), "bench", "instance") == load_tests
    assert menu_entries(taken.view(job="elsewhere"), "bench", "instance") == set()
    assert menu_entries(taken.view(on="made-up"), "bench", "target") == {"glacial-bench"}


@pytest.mark.parametrize(
    ("target", "status"),
    [
        ("slow", "Throughput drop"),
        ("queued", "Long queue"),
        ("far", "Slow path"),
        ("hung", "Stalled"),
        ("blind", "Metrics unreadable"),
    ],
)
def test_a_fault_is_named(taken, target, status):
    view = taken.view(target, on="main", target=target)
    assert view.tile(STATUS) == [status]
    assert ALERTS[target] in view.tile(FIRING)
    assert "None firing" not in view.tile(FIRING)


def test_quiet_differs_from_rules_not_loaded_and_from_sidecar_down(taken):
    def says(*moment, **menus):
        view = taken.view(*moment, **menus)
        return view.tile(STATUS) + view.tile(FIRING)

    assert says("healthy", on="main", target="healthy") == ["OK", "None firing"]
    assert says("healthy", on="main", target="healthy", rules=False) == ["Rules not loaded"] * 2
    assert says(on="twin", target="healthy") == ["Sidecar down", "SidecarDown"]
    both = f"{taken.addresses['main']}|{taken.addresses['twin']}"  # the one that is down watched another target
    assert says(instance=both, target="slow") == ["Throughput drop", "TokenThroughputDrop"]
    assert says(on="twin", rules=False) == ["Sidecar down", "Unknown: sidecar down"]
    assert says(on="never") == ["Sidecar down", "SidecarDown"]
    assert says(job="elsewhere") == ["No sidecar found"] * 2


def test_without_the_rules_only_baselines_are_missing(taken):
    def empty(rules):
        view = taken.view(instance=taken.lasting, rules=rules)
        queries = [query for board in ("overview", "fleet") for panel in panels(board) for query in panel["targets"]]
        return {query["expr"] for query in queries if not view.run(query)}

    lost = empty(rules=False) - empty(rules=True)
    assert lost
    assert [expr for expr in lost if ":baseline" not in expr] == []
    assert figure(taken.view(rules=False, target="slow"), "Stream speed against") == "Rules not loaded"
    assert taken.view(rules=False, target="hung").tile(STATUS) == ["Probe errors"]


@pytest.mark.parametrize(("target", "phase"), [("slow", "inference"), ("queued", "queue"), ("far", "outside")])
def test_the_band_that_grows_is_the_cause_and_the_bands_add_up(taken, target, phase):
    before = typical(taken.view("healthy", 8, target=target), CENTREPIECE)
    after = typical(taken.view("end", WINDOW, target=target), CENTREPIECE)
    assert max(PHASES, key=lambda name: after[name] - before[name]) == phase
    assert after.pop("client latency") == pytest.approx(sum(after.values()), rel=0.1)


def test_streamed_probes_have_phases_in_the_centrepiece_only_where_no_plain_ones_do(taken):
    mixed = typical(taken.view(target="mixed"), CENTREPIECE)
    assert mixed == pytest.approx({"client latency": 3, "queue": 2, "inference": 1}, rel=0.01)
    streamed = typical(taken.view(target="streams-only"), CENTREPIECE)
    assert (streamed["queue"], streamed["inference"]) == pytest.approx((0.005, 0.085), rel=0.01)


def test_a_phase_that_only_some_targets_have_still_stacks(taken):
    lines = taken.view(seconds=10, target="far|llamacpp").lines(CENTREPIECE)
    whole = dict(lines.pop("client latency"))
    shares = [sum(dict(points)[when] for points in lines.values()) / whole[when] for when in whole]
    assert median(shares) == pytest.approx(1, rel=0.02)


def test_phases_that_a_server_lacks_are_absent(taken):
    assert set(taken.view(target="llamacpp").lines(CENTREPIECE)) == {"inference", "unexplained", "client latency"}
    assert set(taken.view(target="hosted").lines(CENTREPIECE)) == {"client latency where the server gives no phases"}


@pytest.mark.parametrize(
    ("target", "title", "text"),
    [
        ("hosted", "Server: tokens/s", "Not reported"),
        ("hosted", "Server: requests waiting", "Not reported"),
        ("triton", "Server: tokens/s", "Not reported"),
        ("triton", "Client: probes that fail", "Probes are off"),
        ("blind", "Server: tokens/s", "Metrics unreadable"),
        ("blind", "Server: requests waiting", "Metrics unreadable"),
        ("hung", "Client: tokens/s of a stream", "No recent reply"),
        ("hung", "Client: time to first token", "No recent reply"),
        ("hung", "Stream speed against", "No speed now"),
    ],
)
def test_a_missing_figure_says_why(taken, target, title, text):
    assert figure(taken.view(target=target), title) == text


def test_with_probes_off_the_speed_comes_from_the_server(taken):
    speeds = typical(taken.view(target="long-tail"), find("overview", "Client: tokens/s", "timeseries"))
    assert speeds[f"long-tail @ {taken.addresses['kinds']}"] == pytest.approx(100 / 3, rel=0.2)


def test_a_counter_that_moves_at_finish_has_no_peaks(taken):
    """It jumps by 1200 every 12 s. The ordinary window would show more than 300 tokens/s."""
    [points] = taken.view(target="llamacpp").lines(find("fleet", "Server: tokens/s")).values()
    assert 80 < max(value for _, value in points) < 200


def test_a_percentile_above_the_top_bucket_reads_as_over_it(taken):
    def names(target, title):
        return {name.partition(f" {target} @")[0] for name in taken.view("end", 5, target=target).lines(find(*title))}

    server = ("detail", "Server: request duration")
    assert names("long-tail", server) == {"mean", "p50", f"p99 over {TOP_BUCKET:g} s"}
    assert names("streams-only", server) == {"mean", "p50", "p99"}
    assert names("triton", server) == {"mean"}
    assert names("glacial", ("detail", "Client: request duration")) == {"mean", "p50 over 600 s", "p99 over 600 s"}


def test_server_buckets_are_never_added_across_targets(taken):
    assert taken.view("end", 5, target="slow|long-tail").lines(SERVER_HEATMAP) == {}
    assert set(taken.view("end", 5, target="triton|long-tail").lines(SERVER_HEATMAP)) == {"0.3", "7.0", "+Inf"}
    for panel in panels("detail"):
        for query in panel["targets"]:
            if panel != SERVER_HEATMAP and re.search(r"tokenpulse_server_\w+_bucket", query["expr"]):
                assert all(
                    {"job", "instance", "target"} <= set(labels) for labels, _ in taken.view("end", 2).run(query)
                )


def test_the_fleet_has_a_row_for_each_replica_slowest_first(taken):
    _, rows = taken.view(target="healthy|slow|hung|far").table(REPLICAS)
    main, twin = taken.addresses["main"], taken.addresses["twin"]
    found = [(row["Target"], row["Instance"]) for row in rows if row["Target"] != "unknown"]
    assert set(found[:2]) == {("hung", main), ("healthy", twin)}
    assert found[2] == ("slow", main)
    assert set(found[3:]) == {("healthy", main), ("far", main)}
    [slow] = [row for row in rows if row["Target"] == "slow"]
    assert slow["Of fastest"] < 0.6
    assert slow["Of baseline"] < 0.6


@pytest.mark.parametrize("board", ["overview", "detail", "fleet"])
def test_a_load_test_is_ignored(taken, board):
    view = taken.view("sweep", 1, on="sweep")
    assert view.lines(find("bench", "Server: batch"))
    assert [panel["title"] for panel in panels(board) for query in panel["targets"] if view.run(query)] == []


def test_the_steps_of_a_load_test(taken):
    """Four clients share two slots, so the second step queues."""
    _, [light, heavy] = taken.view(on="sweep").table(find("bench", "Steps"))
    assert (light["Clients"], heavy["Clients"], heavy["Failed"]) == (1, 4, 0)
    assert light["Queue"] < 0.03 < heavy["Queue"]
    assert 1.3 < heavy["Output tok/s"] / light["Output tok/s"] < 3


def test_the_steps_of_an_earlier_run_are_left_out(taken):
    _, rows = taken.view(on="rerun").table(find("bench", "Steps"))
    assert [(row["Step"], row["Asked req/s"]) for row in rows] == [("0", 5)]


def test_the_preview_draws_the_status(taken):
    image = picture("fleet", taken.view(target="slow", on="main")).convert("RGB")
    red, green, _ = image.getpixel((30, 100))
    assert red > 2 * green
