"""Client and server on one time axis."""

import math
from collections import defaultdict
from itertools import pairwise

from collector.data.record import Record
from collector.measure.history import token_rates
from collector.results.store import StoredScrape

Points = list[tuple[float, float]]
_MOST_POINTS = 400


class Timeline:
    """Sums for each second since the run began."""

    def __init__(self) -> None:
        self.tokens: dict[int, float] = defaultdict(float)
        self._in_flight: dict[int, float] = defaultdict(float)
        self._latency: dict[int, float] = defaultdict(float)
        self._finished: dict[int, float] = defaultdict(float)
        self._scrapes: list[StoredScrape] = []
        self._uncounted = False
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
            self._uncounted = True
        else:
            _spread(self.tokens, start + (record.ttft_seconds or 0), end, record.output_tokens)

    def add_scrape(self, scrape: StoredScrape) -> None:
        self._scrapes.append(scrape)

    def _points(self, sums: dict[int, float], counts: dict[int, float] | None = None) -> Points:
        """Means over equal spans: for each second, or for each of `counts`."""
        width, points = max(math.ceil(self.end / _MOST_POINTS), 1), []
        for start in range(0, math.ceil(self.end), width):
            span, stop = range(start, start + width), min(start + width, self.end)
            if divisor := sum(counts.get(second, 0) for second in span) if counts is not None else stop - start:
                points.append(((start + stop) / 2, sum(sums.get(second, 0) for second in span) / divisor))
        return points

    def client_tokens(self) -> Points:
        return [] if self._uncounted or not self.tokens else self._points(self.tokens)

    def client_in_flight(self) -> Points:
        return self._points(self._in_flight)

    def client_latency(self) -> Points:
        return self._points(self._latency, self._finished)

    def _thinned(self) -> list[StoredScrape]:
        scrapes = sorted(self._scrapes, key=lambda scrape: scrape.offset_seconds)
        return scrapes[:: max(len(scrapes) // _MOST_POINTS, 1)]

    def server_tokens(self) -> Points:
        """Nothing if the counters ever fell: a restart or a second replica would draw false peaks."""
        scrapes = [(s.offset_seconds, s.snapshot) for s in self._thinned() if s.snapshot]
        if any(later.fell_since(earlier) for (_, earlier), (_, later) in pairwise(scrapes)):
            return []
        return [((start + end) / 2, rate) for start, end, rate in token_rates(scrapes) if end - start > 0.25]

    def server_gauge(self, name: str) -> Points:
        during = [(s.offset_seconds, s.snapshot.gauges) for s in self._thinned() if s.snapshot and s.role == "during"]
        return [(at, gauges[name]) for at, gauges in during if name in gauges]


def _spread(sums: dict[int, float], start: float, end: float, amount: float) -> None:
    if int(start) >= int(end):
        sums[int(end)] += amount
        return
    for second in range(int(start), int(end) + 1):
        sums[second] += amount * (min(end, second + 1) - max(start, second)) / (end - start)
