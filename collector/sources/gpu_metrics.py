"""The source that reads a GPU exporter."""

import asyncio
from dataclasses import dataclass
from time import perf_counter

from collector.data.observation import GpusRead, Sink
from collector.measure.gpu_meter import GpuMeter
from collector.measure.gpu_reader import GpuReader
from collector.sources.source import SourceContext


@dataclass(frozen=True)
class GpuMetricsSource:
    context: SourceContext
    reader: GpuReader
    meter: GpuMeter
    name: str = "gpu"

    async def run(self, emit: Sink) -> None:
        target, faults = self.context.target, self.context.faults
        interval = target.settings.scrape_interval
        await asyncio.sleep(self.context.stagger * interval)
        while True:
            start = perf_counter()
            scrape = await self.reader.read()
            self.meter.add(scrape, target.view())
            emit(GpusRead(target.name, scrape.at, scrape.gpus, are_own=scrape.doubt is None))
            if scrape.problem:
                faults.report("GPU exporter", "failed", f"{scrape.problem}. Only the GPUs' figures are lost")
            else:
                faults.clear("GPU exporter")
            await asyncio.sleep(max(start + interval - perf_counter(), 0))
