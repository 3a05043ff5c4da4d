"""Put the client's and the server's metrics on one time axis."""

import math
from collections import defaultdict
from itertools import pairwise

from collector.data.record import Record
from collector.measure.history import token_rates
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
        self._scrapes: list[StoredScrape] = []
        self._tokens_uncounted = False
        self.end = 0.0

    def add(self, record: Record, step_start: float) -> None:
        start = step_start + (record.offset_seconds or 0)
        end = start + record.duration_seconds
        self.end = max(self.end, end)
        _spread(self._in_flight, start, end, record.duration_seconds)
        if record.outcome != "ok":
            return
        self._latency[int(end)] += record.duration_seconds
        self._finished[int(end)] += 1
        if record.output_tokens is None:
            self._tokens_uncounted = True
        else:
            _spread(self.tokens, start + (record.ttft_seconds or 0), end, record.output_tokens)

    def add_scrape(self, scrape: StoredScrape) -> None:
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

    def client_latency(self) -> Points:
        return self._points(self._latency, self._finished)

    def _thinned(self) -> list[StoredScrape]:
        scrapes = sorted(self._scrapes, key=lambda scrape: scrape.offset_seconds)
        return scrapes[:: max(len(scrapes) // _MOST_POINTS, 1)]

    def server_tokens(self) -> Points:
        """There are no points if the counters ever fell, because a restart or another replica draws false peaks."""
        scrapes = [(s.offset_seconds, s.snapshot) for s in self._thinned() if s.snapshot]
        if any(later.fell_since(earlier) for (_, earlier), (_, later) in pairwise(scrapes)):
            return []
        return [((start + end) / 2, rate) for start, end, rate in token_rates(scrapes) if end - start > 0.25]

    def server_gauge(self, name: str) -> Points:
        during = [(s.offset_seconds, s.snapshot.gauges) for s in self._thinned() if s.snapshot and s.role == "during"]
        return [(at, gauges[name]) for at, gauges in during if name in gauges]


def _spread(sums: dict[int, float], start: float, end: float, amount: float) -> None:
    """Share an amount out evenly over the time from `start` to `end`."""
    if int(start) >= int(end):
        sums[int(end)] += amount
        return
    for second in range(int(start), int(end) + 1):
        sums[second] += amount * (min(end, second + 1) - max(start, second)) / (end - start)
