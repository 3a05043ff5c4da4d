"""Read a server's metrics page once. This blocks, so it runs on a thread."""

import time

from collector.base import limits
from collector.base.redact import excerpt
from collector.config.address import Address
from collector.data.snapshot import Scrape
from collector.net.fetch import Fetcher, FetchError
from collector.protocols.prometheus_text import PageError
from collector.servers.registry import read_snapshot
from collector.servers.server_info import ServerInfo

_TIMEOUT = 10.0
_ACCEPT = "text/plain;version=0.0.4"  # Some servers rewrite their metrics' names when they are asked for OpenMetrics.


def read_page(fetcher: Fetcher, address: Address, timeout: float) -> str:
    path = address.path or "/metrics"
    status, body = fetcher.fetch(address, path, accept=_ACCEPT, timeout=timeout, limit=limits.METRICS_PAGE_BYTES)
    if status != 200:
        raise FetchError(f"{address.origin}{path} answered HTTP {status}")
    return body.decode("utf-8-sig", errors="replace")


def scrape(fetcher: Fetcher, address: Address, server: ServerInfo, timeout: float = _TIMEOUT) -> Scrape:
    start = time.perf_counter()
    snapshot, problem = None, None
    try:
        snapshot = read_snapshot(read_page(fetcher, address, timeout), server)
    except (FetchError, PageError) as error:
        problem = excerpt(str(error))
    end = time.perf_counter()
    return Scrape(end, end - start, snapshot, problem)
