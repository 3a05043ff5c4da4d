"""What counts as a good or a bad event for `run --slo`, and from which source."""

import pytest

from collector.config.objectives import parse_objective
from collector.data.record import Record
from collector.data.request import Request
from collector.data.snapshot import Histogram, Snapshot
from collector.health.objectives import LiveObjectives
from collector.health.standing import SharedStandings
from collector.sidecar.concerns import about_objectives


def objectives(*rules):
    return LiveObjectives(map(parse_objective, rules))


def request(source="tap", **fields):
    fields = {"started_at": 0, "mode": "stream", "outcome": "ok", "duration_seconds": 1.0, **fields}
    return Request(source, Record(**fields))


def counts(live, source="users"):
    [status] = live.statuses()
    return status.good[source], status.events[source]


@pytest.mark.parametrize(
    ("rule", "share"), [("ttft.p99<1s", 0.99), ("tps.p10>20", 0.9), ("errors<0.1%", 0.999), ("queue.p99.9<=2s", 0.999)]
)
def test_the_share_that_must_be_good(rule, share):
    assert parse_objective(rule).good_share() == share


@pytest.mark.parametrize(
    ("rule", "fields", "expected"),
    [
        ("ttft.p99<500ms", {"ttft_seconds": 0.4}, (1, 1)),
        ("ttft.p99<500ms", {"ttft_seconds": 0.6}, (0, 1)),
        ("ttft.p99<500ms", {"mode": "plain"}, (0, 0)),
        ("ttft.p99<500ms", {"outcome": "cancelled", "duration_seconds": 30}, (0, 1)),
        ("ttft.p99<500ms", {"outcome": "cancelled", "duration_seconds": 0.1}, (0, 0)),
        ("ttft.p99<500ms", {"outcome": "cancelled", "duration_seconds": 30, "ttft_seconds": 0.1}, (1, 1)),
        ("ttft.p99<500ms", {"outcome": "unknown", "duration_seconds": 30}, (0, 0)),
        ("latency.p99<2s", {"duration_seconds": 30, "client_stall_seconds": 29}, (0, 0)),
        ("tps.p10>20", {"output_tokens": 30}, (1, 1)),
        ("tps.p10>20", {}, (0, 0)),
        ("gap.p99<50ms", {"chunk_gaps_us": [10_000, 60_000, 10_000]}, (2, 3)),
        ("queue.p99<1s", {"phases": {"queue": 2.0}}, (0, 1)),
        ("errors<1%", {}, (1, 1)),
        ("errors<1%", {"outcome": "overloaded"}, (0, 1)),
        ("errors<1%", {"outcome": "invalid"}, (0, 0)),
        ("errors<1%", {"outcome": "cancelled"}, (0, 0)),
        ("errors<1%", {"source": "spans"}, (0, 0)),
    ],
)
def test_what_a_request_counts_as(rule, fields, expected):
    live = objectives(rule)
    live.add_request(request(**fields), 0)
    assert counts(live) == expected


def ttft_snapshot(fast, slow, bounds=(0.25, 0.54, 5.0)):
    buckets = tuple(zip(bounds, (fast, fast, fast + slow), strict=True))
    return Snapshot(histograms={"time_to_first_token": Histogram(fast + slow, 1.0, buckets)})


def test_a_better_source_takes_over_and_no_request_counts_twice():
    live = objectives("ttft.p99<500ms")
    live.add_request(request("probe", ttft_seconds=0.1), 0)
    assert live.statuses()[0].source == "probes"
    live.add_snapshot(ttft_snapshot(100, 100), 0)
    live.add_snapshot(ttft_snapshot(109, 101), 0)
    live.add_request(request("probe", ttft_seconds=0.1), 0)
    assert (live.statuses()[0].source, live.statuses()[0].limit) == ("server", 0.54)
    live.add_request(request(ttft_seconds=0.1), 0)
    live.add_snapshot(ttft_snapshot(200, 200), 0)
    assert (live.statuses()[0].source, live.statuses()[0].limit) == ("users", 0.5)
    assert live.statuses()[0].events == {"probes": 1, "server": 10, "users": 1}
    assert counts(live, "server") == (9, 10)


def test_a_server_without_a_bucket_near_the_limit_is_no_source():
    live = objectives("ttft.p99<500ms")
    for fast in (1, 2):
        live.add_snapshot(ttft_snapshot(fast, 0, bounds=(0.25, 1.0, 5.0)), 0)
    assert live.statuses()[0].source is None


def test_restarts_and_withheld_counts_invent_no_events():
    live = objectives("errors<1%")
    for ok, failed in ((1000, 50), (1010, 50), (3, 0), (None, None), (5000, 900), (5004, 901)):
        live.add_snapshot(Snapshot(requests={} if ok is None else {"ok": ok, "server_error": failed}), 0)
    assert counts(live, "server") == (14, 15)


def test_a_server_that_does_not_count_failures_is_no_source_for_errors():
    live = objectives("errors<1%")
    for ok in (1, 2):
        live.add_snapshot(Snapshot(requests={"ok": ok}), 0)
    assert live.statuses()[0].source is None


def test_a_reload_keeps_the_counts_of_rules_that_stay():
    earlier = objectives("errors<1%", "latency.p99<2s")
    earlier.add_request(request(), 0)
    assert counts(LiveObjectives([parse_objective("errors<1%")], earlier)) == (1, 1)


def test_probes_that_fail_while_the_model_loads_spend_no_budget():
    live = objectives("errors<1%")
    for outcome in ("unreachable", "unreachable", "ok", "unreachable"):
        live.add_request(request("probe", outcome=outcome), 0)
    assert counts(live, "probes") == (1, 2)


