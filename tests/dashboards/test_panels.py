"""The committed queries, on a real Prometheus that holds the modelled history."""

import json
import math
import re
from statistics import median

import pytest

from grafana.looks import PHASES
from tests.dashboards.changes import TOP_BUCKET
from tests.dashboards.preview import picture
from tests.dashboards.reading import BOARDS, find, panels
from tests.dashboards.scenes import FAULT, LOAD_TESTS, MODEL, NOW, WITHOUT_RULES
from tests.dashboards.scrapes import EPOCH, STEP_SECONDS
from tests.support.prometheus import Prometheus

WATCHING = ["overview", "detail", "fleet"]
CENTREPIECE, REPLICAS = find("overview", "Where"), find("fleet", "Replicas")
SERVER_HEATMAP = find("detail", "Server: spread")


def typical(view, panel):
    """Return each line's median, by its legend without the target's name."""
    lines = view.lines(panel)
    return {re.sub(r" ?\S+ @ \S+", "", name): median(value for _, value in lines[name]) for name in lines}


def before(past, target):
    return past.view(since=FAULT - 180, at=FAULT - 15, target=target)


def lately(past, target):
    return past.view(since=NOW - 120, target=target)


def tile(view, title):
    [shown] = view.tile(find("overview", title, "stat"))
    return shown


def rows_by_target(view):
    return {row["Target"]: row for row in view.table(REPLICAS)[1]}


@pytest.mark.parametrize("board", BOARDS)
def test_every_query_returns_numbers(past, board):
    empty = []
    for panel in panels(board):
        view = past.view(step=30, target="slow" if panel == SERVER_HEATMAP else ".+")
        for query in panel["targets"]:
            values = [value for _, points in view.run(query) for _, value in points]
            assert all(map(math.isfinite, values)), (panel["title"], query["refId"])
            if not values:
                empty.append((panel["title"], query["refId"]))
    assert empty == []


def test_every_metric_that_a_query_names_is_exported(past):
    """A query with several alternatives would return numbers even if one of them were misspelt."""
    exported = Prometheus(past.url).api("label/__name__/values")
    assert set(re.findall(r"(?<!:)tokenpulse_\w+", json.dumps(BOARDS))) <= set(exported)


@pytest.mark.parametrize("board", WATCHING)
def test_no_panel_needs_the_rules(past, board):
    def empty(at):
        view = past.view(since=at, at=at + 1)
        return [panel["title"] for panel in panels(board) for query in panel["targets"] if not view.run(query)]

    assert empty(WITHOUT_RULES) == empty(NOW)


@pytest.mark.parametrize("board", WATCHING)
def test_the_menus_offer_the_sidecars_and_no_load_test(past, board):
    assert past.view().menu(board, "job") == {"tokenpulse"}
    instances = past.view().menu(board, "instance")
    assert instances >= {"healthy:10108", "twin:10108", "loading:10108"}
    assert instances.isdisjoint(past.view().menu("bench", "instance"))
    assert past.view(job="elsewhere").menu(board, "instance") == set()
    assert past.view(instance="twin:10108").menu(board, "target") == {"healthy"}


def test_the_menus_offer_the_load_tests_and_their_targets(past):
    assert past.view().menu("bench", "job") == {"bench"}
    assert past.view().menu("bench", "instance") == {"sweep:10109", "rerun:10109", "awful:10109"}
    assert past.view(instance="sweep:10109").menu("bench", "target") == {"sweep"}


@pytest.mark.parametrize("board", ["overview", "fleet"])
def test_tiles_and_tables_say_the_same_at_any_time_range(past, board):
    """At a range of 7 days, Grafana's rate window is half an hour."""
    hour, week = past.view(window=60), past.view(window=1815, step=1800)
    for panel in panels(board):
        for query in panel["targets"]:
            if query["instant"]:
                assert hour.expand(query["expr"]) == week.expand(query["expr"]), panel["title"]


def test_the_status_over_time_does_not_depend_on_the_time_range(past):
    timeline = find("overview", "Status and")
    assert past.view(window=1815, target="far").lines(timeline) == past.view(target="far").lines(timeline)


def test_a_slowdown_parts_the_speed_from_the_usual_one(past):
    chart = find("overview", "Tokens/s of a stream,")
    healthy, slow = typical(before(past, "slow"), chart), typical(lately(past, "slow"), chart)
    assert healthy[""] == pytest.approx(healthy["usual:"], rel=0.1)
    assert slow[""] / slow["usual:"] == pytest.approx(1 / 1.8, rel=0.15)
    assert slow["pages below:"] == pytest.approx(0.75 * slow["usual:"])
    assert tile(past.view(target="slow"), "Of usual") == pytest.approx(1 / 1.8, rel=0.15)


def test_late_first_tokens_part_from_the_usual_time(past):
    late = typical(lately(past, "late"), find("overview", "First token without"))
    assert late[""] - late["usual:"] == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("board", ["overview", "detail"])
