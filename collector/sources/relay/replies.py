"""Follow the replies on one connection. They have been passed on already, so nothing here can change them."""

import math
from collections import deque
from typing import NamedTuple

import httptools

from collector.base import limits
from collector.sources.relay.messages import Ending
from collector.sources.relay.reporter import FollowedRequest
from collector.sources.relay.requests import RequestHead

_SWITCHING_PROTOCOLS = 101


class _Awaited(NamedTuple):
    method: bytes
    keeps_alive: bool
    followed: FollowedRequest | None


class ReplyScanner:
    """Replies come in the order of their requests. httptools calls the methods whose names start with `on_`."""

    def __init__(self) -> None:
        self.awaited: deque[_Awaited] = deque()
        self.is_opaque = False  # The bytes are not HTTP/1, or not any more.
        self.in_reply = False  # The user has a part of a reply, so no reply of ours may follow.
        self.ends_at_close = False
        self.is_chunked = False  # This describes the latest reply. Streams are sent like this.
        self.last_ended_at = -math.inf
        self.keeps_alive = False  # Both sides said in the last exchange that the connection stays open.
        self._parser = httptools.HttpResponseParser(self)
        self._followed: FollowedRequest | None = None
        self._headers: dict[str, str] = {}
        self._in_body = False
        self._head_bytes = 0
        self._now = 0.0

    def expect(self, head: RequestHead, followed: FollowedRequest | None) -> None:
        self.awaited.append(_Awaited(head.method, head.keeps_alive, followed))
        if self.is_opaque:
            self.end_all("unreadable", self._now)

    @property
    def is_idle(self) -> bool:
        return not (self.awaited or self.in_reply)

    @property
    def followed(self) -> list[FollowedRequest]:
        return [each.followed for each in self.awaited if each.followed]

    def feed(self, data: bytes, now: float) -> None:
        if self.is_opaque:
            return
        self._now = now
        if not self._in_body and len(data) > (room := limits.HEADER_BYTES - self._head_bytes):
            self.feed(data[:room], now)  # What lies beyond the limit is followed only if the head ends before it.
            self.feed(data[room:], now)
            return
        if not self._in_body:
            self._head_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._stop_following()
        if not self._in_body:
            if self._head_bytes >= limits.HEADER_BYTES:
                self._stop_following()
        elif self.awaited and self.awaited[0].method == b"HEAD":
            # The parser cannot be told that this reply has a length and no body.
            self.on_message_complete()
            self._parser = httptools.HttpResponseParser(self)

    def close(self) -> None:
        """The parser and its scanner refer to each other, which would keep both until a full collection."""
        self.is_opaque = True
        del self._parser

    def _stop_following(self) -> None:
        self.is_opaque = self.in_reply = True
        self.end_all("unreadable", self._now)

    def end_all(self, ending: Ending, now: float, cause: str | None = None) -> None:
        for followed in self.followed:
            followed.end(ending, now, cause)
        self.awaited.clear()
        self._followed = None

    def end_at_close(self, now: float) -> None:
        """The server has closed the connection in good order, which ends a reply that has no length."""
        if self.ends_at_close and not self.is_opaque:
            self._now = now
            self.on_message_complete()
            self.in_reply = True

    def on_message_begin(self) -> None:
        self.in_reply = True
        self._headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._in_body:
            key, text = name.decode("latin-1").lower(), value.decode("latin-1").strip()
            self._headers[key] = f"{self._headers[key]}, {text}" if key in self._headers else text

    def on_headers_complete(self) -> None:
        status, headers = self._parser.get_status_code(), self._headers
        if status == _SWITCHING_PROTOCOLS:
            self._stop_following()
        elif status >= 200:
            self._in_body = True
            self.is_chunked = "chunked" in headers.get("transfer-encoding", "")
            self.ends_at_close = not self.is_chunked and "content-length" not in headers
            awaited = self.awaited[0] if self.awaited else None
            self.keeps_alive = bool(awaited and awaited.keeps_alive and self._parser.should_keep_alive())
            self._followed = awaited.followed if awaited else None
            if self._followed:
                self._followed.add_head(status, headers)

    def on_body(self, piece: bytes) -> None:
        if self._followed:
            self._followed.add_piece(piece, self._now)

    def on_message_complete(self) -> None:
        """A reply such as `100 Continue` has no body, and the real one is still to come."""
        if self._in_body and self.awaited:
            self.awaited.popleft()
            self.last_ended_at = self._now
        if self._followed:
            self._followed.end("complete", self._now)
        self._followed = None
        self._in_body = self.ends_at_close = False
        self._head_bytes = 0
        self.in_reply = self.is_opaque
