"""The users dashboard, on requests whose right values are known."""

from statistics import median

import pytest

from grafana.looks import PHASES
from tests.dashboards.history import history, line
from tests.dashboards.reading import find, mapped, panels, settings
from tests.dashboards.scenes import FAULT, NOW, WITHOUT_RULES
from tests.dashboards.users import CHAT, COMPLETIONS

BUDGETS = find("users", "Error budget")
DAY = 86_400


def typical(view, title):
    lines = view.lines(find("users", title, "timeseries"))
    return {name: median(value for _, value in points) for name, points in lines.items()}


def tile(view, title):
    [shown] = view.tile(find("users", title, "stat"))
    return shown


def before(past, **menus):
    return past.view(since=FAULT - 180, at=FAULT - 15, target="tapped", **menus)


def lately(past, target="tapped", **menus):
    return past.view(since=NOW - 120, instance=f"{target}:10108", target=target, **menus)


def budgets(view):
    return {row["Objective"]: row for row in view.table(BUDGETS)[1]}


def source_of(row):
    return mapped(settings(BUDGETS, "byName", "Judged now by"), row["Judged now by"])["text"]


def test_the_load_shows_who_sends_it(past):
    assert typical(before(past), "Prompt tokens/s") == pytest.approx({"shop": 500, "batch": 500})
    assert typical(lately(past), "Prompt tokens/s") == pytest.approx({"shop": 500, "batch": 8000})
    assert typical(lately(past), "Output tokens/s") == pytest.approx({"shop": 100, "batch": 200})
    assert typical(lately(past), "Requests/s, by tenant") == pytest.approx({"shop": 1, "batch": 3})
    assert typical(lately(past), "Requests in flight") == pytest.approx({"shop": 3.1, "batch": 6.21})


def test_the_cost_is_split_by_work(past):
    """Before the fault, both tenants send the same, 200 tokens a second in all, and the server is never idle."""
    view = past.view(since=FAULT - 45, at=FAULT - 15, target="tapped")
    assert typical(view, "Cost an hour") == pytest.approx({"shop": 1.8, "batch": 1.8, "idle time": 0}, abs=0.01)
    assert typical(view, "Cost of a million") == pytest.approx({"cost": 5})
    costs = typical(lately(past), "Cost an hour")
    assert costs["batch"] > 2 * costs["shop"] and sum(costs.values()) == pytest.approx(3.6)
    assert typical(lately(past, tenant="shop"), "Cost an hour")["shop"] == pytest.approx(costs["shop"])


def test_first_tokens_and_speed_by_route_and_tenant(past):
    assert 0.15 < typical(before(past), "Time to first token, by tenant")["p99 shop"] <= 0.2
    assert 1 < typical(lately(past), "Time to first token, by route")[f"p50 {CHAT}"] <= 1.5
    assert typical(lately(past), "Tokens/s of a stream, by route") == pytest.approx({CHAT: 50, COMPLETIONS: 40})
    assert typical(lately(past), "Tokens/s of a stream, by tenant") == pytest.approx({"shop": 50, "batch": 40})
    assert tile(lately(past), "Mean time to first") == pytest.approx(1.17)


def test_a_percentile_above_the_top_bucket_says_so(past):
    assert set(typical(lately(past, "odd"), "Time to first token, by tenant")) == {"p50 none", "p99 over 600 s none"}


def test_failures_show_on_their_route_and_follow_the_menus(past):
    assert typical(lately(past), "Failing, by route") == pytest.approx({CHAT: 0, COMPLETIONS: 1 / 3})
    assert tile(lately(past), "Failing") == pytest.approx(1 / 4)
    assert tile(lately(past, tenant="shop"), "Failing") == 0
    assert lately(past).menu("users", "tenant") == {"shop", "batch"}
    assert lately(past).menu("users", "route") == {CHAT, COMPLETIONS}


def test_hang_ups_bad_requests_and_unknown_outcomes_are_drawn_but_are_not_failures(past):
    view = lately(past, "odd")
    assert tile(view, "Failing") == 0
    outcomes = typical(view, "Requests/s, by outcome")
    assert outcomes == pytest.approx({"ok": 3, "cancelled": 1, "invalid": 1, "unknown": 1})
    assert typical(view, "Requests a minute that")["no token count"] == pytest.approx(60)


@pytest.mark.parametrize("target", ["tapped", "odd"])
def test_the_phases_add_up_to_the_latency_of_the_same_requests(past, target):
    means = typical(lately(past, target), "Where")
    assert sum(means[phase] for phase in PHASES) == pytest.approx(means["latency of these requests"])
    assert means["inference"] == pytest.approx(2)


def test_requests_without_phases_show_only_in_the_dashed_line(past):
    means = typical(lately(past, "odd"), "Where")
    assert means["latency of all successful requests"] == pytest.approx((2.1 + 2.07 + 700) / 3)