def test_a_flood_of_long_prompts_shows_in_their_size_their_rate_and_the_load(past, board):
    def growth(title):
        chart = find(board, title)
        return typical(lately(past, "flooded"), chart)[""] / typical(before(past, "flooded"), chart)[""]

    assert growth("Server: mean prompt size") == pytest.approx(4, rel=0.25)
    assert growth("Server: prompt tokens/s") > 3
    # Saturated, the modelled server ends 4.66 of the usual requests a second, or 1.66 of the long ones.
    load = find(board, "Load, as a share")
    assert typical(before(past, "flooded"), load)[""] == pytest.approx(1.5 / 4.66, abs=0.05)
    assert typical(lately(past, "flooded"), load)[""] == pytest.approx(1.7 / 1.66, abs=0.05)


def test_capacity_in_use_tells_a_light_load_from_an_overload(past):
    assert tile(past.view(target="chunked"), "Capacity in use") < 0.6
    assert tile(past.view(target="flooded"), "Capacity in use") > 0.8


@pytest.mark.parametrize("target", ["erring", "refusing"])
def test_users_failures_show_while_probes_pass(past, target):
    view = past.view(target=target)
    assert tile(view, "Probes failing") == 0
    assert tile(view, "Users' requests failing") == pytest.approx(0.5, abs=0.05)
    assert rows_by_target(view)[target]["Failed"] == pytest.approx(0.5, abs=0.05)
    assert tile(before(past, target), "Users' requests failing") == 0


@pytest.mark.parametrize("board", WATCHING)
def test_a_new_version_or_model_is_marked_once(past, board):
    """A first start is no change, and neither is one more pod of a version that already runs."""
    assert set(past.view().marks(board)) == {
        (EPOCH + FAULT, f"Now tgi 3.3.6, model {MODEL}", "slow @ slow:10108"),
        (EPOCH + FAULT, "Now tgi 3.3.5, model qwen", "swapped @ swapped:10108"),
        (EPOCH + FAULT + 15, f"Now tgi 3.4.0, model {MODEL}", "rolled @ new:10108"),
    }
    assert len(past.view(since=0, step=300, at=900).marks(board)) == 4  # Both new pods fall into one step.
    assert len(past.view(instance="new:10108").marks(board)) == 1


@pytest.mark.parametrize(("target", "phase"), [("slow", "inference"), ("flooded", "queue"), ("far", "outside")])
def test_the_band_that_grows_most_is_the_cause(past, target, phase):
    healthy, faulty = typical(before(past, target), CENTREPIECE), typical(lately(past, target), CENTREPIECE)
    assert max(PHASES, key=lambda name: faulty[name] / healthy[name]) == phase


@pytest.mark.parametrize("targets", ["slow", "far|at-finish"])
def test_the_bands_add_up_even_if_only_some_targets_have_a_phase(past, targets):
    lines = lately(past, targets).lines(CENTREPIECE)
    for when, latency in lines.pop("client latency"):
        assert sum(dict(points)[when] for points in lines.values()) == pytest.approx(latency)


@pytest.mark.parametrize("target", ["mixed", "streams-only"])
def test_streamed_probes_give_the_phases_only_where_no_other_probes_do(past, target):
    expected = {"client latency": 3, "queue": 2, "inference": 1}
    assert typical(lately(past, target), CENTREPIECE) == pytest.approx(expected)


def test_phases_that_a_server_lacks_are_absent(past):
    assert set(lately(past, "at-finish").lines(CENTREPIECE)) == {"inference", "unexplained", "client latency"}
    assert set(lately(past, "hosted").lines(CENTREPIECE)) == {"client latency where the server gives no phases"}


@pytest.mark.parametrize(
    ("target", "title", "text"),
    [
        ("hosted", "Server: output tokens/s", "Not reported"),
        ("hosted", "Requests waiting", "Not reported"),
        ("hosted", "Users' requests failing", "Not reported"),
        ("hosted", "Capacity in use", "Cannot tell"),
        ("no-tokens", "Server: output tokens/s", "Not reported"),
        ("no-tokens", "Probes failing", "Probes are off"),
        ("path", "Tokens/s of a stream", "Not measured"),
        ("path", "Of usual", "No speed now"),
        ("blind", "Server: output tokens/s", "Metrics unreadable"),
        ("blind", "Requests waiting", "Metrics unreadable"),
        ("blind", "Users' requests failing", "Metrics unreadable"),
        ("throttled", "Tokens/s of a stream", "No recent stream"),
        ("hung", "Time to first token", "No recent stream"),
        ("throttled", "Of usual", "No speed now"),
    ],
)
def test_a_missing_value_says_why(past, target, title, text):
    assert tile(past.view(target=target), title) == text


@pytest.mark.parametrize("board", WATCHING)
def test_an_empty_chart_does_not_blame_a_healthy_target_that_has_just_started(past, board):
    view = past.view(at=45, target="chunked")
    empty = [panel for panel in panels(board) if panel["type"] == "timeseries" and not view.lines(panel)]
    assert empty
    for panel in empty:
        assert panel["fieldConfig"]["defaults"]["noValue"].startswith("Still measuring"), panel["title"]
    assert tile(view, "Server: output tokens/s") == "Measuring"
    assert tile(view, "Of usual") == "Not learned"


