"""Serve /metrics, the web UI with its JSON, the runbook and the health routes. No route changes anything."""

import gzip
import logging
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from collector import __version__
from collector.base.errors import ConfigError
from collector.data.status import ExportStatus, ReceiverStatus, TargetStatus
from collector.data.verdict import Verdict
from collector.history.keeper import History
from collector.history.past import Past
from collector.history.store import Unreadable
from exporters.prometheus.exposition import Registry
from exporters.web.incidents import incidents_document
from exporters.web.live.ui import WebUi, static_files
from exporters.web.metrics import SharedRenderings
from exporters.web.queries import BadQuery
from exporters.web.requests import requests_document
from exporters.web.serving import serving_answer
from exporters.web.status import own_troubles, status_document
from exporters.web.turns import TooManyViewers, Turns

_MAX_CONNECTIONS = 64
_PATIENCE_SECONDS = 10.0
_PATIENCE_WITHOUT_THREADS = 0.5  # Then a silent caller holds up all the others.
_GZIP_ABOVE_BYTES = 4096
_BURST_SECONDS = 2.0
_SHUTDOWN_POLL_SECONDS = 0.25
_HTML = "text/html; charset=utf-8"
_SAFETY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_LINKS = f"""<!doctype html>
<title>tokenpulse</title>
<h1>tokenpulse {__version__}</h1>
<ul>
<li><a href="metrics">Metrics</a>
<li><a href="api/status">Status</a>: each target's verdict and its evidence, as JSON
<li><a href="api/incidents">Incidents</a>, as JSON
<li><a href="runbook">Runbook</a>: what to do about each alert
<li><a href="-/healthy">Healthy</a> and <a href="-/ready">ready</a>: about this process, never the server it watches
<li><a href="-/serving">Serving</a>: 503 while the server should be restarted
</ul>
""".encode()


@dataclass(frozen=True, kw_only=True)
class SidecarView:
    """What the routes other than /metrics show. Any thread may call these functions, which never wait."""

    problem: Callable[[], str | None] = lambda: None  # This says why the process is unhealthy.
    is_stopping: Callable[[], bool] = lambda: False
    statuses: Callable[[], Iterable[TargetStatus]] = lambda: ()
    verdicts: Callable[[], Mapping[str, Verdict | None]] = dict  # This is cheap enough for every replica to ask.
    conditions: tuple[str, ...] = ()  # /api/status names these even for a target that has no verdict.
    history: History | None = None
    receivers: Callable[[], Iterable[ReceiverStatus]] = lambda: ()
    export: Callable[[], ExportStatus | None] = lambda: None
    live: WebUi | None = None

    def troubles(self) -> list[str]:
        return list(own_troubles(self.history.status() if self.history else None, self.receivers(), self.export()))


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, listen: tuple[str, int], registry: Registry, sidecar: SidecarView) -> None:
        self.address_family = socket.AF_INET6 if ":" in listen[0] else socket.AF_INET
        self.sidecar = sidecar
        self.turns = Turns()
        self.turns_of_the_past = Turns(burst=_BURST_SECONDS)  # These are apart, so that no disk holds up a verdict.
        self.metrics = SharedRenderings(registry)
        self._connections: dict[socket.socket, None] = {}  # The keys are the open connections, oldest first.
        super().__init__(listen, _Handler)

    def get_request(self) -> tuple[socket.socket, Any]:
        """Accept a connection, and close the oldest if there are too many, so that a health check always gets in."""
        try:
            connection, peer = super().get_request()
        except OSError:
            time.sleep(0.05)  # The process may be out of file descriptors, and without a pause the loop would spin.
            raise
        self._connections[connection] = None
        for oldest in list(self._connections)[:-_MAX_CONNECTIONS]:
            self._connections.pop(oldest, None)
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        return connection, peer

    def process_request(self, request: Any, client_address: Any) -> None:
        """If the system refuses a thread, this one answers, so that scrapes and health checks go on."""
        request.settimeout(_PATIENCE_SECONDS)
        try:
            super().process_request(request, client_address)
        except RuntimeError:
            request.settimeout(_PATIENCE_WITHOUT_THREADS)
            self.process_request_thread(request, client_address)

    def close_request(self, request: Any) -> None:
        self._connections.pop(request, None)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A caller that hangs up is not worth a log line.
            logging.getLogger(__name__).exception("a request to the metrics port failed")


