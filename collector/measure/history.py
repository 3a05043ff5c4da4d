"""Follow a server's scrapes over time, and say what may be shown of it now.

Counters are shown exactly as the server gave them, unless several processes answer.
A scrape on which they fall, vanish or come back waits for the next one, so that nobody subtracts across it.
That loses nothing, because the next scrape has the same counts.
"""

import threading
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal

from msgspec import structs

from collector.data.snapshot import Scrape, ServerView, Snapshot
from collector.measure.processes import Processes, Reading, fallen, is_another_process, reading_of

Doubt = Literal["damaged", "restart", "several"]

_LONGEST_GAP = 60.0  # Of the requests that ran during a longer gap between scrapes, we know nothing.


def _carries_on(before: Reading, now: Reading) -> bool:
    has_all = all(name in now.totals for name, value in before.totals.items() if value)
    return has_all and not fallen(before, now) and not is_another_process(before, now)


class History:
    """One thread adds scrapes, and any thread may take a view."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._lock = threading.Lock()
        self._processes = Processes()
        self._last: Scrape | None = None
        self._last_good: Scrape | None = None
        self._shown: Reading | None = None  # This is the last scrape whose counters were shown.
        self._held: Reading | None = None  # This is the last scrape, if it waits for the next.
        self._missing: dict[str, float] = {}  # The process has had these totals, and its latest scrapes lack them.
        self._running_seconds = 0.0
        self.restarts = 0
        self.doubt: Doubt | None = None  # This says why the last scrape's counters are withheld.

    @property
    def several_processes(self) -> bool:
        return self._processes.several

    def add(self, scrape: Scrape) -> None:
        with self._lock:
            was_down = self._last is not None and self._last.snapshot is None
            self._last = scrape
            if scrape.snapshot is None:
                self._processes.note_failed_scrape()
                return
            now = reading_of(scrape.at, scrape.snapshot)
            self._processes.add(now)
            if self.several_processes:
                self.doubt, self._shown, self._held, self._missing = "several", None, None, {}
            else:
                self._add_running_time(scrape)
                self._follow(now, was_down)
            self._last_good = scrape

    def _follow(self, now: Reading, was_down: bool) -> None:
        shown, held, self._held, self.doubt = self._shown, self._held, None, None
        if shown is None:
            self._shown = now
            return
        known = shown._replace(totals=self._missing | shown.totals)
        # Some servers start with no series, and create each when they first count in it.
        is_fresh = bool(fallen(known, now)) or (any(known.totals.values()) and not now.totals)
        has_restarted = is_another_process(known, now) or (was_down and is_fresh)
        is_as_before = _carries_on(shown, now) and self._missing.keys().isdisjoint(now.totals)
        is_confirmed = held is not None and _carries_on(held, now)
        if not (is_as_before or is_confirmed or (was_down and has_restarted)):
            self._held, self.doubt = now, "restart" if has_restarted else "damaged"
            return
        self.restarts += has_restarted
        lacking = {name: value for name, value in known.totals.items() if value and name not in now.totals}
        self._shown, self._missing = now, {} if has_restarted else lacking

    def _add_running_time(self, scrape: Scrape) -> None:
        before = self._last_good
        if before and (gap := scrape.at - before.at) <= max(_LONGEST_GAP, 3 * self._interval):
            snapshots = [each.snapshot for each in (before, scrape) if each.snapshot]
            self._running_seconds += gap * sum(each.gauges.get("requests_running", 0.0) for each in snapshots) / 2

    def view(self, now: float) -> ServerView:
        with self._lock:
            age = now - self._last_good.at if self._last_good else None
            # After three intervals the series are dropped, because frozen ones would look current.
            is_fresh = age is not None and age <= 3 * max(self._interval, 1.0)
            snapshot = self._last.snapshot if self._last and is_fresh and not self.several_processes else None
            running_seconds = None
            if snapshot and self.doubt:
                snapshot = structs.replace(snapshot, counters={}, requests={}, histograms={}, engines={})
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
        if now.fell_since(before) or "output_tokens" not in now.counters or "output_tokens" not in before.counters:
            start = None
            continue
        added = now.counters["output_tokens"] - before.counters["output_tokens"]
        is_up_to_date = added or now.live or now.gauges.get("requests_running") == 0
        if later > start and is_up_to_date:
            yield start, later, added / (later - start)
            start = None
