"""Serve /metrics and the health routes. Nothing that a caller sends is acted on, except the path."""

import gzip
import logging
import math
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from collector import __version__
from collector.base.errors import ConfigError

_MOST_CONNECTIONS = 64
_LANDING = f"""<!doctype html>
<title>tokenpulse</title>
<h1>tokenpulse {__version__}</h1>
<ul>
<li><a href="metrics">Metrics</a>
<li><a href="-/healthy">Healthy</a> and <a href="-/ready">ready</a>: about this process, never the server it watches
</ul>
""".encode()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, listen: tuple[str, int], registry: CollectorRegistry, problem: Callable[[], str | None]) -> None:
        self.address_family = socket.AF_INET6 if ":" in listen[0] else socket.AF_INET
        self._registry, self.problem = registry, problem
        self._rendering = threading.Lock()
        self._latest = (-math.inf, "", b"")  # when it was begun, its content type, and the page
        self._open: dict[socket.socket, None] = {}
        super().__init__(listen, _Handler)

    def page(self, accept: str) -> tuple[bytes, str]:
        """Callers that waited together share one page, begun after they came, so that a backlog cannot build up."""
        came, (encode, content_type) = time.monotonic(), choose_encoder(accept)
        with self._rendering:
            if self._latest[0] <= came or self._latest[1] != content_type:
                self._latest = (time.monotonic(), content_type, encode(self._registry))
            return self._latest[2], content_type

    def get_request(self) -> tuple[socket.socket, Any]:
        try:
            connection, peer = super().get_request()
        except OSError:
            time.sleep(0.05)  # out of file descriptors: without a pause, this would spin
            raise
        self._open[connection] = None
        for oldest in list(self._open)[:-_MOST_CONNECTIONS]:  # idle callers cannot crowd out a health check
            self._open.pop(oldest, None)
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        return connection, peer

    def close_request(self, request: Any) -> None:
        self._open.pop(request, None)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a caller that hangs up is not worth a log line
            logging.getLogger(__name__).exception("a request to the metrics port failed")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._reply(200, *self.server.page(self.headers.get("Accept", "")))
        elif path in ("/-/healthy", "/-/ready"):
            problem = self.server.problem()
            self._reply(503 if problem else 200, f"{problem or 'OK'}\n".encode())
        elif path == "/":
            self._reply(200, _LANDING, "text/html; charset=utf-8")
        else:
            self._reply(404, b"Not found; try /metrics\n")

    do_HEAD = do_GET

    def _reply(self, status: int, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        if len(body) > 4096 and "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, 1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serving(
    listen: tuple[str, int],
    registry: CollectorRegistry,
    problem: Callable[[], str | None] = lambda: None,
    setting: str = "--listen",
) -> Iterator[str]:
    """Yields the URL of the metrics page."""
    host = f"[{listen[0]}]" if ":" in listen[0] else listen[0]
    try:
        server = _Server(listen, registry, problem)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "the host name is not valid"
        raise ConfigError(f"cannot listen on {host}:{listen[1]}: {reason}; choose another with {setting}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.25,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_address[1]}/metrics"
        finally:
            server.shutdown()
