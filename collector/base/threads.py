"""Blocking work, on a bounded number of threads.

Each kind of work has its own `Threads`, so that a hung disk cannot keep a name from being looked up. They are daemon
threads, because the standard library's pool would hold up exit for as long as one of them hangs.
"""

import asyncio
import errno
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from collector.base.errors import TokenpulseError

T = TypeVar("T")


class NoThread(TokenpulseError, OSError):
    """The system refused us a thread. The next attempt asks for one again."""

    def __str__(self) -> str:
        return "tokenpulse cannot start a thread; raise its limit on processes or on memory"


class Threads:
    """Jobs with the same key run one after the other, so whatever the key names can hang only one thread.

    Threads start when they are needed, and then stay. A job that is cancelled while it waits is dropped at once.
    """

    def __init__(self, name: str, most: int) -> None:
        self._name = name
        self._most = most
        self._started = 0
        self._changed = threading.Condition()
        # A key is in this for as long as it has a job that runs or waits. Only the waiting jobs are listed.
        self._jobs: dict[Hashable, dict[Future[Any], Callable[[], Any]]] = {}
        self._next_keys: dict[Hashable, None] = {}  # These wait for a thread, in this order.

    @property
    def are_all_busy(self) -> bool:
        return len(self._jobs) >= self._most

    async def run(self, function: Callable[..., T], *arguments: Any, key: Hashable = None) -> T:
        return await asyncio.wrap_future(self.submit(function, *arguments, key=key))

    def wait_for(self, function: Callable[..., T], *arguments: Any, key: Hashable, timeout: float) -> T:
        """This is `run` for a caller that has no event loop."""
        future = self.submit(function, *arguments, key=key)
        try:
            return future.result(timeout)
        finally:
            future.cancel()

    def submit(self, function: Callable[..., T], *arguments: Any, key: Hashable = None) -> Future[T]:
        future: Future[T] = Future()
        key = object() if key is None else key
        with self._changed:
            if key not in self._jobs:
                if self._started <= len(self._jobs) and self._started < self._most:
                    self._start_thread()
                self._jobs[key] = {}
                self._next_keys[key] = None
                self._changed.notify()
            self._jobs[key][future] = partial(function, *arguments)
        future.add_done_callback(partial(self._drop_if_waiting, key))
        return future

    def _start_thread(self) -> None:
        try:
            threading.Thread(target=self._work, name=self._name, daemon=True).start()
        except RuntimeError as error:
            raise NoThread(errno.EAGAIN, str(error)) from None
        self._started += 1

    def _drop_if_waiting(self, key: Hashable, future: Future[Any]) -> None:
        with self._changed:
            jobs = self._jobs.get(key, {})
            jobs.pop(future, None)
            if not jobs and key in self._next_keys:
                del self._jobs[key], self._next_keys[key]

    def _work(self) -> None:
        while True:
            self._run_next_job()  # An idle thread holds on to nothing of its last job.

    def _run_next_job(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._next_keys)
            key = next(iter(self._next_keys))
            del self._next_keys[key]
            future = next(iter(self._jobs[key]))
            job = self._jobs[key].pop(future)
        is_wanted = future.set_running_or_notify_cancel()
        result, error = _attempt(job) if is_wanted else (None, None)
        with self._changed:
            if self._jobs[key]:
                self._next_keys[key] = None
            else:
                del self._jobs[key]
        # The thread counts as free by now, so the caller's next job needs no other.
        if error is not None:
            future.set_exception(error)
        elif is_wanted:
            future.set_result(result)
        del future, error  # The error's traceback leads here, and that cycle would keep a whole download in memory.


def _attempt(job: Callable[[], T]) -> tuple[T | None, BaseException | None]:
    try:
        return job(), None
    except BaseException as error:
        return None, error