def _json(document: object) -> bytes:
    return msgspec.json.encode(document) + b"\n"


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        sidecar = self.server.sidecar
        live, history = sidecar.live, sidecar.history
        filters = dict(parse_qsl(query))
        if path == "/metrics":
            self._reply_with_metrics()
        elif path in ("/-/healthy", "/-/ready"):
            is_unready = path == "/-/ready" and sidecar.is_stopping()
            problem = "the sidecar is stopping" if is_unready else sidecar.problem()
            self._reply(503 if problem else 200, f"{problem or 'OK'}\n".encode())
        elif path == "/-/serving":
            asked = dict(parse_qsl(query, keep_blank_values=True))
            status, sentence = serving_answer(sidecar.verdicts(), asked, sidecar.problem())
            self._reply(status, f"{sentence}\n".encode())
        elif path == "/api/status":
            self._reply_in_turn(lambda: status_document(sidecar.statuses(), sidecar.conditions, sidecar.troubles()))
        elif live and path == "/api/live":
            self._reply_in_turn(
                lambda: _json(live.present(list(sidecar.statuses()), sidecar.problem(), sidecar.troubles(), filters))
            )
        elif history and path == "/api/incidents":
            self._reply_from(history, lambda past: incidents_document(past, filters))
        elif history and live and path == "/api/requests":
            self._reply_from(
                history, lambda past: requests_document(past, filters, len(history.roll.present), history.clock())
            )
        elif history and live and path == "/api/past":
            self._reply_from(history, lambda past: live.look_back(past, sidecar.statuses, filters))
        elif path in static_files() and (live or path != "/"):
            self._reply(200, *static_files()[path])
        elif path == "/runbook":
            from exporters.web.runbook import runbook_html  # Most sidecars never need the Markdown parser's memory.

            self._reply(200, runbook_html(), _HTML)
        elif path == "/":
            self._reply(200, _LINKS, _HTML)
        else:
            self._reply(404, b"Not found; try /metrics\n")

    do_HEAD = do_GET

    def _reply_from(self, history: History, read: Callable[[Past], object]) -> None:
        def make_document() -> bytes:
            with history.reading() as past:
                return _json(read(past))

        self._reply_in_turn(make_document, self.server.turns_of_the_past)

    def _reply_in_turn(self, make_document: Callable[[], bytes], turns: Turns | None = None) -> None:
        try:
            with (turns or self.server.turns).take():
                document = make_document()
        except TooManyViewers:
            self._reply(503, b"Too many viewers are waiting; try again\n")
        except BadQuery as error:
            self._reply(error.status, f"{error}\n".encode())
        except Unreadable as error:
            self._reply(503, f"{error}\n".encode())
        else:
            self._reply(200, document, "application/json")

    def _reply_with_metrics(self) -> None:
        page = self.server.metrics.get(self.headers.get("Accept", ""))
        if self._should_compress(page.plain_size):
            self._send(200, page.content_type, len(page.gzipped), [page.gzipped], is_gzipped=True)
        else:
            self._send(200, page.content_type, page.plain_size, page.plain_pieces())

    def _reply(self, status: int, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
        if is_gzipped := self._should_compress(len(body)):
            body = gzip.compress(body, compresslevel=1)
        self._send(status, content_type, len(body), [body], is_gzipped)

    def _should_compress(self, size: int) -> bool:
        return size > _GZIP_ABOVE_BYTES and "gzip" in self.headers.get("Accept-Encoding", "")

    def _send(self, status: int, content_type: str, size: int, body: Iterable[bytes], is_gzipped: bool = False) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        for name, value in _SAFETY_HEADERS.items():
            self.send_header(name, value)
        if is_gzipped:
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(size))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.writelines(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""


@contextmanager
def serving(
    listen: tuple[str, int],
    registry: Registry,
    sidecar: SidecarView | None = None,
    setting: str = "--listen",
) -> Iterator[str]:
    """Serve on a background thread until the block ends, and yield the URL of the metrics endpoint.

    `setting` is what an error tells the user to change.
    """
    host, port = listen
    if ":" in host:
        host = f"[{host}]"
    try:
        server = _Server(listen, registry, sidecar or SidecarView())
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "the host name is not valid"
        raise ConfigError(f"cannot listen on {host}:{port}: {reason}; choose another with {setting}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(_SHUTDOWN_POLL_SECONDS,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_address[1]}/metrics"
        finally:
            server.shutdown()