def test_an_outage_burns_the_budget_though_the_server_cannot_count_it():
    live = objectives("errors<1%")
    for ok in (0, 28):
        live.add_snapshot(Snapshot(requests={"ok": ok, "server_error": 0}), 0)
    live.add_snapshot(None, 5)
    live.add_request(request("probe", outcome="unreachable"), 6)
    assert counts(live, "probes") == (0, 1)


def test_users_give_way_only_after_an_hour_of_silence():
    live = objectives("errors<1%")
    live.add_request(request(), 0)
    for now in (1800, 3700):
        live.add_request(request("probe"), now)
    assert counts(live, "probes") == (1, 1)


@pytest.mark.parametrize(("bound", "source"), [(0.5, "server"), (0.55, "server"), (0.56, None), (0.75, None)])
def test_nothing_over_a_tenth_past_the_limit_counts_as_good(bound, source):
    live = objectives("ttft.p99<500ms")
    for fast in (1, 2):
        live.add_snapshot(ttft_snapshot(fast, 0, bounds=(0.25, bound, 5.0)), 0)
    assert live.statuses()[0].source == source
    assert (f"choose 0.25s or {bound}s" in live.advice()) == (source is None)


@pytest.mark.parametrize("rule", ["errors<1%", "ttft.p99<20s", "latency.p99<60s"])
def test_a_user_who_waited_in_vain_misses_any_limit(rule):
    live = objectives(rule)
    live.add_request(request(outcome="timeout", duration_seconds=10), 0)
    assert counts(live) == (0, 1)


@pytest.mark.parametrize(("source", "last_at", "events"), [("spans", 0, 1), ("spans", 29, 0), ("tap", 0, 0)])
def test_probes_take_over_from_a_source_that_cannot_show_a_hang(source, last_at, events):
    live = objectives("ttft.p99<500ms")
    live.add_request(request(source, ttft_seconds=0.1), last_at)
    live.add_request(request("probe", outcome="timeout", duration_seconds=30), 30)
    assert counts(live, "probes") == (0, events)


def levels(*stretches, every=1):
    """Each stretch is some seconds, and which requests fail in it: one in so many, or with 0 none."""
    live, now, found = objectives("errors<1%"), 0, []
    for seconds, one_in in stretches:
        for index in range(1, seconds // every + 1):
            now += every
            if one_in is not None:
                live.add_request(request(outcome="server_error" if one_in and index % one_in == 0 else "ok"), now)
            live.judge(now)
        found.append(live.statuses()[0].level)
    return found


@pytest.mark.parametrize(
    ("stretches", "expected"),
    [
        ([(3600, 0), (60, 2), (330, 0)], ["ok", "warning", "ok"]),
        ([(600, 100)], ["ok"]),
        ([(600, 50)], ["unknown"]),
        ([(120, 2), (600, 50)], ["warning", "warning"]),
        ([(300, 0), (10, 1), (60, 0)], ["ok", "unknown", "unknown"]),
        ([(120, 1), (330, None)], ["warning", "unknown"]),
    ],
    ids=["of late", "just met", "not sure", "hysteresis", "one burst", "no more requests"],
)
def test_an_objective_is_missed_only_while_that_is_sure_and_recent(stretches, expected):
    assert levels(*stretches) == expected


def test_rare_requests_can_miss_an_objective_too():
    assert levels((1200, 1), (2400, 1), every=600) == ["unknown", "warning"]


def replicas_after(*failing_one_in, rule="errors<1%"):
    """Each replica has a request a second for 200 s. With 0, none of them fails."""
    standings, replicas = SharedStandings(), {}
    for index in range(len(failing_one_in)):
        replicas[f"chat/{index}"] = live = objectives(rule)
        live.share(standings, "chat", f"chat/{index}")
    for now in range(200):
        for live, period in zip(replicas.values(), failing_one_in, strict=True):
            live.add_request(request(outcome="server_error" if period and now % period == 0 else "ok"), now)
    for live in replicas.values():
        live.judge(200)
    return standings, replicas


def headlines(replicas):
    return [[each.headline for each in about_objectives(name, live.statuses())] for name, live in replicas.items()]


def test_a_service_can_surely_miss_what_none_of_its_replicas_surely_does():
    _, replicas = replicas_after(*[25] * 7, 0, rule="errors<1.5%")
    statuses = [live.statuses()[0] for live in replicas.values()]
    assert [each.level for each in statuses] == ["unknown"] * 7 + ["ok"]
    [service] = {each.service for each in statuses}
    assert service.level == "warning"
    assert service.summary.startswith("56 of 1,600 missed it")
    assert service.summary.endswith("chat/4 (8 of 200) and 2 more.")
    assert headlines(replicas)[0] == ["An objective is being missed"]
    assert headlines(replicas)[7] == []


def test_a_replica_that_misses_shows_although_its_service_is_within_the_budget():
    _, replicas = replicas_after(10, *[0] * 10)
    service = replicas["chat/1"].statuses()[0].service
    assert (service.level, service.missed_by) == ("ok", ("chat/0",))
    assert headlines(replicas) == [["This replica misses an objective"], *[[]] * 10]


def test_a_service_keeps_its_misses_through_a_reload_that_removes_their_replica():
    standings, replicas = replicas_after(2, 0)
    live = LiveObjectives([parse_objective("errors<1%")], replicas["chat/1"])
    replicas.clear()
    live.share(standings, "chat", "chat/1")
    live.judge(210)
    assert live.statuses()[0].service.summary.startswith("100 of 400 missed it")
    assert headlines({"chat/1": live}) == [["An objective is being missed"]]
