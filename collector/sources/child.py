"""A child process that serves a port for the sidecar, and reports to it over a channel.

The interpreter runs one thread at a time, so only another process keeps such work and the sidecar's own apart.
"""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

import msgspec

from collector.base.logs import log
from collector.base.threads import Threads
from collector.config.origins import Origin
from collector.sources.channel import Channel, Stop

_BACKLOG = 4096
_EARLY_DEATH_SECONDS = 2.0
_MOST_EARLY_DEATHS = 5
_PAUSE_AFTER_EARLY_DEATH = 0.2
_REAPERS = Threads("reapers", 8)


def listen_on(address: tuple[str, int], origin: Origin) -> socket.socket:
    host, port = address
    try:
        return socket.create_server(
            address, family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=_BACKLOG
        )
    except (OSError, UnicodeError, TypeError) as error:
        number = getattr(error, "errno", None) or 0  # A failed lookup of the name has a negative one.
        reason = os.strerror(number) if number > 0 else "the host name is not valid"
        raise origin.error(f"cannot listen on {host}:{port}: {reason}; choose another address") from None


class ChildProcess:
    """The sidecar owns the listening socket, so connections wait and are not refused while a child starts."""

    def __init__(self, name: str, module: str, listener: socket.socket, message_type: Any) -> None:
        host, port, *_ = listener.getsockname()
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.restarts = 0
        self._name = name
        self._module = module
        self._listener = listener
        self._decoder = msgspec.msgpack.Decoder(list[message_type])
        self._channel: Channel | None = None
        self._orders: dict[type, object] = {}
        self._is_stopping = False

    def tell(self, order: object) -> None:
        """Send the child an order. A child that starts later gets the latest order of each type."""
        self._orders[type(order)] = order
        if self._channel:
            self._channel.send([order])

    def stop(self, seconds: float) -> None:
        """Give up the port, and let the child finish its work within `seconds`. `run` returns when it has exited."""
        self._is_stopping = True
        self._listener.close()
        self.tell(Stop(seconds))

    async def run(self, on_message: Callable[[Any], None], on_exit: Callable[[], None] = lambda: None) -> None:
        """Keep a child running. One that cannot stay up raises, which makes the sidecar unhealthy."""
        early_deaths = 0
        try:
            while not self._is_stopping:
                start = perf_counter()
                code = await self._run_once(on_message)
                on_exit()
                if self._is_stopping:
                    return
                early_deaths = early_deaths + 1 if perf_counter() - start < _EARLY_DEATH_SECONDS else 0
                if early_deaths >= _MOST_EARLY_DEATHS:
                    raise RuntimeError(f"the process of {self._name} keeps ending, last with code {code}")
                log.error("the process of %s ended with code %d, and is started again", self._name, code)
                self.restarts += 1
                await asyncio.sleep(early_deaths * _PAUSE_AFTER_EARLY_DEATH)
        finally:
            self._listener.close()

    async def _run_once(self, on_message: Callable[[Any], None]) -> int:
        ours, theirs = socket.socketpair()
        with theirs:
            descriptors = (self._listener.fileno(), theirs.fileno())
            command = [sys.executable, "-P", "-m", self._module, *map(str, descriptors)]
            process = subprocess.Popen(  # noqa: ASYNC220 - This returns at once, and `stop` cannot come in between.
                command, stdin=subprocess.DEVNULL, pass_fds=descriptors, start_new_session=True
            )
        channel = self._channel = await Channel.over(ours)
        channel.send(list(self._orders.values()))
        try:
            await channel.deliver(self._decoder, on_message)
        finally:
            self._channel = None
            await channel.close()
        process.kill()  # Its channel closes last of all, so it has nothing left to do.
        return await _REAPERS.run(process.wait)
