"""Accept users' connections. Out of file descriptors, the event loop's own server would drop them without a word."""

import asyncio
import contextlib
import os
import socket

from collector.net.errors import explain, is_out_of_descriptors
from collector.sources.relay.connection import NO_ROOM, Connection, Shared
from collector.sources.relay.messages import TurnedAway

_PAUSE_SECONDS = 0.05
_UNREAD_BYTES = 1 << 20


def _spare_descriptor() -> int | None:
    try:
        return os.open(os.devnull, os.O_RDONLY)
    except OSError:
        return None


class Acceptor:
    """One descriptor is kept spare, so that a user for whom there is no room can still be told so, and counted."""

    def __init__(self, listener: socket.socket, shared: Shared) -> None:
        self._listener = listener
        self._shared = shared
        self._loop = asyncio.get_running_loop()
        self._spare = _spare_descriptor()
        self._starting: set[asyncio.Task[object]] = set()
        listener.setblocking(False)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # Each connection inherits this.
        self._listen()

    async def close(self) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()
        await asyncio.gather(*self._starting, return_exceptions=True)

    def _listen(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        if self._spare is None:
            self._spare = _spare_descriptor()
        try:
            user, _ = self._listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            if is_out_of_descriptors(error) and self._spare is not None:
                os.close(self._spare)
                self._turn_away(explain(error, "the tap"))
                self._spare = _spare_descriptor()
            else:  # The user stays in the listener's queue.
                self._loop.remove_reader(self._listener.fileno())
                self._loop.call_later(_PAUSE_SECONDS, self._listen)
            return
        task = self._loop.create_task(self._loop.connect_accepted_socket(lambda: Connection(self._shared), user))
        self._starting.add(task)
        task.add_done_callback(self._starting.discard)

    def _turn_away(self, cause: str) -> None:
        with contextlib.suppress(OSError), self._listener.accept()[0] as user:
            self._shared.reporter.send(TurnedAway(cause))
            user.setblocking(False)
            user.send(NO_ROOM)
            user.recv(_UNREAD_BYTES)  # Closing on unread bytes would send a reset.
