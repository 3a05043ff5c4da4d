"""Read a server's metrics endpoint once."""

import time
from collections.abc import Callable
from typing import TypeVar

from msgspec import structs

from collector.base import limits
from collector.base.redact import excerpt
from collector.config.address import Address
from collector.data.snapshot import Scrape, Snapshot
from collector.net.download import Download, FetchError, NoAnswer, NotSent
from collector.net.fetch import Fetch, Fetcher
from collector.protocols.long_text import without_lines
from collector.protocols.process_start import start_in_headers
from collector.protocols.prometheus_text import ExpositionError, NoMetrics
from collector.servers.registry import read_snapshot
from collector.servers.server_info import ServerInfo

T = TypeVar("T")

_TIMEOUT = 10.0
_ACCEPT = "text/plain;version=0.0.4"  # Some servers rewrite their metrics' names when they are asked for OpenMetrics.
_NO_SUCH_ROUTE = (400, 404, 405, 501)


async def read_exposition(
    fetcher: Fetcher, address: Address, timeout: float, parse: Callable[[str], T]
) -> tuple[T, Download]:
    """Return what `parse` makes of the download's text, on another thread, and the download without its body."""
    path = address.path or "/metrics"

    def parse_text(download: Download) -> tuple[T, Download]:
        if download.status != 200:
            kind = NoMetrics if download.status in _NO_SUCH_ROUTE else FetchError
            raise kind(f"{address.origin}{path} answered HTTP {download.status}")
        return parse(download.read().decode("utf-8-sig", errors="replace")), download

    return await fetcher.fetch(Fetch(address, path, _ACCEPT, timeout, limits.EXPOSITION_BYTES), parse_text)


def failed_scrape(start: float, error: FetchError | ExpositionError) -> Scrape:
    end = time.perf_counter()
    return Scrape(
        at=end,
        seconds=end - start,
        snapshot=None,
        error=excerpt(str(error)),
        endpoint_is_missing=isinstance(error, NoMetrics),
        answered=not isinstance(error, NoAnswer | NotSent),
        was_sent=not isinstance(error, NotSent),
    )


async def scrape(
    fetcher: Fetcher, address: Address, server: ServerInfo, timeout: float = _TIMEOUT, buckets: bool = True
) -> Scrape:
    """The histograms' buckets are three quarters of the cost of a scrape, so a caller can do without them.

    A scrape is dated by its arrival, because a wait for the parser would distort every rate.
    """

    def parse(text: str) -> Snapshot:
        return read_snapshot(text if buckets else without_lines(text, holding="_bucket{"), server)

    start = time.perf_counter()
    try:
        snapshot, download = await read_exposition(fetcher, address, timeout, parse)
    except (FetchError, ExpositionError) as error:
        return failed_scrape(start, error)
    if started := start_in_headers(download.headers):
        snapshot = structs.replace(snapshot, process_started=started)
    return Scrape(download.arrived_at, download.arrived_at - start, snapshot, None)
