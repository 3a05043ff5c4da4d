"""Follow a server's scrapes over time, and decide which of its metrics can be trusted now.

Counters that fall mean a restart, or a load balancer that sent us to another replica. Only later scrapes tell which,
so counters are withheld meanwhile.
"""

import threading
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import structs

from collector.data.snapshot import Scrape, ServerView, Snapshot

_CONFIRM_RESTART = 2  # After a fall, this many rising scrapes confirm a restart.
_SUSPICION = 12  # A second fall within this many scrapes is not a restart.
_ALL_CLEAR = 36  # This many rising scrapes end a verdict of several processes.
_LONGEST_GAP = 60.0  # Of the requests that ran during a longer gap between scrapes, we know nothing.


class History:
    """One thread adds scrapes, and any thread may take a view."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._lock = threading.Lock()
        self._last: Scrape | None = None
        self._last_good: Scrape | None = None
        self._before_fall: Snapshot | None = None
        self._scrapes_since_fall = _ALL_CLEAR
        self._scrapes_to_withhold = 0
        self._running_seconds = 0.0
        self.restarts = 0
        self.several_processes = False

    def add(self, scrape: Scrape) -> None:
        with self._lock:
            was_down = self._last is not None and self._last.snapshot is None
            self._last = scrape
            if scrape.snapshot is None:
                return
            previous, self._last_good = self._last_good, scrape
            if previous is None or previous.snapshot is None:
                return
            if scrape.snapshot.fell_since(previous.snapshot):
                self._judge_fall(previous.snapshot, was_down)
            else:
                self._add_running_time(scrape.at - previous.at, previous.snapshot, scrape.snapshot)
                self._judge_rise(scrape.snapshot)

    def _add_running_time(self, gap: float, before: Snapshot, now: Snapshot) -> None:
        if gap <= max(_LONGEST_GAP, 3 * self._interval):
            mean_running = (before.gauges.get("requests_running", 0.0) + now.gauges.get("requests_running", 0.0)) / 2
            self._running_seconds += gap * mean_running

    def _judge_fall(self, before: Snapshot, was_down: bool) -> None:
        fell_again = self._scrapes_since_fall < _SUSPICION and not was_down
        if self.several_processes or fell_again:
            self.several_processes = True
            self._scrapes_since_fall = 0
            self._scrapes_to_withhold = 0
        elif was_down:
            self.restarts += 1
        else:
            self._scrapes_since_fall = 0
            self._scrapes_to_withhold = _CONFIRM_RESTART
            self._before_fall = before

    def _judge_rise(self, now: Snapshot) -> None:
        self._scrapes_since_fall += 1
        if self._scrapes_since_fall >= _ALL_CLEAR:
            self.several_processes = False
        if not self._scrapes_to_withhold:
            return
        if self._before_fall and not now.fell_since(self._before_fall):
            # The counters are already back where they were, which suggests another replica and not a restart.
            self._scrapes_to_withhold = _SUSPICION
            self._before_fall = None
            return
        self._scrapes_to_withhold -= 1
        if self._scrapes_to_withhold == 0:
            self.restarts += 1

    def view(self, now: float) -> ServerView:
        with self._lock:
            age = None if self._last_good is None else now - self._last_good.at
            is_fresh = age is not None and age <= 3 * max(self._interval, 1.0)
            snapshot = self._last.snapshot if self._last and is_fresh and not self.several_processes else None
            running_seconds = None
            if snapshot and self._scrapes_to_withhold:
                snapshot = structs.replace(snapshot, counters={}, requests={}, histograms={})
            elif snapshot and "requests_running" in snapshot.gauges:
                running_seconds = self._running_seconds
            return ServerView(self._last, age, snapshot, running_seconds, self.restarts, self.several_processes)


def token_rates(scrapes: Iterable[tuple[float, Snapshot]]) -> Iterator[tuple[float, float, float]]:
    """Yield spans of time, each as its start, its end and the output tokens a second.

    A counter that moves only when a request finishes says nothing while requests run, so a span lasts until it moves.
    """
    start: float | None = None
    for (earlier, before), (later, now) in pairwise(scrapes):
        start = earlier if start is None else start
        if now.fell_since(before) or "output_tokens" not in now.counters:
            start = None
            continue
        added = now.counters["output_tokens"] - before.counters.get("output_tokens", 0)
        is_up_to_date = added or now.live or now.gauges.get("requests_running") == 0
        if later > start and is_up_to_date:
            yield start, later, added / (later - start)
            start = None
