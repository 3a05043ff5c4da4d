"""httpx's own transport, for requests that go through a proxy. It costs more CPU per token than the stamping one."""

import ssl
from time import perf_counter
from typing import Any

import httpx

from collector.net.request import HttpRequest
from collector.net.transport import IDLE_SECONDS, STALE_WITHIN, StaleConnection, broken, not_http
from collector.net.upstream import root_cause
from collector.protocols.failures import ReplyError
from collector.protocols.receiver import Receiver


class HttpxTransport:
    """Each request in flight has a pool of its own, because a shared pool's cost grows with the square of its size."""

    def __init__(self, tls: ssl.SSLContext | None, proxy: str | None) -> None:
        self._tls = tls or ssl.create_default_context()
        self._proxy = proxy
        self._idle: list[httpx.AsyncHTTPTransport] = []

    def _new_pool(self) -> httpx.AsyncHTTPTransport:
        limits = httpx.Limits(keepalive_expiry=IDLE_SECONDS)
        return httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy, limits=limits, trust_env=False)

    async def exchange(self, request: HttpRequest, receiver: Receiver, fresh: bool) -> None:
        pool = self._idle.pop() if self._idle else self._new_pool()  # if `fresh`, the one that has just been emptied
        start, connected = perf_counter(), False

        async def trace(event: str, details: Any) -> None:
            nonlocal connected
            connected = connected or "connect_tcp" in event

        traced = request.for_httpx()
        traced.extensions["trace"] = trace
        try:
            await _read(await pool.handle_async_request(traced), receiver)
        except httpx.ProxyError as error:
            raise ReplyError("unreachable", f"the proxy refused the request: {error}") from None
        except httpx.TransportError as error:
            cause = root_cause(error)
            if isinstance(error, httpx.ConnectError) or isinstance(cause, ssl.SSLError):
                raise OSError(str(error)) from cause
            hung_up = isinstance(error, httpx.NetworkError) or "disconnected" in str(error)
            if hung_up and receiver.status is None and not connected and perf_counter() - start < STALE_WITHIN:
                raise StaleConnection from None
            raise broken(receiver) if hung_up or "peer closed" in str(error) else not_http(error) from None
        finally:
            self._idle.append(pool)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()


async def _read(response: httpx.Response, receiver: Receiver) -> None:
    try:
        receiver.now = perf_counter()
        receiver.head(response.status_code, dict(response.headers))
        async for data in response.aiter_raw():
            receiver.now = perf_counter()
            receiver.body(data)
        receiver.now = perf_counter()
    finally:
        await response.aclose()
