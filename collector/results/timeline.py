"""Put the client's and the server's metrics on one time axis."""

import math
from collections import defaultdict
from functools import cached_property

from msgspec import structs

from collector.data.record import Record
from collector.data.snapshot import Scrape
from collector.measure.history import History, token_rates
from collector.results.store import StoredScrape

Points = list[tuple[float, float]]
_MOST_POINTS = 400


class Timeline:
    """A timeline keeps sums for each second since the run began, and gives them as the points of a chart."""

    def __init__(self) -> None:
        self.tokens: dict[int, float] = defaultdict(float)
        self._in_flight: dict[int, float] = defaultdict(float)
        self._latency: dict[int, float] = defaultdict(float)
        self._finished: dict[int, float] = defaultdict(float)
        self._failed: dict[int, float] = defaultdict(float)
        self._scrapes: list[StoredScrape] = []
        self._tokens_uncounted = False
        self.end = 0.0

    def add(self, record: Record, step_start: float) -> None:
        start = step_start + (record.offset_seconds or 0)
        end = start + record.duration_seconds
        self.end = max(self.end, end)
        _spread(self._in_flight, start, end, record.duration_seconds)
        if record.outcome not in ("ok", "cancelled"):
            self._failed[int(end)] += 1
        if record.outcome != "ok":
            return
        self._latency[int(end)] += record.duration_seconds
        self._finished[int(end)] += 1
        if record.output_tokens is None or record.task:
            self._tokens_uncounted = True
        else:
            _spread(self.tokens, start + (record.ttft_seconds or 0), end, record.output_tokens)

    def add_scrape(self, scrape: StoredScrape) -> None:
        """All scrapes are added before any of the server's points are asked for."""
        self._scrapes.append(scrape)

    def _points(self, sums: dict[int, float], counts: dict[int, float] | None = None) -> Points:
        """Divide the sums over equal spans of time by each span's `counts` or, without those, by its seconds."""
        width = max(math.ceil(self.end / _MOST_POINTS), 1)
        points = []
        for start in range(0, math.ceil(self.end), width):
            span = range(start, start + width)
            stop = min(start + width, self.end)
            total = sum(sums.get(second, 0) for second in span)
            divisor = stop - start if counts is None else sum(counts.get(second, 0) for second in span)
            if divisor:
                points.append(((start + stop) / 2, total / divisor))
        return points

    def client_tokens(self) -> Points:
        return [] if self._tokens_uncounted or not self.tokens else self._points(self.tokens)

    def client_in_flight(self) -> Points:
        return self._points(self._in_flight)

    def client_failures(self) -> Points:
        return self._points(self._failed) if self._failed else []

    def client_latency(self) -> Points:
        return self._points(self._latency, self._finished)

    @cached_property
    def _vetted(self) -> list[StoredScrape] | None:
        """These are the scrapes as a sidecar would trust them. There are none if several processes answered."""
        history = History(interval=0)
        vetted = []
        for scrape in sorted(self._scrapes, key=lambda scrape: scrape.offset_seconds):
            history.add(Scrape(scrape.offset_seconds, 0, scrape.snapshot))
            if history.several_processes:
                return None
            vetted.append(structs.replace(scrape, snapshot=history.view(scrape.offset_seconds).snapshot))
        return vetted

    @property
    def several_processes(self) -> bool:
        return self._vetted is None

    def server_tokens(self) -> Points:
        scrapes = [(each.offset_seconds, each.snapshot) for each in self._vetted or () if each.snapshot]
        spans = [span for span in token_rates(scrapes) if span[1] - span[0] > 0.25]
        width = max(len(spans) // _MOST_POINTS, 1)
        points = []
        for first in range(0, len(spans), width):
            group = spans[first : first + width]
            tokens = sum((end - start) * rate for start, end, rate in group)
            points.append(((group[0][0] + group[-1][1]) / 2, tokens / sum(end - start for start, end, _ in group)))
        return points

    def server_gauge(self, name: str) -> Points:
        during = [each for each in self._vetted or () if each.role == "during"]
        thinned = during[:: max(len(during) // _MOST_POINTS, 1)]
        gauges = [(each.offset_seconds, each.snapshot.gauges) for each in thinned if each.snapshot]
        return [(at, values[name]) for at, values in gauges if name in values]


def _spread(sums: dict[int, float], start: float, end: float, amount: float) -> None:
    """Share an amount out evenly over the time from `start` to `end`."""
    if int(start) >= int(end):
        sums[int(end)] += amount
        return
    for second in range(int(start), int(end) + 1):
        sums[second] += amount * (min(end, second + 1) - max(start, second)) / (end - start)
