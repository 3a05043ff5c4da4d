"""One target: detect it, scrape it, probe it, and keep what is known of it."""

import asyncio
import time

from msgspec import structs

from collector.base.event_loop import in_thread
from collector.base.lag import LagMonitor
from collector.config.settings import ProbeConfig, TargetConfig
from collector.data import lineup
from collector.data.record import Record
from collector.data.snapshot import Scrape, ServerView, Snapshot
from collector.data.status import ProbeStatus, TargetStatus
from collector.measure import scraper
from collector.measure.client import Client
from collector.measure.detection import assumed, detect_or_assume
from collector.measure.history import History
from collector.measure.recorder import Exchange
from collector.net.fetch import Fetcher
from collector.net.upstream import Upstream
from collector.servers import PROFILES, identity
from collector.servers.endpoint import Endpoint
from collector.servers.profile import Server
from collector.servers.triton import plausible_share
from collector.workload.probe import probe_prompts

_BRACKET_TIMEOUT = 1.0  # a slow metrics page may delay a probe by this much, once
_SETTLE = 0.05  # Triton counts a request just after it has answered


class Watcher:
    """Making one checks the settings and loads tokenizers. It sends nothing."""

    def __init__(self, watch: TargetConfig) -> None:
        self.watch = watch
        self.name = watch.target.name
        self.upstream = Upstream(watch.target)
        self.detected = False
        self.history = History(watch.target.scrape_interval)
        self.schedule: dict[str, ProbeStatus] = {}
        self._started_at = time.time()
        self._client = Client(self.upstream)
        self._prompts = {probe.name: probe_prompts(probe.ask, watch.target.tokenizer) for probe in watch.probes}
        self._scrapes, self._brackets = Fetcher(self.upstream), Fetcher(self.upstream)
        self._detecting, self._bracketing = asyncio.Lock(), asyncio.Lock()
        self._adopt(assumed(self.upstream))

    def _adopt(self, server: Server) -> None:
        self.endpoints = {
            probe.name: Endpoint(self.upstream.address, server, probe.ask, force_length=probe.ask.prompt is None)
            for probe in self.watch.probes
        }
        self.server = server
        self.metrics = scraper.metrics_address(self.upstream, server)
        self._self_timed: set[tuple[str, str]] = set()
        self._underreports = bool(server.decoupled)

    async def detect(self) -> str | None:
        """Returns why the server could not be asked, if so. What was known before then still stands."""
        async with self._detecting:
            server, problem = await in_thread(detect_or_assume, self.upstream)
            if problem is None and server != self.server and not (self.detected and self._says_less(server)):
                if server.kind != self.server.kind:
                    self.history = History(self.watch.target.scrape_interval)
                self._adopt(server)
            self.detected = self.detected or problem is None
            return problem

    def _says_less(self, server: Server) -> bool:
        """A server whose routes all fail looks like one that has none. That is an outage, not another kind."""
        if server.kind != "openai":
            return server == assumed(self.upstream)
        return not server.models or (self.server.behind_gateway and server.models == self.server.models)

    async def scrape(self) -> Scrape | None:
        """None where no metrics page is expected. A server that has never answered is expected to have one."""
        address, server = self.metrics, self.server
        if address is None and not self.detected and self.upstream.scraping:
            address = scraper.default_metrics_address(self.upstream)
        if address is None:
            return None
        scrape = await in_thread(scraper.scrape, self._scrapes, address, server)
        if server is self.server:
            self.history.add(scrape)
        return scrape

    async def probe(self, probe: ProbeConfig, mode: str, lag: LagMonitor) -> Exchange:
        endpoint, make_prompt = self.endpoints[probe.name], self._prompts[probe.name]
        prompt = await in_thread(make_prompt) if probe.ask.input_tokens else make_prompt()
        before = await self._bracket() if self._worth_bracketing(probe, mode) else None
        with lag.closely():
            exchange = await self._client.send(endpoint, prompt, mode, lag)
        record = exchange.record
        record.target = self.name
        if record.outcome != "ok":
            return exchange
        if record.phases or record.inconsistency:
            self._self_timed.add((probe.name, mode))
        else:
            self._self_timed.discard((probe.name, mode))
            if before:
                await self._line_up_by_scrape(record, before)
        return exchange

    def _worth_bracketing(self, probe: ProbeConfig, mode: str) -> bool:
        """Scrapes around a request can only account for it on a server that is otherwise idle."""
        view = self.history.view(time.perf_counter())
        if (probe.name, mode) in self._self_timed or not PROFILES[self.server.kind].scrape_lineup:
            return False
        if view.snapshot is None:
            return view.last is None
        return sum(view.snapshot.gauges.get(name, 0) for name in ("requests_waiting", "requests_running")) <= 1

    async def _bracket(self) -> Snapshot | None:
        """These stay out of the history: they never see our own request running, which would bias it."""
        async with self._bracketing:
            if self.metrics is None:
                return None
            return (
                await in_thread(scraper.scrape, self._brackets, self.metrics, self.server, _BRACKET_TIMEOUT)
            ).snapshot

    async def _line_up_by_scrape(self, record: Record, before: Snapshot) -> None:
        after = await self._bracket()
        if after and after.requests == before.requests:
            await asyncio.sleep(_SETTLE)
            after = await self._bracket()
        by_server = record.output_tokens if record.token_source not in ("tokenizer", "path") else None
        if after and (timing := lineup.between(before, after, 1, by_server)):
            lineup.line_up(record, timing, plausible_share(self.server))
            self._underreports = record.inconsistency == "implausible"

    def _view(self) -> ServerView | None:
        if self.metrics is None and (self.detected or not self.upstream.scraping):
            return None
        view = self.history.view(time.perf_counter())
        if view.snapshot and self._underreports:
            believed = {name: found for name, found in view.snapshot.histograms.items() if name == "queue"}
            return structs.replace(view, snapshot=structs.replace(view.snapshot, histograms=believed))
        return view

    def status(self) -> TargetStatus:
        """Safe to call from any thread."""
        return TargetStatus(
            name=self.name,
            started_at=self._started_at,
            identity=identity(self.server) if self.detected else None,
            server=self._view(),
            probes=tuple(self.schedule.copy().values()),
        )

    async def close(self) -> None:
        await self._client.close()
        self._scrapes.close()
        self._brackets.close()
