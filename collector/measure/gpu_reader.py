"""Read a target's GPU exporter once."""

from collections import defaultdict
from time import perf_counter
from typing import NamedTuple

from collector.base.redact import excerpt
from collector.config.settings import Target
from collector.config.target import THIS_HOST
from collector.data.gpu import Gpu
from collector.measure.gpu_choice import Choice, choose
from collector.measure.scraper import read_exposition
from collector.net.download import FetchError
from collector.net.fetch import Fetcher
from collector.net.upstream import Upstream
from collector.protocols.gpu_exporters import read_gpus
from collector.protocols.prometheus_text import ExpositionError

_TIMEOUT = 10.0
_PROBLEM_CHARS = 1000  # This has room for a list of labels.
_readers_by_gpu: dict[str, set["GpuReader"]] = defaultdict(set)  # Two targets that read one GPU cannot both own it.


class GpuScrape(NamedTuple):
    """It has GPUs or a problem. `doubt` says why the GPUs may not be this server's alone."""

    at: float
    gpus: tuple[Gpu, ...] = ()
    doubt: str | None = None
    problem: str | None = None


class GpuReader:
    def __init__(self, target: Target) -> None:
        assert target.gpu_metrics_url
        self._target = target
        self._address = address = target.gpu_metrics_url
        self._is_on_its_host = address.host == target.url.host or {address.host, target.url.host} <= THIS_HOST
        # The exporter is a target of its own, so that it gets no key, header or client certificate of the server's.
        exporter = Target(
            url=address,
            name=target.name,
            connect_to=target.connect_to if address.host == target.url.host else None,
            ca_file=target.ca_file,
            insecure=target.insecure,
            proxy=target.proxy,
            origins=target.origins,
        )
        self._fetcher = Fetcher(Upstream(exporter))
        self._ids: frozenset[str] = frozenset()

    async def read(self) -> GpuScrape:
        def parse(text: str) -> Choice:
            return choose(read_gpus(text), self._target.gpu, self._is_on_its_host, self._ids)

        try:
            (gpus, doubt), download = await read_exposition(self._fetcher, self._address, _TIMEOUT, parse)
        except (FetchError, ExpositionError) as error:
            return GpuScrape(perf_counter(), problem=excerpt(str(error), _PROBLEM_CHARS))
        self._claim(frozenset(gpu.id for gpu in gpus))
        others = {reader._target.name for each in self._ids for reader in _readers_by_gpu[each]} - {self._target.name}
        if others:
            doubt = doubt or f"the target {min(others)} reads the same GPUs; give each its own with --gpu"
        return GpuScrape(download.arrived_at, gpus, doubt)

    def _claim(self, ids: frozenset[str]) -> None:
        for each in self._ids - ids:
            _readers_by_gpu[each].discard(self)
            if not _readers_by_gpu[each]:
                del _readers_by_gpu[each]
        for each in ids:
            _readers_by_gpu[each].add(self)
        self._ids = ids

    async def aclose(self) -> None:
        self._claim(frozenset())
        await self._fetcher.aclose()
