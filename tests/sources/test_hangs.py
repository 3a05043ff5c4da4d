"""Whatever hangs or is refused, the sources go on, and the number of threads stays small."""

import asyncio
import socket
import threading
import time
from collections import Counter
from dataclasses import replace

from collector.base.event_loop import run_loop
from collector.base.threads import Threads
from collector.config.resolve import resolve
from collector.data.observation import ProbeFinished, ScrapeFinished
from collector.measure import detection, prober, tokenizing
from collector.net import fetch
from collector.net.upstream import Upstream
from collector.sidecar.supervisor import Supervisor
from tests.support.mock import Mock, head, tgi_routes

PAGES = tgi_routes("tgi_queue_size 0\n")


def config(url, name, **flags):
    return resolve("run", {"url": url, "name": name, "interval": "50ms", "scrape_interval": "50ms", **flags}).targets[0]


def watch(configs, *stages):
    """Wait for each stage in turn to return something true. A stage gets the outcomes so far, as (target, outcome)."""
    supervisor, seen = Supervisor(configs), Counter()

    def count(observation):
        if isinstance(observation, ProbeFinished):
            seen[observation.target, observation.record.outcome] += 1
        elif isinstance(observation, ScrapeFinished):
            seen[observation.target, observation.scrape.error or "scraped"] += 1

    async def all_stages():
        task, deadline = asyncio.create_task(supervisor.run()), time.monotonic() + 60
        for stage in stages:
            while not stage(seen):
                assert time.monotonic() < deadline, seen
                await asyncio.sleep(0.01)
        task.cancel()

    supervisor.stream.subscribe("test", count)
    run_loop(all_stages())
    assert supervisor.problem() is None
    return seen


def test_targets_that_never_answer_time_out_and_take_no_threads(monkeypatch):
    monkeypatch.setattr(detection, "_TIMEOUT", 0.2)
    names, threads = [f"hung-{index}" for index in range(40)], []

    def all_timed_out(seen):
        threads.append(threading.active_count())
        return all(seen[name, "timeout"] for name in names)

    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        one = config(f"127.0.0.1:{listener.getsockname()[1]}", "hung", timeout="200ms")
        watch([replace(one, target=replace(one.target, name=name)) for name in names], all_timed_out)
    assert max(threads) <= threads[0] + 1


def test_scrapes_fail_while_threads_are_refused_and_then_recover(monkeypatch):
    start, refusing = threading.Thread.start, threading.Event()
    refused = "t", "tokenpulse cannot start a thread; raise its limit on processes or on memory"

    def start_unless_refused(thread):
        if thread.name == "test" and refusing.is_set():
            raise RuntimeError("can't start new thread")
        start(thread)

    refusing.set()
    monkeypatch.setattr(threading.Thread, "start", start_unless_refused)
    monkeypatch.setattr(fetch, "_PARSER", Threads("test", 1))
    monkeypatch.setattr(tokenizing, "_THREADS", Threads("test", 1))
    with Mock(pages=PAGES) as server:
        watch(
            [config(f"{server.url}/v1", "t", input_tokens="20")],
            lambda seen: seen[refused] > 2,
            lambda seen: refusing.clear() or (seen["t", "scraped"] and seen["t", "ok"]),
        )


def test_a_tokenizer_that_hangs_skips_probes_until_it_answers(monkeypatch, caplog):
    real_prompts, answers = prober.full_probe_prompts, threading.Event()

    def hanging_prompts(*arguments):
        make_prompt = real_prompts(*arguments)
        return lambda: answers.wait() and make_prompt()

    monkeypatch.setattr(prober, "full_probe_prompts", hanging_prompts)
    with Mock(pages=PAGES) as server:
        watch(
            [config(f"{server.url}/v1", "t", input_tokens="20", timeout="200ms")],
            lambda seen: "not sent: the tokenizer did not finish within 0.2 s" in caplog.text,
            lambda seen: answers.set() or seen["t", "ok"],
        )


def test_a_server_that_sends_early_hints_is_detected():
    with Mock(pages={**PAGES, "/info": [head(103), PAGES["/info"]]}) as server:
        found = run_loop(detection.detect(Upstream(config(server.url, "t").target)))
    assert (found.server.kind, found.server.version) == ("tgi", "3.3.6")
