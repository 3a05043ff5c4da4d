"""Let first tokens jump the queue when the event loop is busy.

The loop reads its sockets in turn, and with many streams a turn can take as long as a first token does. So between
other reads we look at just the sockets that still wait for one. Later tokens can bear the delay: it is divided among
them all. It reads the descriptor itself, which rules out TLS.
"""

import math
import select
from time import perf_counter
from typing import Protocol

_EVERY = 0.001
_COST_SHARE = 0.02  # of our time, for looking at very many sockets


class Waiting(Protocol):
    def read_now(self) -> bool:
        """Take what has arrived. Returns whether the first token is still to come."""


class FirstTokenPoller:
    """Whoever holds the loop calls `look` once the time is past `due`."""

    def __init__(self) -> None:
        self.due = math.inf
        self._poll = select.poll()
        self._waiting: dict[int, Waiting] = {}

    def add(self, descriptor: int, waiting: Waiting) -> None:
        self._waiting[descriptor] = waiting
        self._poll.register(descriptor, select.POLLIN)
        self.due = min(self.due, perf_counter() + _EVERY)

    def discard(self, descriptor: int, waiting: Waiting) -> None:
        if self._waiting.get(descriptor) is waiting:  # a closed socket's number may be another's by now
            del self._waiting[descriptor]
            self._poll.unregister(descriptor)

    def look(self) -> None:
        self.due, start = math.inf, perf_counter()
        ready = self._poll.poll(0)
        pause = max(_EVERY, (perf_counter() - start) / _COST_SHARE)
        for descriptor, _ in ready:
            if not (waiting := self._waiting[descriptor]).read_now():
                self.discard(descriptor, waiting)
        if self._waiting:
            self.due = perf_counter() + pause
