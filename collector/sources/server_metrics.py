"""The source that scrapes a server's metrics page."""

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
            if scrape := await target.scrape():
                if scrape.snapshot is None or (previous and scrape.snapshot.fell_since(previous)):
                    self.context.server_may_have_changed.set()
                previous = scrape.snapshot or previous
                emit(ScrapeFinished(target.name, self._vetted(scrape)))
                self._log(scrape)
            interval = target.settings.scrape_interval * random.uniform(1 - _JITTER, 1 + _JITTER)
            await asyncio.sleep(max(start + interval - perf_counter(), 0))

    def _vetted(self, scrape: Scrape) -> Scrape:
        """Sinks get only those of the server's metrics that can be trusted, as the metrics page does."""
        target = self.context.target
        if scrape.snapshot and target.history.several_processes:
            return structs.replace(scrape, snapshot=None, error=DOUBTS["several"])
        view = target.view()
        return structs.replace(scrape, snapshot=view.snapshot if view else None)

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
