"""No fault in the sidecar's own code ends anything for good. Health says so while it lasts."""

import asyncio
import re
import weakref
from collections import Counter

import pytest

from collector.config.resolve import resolve
from collector.data.observation import ProbeFinished, ScrapeFinished, VerdictReached
from collector.health.detector import Detector
from collector.measure.observed_target import ObservedTarget
from collector.sidecar import failures, pacing
from collector.sidecar.failures import Failures
from collector.sidecar.supervisor import Supervisor
from collector.sidecar.watcher import Watcher
from collector.sources.child import ChildProcess
from tests.support.mock import Mock, tgi_routes
from tests.support.sidecar import get
from tests.support.supervised import supervise, until


@pytest.fixture
def targets(monkeypatch):
    monkeypatch.setattr(failures, "_RECOVERED_AFTER", 0.3)
    with Mock(pages=tgi_routes("tgi_queue_size 0\n")) as server:
        flags = {"url": server.url, "api": "chat", "name": "t", "interval": "50ms", "scrape_interval": "50ms"}
        yield lambda **more: resolve("run", flags | more).targets


def raising(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.mark.parametrize(
    ("owner", "method", "error", "part", "sign_of_life"),
    [
        (ObservedTarget, "scrape", RuntimeError("can't start new thread"), "the source 'scrape' of t", ScrapeFinished),
        (ObservedTarget, "detect", asyncio.CancelledError(), "the source 'detection' of t", ProbeFinished),
        (Watcher, "tick", KeyError(), "the tick of t", VerdictReached),
        (Watcher, "observe", KeyError(), "the sink 'watchers'", ProbeFinished),
    ],
)
def test_a_part_that_fails_comes_back(monkeypatch, caplog, targets, owner, method, error, part, sign_of_life):
    watching, seen = Supervisor(targets()), Counter()
    watching.stream.subscribe("count", lambda observation: seen.update([type(observation)]))
    working = getattr(owner, method)
    monkeypatch.setattr(owner, method, raising(error))

    async def script():
        await until(lambda: watching.problem() == f"{part} keeps failing; see the log")
        monkeypatch.setattr(owner, method, working)
        seen.clear()
        await until(lambda: seen[sign_of_life] and watching.problem() is None)

    supervise(watching, script)
    assert caplog.text.count("has failed, and will be tried again") == 1


def test_a_detector_that_fails_leaves_no_old_verdict_on_show(monkeypatch, targets):
    watching = Supervisor(targets())

    async def script():
        await until(lambda: watching.statuses()[0].verdict)
        with monkeypatch.context() as broken:
            broken.setattr(Detector, "verdict", raising(TypeError()))
            await until(lambda: watching.statuses()[0].verdict is None)
        await until(lambda: watching.statuses()[0].verdict)

    supervise(watching, script)


def test_one_failure_is_no_ill_health_and_pauses_double_up_to_a_bound():
    known = Failures()
    pauses = [known.report("part", KeyError())]
    assert known.problem() is None
    pauses += [known.report("part", KeyError()) for _ in range(10)]
    assert pauses == pytest.approx([0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30, 30])


def test_a_tap_that_fails_takes_its_port_again(monkeypatch, targets):
    watching, working = Supervisor(targets(tap="127.0.0.1:0"), drain_for=0), ChildProcess._run_once
    monkeypatch.setattr(ChildProcess, "_run_once", raising(BlockingIOError("cannot fork")))

    async def script():
        await until(lambda: watching.problem() == "the source 'tap' of t keeps failing; see the log")
        monkeypatch.setattr(ChildProcess, "_run_once", working)
        await until(lambda: watching.problem() is None)
        assert "model_id" in await asyncio.to_thread(get, f"http://{watching.statuses()[0].tap.address}/info")

    supervise(watching, script)


def test_no_fault_in_a_reload_ends_the_watching(monkeypatch, caplog, targets):
    watching, seen = Supervisor(targets()), Counter()
    watching.stream.subscribe("count", lambda observation: seen.update([type(observation)]))

    async def script():
        await watching.reload(raising(RuntimeError("no home")))
        assert watching.config_ok is False
        for method in ("take_over_from", "close"):
            monkeypatch.setattr(Watcher, method, raising(KeyError()))
        watching.on_change = raising(KeyError())
        await watching.reload(lambda: targets(interval="60ms"))
        seen.clear()
        await until(lambda: seen[ProbeFinished])
        assert watching.config_ok
        assert watching.statuses()[0].probes[0].interval == 0.06

    supervise(watching, script)
    assert re.search(r"reload refused.*RuntimeError\('no home'\)", caplog.text)


def test_ticks_let_the_loop_run_between_watchers(monkeypatch, targets):
    monkeypatch.setattr(pacing, "_SLICE_SECONDS", -1)
    events = []

    def tick(watcher, emit):
        events.append("tick")
        asyncio.get_running_loop().call_soon(events.append, "other work")

    monkeypatch.setattr(Watcher, "tick", tick)
    watching = Supervisor([each for name in "abc" for each in targets(name=name)])
    supervise(watching, lambda: until(lambda: len(events) >= 8))
    assert events[:8] == ["tick", "other work"] * 4


def test_a_part_that_is_stopped_frees_its_memory_at_once(no_cycle_collector):
    async def start_and_stop(part):
        task = asyncio.create_task(Failures().keep_running("a part", part.wait))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return weakref.ref(part)

    held = asyncio.run(start_and_stop(asyncio.Event()))
    assert held() is None
