"""Watching does not change the server."""

import asyncio
from dataclasses import replace

import pytest

from collector.base.event_loop import run_loop
from collector.base.lag import LagMonitor
from collector.config.resolve import resolve
from collector.data.observation import ProbeFinished, ScrapeFinished
from collector.data.record import Record
from collector.data.snapshot import Scrape, Snapshot
from collector.health.detector import Detector
from collector.health.pace import Pace
from collector.measure.request_advice import ASLEEP
from collector.measure.sleep_guard import IdleTimer
from collector.sidecar.watcher import Watcher
from tests.support.mock import Mock, chat, reply
from tests.support.supervised import until


def watch(url, script, interval_given=True, **flags):
    """Run a target's sources at an interval of 50 ms. `script` gets the watcher and the list of its probes' records."""
    config = resolve("run", {"url": url, "interval": "50ms", **flags}).targets[0]
    probes = tuple(replace(probe, interval_given=interval_given) for probe in config.probes)
    records = []

    async def main():
        watcher, lag = Watcher(replace(config, probes=probes)), LagMonitor(0.01)

        def emit(observation):
            watcher.observe(observation)
            if isinstance(observation, ProbeFinished):
                records.append(observation.record)

        watcher.requests.emit = emit
        tasks = [asyncio.create_task(source.run(emit)) for source in watcher.sources(lag, 0)]
        try:
            await script(watcher, records)
            assert [task.exception() for task in tasks if task.done()] == []
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            lag.close()
            await watcher.close()

    run_loop(main())


def sleeper(kind, path, state):
    """`state` is a list with one boolean, which says whether the server sleeps."""
    gauge = 'vllm:engine_sleep_state{{sleep_state="awake"}} {}\nvllm:num_requests_running 0\n'
    says = (lambda: gauge.format(int(not state[0]))) if path == "/metrics" else (lambda: {"is_sleeping": state[0]})
    return Mock(pages={"/v1/models": reply({"data": [{"id": "m", "owned_by": kind}]}), path: lambda _: reply(says())})


async def more_questions(server, path):
    def count():
        return sum(request.path == path for request in server.requests)

    before = count()
    await until(lambda: count() >= before + 5)


@pytest.mark.parametrize(("kind", "path"), [("vllm", "/is_sleeping"), ("vllm", "/metrics"), ("llamacpp", "/props")])
def test_no_probe_reaches_a_sleeping_server_from_the_start_or_between_scrapes(kind, path):
    state = [True]

    def answer_and_fall_asleep(request):
        state[0] = True
        return chat(request)

    async def script(watcher, records):
        await more_questions(server, path)
        assert (server.posts, watcher.status().advice["paused"]) == ([], ASLEEP)
        assert kind == "vllm" or not any(request.path == "/metrics" for request in server.requests)
        state[0] = False
        await until(lambda: records)
        await more_questions(server, path)
        assert [record.outcome for record in records] == ["ok"] and len(server.posts) == 1

    with sleeper(kind, path, state) as server:
        server.post = answer_and_fall_asleep
        watch(server.url, script, scrape_interval="1h")


def test_a_probe_that_sleep_cuts_off_is_no_failure_but_a_sleeper_that_dies_is_one():
    state = [False]

    def abort(request):
        state[0] = True
        return reply("aborted", 500)

    async def script(watcher, records):
        await until(lambda: server.posts)
        await more_questions(server, "/is_sleeping")
        assert records == []
        server.pages["/is_sleeping"] = server.post = "close"
        await until(lambda: records)
        assert records[0].outcome == "unreachable"

    with sleeper("vllm", "/is_sleeping", state) as server:
        server.post = abort
        watch(server.url, script)


def test_a_server_without_the_route_is_asked_once():
    async def script(watcher, records):
        await until(lambda: len(records) >= 6)

    with sleeper("vllm", "/metrics", [False]) as server:
        watch(server.url, script)
    assert sum(request.path == "/is_sleeping" for request in server.requests) == 1


@pytest.mark.parametrize(("asleep", "stalled"), [(True, False), (False, True)])
def test_requests_that_wait_for_a_sleeping_server_are_no_stall(asleep, stalled):
    detector = Detector(Pace(300, 86400))
    snapshot = Snapshot(gauges={"requests_waiting": 3}, counters={"output_tokens": 9}, live=True, asleep=asleep)
    for at in range(0, 600, 5):
        detector.observe(ScrapeFinished("t", Scrape(at, 0, snapshot)))
    assert bool(detector.verdict().conditions["stalled"].holds) is stalled


