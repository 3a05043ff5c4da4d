"""Keep viewers from using up the interpreter, which the threads that take timestamps and scrape also need."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_MOST_WAITING = 24
_SHARE_OF_A_CORE = 0.1
_LEAST_WORK_SECONDS = 0.001  # This stands for reading the request and sending the reply.


class TooManyViewers(Exception):
    pass


class Turns:
    """After a quiet spell, `burst` seconds of work are done without a rest."""

    def __init__(self, burst: float = 0.0) -> None:
        self._places = threading.BoundedSemaphore(_MOST_WAITING)
        self._turn = threading.Lock()
        self._credit_seconds = burst / _SHARE_OF_A_CORE
        self._rested_at = 0.0

    @contextmanager
    def take(self) -> Iterator[None]:
        """Wait for a turn. This raises TooManyViewers at once if too many are waiting."""
        if not self._places.acquire(blocking=False):
            raise TooManyViewers
        try:
            with self._turn:
                time.sleep(max(self._rested_at - self._credit_seconds - time.monotonic(), 0))
                began, start = time.monotonic(), time.thread_time()
                try:
                    yield
                finally:
                    work = time.thread_time() - start + _LEAST_WORK_SECONDS
                    self._rested_at = max(self._rested_at, began) + work / _SHARE_OF_A_CORE
        finally:
            self._places.release()
