"""Scrape the server during a load test: once before and once after each step, and steadily in between."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import aclosing
from typing import Any

import msgspec

from collector.base.event_loop import new_loop
from collector.bench.gpus import StepGpus
from collector.data.snapshot import Scrape, ServerView
from collector.measure import scraper
from collector.measure.bracket import Bracket
from collector.measure.history import History
from collector.net.fetch import Fetcher
from collector.net.upstream import Upstream
from collector.results.store import StoredScrape
from collector.servers.registry import metrics_address
from collector.servers.server_info import ServerInfo

_BRACKET_TIMEOUT = 3.0


class StepScraper:
    """The scrapes have an event loop and a thread of their own, which end with `close`."""

    def __init__(self, upstream: Upstream, server: ServerInfo, run_start: float) -> None:
        self._server = server
        self._run_start = run_start
        self._address = metrics_address(upstream.target, server)
        self._interval = upstream.target.scrape_interval
        self._history = History(self._interval)
        self._fetcher = Fetcher(upstream)
        self._bracket = Bracket(self._fetcher, self._address, server, _BRACKET_TIMEOUT) if self._address else None
        self.brackets: list[StoredScrape] = []  # These are the scrapes around the latest step.
        self._lines: deque[bytes] = deque()
        self._step: int | None = None
        self.gpus = StepGpus(upstream.target) if upstream.target.gpu_metrics_url else None
        self._closed = asyncio.Event()
        self._loop = new_loop()
        threading.Thread(target=self._run_until_closed, args=(Fetcher(upstream),), daemon=True).start()

    def _run_until_closed(self, fetcher: Fetcher) -> None:
        async def scrape_until_closed() -> None:
            async with aclosing(fetcher), aclosing(self._fetcher):
                gpus = [self.gpus.keep_reading()] if self.gpus else []
                scraping = [asyncio.create_task(work) for work in (self._keep_scraping(fetcher), *gpus)]
                await self._closed.wait()
                for task in scraping:
                    task.cancel()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(scrape_until_closed())

    def _wait_for(self, scraping: Coroutine[Any, Any, Scrape]) -> Scrape:
        return asyncio.run_coroutine_threadsafe(scraping, self._loop).result()

    async def _keep_scraping(self, fetcher: Fetcher) -> None:
        while self._address:
            await asyncio.sleep(self._interval)
            step = self._step
            scrape = await scraper.scrape(fetcher, self._address, self._server)
            self._history.add(scrape)
            if step is not None and step == self._step:
                self._keep(StoredScrape(scrape.at - self._run_start, step, "during", scrape.snapshot, scrape.error))

    def begin_step(self, step: int) -> None:
        self._step = step
        self.brackets = []
        if self._bracket:
            self._keep_bracket(self._wait_for(self._bracket.open()), step, "before")

    def end_step(self, step: int, successes: int) -> None:
        self._step = None
        if self._bracket:
            self._keep_bracket(self._wait_for(self._bracket.close(successes)), step, "after")

    def _keep_bracket(self, scrape: Scrape, step: int, role: str) -> None:
        stored = StoredScrape(scrape.at - self._run_start, step, role, scrape.snapshot, scrape.error)
        self.brackets.append(stored)
        self._keep(stored)

    def _keep(self, scrape: StoredScrape) -> None:
        self._lines.append(msgspec.json.encode(scrape) + b"\n")

    def take_lines(self) -> bytes:
        """Return the scrapes since the last call, as JSON lines."""
        return b"".join([self._lines.popleft() for _ in range(len(self._lines))])

    def view(self) -> ServerView | None:
        return self._history.view(time.perf_counter()) if self._address else None

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closed.set)