def slow(request):
    return chat(request, gap=0.01, tokens=request.json["max_tokens"])


def test_a_slow_server_gets_one_token_checks_between_rounds_and_its_hang_ends_the_rest():
    async def script(watcher, records):
        await until(lambda: len(server.posts) >= 4)
        assert [post.json["max_tokens"] for post in server.posts[:4]] == [32, 32, 1, 1]
        assert len(records) == 2 and watcher.status().probes[0].interval > 6
        server.post = [60]
        await until(lambda: len(records) >= 4)
        assert [record.outcome for record in records[2:4]] == ["timeout"] * 2
        assert [record.asked_output_tokens for record in records[2:4]] == [1, 32]

    with Mock(slow) as server:
        watch(server.url, script, interval_given=False, timeout="2s")


@pytest.mark.parametrize("settings", [{"interval_given": True}, {"interval_given": False, "batch_limit": "1000"}])
def test_the_users_interval_or_a_large_batch_keeps_the_rhythm(settings):
    async def script(watcher, records):
        await until(lambda: len(records) >= 4)
        assert watcher.status().probes[0].interval == 0.05

    with Mock(slow) as server:
        watch(server.url, script, **settings)
    assert {post.json["max_tokens"] for post in server.posts} == {32}


def test_only_a_user_or_a_request_that_holds_the_model_counts_as_use():
    timer = IdleTimer()
    timer.look(300, now=0)
    timer.look_after_probe(310, now=10)
    timer.look(310, now=200)
    assert timer.uses == 1
    timer.look(520, now=220)  # A user's request has ended.
    timer.look_after_probe(530, now=230)
    assert timer.uses == 2
    timer.look(530, now=540)  # The model should have gone.
    timer.look_after_probe(530, now=570)
    assert timer.uses == 4


def test_a_server_whose_clock_is_behind_is_not_kept_loaded():
    timer = IdleTimer()
    for unloads_at in range(10):
        timer.look(unloads_at, now=3600)
        timer.look_after_probe(unloads_at + 1, now=3600)
    assert timer.uses == 2


@pytest.mark.parametrize(("interval", "still_open_after", "closed_after"), [(10, 170, 350), (600, 1700, 2000)])
def test_failures_from_before_a_pause_do_not_stay_open(interval, still_open_after, closed_after):
    detector = Detector(Pace(300, 86400))
    failure = Record(started_at=0, mode="stream", outcome="unreachable", duration_seconds=0)
    for count in range(-10, 1):
        detector.observe(ProbeFinished("t", count * interval, "default", failure))
    detector.advance(still_open_after)
    assert detector.verdict().conditions["probes_failing"].holds
    detector.advance(closed_after)
    assert detector.verdict().conditions["probes_failing"].holds is None


def test_checks_go_on_after_one_has_failed():
    def fail_checks(request):
        return reply("oops", 500) if request.json["max_tokens"] == 1 else slow(request)

    async def script(watcher, records):
        await until(lambda: len(server.posts) >= 7)
        assert [post.json["max_tokens"] for post in server.posts[:7]] == [32, 32, 1, 32, 32, 1, 1]
        server.post = "close"
        await until(lambda: len(records) >= 6)
        assert [(each.outcome, each.asked_output_tokens) for each in records[4:6]] == [
            ("unreachable", 1),
            ("unreachable", 32),
        ]

    with Mock(fail_checks) as server:
        watch(server.url, script, interval_given=False)


@pytest.mark.parametrize(("keep_alive", "rounds"), [(300, 1), (86400, 144)])
def test_an_idle_model_is_probed_now_and_then_until_it_would_have_gone(keep_alive, rounds):
    timer, unloads_at, now, followed = IdleTimer(), keep_alive, 0, 0
    while now < unloads_at:
        timer.look(unloads_at, now)
        if timer.uses > followed:
            followed, unloads_at = timer.uses, now + keep_alive + 1
            timer.look_after_probe(unloads_at, now)
        now += 10
        assert now <= 2 * keep_alive
    assert followed == rounds


@pytest.mark.parametrize(
    ("opened", "failed", "now", "uses"), [(0, 0, 9, 1), (1, 0, 9, 3), (1, 0, 301, 1), (0, 1, 301, 2)]
)
def test_an_open_or_failed_request_at_the_tap_is_a_use(opened, failed, now, uses):
    timer = IdleTimer()
    timer.look(300, 0)
    for _ in range(2):
        timer.look_at_tap(opened, failed, now)
    assert timer.uses == uses
