"""Blocking work takes a bounded number of threads, and one hang does not stop the rest."""

import asyncio
import socket
import threading
import weakref

import pytest

from collector.base import lookups
from collector.base.event_loop import run_loop
from collector.base.threads import NoThread, Threads


@pytest.fixture
def hang():
    """A function that blocks until the test is over."""
    over = threading.Event()
    yield over.wait
    over.set()


def test_many_jobs_share_the_threads_and_all_finish():
    threads, everyone = Threads("test", 3), threading.Barrier(3, timeout=30)

    def job():
        everyone.wait()
        return threading.current_thread()

    used = {future.result(30) for future in [threads.submit(job) for _ in range(300)]}
    assert [thread.daemon for thread in used] == [True] * 3


def test_what_hangs_takes_one_thread_however_often_it_is_tried(hang):
    threads = Threads("test", 2)
    hung = [threads.submit(hang, key="disk") for _ in range(50)]
    assert threads.submit(int, "7").result(30) == 7
    assert sum(future.running() for future in hung) == 1


def test_a_job_that_is_given_up_frees_its_memory_though_no_thread_is_free(hang):
    threads, argument = Threads("test", 1), threading.Event()
    threads.submit(hang)
    held = weakref.ref(argument)
    threads.submit(print, argument).cancel()
    del argument
    assert held() is None


def test_an_error_reaches_the_caller_and_the_thread_goes_on():
    threads = Threads("test", 1)
    with pytest.raises(ValueError, match="seven"):
        threads.submit(int, "seven").result(30)
    assert threads.submit(int, "7").result(30) == 7


def test_a_failed_job_frees_its_memory_at_once(no_cycle_collector):
    def fail(metrics):
        raise ValueError("a bad page")

    threads, metrics = Threads("test", 1), threading.Event()
    held = weakref.ref(metrics)
    assert isinstance(threads.submit(fail, metrics).exception(30), ValueError)
    del metrics
    threads.submit(int).result(30)
    assert held() is None


def test_a_refused_thread_fails_one_attempt(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    threads = Threads("test", 1)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(NoThread, match="cannot start a thread"):
            threads.submit(int, "7", key="a")
    assert threads.submit(int, "7", key="a").result(30) == 7


@pytest.mark.parametrize(
    ("hung_names", "expected"), [(["hung"] * 50, 2), ([f"hung-{n}" for n in range(50)], 1)], ids=["one name", "many"]
)
def test_lookups_that_hang_do_not_starve_a_good_name(monkeypatch, hang, hung_names, expected):
    """The good name gets a new answer if a thread is free, and otherwise its last one."""
    answers = iter([1, 2])
    monkeypatch.setattr(lookups, "_THREADS", Threads("test", 2))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_: next(answers) if host == "good" else hang())

    async def look_up_before_and_meanwhile():
        look_up = asyncio.get_running_loop().getaddrinfo
        await look_up("good", 80)
        hung = [asyncio.create_task(look_up(name, 80)) for name in hung_names]
        await asyncio.sleep(0)
        answer = await asyncio.wait_for(look_up("good", 80), 30)
        assert not any(task.done() for task in hung)
        return answer

    assert run_loop(look_up_before_and_meanwhile()) == expected