def test_a_budget_with_minutes_of_data_says_how_little_it_covers(past):
    """After the fault, each second has three first tokens and all are late. Before it, each has two in time."""
    row = budgets(lately(past))["ttft.p99<500ms"]
    late, in_time = 3 * (NOW - FAULT), 2 * FAULT
    assert source_of(row) == "Users' requests"
    assert row["Limit applied"] == 0.5
    assert row["Allowed"] == pytest.approx(0.01)
    assert row["Data covers"] == pytest.approx(NOW, abs=60)
    assert row["Bad"] == pytest.approx(late / (late + in_time), rel=0.03)
    assert row["Budget left"] == pytest.approx(1 - row["Bad"] / 0.01 * NOW / (30 * DAY), abs=0.002)
    assert row["Burn, 1 h"] == pytest.approx(row["Bad"] / 0.01 * NOW / 3600, rel=0.07)


def test_the_burn_rate_names_its_source(past):
    burns = typical(past.view(since=NOW - 30, target="tapped|probed"), "Burn rate")
    assert burns["5 min: errors<1% on tapped, by users"] == pytest.approx(25)
    assert burns["5 min: errors<0.1% on probed, by probes"] == 0
    assert source_of(budgets(lately(past, "probed"))["errors<0.1%"]) == "Probes"


def _month():
    """A pod lives for 8 days and has 100 events a minute. One in 200 is bad, and before day 2 all of them are."""
    for minute in range(32 * 24 * 60 + 1):
        pod, age = divmod(minute, 8 * 24 * 60)
        labels = {"job": "j", "instance": f"pod{pod}", "target": "t", "objective": "errors<1%", "source": "users"}
        good_minutes = max(age - 2 * 24 * 60, 0) if pod == 0 else age
        values = {"events_total": 100 * age, "good_total": 99.5 * good_minutes, "target_ratio": 0.99}
        for name, value in values.items():
            yield line(f"tokenpulse_objective_{name}", labels, value, 60 * minute)


def _fleet():
    """Each replica has 100 events a minute, and 4 of the second's are bad."""
    for minute in range(61):
        for replica, good in (("chat/a", 100), ("chat/b", 96)):
            labels = {"job": "j", "instance": "i", "target": replica, "watched_fleet": "chat"}
            labels |= {"objective": "errors<1%", "source": "users"}
            values = {"events_total": 100 * minute, "good_total": good * minute, "target_ratio": 0.99, "limit": 0.01}
            for name, value in values.items():
                yield line(f"tokenpulse_objective_{name}", labels, value, 60 * minute)


def test_a_fleet_has_one_budget_and_the_replica_that_misses_has_a_line(tmp_path):
    with history(tmp_path, _fleet()) as hour:
        view = hour.view(since=3000, at=3600)
        [row] = view.table(BUDGETS)[1]
        burns = typical(view, "Burn rate")
    assert (row["Target"], row["Bad"], row["Limit applied"]) == ("chat", pytest.approx(0.02), 0.01)
    assert {name: burn for name, burn in burns.items() if name.startswith("5 min")} == {
        "5 min: errors<1% on chat, by users": pytest.approx(2),
        "5 min: errors<1% on the replica chat/b": pytest.approx(4),
    }


def test_a_budget_covers_30_days_of_pods_and_forgets_what_is_older(tmp_path):
    with history(tmp_path, _month()) as month:
        [row] = budgets(month.view(at=32 * DAY)).values()
        [earlier] = budgets(month.view(at=31 * DAY)).values()
    assert row["Data covers"] == 30 * DAY
    assert row["Budget left"] == pytest.approx(0.5, abs=0.01)
    assert earlier["Budget left"] == pytest.approx(1 - (100 + 29 * 0.5) / 30, abs=0.01)


def test_a_page_and_a_ticket_differ_in_the_status_and_the_alerts(past):
    status = find("overview", "Status", "stat")
    assert lately(past).tile(status) == ["Objective burning"]
    assert tile(lately(past), "Alerts") == "ObjectiveBurning"
    assert lately(past, "probed").tile(status) == ["Alert firing"]
    assert tile(lately(past, "probed"), "Alerts") == "ObjectiveBurning (warning)"


def test_a_fleets_objective_shows_on_its_replicas(past):
    assert lately(past, "pool/1").tile(find("overview", "Status", "stat")) == ["Objective burning"]
    assert tile(lately(past, "pool/1"), "Alerts") == "ObjectiveBurning"


def test_no_panel_needs_the_rules(past):
    view = past.view(since=WITHOUT_RULES, at=WITHOUT_RULES + 1, target="tapped")
    assert [panel["title"] for panel in panels("users") if not any(map(view.run, panel["targets"]))] == []


def test_without_a_source_every_panel_names_the_flag_that_it_needs(past):
    view = past.view(instance="healthy:10108")
    assert tile(view, "Users' requests are seen") == "Off: use --tap or --spans"
    assert tile(view, "Failing") == "Not measured"
    assert lately(past).tile(find("users", "Users' requests are seen")) == ["Tap", "Spans"]
    for panel in panels("users"):
        if panel["type"] != "stat":
            assert not any(map(view.run, panel["targets"])), panel["title"]
            assert any(flag in panel["fieldConfig"]["defaults"]["noValue"] for flag in ("--tap", "--spans", "--slo"))
