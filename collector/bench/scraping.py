"""Scrapes during a load test: one before and one after each step, and a steady series in between."""

import threading
import time
from collections import deque

import msgspec

from collector.data.snapshot import ServerView
from collector.measure import scraper
from collector.measure.history import History
from collector.net.fetch import Fetcher
from collector.net.upstream import Upstream
from collector.results.store import StoredScrape
from collector.servers.profile import Server

_BRACKET_TIMEOUT = 3.0


class Scraping:
    def __init__(self, upstream: Upstream, server: Server, run_start: float) -> None:
        self._server, self._run_start = server, run_start
        self._address = scraper.metrics_address(upstream, server)
        self._interval = upstream.target.scrape_interval
        self._history = History(self._interval)
        self._brackets = Fetcher(upstream)
        self._lines: deque[bytes] = deque()
        self._step: int | None = None
        self._closed = threading.Event()
        if self._address:
            threading.Thread(target=self._keep_scraping, args=(Fetcher(upstream),), daemon=True).start()

    def _keep_scraping(self, fetcher: Fetcher) -> None:
        while self._address and not self._closed.wait(self._interval):
            step, scrape = self._step, scraper.scrape(fetcher, self._address, self._server)
            self._history.add(scrape)
            if step is not None and step == self._step:
                self._keep(StoredScrape(scrape.at - self._run_start, step, "during", scrape.snapshot, scrape.error))

    def bracket(self, step: int, role: str) -> None:
        self._step = step if role == "before" else None
        if self._address:
            scrape = scraper.scrape(self._brackets, self._address, self._server, _BRACKET_TIMEOUT)
            self._keep(StoredScrape(scrape.at - self._run_start, step, role, scrape.snapshot, scrape.error))

    def _keep(self, scrape: StoredScrape) -> None:
        self._lines.append(msgspec.json.encode(scrape) + b"\n")

    def take_lines(self) -> bytes:
        return b"".join([self._lines.popleft() for _ in range(len(self._lines))])

    def view(self) -> ServerView | None:
        return self._history.view(time.perf_counter()) if self._address else None

    def close(self) -> None:
        self._closed.set()
        self._brackets.close()
