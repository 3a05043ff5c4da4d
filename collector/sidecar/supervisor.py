"""All the targets of one process: start them, swap them on reload, and know whether they are alive."""

import asyncio
from collections.abc import Callable, Iterable
from time import perf_counter

from msgspec import structs

from collector.base.errors import TokenpulseError
from collector.base.event_loop import in_thread
from collector.base.lag import LagMonitor
from collector.base.logs import log
from collector.config.settings import TargetConfig
from collector.data.status import TargetStatus
from collector.sidecar.loops import Loops, Observer, require_intervals
from collector.sidecar.watcher import Watcher

_TICK, _RESTING_TICK = 0.05, 1.0
_LAG_WINDOW = 60.0
_HUNG_AFTER = 30.0


def prepare(watches: Iterable[TargetConfig]) -> list[Watcher]:
    """Raises ConfigError for anything that would keep a target from being watched."""
    watchers = [Watcher(watch) for watch in watches]
    for watcher in watchers:
        require_intervals(watcher.watch, watcher.upstream.address.paid)
    return watchers


class Supervisor:
    """`statuses` and `problem` are safe to call from any thread, and never wait."""

    def __init__(self, watchers: list[Watcher], observe: Observer) -> None:
        self._watchers = watchers
        self._observe = observe
        self._tasks: dict[Watcher, list[asyncio.Task[None]]] = {}
        self._config_ok = True
        self._died: str | None = None
        self._heartbeat = perf_counter()
        self._loop_lag = 0.0

    def statuses(self) -> list[TargetStatus]:
        shared = {"loop_lag": self._loop_lag, "config_ok": self._config_ok}
        return [structs.replace(watcher.status(), **shared) for watcher in self._watchers]

    def problem(self) -> str | None:
        """What is wrong with the sidecar itself. The state of a watched server never counts."""
        return self._died or ("the event loop is stuck" if perf_counter() - self._heartbeat > _HUNG_AFTER else None)

    async def run(self) -> None:
        """Until cancelled."""
        self._lag = LagMonitor(_TICK, _RESTING_TICK)
        await self._swap(self._watchers)
        try:
            while True:
                self._heartbeat = now = perf_counter()
                self._loop_lag = self._lag.longest_stall(now - _LAG_WINDOW, now)
                await asyncio.sleep(0.5)
        finally:
            self._lag.close()
            await self._stop(list(self._tasks))

    async def reload(self, read: Callable[[], Iterable[TargetConfig]]) -> None:
        """A target whose settings are unchanged carries on, unless it has certificate files to read again."""
        try:
            fresh = await in_thread(lambda: prepare(read()))
        except (TokenpulseError, OSError) as error:
            self._config_ok = False
            log.error("reload refused, the old config stays in force: %s", error)
            return
        kept = {w.name: w for w in self._watchers if not (w.watch.target.ca_file or w.watch.target.cert_file)}
        await self._swap([kept[w.name] if w.name in kept and kept[w.name].watch == w.watch else w for w in fresh])
        self._config_ok = True
        log.info("config reloaded: %d targets", len(fresh))

    async def _swap(self, watchers: list[Watcher]) -> None:
        await self._stop([watcher for watcher in self._tasks if watcher not in watchers])
        self._watchers = watchers
        new = [watcher for watcher in watchers if watcher not in self._tasks]
        for index, watcher in enumerate(new):
            loops = Loops(watcher, self._lag, self._observe, index / len(new)).coroutines()
            self._tasks[watcher] = [
                asyncio.create_task(loop, name=f"{watcher.name} {what}") for what, loop in loops.items()
            ]
            for task in self._tasks[watcher]:
                task.add_done_callback(self._ended)

    async def _stop(self, watchers: list[Watcher]) -> None:
        tasks = [task for watcher in watchers for task in self._tasks.pop(watcher)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for watcher in watchers:
            await watcher.close()

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self._died = f"the loop '{task.get_name()}' has died; see the log"
            log.error("%s", self._died, exc_info=task.exception())
