"""The source that scrapes a server's metrics endpoint, or else finds out whether the server answers at all."""

import asyncio
import random
from dataclasses import dataclass
from time import perf_counter

from msgspec import structs

from collector.data.observation import ScrapeFinished, Sink
from collector.data.snapshot import Scrape
from collector.measure.advice import DOUBTS, about_failed_scrape
from collector.servers import registry
from collector.sources.source import SourceContext

_JITTER = 0.1  # This keeps scrapes from always meeting a probe at the same point, or always missing it.


def _is_silence(scrape: Scrape) -> bool:
    return scrape.snapshot is None and scrape.was_sent and not scrape.answered


@dataclass(frozen=True)
class ServerMetricsSource:
    context: SourceContext
    name: str = "scrape"

    async def run(self, emit: Sink) -> None:
        target = self.context.target
        await self.context.first_detection_done.wait()
        previous = None
        while True:
            start = perf_counter()
            if not target.expects_metrics:
                await self._knock(emit)
            elif scrape := await target.scrape():
                if scrape.snapshot is None or (previous and scrape.snapshot.fell_since(previous)):
                    self.context.server_may_have_changed.set()
                previous = scrape.snapshot or previous
                self._report(emit, await self._second_opinion(scrape) if _is_silence(scrape) else self._vetted(scrape))
                self._log(scrape)
            interval = target.settings.scrape_interval * random.uniform(1 - _JITTER, 1 + _JITTER)
            await asyncio.sleep(max(start + interval - perf_counter(), 0))

    async def _knock(self, emit: Sink) -> None:
        """With neither metrics nor probes, nothing else would show that the server is down."""
        target = self.context.target
        if not target.running_probes and (scrape := await target.knock()):
            if not scrape.answered:
                self.context.server_may_have_changed.set()
            self._report(emit, scrape)

    async def _second_opinion(self, silence: Scrape) -> Scrape:
        """An endpoint on another port or host can be out of reach while the server is well."""
        target = self.context.target
        if target.metrics_address is None or target.upstream.is_at(target.metrics_address):
            return silence
        knock = await target.knock()
        if knock is None:
            return structs.replace(silence, answered=True)
        return structs.replace(silence, at=knock.at, answered=knock.answered, was_sent=knock.was_sent)

    def _report(self, emit: Sink, scrape: Scrape) -> None:
        """A scrape that we could not send is evidence neither for the server nor against it."""
        if scrape.was_sent:
            emit(ScrapeFinished(self.context.target.name, scrape))

    def _vetted(self, scrape: Scrape) -> Scrape:
        """Pass on only the figures that can be trusted, which are those that our own /metrics shows."""
        target = self.context.target
        if scrape.snapshot is None:
            return scrape
        if target.history.several_processes:
            return structs.replace(scrape, snapshot=None, error=DOUBTS["several"], answered=True)
        view = target.view()
        snapshot = view.snapshot if view else None
        return structs.replace(scrape, snapshot=snapshot, answered=snapshot is None)

    def _log(self, scrape: Scrape) -> None:
        target, faults = self.context.target, self.context.faults
        if scrape.error and target.detected and (view := target.view()):
            faults.report("scrape", "failed", about_failed_scrape(view, registry.profile_of(target.server.kind)))
        elif doubt := target.history.doubt:
            faults.report("scrape", doubt, DOUBTS[doubt])
        else:
            faults.clear("scrape")
        if scrape.snapshot and scrape.snapshot.caveat:
            faults.report("server metrics", "caveat", scrape.snapshot.caveat)
        elif scrape.snapshot:
            faults.clear("server metrics")
