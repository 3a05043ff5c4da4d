"""A search keeps to its time, and one over a trace's scale ends in a plan. These run in virtual time."""

import numpy as np
import pytest

from tests.support import slow_replicas
from tests.support.virtual_load import Model, Server, load_test

SERVER = Server(slots=8, tokens=50, spread=0.5)
RULE = "ttft.p90<1s"


def traffic(rate):
    return np.sort(np.random.default_rng(3).uniform(0, 180, round(180 * rate))).tolist()


def sized(rate, server=SERVER, rule=RULE, search_for=1800):
    settings = {"scale": (1.0,), "duration": 180.0, "search": True, "search_for": search_for}
    return load_test(server, rule, trace=traffic(rate), **settings)


def least_replicas(times):
    for count in range(1, 100):
        served = [Model(SERVER, turn).serve(times[turn::count]) for turn in range(count)]
        if np.percentile(np.concatenate([first_token - sent for sent, first_token, *_ in served]), 90) < 1:
            return count
    raise AssertionError


@pytest.mark.parametrize("rate", [0.5, 20, 60])
@pytest.mark.integration
def test_the_plan_is_within_one_replica_or_15_percent_of_the_least(rate):
    run = sized(rate)
    assert run.conclusion.verdict == "passed" and run.seconds <= 1800
    for replicas in run.conclusion.plan.replicas:
        least = least_replicas(traffic(rate * replicas.growth))
        assert abs(replicas.count - least) <= max(1, 0.15 * least)
        assert replicas.fewest <= replicas.count <= replicas.most and replicas.with_spare == replicas.count + 1


def test_an_objective_that_no_load_meets_gives_no_plan():
    conclusion = sized(5, rule="ttft.p90<10ms").conclusion
    assert (conclusion.verdict, conclusion.plan) == ("failed", None)


def test_a_server_that_dies_gives_no_plan():
    conclusion = sized(20, Server(slots=8, dies_at=600)).conclusion
    assert (conclusion.verdict, conclusion.plan) == ("inconclusive", None)


def test_a_plan_rests_on_no_short_step():
    conclusion = sized(20, search_for=200).conclusion
    assert (conclusion.verdict, conclusion.plan, conclusion.capacity) == ("inconclusive", None, None)
    assert "--search-for" in conclusion.text


@pytest.mark.parametrize("seed", [1, 8, 14, 96, 159, 245])
def test_a_handful_of_requests_that_miss_the_tail_give_no_plan_with_too_few_replicas(seed):
    case = slow_replicas.case(seed)
    conclusion = slow_replicas.planned(case).conclusion
    assert conclusion.verdict != "passed" or not slow_replicas.is_too_low(case, conclusion.plan)


def test_a_percentile_that_the_steps_cannot_show_gives_a_lower_bound_and_more_time_gives_the_plan():
    slow, rule = Server(slots=1, tokens=200, spread=0.3), "latency.p99<15s"
    hurried, patient = (sized(1, slow, rule, seconds).conclusion for seconds in (1800, 7200))
    assert (hurried.verdict, hurried.plan, hurried.capacity) == ("inconclusive", None, None)
    assert "in a step of only" in hurried.text and "Today's traffic needs at least" in hurried.text
    assert patient.verdict == "passed"
    assert not slow_replicas.is_too_low(slow_replicas.Case(0, slow, 99, 15, traffic(1)), patient.plan)


def test_a_search_gathers_requests_for_no_more_steps_than_a_run_may_have():
    slow = Server(slots=1, tokens=200, spread=0.3)
    conclusion = sized(1, slow, "latency.p99.99<15s", search_for=10**6).conclusion
    assert conclusion.verdict == "inconclusive" and "It takes 30,000 or more" in conclusion.text


def test_time_that_is_left_goes_to_confirming():
    run = load_test(Server(slots=2, tokens=300, spread=0.5), "ttft.p99<2s", search=True, search_for=1800)
    assert (run.conclusion.verdict, run.conclusion.capacity) == ("passed", 2) and run.seconds <= 1800


@pytest.mark.parametrize("seconds", [120, 600, 1800])
def test_a_search_that_needs_hours_ends_in_time_with_its_range_and_claims_no_capacity(seconds):
    """The server carries about 0.3 requests a second, and confirming a P99 takes thousands."""
    slow = Server(slots=2, tokens=200, base=0.03)
    run = load_test(slow, "ttft.p99<12s", rate=(0.2,), duration=30.0, search=True, search_for=seconds)
    assert run.seconds <= seconds
    assert (run.conclusion.verdict, run.conclusion.capacity) == ("inconclusive", None)
    assert "too little time" in run.conclusion.text
    if seconds == 1800:
        assert 0.1 <= run.conclusion.unconfirmed_capacity < run.conclusion.first_missed <= 0.5
