"""Accept users' connections until the sidecar orders a drain, or has gone."""

import asyncio
import contextlib
import socket

import msgspec

from collector.net.tls import verifying_context
from collector.sources.channel import Channel, Stop, run_child
from collector.sources.relay.acceptor import Acceptor
from collector.sources.relay.connection import Connection, Shared
from collector.sources.relay.messages import Order, RelaySettings
from collector.sources.relay.reporter import Reporter
from collector.sources.relay.server_link import Server

_ORPHAN_SECONDS = 600.0  # If the sidecar is killed, the streams that are open get this long to end.
_decoder = msgspec.msgpack.Decoder(list[Order])


class Relay:
    def __init__(self, listener: socket.socket, channel: Channel) -> None:
        self._listener = listener
        self._channel = channel
        self._reporter = Reporter(channel)
        self._connections: set[Connection] = set()
        self._shared: Shared | None = None
        self._acceptor: Acceptor | None = None

    async def run(self) -> None:
        seconds = await self._obey_until_drain()
        if self._acceptor:
            await self._acceptor.close()
        await self._drain(seconds)
        self._reporter.flush()
        await self._channel.close()

    async def _obey_until_drain(self) -> float:
        while (orders := await self._channel.receive(_decoder)) is not None:
            for order in orders:
                if isinstance(order, Stop):
                    return order.seconds
                await self._configure(order)
        return _ORPHAN_SECONDS

    async def _configure(self, settings: RelaySettings) -> None:
        """Open requests go on as they began, and the next on each connection gets the new settings."""
        tls = verifying_context(settings.ca_file, settings.insecure) if settings.tls else None
        server = Server(settings.host, settings.port, tls)
        if self._shared:
            self._shared.reuses_after_streams &= server == self._shared.server
            self._shared.settings, self._shared.server = settings, server
            return
        self._shared = Shared(settings, server, self._reporter, self._connections)
        self._acceptor = Acceptor(self._listener, self._shared)
        self._keep_sampling(self._shared)

    def _keep_sampling(self, shared: Shared) -> None:
        asyncio.get_running_loop().call_later(shared.settings.sample_seconds, self._keep_sampling, shared)
        self._reporter.sample()

    async def _drain(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._connections:
                    for connection in list(self._connections):
                        connection.retire()
                    await asyncio.sleep(0.05)
        for connection in list(self._connections):
            connection.abort()


if __name__ == "__main__":
    run_child(lambda listener, channel: Relay(listener, channel).run())
