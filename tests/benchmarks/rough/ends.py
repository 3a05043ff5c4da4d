"""The two ends of a request that goes through the tap: a user's connection, and the server."""

import asyncio
import itertools
import re
import socket
import struct
from contextlib import suppress

from tests.benchmarks.tapped import TENANT_HEADER
from tests.support.mock import reply

CHAT = "/v1/chat/completions"
BODY = b'{"model": "m", "messages": [{"role": "user", "content": "Hello"}], "stream": true}'
BODY_LENGTH = f"Content-Length: {len(BODY)}"
STALL_SECONDS = 0.25
MOST_BUFFERED_BYTES = 48 * 2**20  # Linux's socket buffers hold less, so a relay that takes more has no back-pressure.


class End:
    """This is one end of a TCP connection."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def expect(self, data):
        received = await self.reader.readexactly(len(data))
        assert received == data, f"{data[:300]!r} arrived as {received[:300]!r}"

    async def rest(self):
        """Read until the other end closes. Return what came, or what is known of it after a reset."""
        data = bytearray()
        with suppress(ConnectionError):
            while piece := await self.reader.read(2**20):
                data += piece
        self.close()
        return data

    async def write_until_stalled(self, piece):
        """Repeat `piece` until the other end takes no more, and return all that was written."""
        self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, len(piece))
        for count in range(1, MOST_BUFFERED_BYTES // len(piece)):
            self.writer.write(piece)
            try:
                await asyncio.wait_for(self.writer.drain(), STALL_SECONDS)
            except TimeoutError:
                return piece * count
        raise AssertionError(f"{MOST_BUFFERED_BYTES} bytes were taken from a writer while nobody read them")

    def close(self):
        self.writer.close()

    def reset(self):
        if not self.writer.is_closing():
            linger = struct.pack("ii", 1, 0)
            self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        self.writer.transport.abort()

    @property
    def is_open(self):
        return not (self.writer.is_closing() or self.reader.at_eof())


class Server:
    """It reads a request's head, and hands the connection to the Exchange whose number is in that head."""

    def __init__(self):
        self.port, self.exchanges, self.connections = 0, {}, set()
        self.strays = []

    async def start(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", self.port, backlog=1024)
        self.port = self._listener.sockets[0].getsockname()[1]

    def stop(self):
        """Close the port and every connection, as the death of a process does."""
        self._listener.close()
        for end in self.connections:
            end.close()

    async def _serve(self, reader, writer):
        end = End(reader, writer)
        self.connections.add(end)
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    await self._answer(end, await reader.readuntil(b"\r\n\r\n"))
        finally:
            self.connections.remove(end)
            end.close()

    async def _answer(self, end, head):
        number = re.search(rb"X-Exchange: (\d+)", head)
        if not number:  # The sidecar is finding out what kind of server this is.
            metrics = {"data": [{"id": "m"}]}
            end.writer.write(reply(metrics) if head.startswith(b"GET /v1/models") else reply("", 404))
            return
        exchange = self.exchanges.pop(int(number[1]), None)
        if exchange is None:
            self.strays.append(head)
            end.close()
            return
        exchange.arrival.set_result((end, head))
        await exchange.finished.wait()


class Exchange:
    """This is one request. A scenario drives both of its ends, and each step checks the bytes that come out."""

    _numbers = itertools.count()

    def __init__(self, server, user, tenant, random):
        self.user, self.server, self.tenant, self.random = user, None, tenant, random
        self.number = next(self._numbers)
        self.arrival, self.finished = asyncio.get_running_loop().create_future(), asyncio.Event()
        self.input_tokens = self.output_tokens = self.stalled_bytes = 0
        self._waiting = server.exchanges
        self._waiting[self.number] = self

    async def reconnect(self):
        address = self.user.writer.get_extra_info("peername")
        self.user.close()
        self.user = End(*await asyncio.open_connection(*address))

    def finish(self):
        self._waiting.pop(self.number, None)
        self.finished.set()

    def head(self, framing=BODY_LENGTH, line=f"POST {CHAT}"):
        headers = f"Host: 127.0.0.1\r\nX-Exchange: {self.number}\r\n{TENANT_HEADER}: {self.tenant}\r\n{framing}"
        return f"{line} HTTP/1.1\r\n{headers}\r\n\r\n".encode()

    async def ask(self, head=None, body=BODY):
        head = head or self.head()
        self.user.writer.write(head + body)
        self.server, received = await self.arrival
        assert received == head, f"{head!r} arrived as {received!r}"
        await self.server.expect(body)

    async def answer(self, data):
        """The bytes go in up to four pieces, split anywhere. Each must reach the user before the next is sent."""
        splits = sorted(self.random.sample(range(1, len(data)), self.random.randrange(4)))
        for start, stop in itertools.pairwise([0, *splits, len(data)]):
            self.server.writer.write(data[start:stop])
            await self.user.expect(data[start:stop])

    def _drop(self, end):
        self.random.choice([end.close, end.reset])()

    async def hang_up(self):
        """The user leaves, and the server must see its own connection close."""
        self._drop(self.user)
        assert await self.server.rest() == b""

    def cut(self):
        self._drop(self.server)

    async def expect_close(self):
        rest = await self.user.rest()
        assert rest == b"", f"the user got {bytes(rest[:300])!r}, which the server never sent"

    async def expect_own_reply(self, status):
        """The tap answers for itself. The user then closes the connection."""
        head = await self.user.reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 %d " % status), head
        self.user.close()
