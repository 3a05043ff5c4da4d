"""The sources that listen on a port: taps and span receivers. They belong to an address, so they outlive reloads."""

import asyncio
import contextlib
import socket
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from collector.base.errors import ConfigError
from collector.data.observation import Sink
from collector.data.status import TargetStatus
from collector.sidecar.failures import Failures
from collector.sidecar.watcher import Watcher
from collector.sources.child import listen_on
from collector.sources.spans import SpanReceiver
from collector.sources.tap import Tap

_SOURCES: dict[str, type[Tap | SpanReceiver]] = {"tap": Tap, "spans": SpanReceiver}
_GRACE_SECONDS = 3.0  # A child may take this much longer to exit than its drain.


class _Place(NamedTuple):
    setting: str
    address: tuple[str, int]
    owner: str | None  # Port 0 means a free port for each target that asks for one.


def _places(watcher: Watcher) -> Iterator[_Place]:
    for setting in _SOURCES:
        if address := getattr(watcher.config.target, setting):
            yield _Place(setting, address, None if address[1] else watcher.name)


def require_distinct_addresses(watchers: Iterable[Watcher]) -> None:
    users: dict[tuple[str, int], str] = {}
    for watcher in watchers:
        for place in _places(watcher):
            user = f"{watcher.config.target.origins.mention(place.setting)} of {watcher.name}"
            if place.address in users and not place.owner:
                raise ConfigError(f"{users[place.address]} and {user} have the same address; give each its own")
            users[place.address] = user


class _Listener:
    """A source that fails gives up its port. So each new try takes the port again, for a new source."""

    def __init__(self, place: _Place, bound: socket.socket, watcher: Watcher) -> None:
        self._place = place
        self.watcher = watcher
        self._has_run = False
        self._is_stopped = False
        self.source = _SOURCES[place.setting](bound)

    def follow(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self.source.follow(watcher.target, watcher.config)

    def stop(self, seconds: float) -> None:
        self._is_stopped = True
        self.source.stop(seconds)

    async def run(self, emit: Sink) -> None:
        if self._has_run:
            if self._is_stopped:
                return
            setting, address, _ = self._place
            self.source = _SOURCES[setting](listen_on(address, self.watcher.config.target.origins[setting]))
            self.follow(self.watcher)
        self._has_run = True
        await self.source.run(emit)


class Listeners:
    def __init__(self, emit: Sink, drain_seconds: float, failures: Failures) -> None:
        self._emit = emit
        self._drain_seconds = drain_seconds
        self._failures = failures
        self._bound: dict[_Place, socket.socket] = {}
        self._running: dict[_Place, _Listener] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def bind(self, watchers: Iterable[Watcher]) -> None:
        """Take the ports that are new. If one cannot be had, this raises ConfigError and keeps none."""
        bound = {}
        with contextlib.ExitStack() as undo:
            for watcher in watchers:
                for place in _places(watcher):
                    if place not in self._running:
                        origin = watcher.config.target.origins[place.setting]
                        bound[place] = undo.enter_context(listen_on(place.address, origin))
            undo.pop_all()
        self._bound = bound

    def follow(self, watchers: Iterable[Watcher]) -> None:
        """Start what `bind` prepared, point every listener at its target, and drain those that have none."""
        running = {}
        for watcher in watchers:
            for place in _places(watcher):
                known = self._running.get(place)
                listener = running[place] = known or self._start(place, watcher)
                if not (known and known.watcher is watcher):
                    with self._failures.contained(f"the source '{place.setting}'", watcher.name):
                        listener.follow(watcher)
        for place in self._running.keys() - running.keys():
            self._running[place].stop(self._drain_seconds)
        self._running = running

    def _start(self, place: _Place, watcher: Watcher) -> _Listener:
        listener = _Listener(place, self._bound.pop(place), watcher)
        part = f"the source '{place.setting}'"
        task = asyncio.create_task(self._failures.keep_running(part, lambda: listener.run(self._emit), watcher.name))
        task.add_done_callback(self._tasks.discard)
        self._tasks.add(task)
        return listener

    def follow_detection(self, watcher: Watcher) -> None:
        for listener in self._running.values():
            if listener.watcher is watcher and isinstance(listener.source, Tap):
                listener.source.follow_detection()

    def status_of(self, watcher: Watcher) -> TargetStatus:
        """Return a target's status, with that of its listeners. Any thread may call this."""
        running = self._running
        sources = {place.setting: running[place].source for place in _places(watcher) if place in running}
        tap, spans = sources.get("tap"), sources.get("spans")
        return watcher.status(
            tap.status() if isinstance(tap, Tap) else None, spans.status() if isinstance(spans, SpanReceiver) else None
        )

    async def drain(self) -> None:
        """Stop every listener, and wait for the streams that are open."""
        for listener in self._running.values():
            listener.stop(self._drain_seconds)
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=self._drain_seconds + _GRACE_SECONDS)
            for task in late:
                task.cancel()
