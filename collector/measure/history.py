"""Follow a server's scrapes over time, and decide which of its figures can be trusted now."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import structs

from collector.data.snapshot import Scrape, ServerView, Snapshot

# Counters that fall mean a restart, or a load balancer that sent us to another replica. Only later scrapes tell which.
_CONFIRM_RESTART = 2  # rising scrapes after a fall, before counters are shown again
_SUSPICION = 12  # a second fall within this many scrapes is not a restart
_ALL_CLEAR = 36  # rising scrapes that end a verdict of several processes
_LONGEST_GAP = 60.0  # of running requests during a longer gap between scrapes, we know nothing


class History:
    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._last: Scrape | None = None
        self._good: tuple[float, Snapshot] | None = None
        self._before_fall: Snapshot | None = None
        self._since_fall = _ALL_CLEAR
        self._withhold = 0
        self._running_seconds = 0.0
        self.restarts = 0
        self.several_processes = False

    def add(self, scrape: Scrape) -> None:
        was_down = self._last is not None and self._last.snapshot is None
        self._last = scrape
        if scrape.snapshot is None:
            return
        if self._good is not None:
            self._integrate(scrape.at - self._good[0], self._good[1], scrape.snapshot)
            self._judge(self._good[1], scrape.snapshot, was_down)
        self._good = (scrape.at, scrape.snapshot)

    def _integrate(self, gap: float, before: Snapshot, now: Snapshot) -> None:
        running = [snapshot.gauges.get("requests_running", 0.0) for snapshot in (before, now)]
        if gap <= max(_LONGEST_GAP, 3 * self._interval) and not now.fell_since(before):
            self._running_seconds += gap * sum(running) / 2

    def _judge(self, before: Snapshot, now: Snapshot, was_down: bool) -> None:
        if not now.fell_since(before):
            self._since_fall += 1
            self.several_processes = self.several_processes and self._since_fall < _ALL_CLEAR
            if self._withhold and self._before_fall and not now.fell_since(self._before_fall):
                self._withhold, self._before_fall = _SUSPICION, None  # already back where it was: another replica?
            elif self._withhold:
                self._withhold -= 1
                self.restarts += not self._withhold
        elif self.several_processes or (self._since_fall < _SUSPICION and not was_down):
            self.several_processes, self._since_fall, self._withhold = True, 0, 0
        elif was_down:
            self.restarts += 1
        else:
            self._since_fall, self._withhold, self._before_fall = 0, _CONFIRM_RESTART, before

    def view(self, now: float) -> ServerView:
        last, good = self._last, self._good
        age = None if good is None else now - good[0]
        snapshot = last.snapshot if last and not self.several_processes else None
        if age is None or age > 3 * max(self._interval, 1.0):
            snapshot = None
        if snapshot and self._withhold:
            snapshot = structs.replace(snapshot, counters={}, requests={}, histograms={})
        counting = snapshot and "requests_running" in snapshot.gauges and not self._withhold
        running_seconds = self._running_seconds if counting else None
        return ServerView(last, age, snapshot, running_seconds, self.restarts, self.several_processes)


def token_rates(scrapes: Iterable[tuple[float, Snapshot]]) -> Iterator[tuple[float, float, float]]:
    """Spans of (start, end, output tokens a second).

    A counter that moves only when a request finishes says nothing while requests run, so a span lasts until it moves.
    """
    start: float | None = None
    for (earlier, before), (later, now) in pairwise(scrapes):
        start = earlier if start is None else start
        if now.fell_since(before) or "output_tokens" not in now.counters:
            start = None
            continue
        added = now.counters["output_tokens"] - before.counters.get("output_tokens", 0)
        if later > start and (added or now.live or now.gauges.get("requests_running") == 0):
            yield start, later, added / (later - start)
            start = None
