"""Watch our own event loop. While it is busy or stopped, every timestamp that it takes is late."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

_TIMER_GRAIN = 0.001  # the loop's timers are this coarse even when it is idle
_MEMORY = 3600.0


class LagMonitor:
    """With a `resting` tick, the finer one is used only inside `closely`: waking up is much of a sidecar's cost."""

    def __init__(self, tick: float, resting: float | None = None) -> None:
        self._tick, self._resting, self._users = tick, resting or tick, 0
        self._loop = asyncio.get_running_loop()
        self._delay = 0.0
        self._stalls: deque[tuple[float, float]] = deque()  # end and length; each is longer than all later ones
        self._schedule()

    def close(self) -> None:
        self._timer.cancel()

    @contextmanager
    def closely(self) -> Iterator[None]:
        self._users += 1
        if self._users == 1:
            self._timer.cancel()
            self._on_tick()
        try:
            yield
        finally:
            self._users -= 1

    def _schedule(self) -> None:
        tick = self._tick if self._users else self._resting
        self._due = perf_counter() + tick
        self._timer = self._loop.call_later(tick, self._on_tick)

    def _pending(self, now: float) -> float:
        """A stall that the timer has not seen yet, because data was handled first when the loop woke."""
        return max(now - self._due - _TIMER_GRAIN, 0.0)

    def _on_tick(self) -> None:
        now = perf_counter()
        if lag := self._pending(now):
            self._delay = self.delay(now)
            while self._stalls and self._stalls[-1][1] <= lag:
                self._stalls.pop()
            self._stalls.append((now, lag))
            while self._stalls[0][0] < now - _MEMORY:
                self._stalls.popleft()
        self._schedule()

    def delay(self, now: float) -> float:
        """Lateness integrated over time. Its growth per second is the mean lateness of a timestamp."""
        lag = self._pending(now)
        return self._delay + lag * (self._tick + lag / 2)

    def longest_stall(self, since: float, now: float) -> float:
        longest = 0.0
        for end, lag in reversed(self._stalls):
            if end < since:
                break
            longest = max(longest, min(lag, end - since))
        return max(longest, min(self._pending(now), now - since))
