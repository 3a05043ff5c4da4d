"""Measure the lag of our own event loop. While the loop is busy or stopped, every timestamp that it takes is late."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import NamedTuple

_TIMER_GRAIN = 0.001  # The loop's timers are this coarse even when it is idle.
_MEMORY_SECONDS = 3600.0


class _Stall(NamedTuple):
    end: float
    seconds: float


class LagMonitor:
    """A timer ticks, and any lateness of a tick is a stall.

    Waking up is much of a sidecar's cost. So with a `resting_tick`, the finer tick is used only inside `closely`.
    """

    def __init__(self, tick: float, resting_tick: float | None = None) -> None:
        self._tick = tick
        self._resting_tick = resting_tick or tick
        self._close_watchers = 0
        self._loop = asyncio.get_running_loop()
        self._lateness = 0.0
        self._stalls: deque[_Stall] = deque()  # Each is longer than all later ones.
        self._schedule()

    def close(self) -> None:
        self._timer.cancel()

    @contextmanager
    def closely(self) -> Iterator[None]:
        self._close_watchers += 1
        if self._close_watchers == 1:
            self._timer.cancel()
            self._on_tick()
        try:
            yield
        finally:
            self._close_watchers -= 1

    def _schedule(self) -> None:
        tick = self._tick if self._close_watchers else self._resting_tick
        self._due = perf_counter() + tick
        self._timer = self._loop.call_later(tick, self._on_tick)

    def _overdue(self, now: float) -> float:
        """Return the length of a stall that the timer has not seen yet, because the loop handled data first."""
        return max(now - self._due - _TIMER_GRAIN, 0.0)

    def _on_tick(self) -> None:
        now = perf_counter()
        if seconds := self._overdue(now):
            self._lateness = self.lateness(now)
            while self._stalls and self._stalls[-1].seconds <= seconds:
                self._stalls.pop()
            self._stalls.append(_Stall(now, seconds))
            while self._stalls[0].end < now - _MEMORY_SECONDS:
                self._stalls.popleft()
        self._schedule()

    def lateness(self, now: float) -> float:
        """Return the lag integrated over time. Its growth per second is the mean lateness of a timestamp."""
        overdue = self._overdue(now)
        return self._lateness + overdue * (self._tick + overdue / 2)

    def longest_stall(self, since: float, now: float) -> float:
        longest = min(self._overdue(now), now - since)
        for end, seconds in reversed(self._stalls):
            if end < since:
                break
            longest = max(longest, min(seconds, end - since))
        return longest
