"""Follow the requests on one connection, as far as is needed to pass them on and to say whose they are."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from time import perf_counter

import httptools

from collector.base import limits
from collector.base.redact import CREDENTIAL_NAME
from collector.data.request import PROBE_TRACE_PREFIX, root_span_id
from collector.protocols.asks import Asks, asks_of
from collector.sources.relay.messages import RelaySettings
from collector.sources.relay.prompt_size import text_bytes

_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")
_ASKS_FOR_STREAM = re.compile(rb'"stream"\s*:\s*true')
_HOST_LINE = re.compile(rb"\r\nhost:[^\r\n]*", re.IGNORECASE)
_SAMPLED_FLAG = 1
_END_OF_HEAD = b"\r\n\r\n"
_FRAMING_HEADERS = (b"content-length", b"transfer-encoding")
_HASH_DIGITS = 12


@dataclass(slots=True)
class RequestHead:
    start: float
    method: bytes = b""
    target: bytes = b""
    headers: dict[bytes, bytes] = field(default_factory=dict)
    keeps_alive: bool = False
    is_measured: bool = False
    asks_for_stream: bool = False
    asks: Asks | None = None  # This is known once the whole body has come.
    text_bytes: float = 0.0
    trace_id: str | None = None
    parent_id: str | None = None
    is_sampled: bool = True
    waits_since: float | None = None  # The user had sent everything by then, or as much as the server would take.

    @property
    def path(self) -> str:
        return self.target.partition(b"?")[0].decode("latin-1")


def tenant_of(head: RequestHead, header: str | None) -> str | None:
    """A credential is hashed here, so it never leaves the relay."""
    value = head.headers.get(header.encode(), b"").strip() if header else b""
    if not (header and value):
        return None
    if CREDENTIAL_NAME.search(header):
        key = value[len(b"bearer ") :].strip() if value.lower().startswith(b"bearer ") else value
        return hashlib.sha256(key).hexdigest()[:_HASH_DIGITS]
    return value[: limits.LABEL_CHARS].decode(errors="replace")


class HeadTooLarge(Exception):
    def __init__(self, head: RequestHead) -> None:
        self.head = head


class RequestScanner:
    """A head is held back until it is whole, and all other bytes go on at once.

    httptools calls the methods whose names start with `on_`.
    """

    def __init__(self, settings: RelaySettings) -> None:
        self.is_opaque = False  # The bytes are not HTTP/1, or not any more, and are only passed on.
        self.settings = settings
        self._parser = httptools.HttpRequestParser(self)
        self._head = RequestHead(0.0)
        self._new_heads: list[RequestHead] = []
        self._held = bytearray()
        self._body = bytearray()  # A measured request's body is here until it ends, as far as the limit.
        self._in_message = False
        self._in_body = False
        self._unframed_bytes = 0  # The parser keeps these until their header or trailer ends.

    @property
    def is_idle(self) -> bool:
        return not (self._in_message or self.is_opaque)

    @property
    def is_under_way(self) -> bool:
        """This is true while the server has a part of a request, and not the whole."""
        return not self.is_idle and not self._held

    def feed(self, data: bytes) -> tuple[bytes, list[RequestHead]]:
        """Return the bytes to pass on, and the heads that this data completed. This may raise HeadTooLarge."""
        if self.is_opaque:
            return data, []
        # A pipelined head can begin in the middle of a read. It is then passed on as it comes, and gains nothing.
        is_held = bool(self._held) or not self._in_message
        self._unframed_bytes += len(data)
        self._parse(data)
        heads, self._new_heads = self._new_heads, []
        if is_held:
            return self._hold(data, heads), heads
        if self._unframed_bytes > limits.TAP_HEAD_BYTES:
            self.is_opaque = True
        return data, heads

    def begin_wait(self) -> None:
        if self._head.waits_since is None:
            self._head.waits_since = perf_counter()

    def close(self) -> None:
        """The parser and its scanner refer to each other, which would keep the last head and its key in memory."""
        self.is_opaque = True
        self._body.clear()
        del self._parser

    def _parse(self, data: bytes) -> None:
        while data and not self.is_opaque:
            try:
                self._parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                data = data[upgrade.args[0] :]
                self._go_on_after_offer()
            except httptools.HttpParserError:
                self.is_opaque = True

    def _go_on_after_offer(self) -> None:
        """The parser stops at an offer to change the protocol, which Java sends by default and most servers ignore.

        A new parser is brought to the start of this request's body by a head that has only its framing.
        """
        head = self._head
        if head.method == b"CONNECT":
            self.is_opaque = True
            return
        framing = [name + b": " + head.headers[name] + b"\r\n" for name in _FRAMING_HEADERS if name in head.headers]
        heads = self._new_heads.copy()
        self._parser = httptools.HttpRequestParser(self)
        self._parse(b"POST / HTTP/1.1\r\n" + b"".join(framing) + b"\r\n")
        head.waits_since = self._head.waits_since
        self._head, self._new_heads = head, heads

    def _hold(self, data: bytes, heads: list[RequestHead]) -> bytes:
        held = self._held
        held += data
        if not (heads or self.is_opaque):
            if len(held) > limits.TAP_HEAD_BYTES:
                raise HeadTooLarge(self._head)
            return b""
        if heads:
            end = held.find(_END_OF_HEAD, held.find(heads[0].method))
            if end + len(_END_OF_HEAD) > limits.TAP_HEAD_BYTES:
                raise HeadTooLarge(heads[0])
            if self._lacks_traceparent(heads[0]) and end > 0:
                held[end:end] = self._new_traceparent(heads[0])
            if self.settings.host_header and end > 0 and (line := _HOST_LINE.search(held, 0, end)):
                held[line.start() : line.end()] = f"\r\nHost: {self.settings.host_header}".encode()
        self._held = bytearray()
        return bytes(held)

    def _lacks_traceparent(self, head: RequestHead) -> bool:
        return self.settings.adds_traceparent and head.is_measured and b"traceparent" not in head.headers

    def _new_traceparent(self, head: RequestHead) -> bytes:
        head.trace_id = os.urandom(16).hex()
        return f"\r\ntraceparent: 00-{head.trace_id}-{root_span_id(head.trace_id)}-01".encode()

    def on_message_begin(self) -> None:
        self._head = RequestHead(perf_counter())
        self._in_message = True

    def on_url(self, part: bytes) -> None:
        head = self._head
        head.method = self._parser.get_method()
        head.target += part
        head.is_measured = head.method == b"POST" and bool(re.fullmatch(self.settings.measured_paths, head.path))

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._in_body:
            self._head.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        head = self._head
        head.keeps_alive = self._parser.should_keep_alive()
        given = _TRACEPARENT.fullmatch(head.headers.get(b"traceparent", b"").strip())
        if given:
            head.trace_id, head.parent_id = given[1].decode(), given[2].decode()
            head.is_sampled = bool(int(given[3], 16) & _SAMPLED_FLAG)
            head.is_measured &= not head.trace_id.startswith(PROBE_TRACE_PREFIX)
        self._new_heads.append(head)
        self._in_body = True
        self._unframed_bytes = 0

    def on_body(self, piece: bytes) -> None:
        """The request's own word on streaming counts only where no reply shows it, so a search for it is enough."""
        self._unframed_bytes = 0
        head = self._head
        if head.is_measured:
            head.asks_for_stream = head.asks_for_stream or _ASKS_FOR_STREAM.search(piece) is not None
            head.text_bytes += text_bytes(piece)
            self._body += piece[: limits.ASKS_BODY_BYTES + 1 - len(self._body)]

    def on_message_complete(self) -> None:
        if not self._parser.should_upgrade():  # After such an offer, the body is still to come.
            self.begin_wait()
        if self._body:
            self._head.asks, self._body = asks_of(self._body), bytearray()
        self._in_message = self._in_body = False
        self._unframed_bytes = 0
