"""Let first tokens jump the queue when the event loop is busy.

The loop reads its sockets in turn, and with many streams a turn can take as long as a first token does.
So between other reads we poll the sockets that still wait for one. In TPOT, the delay is divided among all tokens.
The poller reads the descriptor directly, which rules out TLS.
"""

import math
import select
from time import perf_counter
from typing import Protocol

_SHORTEST_PAUSE = 0.001
_COST_SHARE = 0.02  # With very many sockets, polling may take this share of our time.


class Waiting(Protocol):
    def read_now(self) -> bool:
        """Take what has arrived, and tell whether the first token is still to come."""


class FirstTokenPoller:
    """Whichever code holds the event loop calls `poll` once the time is past `due`."""

    def __init__(self) -> None:
        self.due = math.inf
        self._poll = select.poll()
        self._waiting: dict[int, Waiting] = {}

    def add(self, descriptor: int, waiting: Waiting) -> None:
        self._waiting[descriptor] = waiting
        self._poll.register(descriptor, select.POLLIN)
        self.due = min(self.due, perf_counter() + _SHORTEST_PAUSE)

    def discard(self, descriptor: int, waiting: Waiting) -> None:
        if self._waiting.get(descriptor) is waiting:  # A closed socket's number may be another's by now.
            del self._waiting[descriptor]
            self._poll.unregister(descriptor)

    def poll(self) -> None:
        self.due = math.inf  # The reads below must not start another poll.
        start = perf_counter()
        ready = self._poll.poll(0)
        pause = max(_SHORTEST_PAUSE, (perf_counter() - start) / _COST_SHARE)
        for descriptor, _ in ready:
            waiting = self._waiting[descriptor]
            if not waiting.read_now():
                self.discard(descriptor, waiting)
        if self._waiting:
            self.due = perf_counter() + pause
