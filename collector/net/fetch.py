"""Fetch for scrapes and detection, with a deadline for the whole reply and a cap on its size.

The waiting is done on the event loop, so a server that hangs costs a socket and no thread.
"""

import asyncio
import json
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urljoin

from msgspec import structs

from collector.base.threads import NoThread, Threads
from collector.config.address import Address
from collector.net.auth import USER_AGENT
from collector.net.download import Download, FetchError, NoAnswer, NotSent
from collector.net.errors import explain, is_own_shortage
from collector.net.transport import StaleConnection, Transport
from collector.net.upstream import Upstream
from collector.protocols.request import HttpRequest, is_valid_url, make_request

T = TypeVar("T")

_MOST_REQUESTS = 3  # This counts the first, and those that redirects lead to.
# Parsing never waits, and Python runs one thread at a time. More threads would only compete with the event loop.
_PARSER = Threads("parser", 1)


class Fetch(NamedTuple):
    """A GET, or a POST of `body` as JSON. It changes nothing on the server, so it is safe to repeat."""

    address: Address
    path: str
    accept: str
    timeout: float
    limit: int
    body: Any = None


def _redirect(origin: Address, url: str, download: Download) -> str:
    """Return the URL to follow, if any. A redirect to another origin is not followed, because it would get the key."""
    with suppress(ValueError):
        if download.redirect is not None and origin.is_origin_of(url := urljoin(url, download.redirect)):
            return url if is_valid_url(url) else ""
    return ""


def _request(upstream: Upstream, fetch: Fetch, url: str) -> HttpRequest:
    """The target's credentials go only to its own origin."""
    headers = {"user-agent": USER_AGENT, "accept-encoding": "identity"}
    if upstream.is_at(fetch.address):
        headers |= upstream.credentials.headers
    if fetch.address.basic_auth:
        headers["authorization"] = fetch.address.basic_auth
    headers["accept"] = fetch.accept
    request = make_request(url, headers, b"" if fetch.body is None else json.dumps(fetch.body).encode())
    if fetch.body is None:
        del request.headers["content-type"], request.headers["content-length"]
    return structs.replace(request, method="GET" if fetch.body is None else "POST", is_repeatable=True)


async def parse_aside(parse: Callable[..., T], *arguments: Any) -> T:
    """Work on what a server sent without keeping the event loop from its timestamps."""
    try:
        return await _PARSER.run(parse, *arguments)
    except NoThread as error:
        raise FetchError(str(error)) from None


class Fetcher:
    """This keeps its connections open, so that behind a balancer its fetches tend to meet the same replica."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._transports: dict[str, Transport] = {}

    async def aclose(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].close()

    async def fetch(self, fetch: Fetch, parse: Callable[[Download], T]) -> T:
        """Return what `parse` makes of the download, on another thread. Every failure to get it is a FetchError."""
        upstream, url = self._upstream, fetch.address.url(fetch.path)
        if not is_valid_url(url):
            raise FetchError(f"{fetch.address.label} has a bad host or path")
        if upstream.is_at(fetch.address):
            await upstream.credentials.refresh()
        deadline = asyncio.get_running_loop().time() + fetch.timeout
        with ExitStack() as downloads:
            for _ in range(_MOST_REQUESTS):
                download = downloads.enter_context(closing(Download(fetch.limit)))
                await self._exchange(fetch, _request(upstream, fetch, url), download, deadline)
                upstream.has_answered |= upstream.is_at(fetch.address)
                if not (url := _redirect(fetch.address, url, download)):
                    break
            return await parse_aside(parse, download)

    async def _exchange(self, fetch: Fetch, request: HttpRequest, download: Download, deadline: float) -> None:
        origin = fetch.address.origin
        if origin not in self._transports:
            self._transports[origin] = self._upstream.open_transport(fetch.address)
        transport = self._transports[origin]
        timeout = asyncio.timeout_at(deadline)
        try:
            async with timeout:
                try:
                    await transport.exchange(request, download, new_connection=False)
                except StaleConnection:
                    await transport.exchange(request, download, new_connection=True)
        except Exception as error:  # No fault in an HTTP library may take the monitor down.
            if download.failure is None:
                label, upstream = fetch.address.label, self._upstream
                problem = explain(error, label, upstream.is_at(fetch.address) and upstream.has_answered)
                if timeout.expired():
                    problem = f"{label} did not finish answering {fetch.path} within {fetch.timeout:g} s"
                unanswered = NotSent if is_own_shortage(error) else NoAnswer
                raise (unanswered if download.status is None else FetchError)(problem) from None
        if download.failure:
            raise FetchError(str(download.failure))
