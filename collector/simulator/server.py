"""The simulator as a process: its port, its /sim routes, restarts and shutdown."""

import asyncio
import dataclasses
import errno
import os
import signal
import socket
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TypeVar

import msgspec
from aiohttp import web

from collector.base.errors import ConfigError
from collector.simulator.clock import pause
from collector.simulator.dialect import dialect_of
from collector.simulator.engine import Engine
from collector.simulator.exchange import json_response
from collector.simulator.faults import Faults, Restart
from collector.simulator.routes import PAYLOAD_BYTES, Routes
from collector.simulator.settings import Settings
from collector.simulator.timings import TimingLog

Body = TypeVar("Body", bound=msgspec.Struct)


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _cannot_listen(host: str, port: int, error: OSError | UnicodeError) -> ConfigError:
    reason = "not a host name"
    if isinstance(error, OSError):
        reason = "the port is in use" if error.errno == errno.EADDRINUSE else str(error.strerror)
    return ConfigError(f"cannot listen on {_authority(host, port)}: {reason}; give another address with --listen")


def _bind(host: str, port: int) -> socket.socket:
    """A socket that holds the port, and refuses connections until it listens."""
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind((host.encode("idna"), port))
    except (OSError, UnicodeError) as error:
        sock.close()
        raise _cannot_listen(host, port, error) from None
    return sock


async def _read(request: web.Request, shape: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        body = {"error": str(error), "known_keys": shape.__struct_fields__}
        raise web.HTTPBadRequest(text=msgspec.json.encode(body).decode(), content_type="application/json") from None


class Server:
    def __init__(self, settings: Settings, host: str, port: int, log: TimingLog) -> None:
        self._host, self._port = host, port
        self._log = log
        self._engine = Engine(settings, dialect_of(settings.tgi_version), Faults(), log)
        self._stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: set[asyncio.Task[None]] = set()
        app = web.Application(client_max_size=PAYLOAD_BYTES)
        app.add_routes(Routes(lambda: self._engine).table())
        app.router.add_get("/sim/faults", self._show_faults)
        app.router.add_post("/sim/faults", self._set_faults)
        app.router.add_post("/sim/restart", self._restart)
        app.router.add_get("/sim/timings", self._timings)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)

    async def run(self, announce: Callable[[str], None]) -> None:
        """Serve until `stop`. `announce` gets the URL once it answers."""
        await self._runner.setup()
        try:
            sock = _bind(self._host, self._port)
            self._port = sock.getsockname()[1]
            await self._listen(sock)
            self._spawn(self._engine.run())
            announce(f"http://{_authority(self._host, self._port)}")
            try:
                await self._stopped
            finally:
                self._go_down()
        finally:
            await self._runner.cleanup()

    def stop(self, error: BaseException | None = None) -> None:
        if self._stopped.done():
            return
        if error:
            self._stopped.set_exception(error)
        else:
            self._stopped.set_result(None)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        """If the work fails the server stops, rather than look alive."""

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.stop(error)

        task = asyncio.create_task(work)
        task.add_done_callback(finished)
        self._tasks.add(task)

    async def _listen(self, sock: socket.socket) -> None:
        assert self._runner.server
        try:
            self._listener = await asyncio.get_running_loop().create_server(
                self._runner.server, sock=sock, backlog=2048
            )
        except OSError as error:
            raise _cannot_listen(self._host, self._port, error) from None

    def _go_down(self, spare: object = None) -> None:
        assert self._runner.server
        self._listener.close()
        for task in self._tasks:
            task.cancel()
        for connection in self._runner.server.connections:
            if connection.transport and connection.transport is not spare:
                connection.transport.abort()

    async def _come_back(self, seconds: float) -> None:
        with _bind(self._host, self._port) as sock:
            await pause(seconds)
            await self._listen(sock.dup())

    async def _restart(self, request: web.Request) -> web.Response:
        """The port is closed by the time this answers."""
        order = await _read(request, Restart)
        self._go_down(spare=request.transport)
        old = self._engine
        settings = dataclasses.replace(old.settings, model=order.model or old.settings.model)
        self._engine = Engine(settings, old.dialect, old.faults, self._log)
        self._spawn(self._engine.run())
        self._spawn(self._come_back(order.down_seconds))
        await asyncio.sleep(0)  # with no down time, the port is then open again
        response = json_response(order)
        response.force_close()
        return response

    async def _show_faults(self, request: web.Request) -> web.Response:
        return json_response(self._engine.faults)

    async def _set_faults(self, request: web.Request) -> web.Response:
        faults = await _read(request, Faults)
        self._engine.set_faults(faults)
        return json_response(faults)

    async def _timings(self, request: web.Request) -> web.Response:
        return json_response(list(self._log.recent))


def _call_when_stdin_closes(callback: Callable[[], None]) -> None:
    """In a thread, because the loop cannot watch every kind of file that standard input may be."""
    loop = asyncio.get_running_loop()

    def watch() -> None:
        with suppress(OSError):
            while os.read(0, 4096):
                pass
        with suppress(RuntimeError):  # the loop has closed already
            loop.call_soon_threadsafe(callback)

    threading.Thread(target=watch, daemon=True).start()


async def serve(
    settings: Settings, host: str, port: int, log: TimingLog, announce: Callable[[str], None], exit_with_stdin: bool
) -> None:
    server = Server(settings, host, port, log)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, server.stop)
    if exit_with_stdin:
        _call_when_stdin_closes(server.stop)
    await server.run(announce)