def test_with_probes_off_the_speed_comes_from_the_server(past):
    probed = tile(past.view(target="chunked"), "Tokens/s of a stream")
    assert tile(past.view(target="long-tail"), "Tokens/s of a stream") == pytest.approx(probed, rel=0.4)


def test_a_counter_that_moves_at_finish_is_a_long_mean(past):
    lines = past.view(target="at-finish").lines(find("fleet", "Server: output tokens/s"))
    assert list(lines) == ["at-finish @ at-finish:10108 (5-minute mean)"]
    [points] = lines.values()
    assert points[0][0] > EPOCH + 300


def test_a_percentile_above_the_top_bucket_reads_as_over_it(past):
    def names(target, title):
        return set(typical(lately(past, target), find("detail", title)))

    assert names("long-tail", "Server: request duration") == {"mean", "p50", f"p99 over {TOP_BUCKET:g} s"}
    assert names("chunked", "Server: request duration") == {"mean", "p50", "p99"}
    assert names("no-tokens", "Server: request duration") == {"mean"}
    assert names("glacial", "Client: request duration") == {"mean", "p50 over 600 s", "p99 over 600 s"}


def test_server_buckets_are_never_added_across_targets(past):
    assert lately(past, "slow|long-tail").lines(SERVER_HEATMAP) == {}
    assert set(lately(past, "no-tokens|long-tail").lines(SERVER_HEATMAP)) == {"5.0", "30.0", "+Inf"}
    for panel in panels("detail"):
        for query in panel["targets"]:
            if panel != SERVER_HEATMAP and re.search(r"tokenpulse_server_\w+_bucket", query["expr"]):
                for labels, _ in lately(past, "long-tail|slow").run(query):
                    assert {"job", "instance", "target"} <= set(labels)


def test_the_fleet_has_a_row_for_each_replica_worst_first(past):
    _, rows = past.view(job="tokenpulse", target="healthy|slow|hung|far").table(REPLICAS)
    assert [row["Instance"].partition(":")[0] for row in rows] == ["hung", "slow", "twin", "far", "healthy"]
    counted = past.view(job="tokenpulse", target="healthy|slow|hung|far").tile(find("fleet", "Targets that need"))
    assert counted == [4]


def test_the_speed_against_peers(past):
    assert tile(past.view(target="born-slow"), "Of its peers") == pytest.approx(1 / 1.8, rel=0.2)
    assert rows_by_target(past.view(target="born-slow"))["born-slow"]["Of peers"] == pytest.approx(1 / 1.8, rel=0.2)
    assert tile(past.view(target="healthy"), "Of its peers") == "Not compared"


def test_the_time_that_is_left_to_learn(past):
    assert tile(past.view(at=180, target="chunked"), "Learning time") == pytest.approx(180, abs=45)
    assert tile(past.view(target="chunked"), "Learning time") == "Learned"


def test_the_fleet_compares_unloaded_speeds_and_shows_versions(past):
    rows = rows_by_target(past.view(target="healthy|slow|flooded|swapped"))
    assert rows["slow"]["Of fastest"] == pytest.approx(1 / 1.8, rel=0.2)
    assert rows["flooded"]["Tok/s"] < rows["slow"]["Tok/s"]
    assert rows["flooded"]["Of fastest"] > 0.85
    assert rows["slow"]["Version"] == "3.3.6"
    # This scrape target has the labels `model` and `version` itself.
    assert (rows["swapped"]["Model"], rows["swapped"]["Version"]) == ("qwen", "3.3.5")


@pytest.mark.parametrize("board", WATCHING)
def test_a_load_test_is_ignored(past, board):
    view = past.view(at=LOAD_TESTS + STEP_SECONDS, instance="sweep:10109", target="sweep")
    assert view.lines(find("bench", "Server: batch"))
    for panel in panels(board):
        if panel["type"] == "state-timeline":
            assert {tuple(states) for states in view.tracks(panel).values()} == {("No sidecar found",)}
        else:
            assert not any(view.run(query) for query in panel["targets"]), panel["title"]


def test_the_steps_of_a_load_test(past):
    _, [light, heavy] = past.view(instance="sweep:10109").table(find("bench", "Steps"))
    assert (light["Clients"], heavy["Clients"]) == (1, 4)
    assert heavy["Failed"] == 0
    assert (light["Queue"], heavy["Queue"]) == (0, 1)
    assert (light["Output tok/s"], heavy["Output tok/s"]) == pytest.approx((10, 20), rel=0.1)


def test_the_steps_of_an_earlier_run_are_left_out(past):
    _, rows = past.view(instance="rerun:10109").table(find("bench", "Steps"))
    assert [(row["Step"], row["Asked req/s"]) for row in rows] == [("0", 5)]


def test_the_preview_draws_the_status(past):
    red, green, _ = picture("fleet", past.view(target="slow")).convert("RGB").getpixel((30, 100))
    assert red > 2 * green
