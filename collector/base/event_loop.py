"""The event loop that takes timestamps, and blocking work beside it."""

import asyncio
import concurrent.futures
import contextlib
import resource
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")


def raise_descriptor_limit() -> int:
    """Take all the file descriptors that we are allowed, and return the new limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = 1 << 20 if hard == resource.RLIM_INFINITY else hard
    for wanted in (most, 10240):  # macOS refuses the first.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            break
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def new_loop() -> asyncio.AbstractEventLoop:
    # Another thread may hold the interpreter this long while a timestamp waits to be taken. The default is 5 ms.
    sys.setswitchinterval(0.0002)
    return uvloop.new_event_loop()


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(main)


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Run a blocking function on a thread of its own.

    Unlike a pool's threads, this one cannot be used up by another target's hang, and does not hold up exit.
    """
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)
