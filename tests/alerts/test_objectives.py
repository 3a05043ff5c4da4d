"""ObjectiveBurning pages for a real burn, and for nothing less."""

import bisect

import pytest

from tests.alerts import rules
from tests.alerts.burns import BUSY, MINUTES, OBJECTIVE, STORIES, Counting, events, pages, steady, warns
from tests.alerts.pods import Pod, healthy, loads
from tests.alerts.promtool import USER_LABELS, Story, check, input_series, run, sample_check
from tests.modelled import traffic
from tests.support.programs import shared


def objective_rules(groups=None):
    """Return the settings and the rules for objectives. The others would only make long stories slow."""
    settings, *others = groups or rules.groups()
    kept = [group | {"rules": [rule for rule in group["rules"] if "_objective_" in rule["expr"]]} for group in others]
    return [settings, *kept]


def test_stories(tmp_path):
    check(tmp_path, STORIES, MINUTES, objective_rules(), scrape=30, evaluation=30)


def test_stories_with_shuffled_and_left_open_rules_and_every_setting_twice(tmp_path):
    check(tmp_path, STORIES, MINUTES, rules.left_open(rules.shuffled(rules.with_settings_twice(objective_rules()))))


def test_a_scrape_a_minute_is_enough(tmp_path):
    stories = {
        "outage": Story(Counting(events(BUSY, {60: 1, 80: 0})), pages(68, 71, 83, 87)),
        "two bad requests": STORIES["two bad requests are all that a quiet server gets"],
    }
    check(tmp_path, stories, MINUTES, rules.left_open(objective_rules()), scrape=60)


def test_slower_burns_page_later_or_give_a_ticket(tmp_path):
    """A burn rate of 10 spends 5% of the budget in 3.6 hours. One of 4 spends 10% in 18, and one of 2 in 36."""
    hour = 60
    times = steady(20, 0, 44 * hour)
    stories = {
        "10": Story(Counting(events(times, {0: 0.1, 6 * hour: 0})), pages(210, 220, 6 * hour, 6 * hour + 8)),
        "4": Story(Counting(events(times, {0: 0.04, 24 * hour: 0})), warns(17 * hour, 19 * hour, 24 * hour, 26 * hour)),
        "2": Story(Counting(events(times, {0: 0.02})), warns(35 * hour, 37 * hour)),
        "0.9": Story(Counting(events(times, {0: 0.009}))),
    }
    check(tmp_path, stories, 44 * hour, objective_rules(), scrape=120, evaluation=240)


def test_probes_of_a_server_that_loads_its_model_do_not_page(tmp_path):
    probes = Counting(events(steady(12, 0, 30), {0: 1, 13: 0}, "probes"))
    stories = {
        "loading": Story(probes, Pod({**loads(0, 13), 13: healthy()})),
        "failing": Story(probes, Pod({0: healthy()}), pages(8, 10, 17, 20)),
    }
    check(tmp_path, stories, 30)


def test_the_least_number_of_bad_events_is_a_threshold(tmp_path):
    stories = {"quiet": Story(Counting(events(steady(1), {60: 1})), pages(88, 92))}
    check(tmp_path, stories, MINUTES, objective_rules(rules.with_thresholds(bad_events=30)))


each_trace = pytest.mark.parametrize("name", ["random", "chat", "code", "long"])


def arrival_times(name, a_second, minutes, seed):
    trace = traffic.random_trace() if name == "random" else traffic.read_trace(shared(f"traces/{name}.csv.gz"))
    return [request.arrival / 60 for request in traffic.arrivals(trace, a_second, 0, minutes * 60, seed)]


@each_trace
def test_a_burn_at_every_peak_of_the_load_pages_at_most_twice(tmp_path, name):
    """The requests that are bad are the 30% that arrive when the last 20 seconds were busiest."""
    times = arrival_times(name, 2, 240, seed=1)
    loads = [index - bisect.bisect(times, at - 1 / 3) for index, at in enumerate(times)]
    limit = sorted(loads)[int(len(loads) * 0.7)]
    sidecar = Counting([(at, "users", load <= limit) for at, load in zip(times, loads, strict=True)])
    starts_and_ends = 'changes((count(ALERTS{severity="critical"}) or vector(0))[4h:30s])'
    checks = [sample_check(f"count(1 <= {starts_and_ends} <= 4)", 240, [({}, 1)])]
    run(tmp_path, input_series("job", [sidecar], 240, 30), checks, rules=objective_rules(), scrape=30, evaluation=30)


@each_trace
def test_traffic_in_the_shape_of_a_trace(tmp_path, name):
    """Under budget it is silent at any rate. A fault gives one page, which neither flaps nor outlasts it for long."""
    stories = {}
    for seed, rate in enumerate((0.01, 0.2, 2)):
        times = arrival_times(name, rate, 180, seed)
        stories[f"well at {rate}"] = Story(Counting(events(times, {0: 0.008}, seed=seed)))
        if rate >= 0.2:
            faulty = events(times, {0: 0.002, 70: 0.5, 130: 0.002}, seed=seed)
            stories[f"faulty at {rate}"] = Story(Counting(faulty), pages(74, 110, 130, 145))
    check(tmp_path, stories, 180, objective_rules(), scrape=30, evaluation=30)


@pytest.mark.parametrize(
    ("source", "words"), [("users", "users' requests"), ("server", "the server's own metrics"), ("probes", "probes")]
)
def test_the_text_gives_the_objective_the_burn_and_the_source(tmp_path, source, words):
    """For 30 minutes half of the events are bad, which is 15 of the 432 bad minutes that 30 days allow."""
    alert = {
        "exp_labels": {"job": "ns/llm", "target": "llm", "objective": OBJECTIVE, "severity": "critical", **USER_LABELS},
        "exp_annotations": {
            "summary": "An objective's error budget is being spent too fast",
            "description": "llm is missing its objective ttft.p99<500ms. It allows 1% of requests to be bad. "
            "The last 5 minutes had 50.0 times that share. The last hour spent about 3.5% of a 30-day budget. "
            f"The last 3 days spent about 3%. It is judged by {words}.",
            "runbook": "http://localhost:10108/runbook#objectiveburning",
            "dashboard": "http://localhost:3000/d/tokenpulse-users?var-job=ns%2Fllm&var-target=llm",
        },
    }
    series = input_series("ns/llm", [Counting(events(BUSY, {0: 0.5}, source))], 30)
    run(tmp_path, series, alert_checks=[{"alertname": "ObjectiveBurning", "eval_time": "30m", "exp_alerts": [alert]}])
