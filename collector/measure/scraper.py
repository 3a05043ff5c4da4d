"""Read a server's metrics page once."""

import time
from collections.abc import Callable
from typing import TypeVar

from msgspec import structs

from collector.base import limits
from collector.base.redact import excerpt
from collector.config.address import Address
from collector.data.snapshot import Scrape, Snapshot
from collector.net.fetch import Fetch, Fetcher
from collector.net.page import FetchError, NoAnswer, NotSent, Page
from collector.protocols.long_text import without_lines
from collector.protocols.process_start import start_in_headers
from collector.protocols.prometheus_text import MissingPage, PageError
from collector.servers.registry import read_snapshot
from collector.servers.server_info import ServerInfo

T = TypeVar("T")

_TIMEOUT = 10.0
_ACCEPT = "text/plain;version=0.0.4"  # Some servers rewrite their metrics' names when they are asked for OpenMetrics.
_NO_SUCH_ROUTE = (400, 404, 405, 501)


class _NoSuchRoute(FetchError):
    pass


async def read_page(fetcher: Fetcher, address: Address, timeout: float, parse: Callable[[str], T]) -> tuple[T, Page]:
    """Return what `parse` makes of the page's text, on another thread, and the page without its body."""
    path = address.path or "/metrics"

    def parse_text(page: Page) -> tuple[T, Page]:
        if page.status != 200:
            kind = _NoSuchRoute if page.status in _NO_SUCH_ROUTE else FetchError
            raise kind(f"{address.origin}{path} answered HTTP {page.status}")
        return parse(page.read().decode("utf-8-sig", errors="replace")), page

    return await fetcher.fetch(Fetch(address, path, _ACCEPT, timeout, limits.METRICS_PAGE_BYTES), parse_text)


def failed_scrape(start: float, error: FetchError | PageError) -> Scrape:
    end = time.perf_counter()
    return Scrape(
        at=end,
        seconds=end - start,
        snapshot=None,
        error=excerpt(str(error)),
        page_is_missing=isinstance(error, _NoSuchRoute | MissingPage),
        answered=not isinstance(error, NoAnswer | NotSent),
        was_sent=not isinstance(error, NotSent),
    )


async def scrape(
    fetcher: Fetcher, address: Address, server: ServerInfo, timeout: float = _TIMEOUT, buckets: bool = True
) -> Scrape:
    """The histograms' buckets are three quarters of the cost of a scrape, so a caller can do without them.

    A scrape is dated by its page's arrival, because a wait for the parser would bend every rate.
    """

    def parse(text: str) -> Snapshot:
        return read_snapshot(text if buckets else without_lines(text, holding="_bucket{"), server)

    start = time.perf_counter()
    try:
        snapshot, page = await read_page(fetcher, address, timeout, parse)
    except (FetchError, PageError) as error:
        return failed_scrape(start, error)
    if started := start_in_headers(page.headers):
        snapshot = structs.replace(snapshot, process_started=started)
    return Scrape(page.arrived_at, page.arrived_at - start, snapshot, None)
