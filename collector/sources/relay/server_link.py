"""One connection from the relay to the server."""

import asyncio
import contextlib
import errno
import os
import socket
import ssl
from collections.abc import Callable
from typing import NamedTuple, Protocol, cast

from collector.net.errors import explain, is_out_of_descriptors

_CONNECT_SECONDS = 3.0
_EARLY_BYTES = 256 * 1024  # This much of a request is taken while the connection is being made.
_SHORTAGE_OF_ERRNO = {errno.EADDRNOTAVAIL: "local ports or addresses", errno.ENOMEM: "memory"}


def _own_shortage(error: OSError) -> str | None:
    """Say what the tap lacked, if that is why it could not connect."""
    if error.errno in _SHORTAGE_OF_ERRNO:
        return f"tokenpulse is out of {_SHORTAGE_OF_ERRNO[error.errno]}"
    if isinstance(error, socket.gaierror):  # A lookup that cannot open its files says only that the name is unknown.
        try:
            socket.socket().close()
        except OSError as reason:
            error = reason
    return explain(error, "the server") if is_out_of_descriptors(error) else None


class Server(NamedTuple):
    host: str
    port: int
    tls: ssl.SSLContext | None


class LinkOwner(Protocol):
    def on_server_data(self, data: bytes) -> None: ...

    def on_server_lost(self, was_reset: bool) -> None: ...

    def on_server_unreachable(self, cause: str) -> None: ...

    def on_shortage(self, cause: str) -> None: ...

    def pause_upload(self) -> None: ...

    def resume_upload(self) -> None: ...


class ServerLink(asyncio.Protocol):
    """The constructor begins to connect, and `send` may be called at once. After `drop`, the owner hears nothing."""

    def __init__(self, server: Server, owner: LinkOwner) -> None:
        self.server = server
        self._owner: LinkOwner | None = owner
        self._socket: asyncio.Transport | None = None
        self._stream: asyncio.Transport | None = None  # This is the socket, or TLS on top of it.
        self._early = bytearray()
        self._upload_has_ended = False
        self._connecting = asyncio.create_task(self._connect(owner))

    async def _connect(self, owner: LinkOwner) -> None:
        host, port, tls = self.server
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                stream, _ = await loop.create_connection(lambda: self, host, port)
                if tls:
                    stream = cast(asyncio.Transport, await loop.start_tls(stream, self, tls, server_hostname=host))
                    self._begin(stream)
        except OSError as error:
            if shortage := _own_shortage(error):
                owner.on_shortage(shortage)
            else:
                owner.on_server_unreachable(explain(error, f"{host}:{port}"))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        if self.server.tls is None:
            self._begin(self._socket)

    def _begin(self, stream: asyncio.Transport) -> None:
        self._stream = stream
        self.resume_writing()
        early, self._early = bytes(self._early), bytearray()
        self.send(early)
        if self._upload_has_ended:
            self.end_upload()

    def send(self, data: bytes) -> None:
        if self._stream is None:
            self._early += data
            if len(self._early) > _EARLY_BYTES:
                self.pause_writing()
        elif not self._stream.is_closing():
            self._stream.write(data)

    def end_upload(self) -> None:
        """Tell the server that no more will be sent. This is for plain connections, because TLS has no such thing."""
        self._upload_has_ended = True
        if self._stream and not self._stream.is_closing():
            self._stream.write_eof()

    def hold_reply(self) -> None:
        """This pauses the socket itself. uvloop's TLS layer would read on, and lose its buffer if the server left."""
        if self._socket and not self._socket.is_closing():
            self._socket.pause_reading()

    def release_reply(self) -> None:
        if self._socket and not self._socket.is_closing():
            self._socket.resume_reading()

    def set_aside(self, seconds: float, on_still_open: Callable[[], None]) -> None:
        """Send no more, and drop the link once it has shown whether the server keeps it for that long."""

        def end() -> None:
            if self._socket and not self._socket.is_closing():
                on_still_open()
            self.drop()

        self._owner = None
        self.release_reply()
        asyncio.get_running_loop().call_later(seconds, end)

    def drop(self) -> None:
        self._owner = None
        if self._connecting is not asyncio.current_task():
            self._connecting.cancel()
        if self._socket:
            self._socket.abort()

    # The event loop calls these.

    def data_received(self, data: bytes) -> None:
        if self._owner:
            self._owner.on_server_data(data)

    def connection_lost(self, error: Exception | None) -> None:
        if error and self._socket and self._socket is self._stream:
            self._read_what_is_left(self._socket)
        if self._owner and self._stream:
            self._owner.on_server_lost(error is not None)

    def _read_what_is_left(self, transport: asyncio.Transport) -> None:
        """A server may refuse an upload and close. Our next write then fails, with its answer still unread."""
        descriptor = transport.get_extra_info("socket").fileno()
        with contextlib.suppress(OSError):
            while self._owner and (data := os.read(descriptor, 1 << 16)):
                self.data_received(data)

    def pause_writing(self) -> None:
        if self._owner:
            self._owner.pause_upload()

    def resume_writing(self) -> None:
        if self._owner:
            self._owner.resume_upload()
