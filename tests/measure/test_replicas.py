"""A History mirrors counters exactly, and withholds them on proof that several processes answer."""

import random
from pathlib import Path

import pytest
from msgspec import structs

from collector.data.snapshot import Histogram, Snapshot
from collector.protocols.process_start import process_start, start_in_headers
from collector.results.store import StoredScrape
from collector.results.timeline import Timeline
from collector.servers.registry import read_snapshot
from collector.servers.server_info import ServerInfo
from tests.support.detected import observe
from tests.support.mock import Mock, reply
from tests.support.replicas import INTERVAL, Replica, balanced, watch

CAPTURES = Path(__file__).parent.parent / "captures"
BALANCERS = {
    "each request": [0, 1] * 300,
    "each connection": ([0] * 20 + [1] * 20) * 15,
    "19 to 1": ([0] * 19 + [1]) * 30,
    "19 to 1, each connection": ([0] * 40 + [1] * 20 + [0] * 340) * 3,
    "at random": random.Random(1).choices([0, 1], k=600),
}


def counter(tokens, **fields):
    return Snapshot(gauges={"requests_running": 0}, counters={"output_tokens": tokens}, **fields)


def exposition(name):
    return (CAPTURES / f"{name}.response.http").read_bytes().partition(b"\r\n\r\n")[2].decode()


def steady(count):
    replica = Replica(1, rate=2, served=5000)
    return [replica.snapshot(index * INTERVAL) for index in range(count)]


@pytest.mark.parametrize("balancer", BALANCERS)
@pytest.mark.parametrize("tokens", [(100_000, 10_000), (10_000, 100_000)])
def test_idle_replicas_raise_the_flag_once_when_the_higher_one_comes_back(balancer, tokens):
    values = [tokens[turn] for turn in BALANCERS[balancer]]
    watched = watch([counter(value) for value in values])
    fall = values.index(10_000, values.index(100_000))
    assert watched.flags.index(True) == values.index(100_000, fall)
    assert (watched.flags[-1], watched.flag_changes, watched.tokens[-1]) == (True, 1, None)


@pytest.mark.parametrize("seconds", [0.5, 6, 20])
@pytest.mark.parametrize("balancer", BALANCERS)
@pytest.mark.parametrize(
    "served", [(5000, 900), (900, 5000), (5000, 5005)], ids=["falls first", "leaps first", "near-equal"]
)
def test_busy_replicas_are_noticed(balancer, served, seconds):
    replicas = [Replica(seed, rate=1, served=count, seconds=seconds) for seed, count in enumerate(served)]
    watched = watch(balanced(replicas, BALANCERS[balancer]))
    assert (watched.flags[-1], watched.flag_changes) == (True, 1)


def test_replicas_that_go_round_in_rising_order_are_noticed():
    replicas = [Replica(seed, rate=1, served=2000 * (seed + 1), seconds=0.5) for seed in range(4)]
    assert watch(balanced(replicas, [0, 1, 2, 3] * 4)).flags[-1]


def test_a_request_longer_than_a_restarted_process_could_have_lived_is_proof_at_once():
    replicas = [Replica(seed, served=count, seconds=20) for seed, count in enumerate((5000, 900))]
    assert watch(balanced(replicas, [0, 0, 1])).flags == [False, False, True]


