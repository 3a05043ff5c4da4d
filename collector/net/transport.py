"""An HTTP/1.1 transport that stamps bytes as they arrive and decodes them there, without waking a task per token.

httpx's own pool costs several times more CPU per token, which under load turns into error in every timestamp.
"""

import asyncio
import os
import ssl
from time import perf_counter
from typing import Protocol

import httptools

from collector.base import limits
from collector.net.first_token_poller import FirstTokenPoller
from collector.net.request import HttpRequest
from collector.protocols.failures import ReplyError
from collector.protocols.receiver import Receiver

IDLE_SECONDS = 60.0  # older connections may have been dropped silently on the way
_CROWD = 32  # requests in flight, from which first tokens are looked out for
STALE_WITHIN = 0.5  # a server that hangs up later than this had taken the request, so it is not sent again


class StaleConnection(Exception):
    """The server had closed a kept-alive connection. No byte of a reply came, so the request can be sent again."""


class Transport(Protocol):
    async def exchange(self, request: HttpRequest, receiver: Receiver, fresh: bool) -> None:
        """Send, on a new connection if `fresh`, and feed `receiver`. Raises ReplyError, OSError or StaleConnection."""

    async def close(self) -> None: ...


def broken(receiver: Receiver) -> ReplyError:
    if receiver.status is None:
        return ReplyError("unreachable", "the server closed the connection without a reply; does it speak https?")
    return ReplyError("truncated", "the connection closed in the middle of the reply")


def not_http(detail: object) -> ReplyError:
    return ReplyError("bad_reply", f"the reply is not valid HTTP ({detail}); check the URL's port and scheme")


class _Reading:
    """httptools' callbacks for one reply."""

    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.on_body = receiver.body
        self.parser = httptools.HttpResponseParser(self)
        self.allowance = limits.HEADER_BYTES
        self.ends_at_close = False
        self.complete = False
        self.reusable = False
        self._headers: dict[str, str] = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.receiver.status is None:
            key, text = name.decode("latin-1").lower(), value.decode("latin-1").strip()
            self._headers[key] = f"{self._headers[key]}, {text}" if key in self._headers else text

    def on_headers_complete(self) -> None:
        headers, self._headers = self._headers, {}
        if (status := self.parser.get_status_code()) >= 200 and not self.complete:
            self.ends_at_close = "content-length" not in headers and "chunked" not in headers.get(
                "transfer-encoding", ""
            )
            self.allowance = 2 * self.receiver.decoder.byte_limit  # the receiver limits the body; this, its framing
            self.receiver.head(status, headers)

    def on_message_complete(self) -> None:
        if self.receiver.status is not None and not self.complete:
            self.complete, self.reusable = True, self.parser.should_keep_alive()


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport
    _done: asyncio.Future[None]

    def __init__(self, lookout: FirstTokenPoller) -> None:
        self._lookout = lookout
        self._reading: _Reading | None = None
        self.descriptor = -1  # known once the lookout has had it
        self.received = 0
        self.idle_since = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def send(self, message: bytes, reading: _Reading) -> asyncio.Future[None]:
        self._reading, self.received = reading, 0
        self._done = asyncio.get_running_loop().create_future()
        self.transport.write(message)
        return self._done

    def drop(self) -> None:
        self._reading = None
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        reading = self._reading
        if reading is None:
            self.transport.abort()
            return
        reading.receiver.now = now = perf_counter()
        self.received += len(data)
        try:
            reading.parser.feed_data(data)
        except httptools.HttpParserCallbackError as error:
            self._finish(error.__context__ or error)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            reading.reusable = False
            self._finish(None if reading.complete else not_http(error))
        else:
            if reading.complete:
                self._finish(None)
            elif self.received > reading.allowance:
                self._finish(not_http(f"headers or framing over {limits.describe(reading.allowance)}"))
        if now > self._lookout.due:
            self._lookout.look()

    def read_now(self) -> bool:
        reading = self._reading
        if reading is None or reading.receiver.decoder.times or self.transport.is_closing():
            return False
        try:
            data = os.read(self.descriptor, 1 << 16)
        except BlockingIOError:
            return True
        except OSError:
            self._finish(broken(reading.receiver))
            return False
        if data:  # the end of the stream is left for the loop to find
            self.data_received(data)
        return bool(data) and not reading.receiver.decoder.times

    def connection_lost(self, error: Exception | None) -> None:
        if (reading := self._reading) is None:
            return
        if reading.ends_at_close and error is None:
            self._finish(None)
        else:
            self._finish(error if isinstance(error, ssl.SSLError) else broken(reading.receiver))

    def _finish(self, error: BaseException | None) -> None:
        self._reading = None
        if self._done.done():
            return
        if error is None:
            self._done.set_result(None)
        else:
            self._done.set_exception(error)


class StampingTransport:
    """Connections to one origin. There is no cap on them: a pool that queues would hide waiting inside latency."""

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        self._host, self._port, self._tls = host, port, tls
        self._idle: list[_Connection] = []
        self._lookout, self._busy = FirstTokenPoller(), 0

    async def exchange(self, request: HttpRequest, receiver: Receiver, fresh: bool) -> None:
        start = perf_counter()
        reused = None if fresh else self._reuse(start)
        connection = reused or await self._connect()
        reading = _Reading(receiver)
        self._busy += 1
        try:
            if connection.transport.is_closing():
                raise broken(receiver)
            if self._busy >= _CROWD and not self._tls:
                connection.descriptor = connection.transport.get_extra_info("socket").fileno()
                self._lookout.add(connection.descriptor, connection)
            done = connection.send(request.as_bytes(), reading)
            if start > self._lookout.due:
                self._lookout.look()
            await done
        except ReplyError:
            if reused and not connection.received and perf_counter() - start < STALE_WITHIN:
                raise StaleConnection from None
            raise
        finally:
            self._busy -= 1
            self._lookout.discard(connection.descriptor, connection)
            del reading.parser  # they refer to each other, and the cycle collector is a pause that we avoid
            if reading.reusable:
                connection.idle_since = receiver.now
                self._idle.append(connection)
            else:
                connection.drop()

    def _reuse(self, now: float) -> _Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if not connection.transport.is_closing() and now - connection.idle_since < IDLE_SECONDS:
                return connection
            connection.drop()
        return None

    async def _connect(self) -> _Connection:
        loop, protocol = asyncio.get_running_loop(), _Connection(self._lookout)
        await loop.create_connection(lambda: protocol, self._host, self._port, ssl=self._tls)
        return protocol

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().drop()
