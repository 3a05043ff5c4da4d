"""Blocking HTTP for scrapes and discovery, with a deadline for the whole reply and a cap on its size."""

import contextlib
import socket
import threading
from typing import Any, NamedTuple
from urllib.parse import urljoin

import requests
import urllib3
from requests.adapters import HTTPAdapter

from collector.base import limits
from collector.base.errors import TokenpulseError
from collector.config.address import Address
from collector.net.auth import USER_AGENT
from collector.net.upstream import Upstream, explain

_MOST_REDIRECTS = 3


class FetchError(TokenpulseError):
    pass


class Fetched(NamedTuple):
    status: int
    body: bytes


class _Adapter(HTTPAdapter):
    """Uses the link's TLS settings, and remembers the socket being read, so that a deadline can break the read."""

    def __init__(self, upstream: Upstream) -> None:
        super().__init__(pool_connections=2, pool_maxsize=1)
        self._tls = upstream.tls
        self.socket: socket.socket | None = None

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {"ssl_context": self._tls} if self._tls and host["scheme"] == "https" else {}

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """The default would add certifi's roots to the context that the user chose."""

    def get_connection_with_tls_context(self, request: Any, verify: Any, proxies: Any = None, cert: Any = None) -> Any:
        pool: Any = super().get_connection_with_tls_context(request, verify, proxies, cert)
        if "ConnectionCls" not in vars(pool):
            base = pool.ConnectionCls

            def getresponse(connection: Any) -> Any:
                self.socket = connection.sock
                return base.getresponse(connection)

            pool.ConnectionCls = type(base.__name__, (base,), {"getresponse": getresponse})
        return pool


class Fetcher:
    """For one thread at a time. It bypasses requests' sessions, which would read proxies and .netrc unasked."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._adapter = _Adapter(upstream)
        self._proxies = {"all": upstream.target.proxy or ""} if upstream.proxy else {}
        self._expired = False
        if upstream.target.insecure:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    def close(self) -> None:
        self._adapter.close()

    def fetch(
        self, address: Address, path: str, *, accept: str, timeout: float, limit: int, body: Any = None
    ) -> Fetched:
        """GET, or POST `body` as JSON. The target's headers go to its own origin only, and so do redirects."""
        own = address.origin == self._upstream.address.origin
        headers = {"user-agent": USER_AGENT, **(self._upstream.credentials.headers() if own else {})}
        headers |= {"accept": accept, **({"authorization": address.basic} if address.basic else {})}
        request = requests.Request("GET" if body is None else "POST", address.url(path), headers, json=body)
        self._expired, self._adapter.socket = False, None
        deadline = threading.Timer(timeout, self._expire)
        deadline.daemon = True
        deadline.start()
        try:
            fetched = self._follow(request, address, timeout, limit)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            if not (self._expired or isinstance(error, requests.Timeout)):
                raise FetchError(explain(error, address.label)) from None
        else:
            if not self._expired:
                return fetched
        finally:
            deadline.cancel()
        raise FetchError(f"{address.label} did not finish answering {path} within {timeout:g} s")

    def _expire(self) -> None:
        self._expired = True
        if self._adapter.socket is not None:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self._adapter.socket, socket.SHUT_RDWR)

    def _follow(self, request: requests.Request, address: Address, timeout: float, limit: int) -> Fetched:
        for _ in range(_MOST_REDIRECTS):
            with self._adapter.send(request.prepare(), stream=True, timeout=timeout, proxies=self._proxies) as reply:
                if not reply.is_redirect:
                    return Fetched(reply.status_code, self._read(reply, limit))
                url = urljoin(str(request.url), reply.headers["location"])
            if self._expired or not address.is_origin_of(url):
                break
            request.url = url
        return Fetched(reply.status_code, b"")

    def _read(self, reply: requests.Response, limit: int) -> bytes:
        body = bytearray()
        for piece in reply.iter_content(1 << 16):
            body += piece
            if len(body) > limit:
                raise FetchError(f"the page is over the limit of {limits.describe(limit)}")
            if self._expired:
                break
        return bytes(body)