def test_the_flag_ends_unaided_and_the_counter_is_the_servers_own_again():
    watched = watch([counter(tokens) for tokens in [10_000, 100_000] * 3 + [100_000] * 150])
    assert (watched.flag_changes, watched.tokens[-1]) == (2, 100_000)


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("burst", [24, 5000])
def test_bursts_that_no_gauge_saw_are_mirrored_exactly(burst, live):
    def after(requests):
        durations = {"request_duration": Histogram(requests, 2.0 * requests)}
        return counter(200 * requests, requests={"ok": requests}, histograms=durations, live=live)

    snapshots = [after(burst * (index // 2)) for index in range(8)]
    watched = watch(snapshots)
    assert watched.tokens == [snapshot.counters["output_tokens"] for snapshot in snapshots]
    assert watched.history.view(35).snapshot == after(3 * burst)


def test_the_same_burst_after_each_restart_is_no_proof():
    watched = watch([counter(tokens) for tokens in [0, 0, 4800, 4800] * 4])
    assert (sum(watched.increases), watched.history.restarts, any(watched.flags)) == (4 * 4800, 3, False)


@pytest.mark.parametrize("balancer", BALANCERS)
def test_start_times_tell_apart_replicas_that_differ_by_one_token(balancer):
    watched = watch([counter(5000 + turn, process_started=1.7e9 - turn) for turn in BALANCERS[balancer]])
    assert (sum(watched.increases), watched.flags[-1], watched.flag_changes) == (0, True, 1)


def with_value(text, name, value):
    lines = text.splitlines(keepends=True)
    return "".join(f"{line.rpartition(' ')[0]} {value}\n" if line.startswith(name) else line for line in lines)


@pytest.mark.parametrize(
    ("kind", "name", "family"),
    [
        ("tgi", "tgi/full_and_failing/metrics_after", "tgi_request_skipped_tokens_count"),
        ("tgi", "tgi/full_and_failing/metrics_after", "tgi_request_success"),
        ("vllm", "vllm/five_requests/metrics_after", "vllm:generation_tokens_total"),
    ],
)
def test_a_bad_scrape_costs_at_most_itself_however_often_it_comes(kind, name, family):
    text = exposition(name)
    cuts = [text[: text.rindex("\n", 0, len(text) * share // 8) + 1] for share in range(1, 8)]
    in_a_number = text[: text.index("\n", text.index(f"\n{family}") + 1) - 1]
    good = read_snapshot(text, ServerInfo(kind=kind))
    for bad_text in ["", with_value(text, family, "NaN"), with_value(text, family, "-5"), in_a_number, *cuts]:
        bad = read_snapshot(bad_text, ServerInfo(kind=kind))
        watched = watch([good, good, bad] * 4 + [good])
        assert watched.tokens.count(good.counters["output_tokens"]) >= 9
        assert (sum(watched.increases), any(watched.flags), watched.history.restarts) == (0, False, 0)


def test_a_family_that_stays_unreadable_does_not_hide_the_others():
    snapshots = steady(30)
    for index in range(5, 25):
        counters = {"output_tokens": snapshots[index].counters["output_tokens"]}
        snapshots[index] = structs.replace(snapshots[index], counters=counters)
    watched = watch(snapshots)
    assert [index for index, value in enumerate(watched.tokens) if value is None] == [5, 25]
    assert (watched.tokens[-1], watched.history.restarts) == (snapshots[-1].counters["output_tokens"], 0)


@pytest.mark.parametrize("life", [3, 5, 30])
@pytest.mark.parametrize("failed_scrapes", [0, 2])
@pytest.mark.parametrize("says_start", [False, True])
def test_a_crash_loop_counts_as_restarts(life, failed_scrapes, says_start):
    replica, snapshots = Replica(life, rate=3, served=5000, started=1.7e9 if says_start else None), []
    for restart in range(7):
        snapshots += [replica.snapshot((len(snapshots) + index) * INTERVAL) for index in range(life)]
        snapshots += [None] * failed_scrapes
        replica.now = (len(snapshots) - 0.5) * INTERVAL
        replica.restart(1.7e9 + 1 + restart if says_start else None)
    watched = watch(snapshots)
    assert (watched.history.restarts, any(watched.flags)) == (6, False)
    assert watched.tokens.count(None) - snapshots.count(None) == (0 if failed_scrapes else 6)


def test_a_server_that_comes_back_with_an_empty_scrape_has_restarted():
    watched = watch([*steady(3), None, Snapshot(), Snapshot(), Snapshot(), counter(32)])
    assert (watched.history.restarts, watched.tokens[-1]) == (1, 32)


@pytest.mark.parametrize("live", [True, False])
def test_a_burst_after_idleness_and_a_long_gap_are_shown_in_full(live):
    replica, snapshots = Replica(1, served=10, live=live), []
    times = [*range(0, 100, INTERVAL), *range(1000, 1050, INTERVAL)]
    for at in times:
        replica.rate = 50 if at > 50 else 0
        snapshots.append(replica.snapshot(at))
    assert watch(snapshots, times).tokens == [snapshot.counters["output_tokens"] for snapshot in snapshots]


@pytest.mark.parametrize(("tokens", "rates"), [([10_000, 90_000] * 2, []), ([0, 100, 9000], [100, 8900])])
def test_a_load_tests_chart_shows_one_process_only(tokens, rates):
    timeline = Timeline()
    for at, count in enumerate(tokens):
        timeline.add_scrape(StoredScrape(at, 0, "during", counter(count)))
    assert [rate for _, rate in timeline.server_tokens()] == rates
    assert timeline.several_processes == (not rates)


def test_a_scrape_says_when_its_process_started():
    text = exposition("vllm/five_requests/metrics_after")
    assert read_snapshot(text, ServerInfo(kind="vllm")).process_started == 1.79819464963e09
    assert process_start(text.replace("process_start", "other")) == pytest.approx(1.798194744e09, abs=1)
    assert process_start("sessions_created 17\nprocess_start_time_seconds NaN\n") is None


def test_a_fresh_tgi_loses_no_scrape_while_its_series_appear():
    lines = [
        "tgi_request_input_length_sum 300",
        "tgi_batch_current_size 1\ntgi_request_skipped_tokens_count 40\ntgi_request_skipped_tokens_sum 0",
        'tgi_request_failure{err="validation"} 1',
        "tgi_request_success 1\ntgi_request_duration_count 1\ntgi_request_duration_sum 9",
    ]
    snapshots = [read_snapshot("\n".join(lines[:count]), ServerInfo(kind="tgi")) for count in range(5)]
    assert watch(snapshots).tokens == [None, None, 40, 40, 40]


def test_llamacpp_names_its_process_in_a_header():
    with Mock() as server:
        headers = {"Process-Start-Time-Unix": "502476636"}
        server.answer = lambda request: [reply(exposition("llamacpp/five_requests/metrics_after"), headers=headers)]
        target = observe(server.url, server="llamacpp", model="m", metrics_url=f"{server.url}/metrics")
    assert target.view().snapshot.process_started == 502.476636
    assert start_in_headers({"process-start-time-unix": "soon"}) is None
