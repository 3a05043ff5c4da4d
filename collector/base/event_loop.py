"""The event loop that takes timestamps."""

import asyncio
import contextlib
import gc
import resource
import ssl
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

from collector.base.lookups import Lookups

T = TypeVar("T")


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Leave out what uvloop says of a connection that we gave up during its handshake, on a timeout or a reload.

    Either the handshake then fails with nobody waiting for it, or it succeeds and writes to the closed socket.
    """
    error, future = context.get("exception"), context.get("future")
    is_waiter = future is not None and not isinstance(future, asyncio.Task)
    failed_unheard = is_waiter and isinstance(error, ssl.SSLError | ConnectionError)
    wrote_too_late = isinstance(error, RuntimeError) and "transport" in context and "handler is closed" in str(error)
    if not (failed_unheard or wrote_too_late):
        loop.default_exception_handler(context)


class _Loop(uvloop.Loop):
    def __init__(self) -> None:
        super().__init__()
        self.set_exception_handler(_report)
        self._lookups = Lookups()

    async def getaddrinfo(
        self, host: Any, port: Any, *, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> Any:
        return await self._lookups.look_up((host, port, family, type, proto, flags))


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
    # With 500 targets, a full collection stops the loop for over 100 ms. By default one would come every 15 s.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    return _Loop()


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(main)
