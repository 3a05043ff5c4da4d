"""Run the sidecar's loop until it is told to stop."""

import asyncio
import signal
from collections.abc import Awaitable


async def until_stopped(*work: Awaitable[None]) -> None:
    """Return when any of `work` ends, or on SIGTERM or SIGINT. The rest is cancelled and waited for."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    tasks = [*map(asyncio.ensure_future, work), asyncio.ensure_future(stop.wait())]
    done, rest = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in rest:
        task.cancel()
    await asyncio.gather(*rest, return_exceptions=True)
    for task in done:
        task.result()
