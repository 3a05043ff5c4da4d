"""Receive OTLP over gRPC and HTTP on one port.

The gRPC library cannot take over an accepted connection. So each protocol has a server on a loopback port, and
the first bytes of a connection decide which one it is relayed to.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

from collector.base import limits
from collector.data.spans import SpanReport
from collector.sources.otlp.intake import READ_SECONDS, Intake
from collector.sources.otlp.over_grpc import serving_grpc
from collector.sources.otlp.over_http import serving_http
from collector.sources.otlp.refusal import Refusal

_LOOPBACK = "127.0.0.1"
_HTTP2_START = b"PRI"
_TLS_START = b"\x16\x03"
_CHUNK_BYTES = 64 * 1024


async def receive(listener: socket.socket, emit: Callable[[SpanReport], None]) -> None:
    """Serve on a listening socket until cancelled. `emit` is called on the event loop."""
    intake = Intake(emit)
    async with serving_grpc(intake, _LOOPBACK) as grpc_port, serving_http(intake, _LOOPBACK) as http_port:
        relay = _Relay(intake, grpc_port, http_port)
        server = await asyncio.start_server(relay.accept, sock=listener)
        try:
            await intake.keep_expiring()
        finally:
            server.close()
            await relay.close()


class _Relay:
    def __init__(self, intake: Intake, grpc_port: int, http_port: int) -> None:
        self._intake = intake
        self._grpc_port = grpc_port
        self._http_port = http_port
        self._connections: set[asyncio.Task[None]] = set()

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= limits.SPAN_CONNECTIONS:
            self._intake.report(Refusal("busy", f"{limits.SPAN_CONNECTIONS} other connections are open"))
            writer.transport.abort()
            return
        task = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda task: writer.transport.abort())

    async def close(self) -> None:
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):  # A timeout is an OSError too.
            async with asyncio.timeout(READ_SECONDS):
                start = await reader.readexactly(len(_HTTP2_START))
            if start.startswith(_TLS_START):
                self._intake.report(Refusal("malformed", "the exporter uses TLS; give it an http:// endpoint"))
            elif start == _HTTP2_START:
                await _relay(start, reader, writer, self._grpc_port)
            else:
                async with asyncio.timeout(2 * READ_SECONDS):  # This allows for the head, and then the body.
                    await _relay(start, reader, writer, self._http_port)


async def _relay(start: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, port: int) -> None:
    """Copy bytes both ways until our server closes the connection."""
    server_reader, server_writer = await asyncio.open_connection(_LOOPBACK, port)
    server_writer.write(start)
    inbound = asyncio.create_task(_copy(reader, server_writer))
    try:
        await _copy(server_reader, writer)
    finally:
        inbound.cancel()
        server_writer.transport.abort()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while (data := await reader.read(_CHUNK_BYTES)) and not writer.is_closing():
            writer.write(data)
            async with asyncio.timeout(READ_SECONDS):
                await writer.drain()
    writer.close()
