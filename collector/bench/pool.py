"""Run workers on this machine: a single one in this process, or several in processes of their own."""

import contextlib
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, Protocol

from collector.base.errors import TokenpulseError
from collector.bench.worker import Worker

_SLOW_CALLS = ("set_up", "prepare")  # These may download a tokenizer or read a large dataset.


class WorkerLost(TokenpulseError):
    """A worker has ended, or no longer answers."""


class WorkerHandle(Protocol):
    """The coordinator calls a worker through a handle, wherever that worker runs."""

    def call(self, method: str, *arguments: Any) -> Callable[[], Any]:
        """Start to call a `Worker` method. Return a function that waits for the answer or raises WorkerLost."""


def call_timeout(method: str) -> float:
    return 900.0 if method in _SLOW_CALLS else 15.0


class _InlineWorker:
    def __init__(self) -> None:
        self._worker = Worker()

    def call(self, method: str, *arguments: Any) -> Callable[[], Any]:
        return lambda: getattr(self._worker, method)(*arguments)


class _WorkerProcess:
    """The process has its own session, so Ctrl-C reaches only the coordinator. It exits when its socket closes."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], stdin=quiet, stdout=quiet, start_new_session=True
            )
        self._connection = Connection(ours.detach())

    def call(self, method: str, *arguments: Any) -> Callable[[], Any]:
        with contextlib.suppress(OSError):
            self._connection.send((method, arguments))
        deadline = time.monotonic() + call_timeout(method)
        return lambda: self._answer(deadline)

    def _answer(self, deadline: float) -> Any:
        try:
            # We wait at least a second, because the deadline may have passed while our own process was suspended.
            if not self._connection.poll(max(deadline - time.monotonic(), 1)):
                raise WorkerLost("its process stopped answering")
            result = self._connection.recv()
        except (EOFError, OSError):
            raise WorkerLost("its process ended") from None
        if isinstance(result, TokenpulseError):
            raise result
        return result

    def close(self) -> None:
        self._connection.close()
        self._process.kill()
        self._process.wait()


@contextlib.contextmanager
def local_workers(count: int) -> Iterator[list[WorkerHandle]]:
    if count == 1:
        yield [_InlineWorker()]
        return
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(contextlib.closing(_WorkerProcess())) for _ in range(count)]


def _serve(connection: Connection) -> None:
    worker = Worker()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, arguments = connection.recv()
            try:
                result = getattr(worker, method)(*arguments)
            except TokenpulseError as error:
                result = error
            connection.send(result)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
