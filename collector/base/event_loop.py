"""The event loop that takes timestamps."""

import asyncio
import contextlib
import gc
import resource
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

from collector.base.lookups import Lookups

T = TypeVar("T")


class _Loop(uvloop.Loop):
    def __init__(self) -> None:
        super().__init__()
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
