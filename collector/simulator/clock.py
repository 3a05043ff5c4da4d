"""Waiting that never ends early. uvloop keeps time in whole milliseconds, so its own clock is not used for spans."""

import asyncio
import math
from time import perf_counter as now

__all__ = ["now", "pause", "timer_delay"]


def timer_delay(seconds: float) -> float:
    """Rounded up to a millisecond: uvloop rounds a shorter delay to nothing, and a wait for it would spin."""
    return math.ceil(seconds * 1000) / 1000


async def pause(seconds: float) -> None:
    deadline = now() + seconds
    while (remaining := deadline - now()) > 0:
        await asyncio.sleep(timer_delay(remaining))
