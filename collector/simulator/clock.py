"""These waits never end early. They use `perf_counter`, because uvloop's clock counts whole milliseconds."""

import asyncio
import math
from time import perf_counter as now

__all__ = ["now", "pause", "timer_delay"]


def timer_delay(seconds: float) -> float:
    """Round a delay up to a millisecond. uvloop rounds a shorter one to zero, and a wait for it would spin."""
    return math.ceil(seconds * 1000) / 1000


async def pause(seconds: float) -> None:
    """Sleep for at least this long."""
    deadline = now() + seconds
    while (remaining := deadline - now()) > 0:
        await asyncio.sleep(timer_delay(remaining))
