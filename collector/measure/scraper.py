"""Read a server's metrics page once."""

import time

from msgspec import structs

from collector.base import limits
from collector.base.redact import excerpt
from collector.config.address import Address
from collector.data.snapshot import Scrape, Snapshot
from collector.net.fetch import Fetcher, FetchError
from collector.net.upstream import Upstream
from collector.protocols.prometheus_text import Page, PageError, has_prefix
from collector.servers import PROFILES, triton
from collector.servers.profile import Server

TIMEOUT = 10.0
_ACCEPT = "text/plain;version=0.0.4"  # asked for OpenMetrics, some servers rewrite their names


def default_metrics_address(upstream: Upstream) -> Address:
    return upstream.metrics or structs.replace(upstream.address, path=f"{upstream.address.root}/metrics")


def metrics_address(upstream: Upstream, server: Server) -> Address | None:
    """None where no metrics page is expected."""
    if not upstream.scraping or upstream.metrics:
        return upstream.metrics
    if server.kind == "triton" and not server.behind_gateway:
        usual = upstream.address.port == triton.HTTP_PORT and not upstream.address.root
        page = {"scheme": "http", "port": triton.METRICS_PORT, "path": "/metrics", "query": "", "basic": None}
        return structs.replace(upstream.address, **page) if usual else None
    return default_metrics_address(upstream) if server.has_metrics else None


def read_page(fetcher: Fetcher, address: Address, timeout: float) -> str:
    path = address.path or "/metrics"
    status, body = fetcher.fetch(address, path, accept=_ACCEPT, timeout=timeout, limit=limits.METRICS_PAGE_BYTES)
    if status != 200:
        raise FetchError(f"{address.origin}{path} answered HTTP {status}")
    return body.decode("utf-8-sig", errors="replace")


def kind_of_page(text: str) -> str | None:
    return next((kind for kind, known in PROFILES.items() if known.prefix and has_prefix(text, known.prefix)), None)


def read_snapshot(text: str, server: Server) -> Snapshot:
    kind = server.kind if server.kind != "openai" else kind_of_page(text)
    if kind is None:
        if text.strip():
            raise PageError("the metrics page is not from a server kind that tokenpulse knows; check --metrics-url")
        return Snapshot()
    profile = PROFILES[kind]
    return profile.snapshot(Page.parse(text, profile.prefix, profile.series), server.model)


def scrape(fetcher: Fetcher, address: Address, server: Server, timeout: float = TIMEOUT) -> Scrape:
    start = time.perf_counter()
    try:
        snapshot, problem = read_snapshot(read_page(fetcher, address, timeout), server), None
    except (FetchError, PageError) as error:
        snapshot, problem = None, excerpt(str(error))
    end = time.perf_counter()
    return Scrape(end, end - start, snapshot, problem)
