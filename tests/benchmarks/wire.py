"""The least HTTP server that a load generator accepts, so that the server is not what a benchmark measures."""

import asyncio
import sys
from time import perf_counter

import httptools
import uvloop

from collector.base.event_loop import raise_descriptor_limit


class Connection(asyncio.Protocol):
    """Subclasses define `answer`, which is called with `method`, `path` and `arrived` set."""

    def connection_made(self, transport):
        self.transport, self._parser = transport, httptools.HttpRequestParser(self)

    def data_received(self, data):
        self.arrived = perf_counter()
        self._parser.feed_data(data)

    def on_url(self, url):
        self.path = url

    def on_message_complete(self):
        self.method = self._parser.get_method()
        self.answer()


def serve(protocol):
    """Print the URL, then serve until standard input closes."""

    async def main():
        loop = asyncio.get_running_loop()
        server = await loop.create_server(protocol, "127.0.0.1", 0, backlog=4096)
        print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
        await loop.run_in_executor(None, sys.stdin.read)

    raise_descriptor_limit()
    uvloop.run(main())
