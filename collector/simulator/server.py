"""Run the simulator as a process, with its port, its /sim routes, restarts and shutdown."""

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
from collector.simulator.faults import InjectedFaults, RestartRequest
from collector.simulator.gpus import Gpus
from collector.simulator.respond import json_response
from collector.simulator.routes import PAYLOAD_BYTES, TgiRoutes
from collector.simulator.settings import SimulatorSettings
from collector.simulator.span_exporter import SpanExporter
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
    """Return a socket that holds the port, and that refuses connections until it listens."""
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind((host.encode("idna"), port))
    except (OSError, UnicodeError) as error:
        sock.close()
        raise _cannot_listen(host, port, error) from None
    return sock


async def _read(request: web.Request, body_type: type[Body]) -> Body:
    """Parse the body of a /sim route, or raise a 400 that lists the keys it may have."""
    try:
        return msgspec.json.decode(await request.read(), type=body_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        body = {"error": str(error), "known_keys": body_type.__struct_fields__}
        raise web.HTTPBadRequest(text=msgspec.json.encode(body).decode(), content_type="application/json") from None


class SimulatedServer:
    """The server owns the port and the current engine. Its constructor needs a running event loop."""

    def __init__(self, settings: SimulatorSettings, host: str, port: int, log: TimingLog) -> None:
        self._host = host
        self._port = port
        self._log = log
        self._gpus = Gpus()
        self._engine = Engine(settings, dialect_of(settings.tgi_version), InjectedFaults(), log)
        self._stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: set[asyncio.Task[None]] = set()
        self._exporter = SpanExporter(settings.otlp_url) if settings.otlp_url else None
        app = web.Application(client_max_size=PAYLOAD_BYTES)
        app.add_routes(TgiRoutes(lambda: self._engine, self._exporter).definitions())
        app.router.add_get("/sim/faults", self._show_faults)
        app.router.add_post("/sim/faults", self._set_faults)
        app.router.add_post("/sim/restart", self._restart)
        app.router.add_get("/gpu/metrics", self._gpu_metrics)
        app.router.add_get("/sim/timings", self._timings)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)

    async def run(self, announce: Callable[[str], None]) -> None:
        """Serve until `stop` is called. `announce` gets the URL as soon as the server answers."""
        await self._runner.setup()
        try:
            sock = _bind(self._host, self._port)
            self._port = sock.getsockname()[1]
            await self._listen(sock)
            self._start_work()
            announce(f"http://{_authority(self._host, self._port)}")
            try:
                await self._stopped
            finally:
                self._go_down()
        finally:
            await self._runner.cleanup()

    def stop(self, error: BaseException | None = None) -> None:
        """Make `run` return, or raise `error` if one is given."""
        if self._stopped.done():
            return
        if error:
            self._stopped.set_exception(error)
        else:
            self._stopped.set_result(None)

    def _start_work(self) -> None:
        self._engine.on_step = self._gpus.add_step
        self._spawn(self._engine.run())
        if self._exporter:
            self._spawn(self._exporter.run())

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        """Start a background task. If it fails the server stops, so that a broken simulator never looks alive."""

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():
                self.stop(task.exception())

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
        """Close the port, stop the engine, and abort every connection but the transport `spare`."""
        assert self._runner.server
        self._listener.close()
        for task in self._tasks:
            task.cancel()
        for connection in self._runner.server.connections:
            if connection.transport and connection.transport is not spare:
                connection.transport.abort()

    async def _come_back(self, seconds: float) -> None:
        """Hold the port so that no other process takes it, and listen again after `seconds`."""
        with _bind(self._host, self._port) as sock:
            await pause(seconds)
            await self._listen(sock.dup())

    async def _restart(self, request: web.Request) -> web.Response:
        """Restart with a new engine, and keep the faults and true timings. The port closes before the reply."""
        restart = await _read(request, RestartRequest)
        self._go_down(spare=request.transport)
        old = self._engine
        settings = dataclasses.replace(old.settings, model=restart.model or old.settings.model)
        self._engine = Engine(settings, old.dialect, old.faults, self._log)
        self._start_work()
        self._spawn(self._come_back(restart.down_seconds))
        await asyncio.sleep(0)  # With no down time, this lets the port open again before the reply.
        response = json_response(restart)
        response.force_close()
        return response

    async def _show_faults(self, request: web.Request) -> web.Response:
        return json_response(self._engine.faults)

    async def _set_faults(self, request: web.Request) -> web.Response:
        faults = await _read(request, InjectedFaults)
        self._engine.set_faults(faults)
        return json_response(faults)

    async def _gpu_metrics(self, request: web.Request) -> web.Response:
        faults = self._engine.faults
        if faults.gpu_metrics == "error":
            raise web.HTTPInternalServerError
        return web.Response(text="" if faults.gpu_metrics == "empty" else self._gpus.exposition(faults))

    async def _timings(self, request: web.Request) -> web.Response:
        return json_response(list(self._log.recent))


def _call_when_stdin_closes(callback: Callable[[], None]) -> None:
    """Watch standard input from a thread, because the event loop cannot watch every kind of file."""
    loop = asyncio.get_running_loop()

    def watch() -> None:
        with suppress(OSError):
            while os.read(0, 4096):
                pass
        with suppress(RuntimeError):  # The loop may have closed already.
            loop.call_soon_threadsafe(callback)

    threading.Thread(target=watch, daemon=True).start()


async def serve(
    settings: SimulatorSettings,
    host: str,
    port: int,
    log: TimingLog,
    announce: Callable[[str], None],
    exit_with_stdin: bool,
) -> None:
    """Run the simulator until SIGINT or SIGTERM or, with `exit_with_stdin`, until standard input closes."""
    server = SimulatedServer(settings, host, port, log)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, server.stop)
    if exit_with_stdin:
        _call_when_stdin_closes(server.stop)
    await server.run(announce)
