"""Read the GPU exporter during a load test, and sum up each step."""

import asyncio
from contextlib import aclosing

from msgspec import structs

from collector.config.settings import Target
from collector.data.gpu import GpuStatus, GpuUse
from collector.measure.gpu_reader import GpuReader, GpuScrape
from collector.measure.gpu_use import Reading, refreshed_part, use_over

_LEAST_COVERAGE = 0.5  # The mean power of less of a step than this may not be the step's.
_READINGS_AT_FULL_PACE = 600  # A long step is read ever less often, so that its readings take little memory.
_TOO_SLOW = (
    "the exporter's figures changed too seldom in a step; dcgm-exporter refreshes every 30 s, "
    "so give steps of 2m or lower its --collect-interval"
)


class StepGpus:
    """`keep_reading` runs on the scrapes' event loop, and the coordinator's thread calls the rest."""

    def __init__(self, target: Target) -> None:
        self._reader = GpuReader(target)
        self._interval = target.scrape_interval
        self._scrapes: list[GpuScrape] = []
        self.status = GpuStatus()

    async def keep_reading(self) -> None:
        async with aclosing(self._reader):
            while True:
                scrape = await self._reader.read()
                self._scrapes.append(scrape)
                self.status = GpuStatus(gpus=scrape.gpus)
                await asyncio.sleep(self._interval * (1 + len(self._scrapes) // _READINGS_AT_FULL_PACE))

    def take_use(self, start: float, end: float) -> GpuUse:
        scrapes, self._scrapes = self._scrapes, []
        return use_in_step([scrape for scrape in scrapes if start <= scrape.at <= end] or scrapes[-1:], end - start)


def use_in_step(scrapes: list[GpuScrape], seconds: float) -> GpuUse:
    """A note in the result means that no joules a token may be worked out from it."""
    readings = [Reading(scrape.at, scrape.gpus) for scrape in scrapes if scrape.gpus]
    if not readings:
        return GpuUse(note=f"the GPUs could not be read: {scrapes[-1].problem if scrapes else 'no answer came'}")
    if len({tuple(gpu.id for gpu in reading.gpus) for reading in readings}) > 1:
        return GpuUse(note="the exporter listed other GPUs from one reading to the next")
    if not (part := refreshed_part(readings)):
        return GpuUse(gpus=len(readings[0].gpus), note=_TOO_SLOW)
    use = use_over(part)
    if not all(gpu.watts or gpu.joules for gpu in part[-1].gpus):
        return structs.replace(use, note="the exporter gives no power for a GPU")
    if use.watts is None or part[-1].at - part[0].at < _LEAST_COVERAGE * seconds:
        problem = next((f"a reading failed: {scrape.problem}" for scrape in scrapes if scrape.problem), _TOO_SLOW)
        return structs.replace(use, watts=None, note=problem)
    return structs.replace(use, note=next((scrape.doubt for scrape in scrapes if scrape.doubt), None))
