"""The supervisor of all targets: it starts and stops their sources as reloads and discovery change the roster."""

import asyncio
import resource
from collections.abc import Callable, Iterable
from functools import partial
from time import perf_counter

from msgspec import structs

from collector.base.errors import describe_error
from collector.base.lag import LagMonitor
from collector.base.logs import FaultLog, log
from collector.base.threads import Threads
from collector.config.options import default
from collector.config.settings import TargetConfig
from collector.data.fleet import FleetStatus
from collector.data.observation import Observation, ServerDetected
from collector.data.status import TargetStatus
from collector.data.verdict import Verdict
from collector.health.detector import DetectorState
from collector.health.seen.peers import Peers
from collector.health.standing import SharedStandings
from collector.sidecar.departed import Departed
from collector.sidecar.failures import Failures
from collector.sidecar.follower import Followers
from collector.sidecar.listeners import Listeners
from collector.sidecar.pacing import Hung, in_slices, within
from collector.sidecar.roster import Entries, Roster, checked_entries, descriptors_needed, make_roster
from collector.sidecar.state_dir import StateDir
from collector.sidecar.stream import ObservationStream
from collector.sidecar.watcher import Watcher
from collector.sources.source import Source

_LAG_TICK = 0.05
_RESTING_LAG_TICK = 1.0
_LAG_WINDOW = 60.0
_HEARTBEAT_SECONDS = 0.5
_HUNG_AFTER = 30.0
_STATES_AT_ONCE = 4  # A state that has been read takes more memory than a target, and Python does not give that back.
_LONGEST_DISK_WAIT = 5.0
_LONGEST_BUILD = 120.0  # Making watchers may download a tokenizer.
_LONGEST_STOP = 2.0
_NAMES_LOGGED = 5
_THREADS = Threads("settings and state", 8)


def _some_of(names: set[str]) -> str:
    rest = f" and {len(names) - _NAMES_LOGGED} more" if len(names) > _NAMES_LOGGED else ""
    return ", ".join(sorted(names)[:_NAMES_LOGGED]) + rest or "none"


class Supervisor:
    """The constructor checks every target. Any thread may ask for statuses and problems, which never waits.

    `on_change` is called on the loop whenever the targets have changed, before the new ones start.
    `on_beat` is called there twice a second.
    """

    def __init__(self, configs: Iterable[TargetConfig], drain_for: float = default("drain_for")) -> None:
        self._peers = Peers()
        self._standings = SharedStandings()
        self._departed = Departed()
        self._entries = checked_entries(configs, {}, self._peers)
        self._watchers = dict(self._entries.fixed)
        self._failures = Failures()
        self.stream = ObservationStream(self._failures)
        self.stream.subscribe("watchers", self._pass_to_watcher)
        self.on_change: Callable[[], None] = lambda: None
        self.on_beat: Callable[[], None] = lambda: None
        self.is_stopping = False
        self._tasks: dict[Watcher, list[asyncio.Task[None]]] = {}
        self._listeners = Listeners(self.stream.emit, drain_for, self._failures)
        self._followers = Followers(self._failures)
        self._changing = asyncio.Lock()  # Whoever holds this may change the roster.
        self._state_dir: StateDir | None = None
        self._faults = FaultLog("the sidecar")
        self.config_ok = True
        self._heartbeat = perf_counter()
        self._loop_lag = 0.0

    def _pass_to_watcher(self, observation: Observation) -> None:
        """The tap of a target that a reload has removed may still be draining."""
        if watcher := self._watchers.get(observation.target):
            watcher.observe(observation)
            if isinstance(observation, ServerDetected):
                self._listeners.follow_detection(watcher)

    def keep_state_in(self, state_dir: StateDir) -> None:
        """Resume from what the folder holds, and keep it up to date. This reads files, so it comes before `run`."""
        self._state_dir = state_dir
        self.stream.subscribe("recording", state_dir.record)
        for watcher in self._watchers.values():
            if state := state_dir.load(watcher.name, watcher.health.pace):
                watcher.health.resume(state)

    def _load_states(self, watchers: Iterable[Watcher]) -> dict[Watcher, DetectorState]:
        assert self._state_dir
        states = {watcher: self._state_dir.load(watcher.name, watcher.health.pace) for watcher in watchers}
        return {watcher: state for watcher, state in states.items() if state}

    def statuses(self) -> list[TargetStatus]:
        watchers = self._watchers.copy().values()
        return [structs.replace(self._listeners.status_of(each), loop_lag=self._loop_lag) for each in watchers]

    def verdicts(self) -> dict[str, Verdict | None]:
        return {name: watcher.health.latest for name, watcher in self._watchers.copy().items()}

    def fleets(self) -> list[FleetStatus]:
        return self._followers.statuses()

    def fleet_warning(self) -> str | None:
        """Say which replicas are missing from `statuses`, so that an empty list does not look like health."""
        return next((f"{fleet.name}: {fleet.warning}" for fleet in self.fleets() if fleet.warning), None)

    def problem(self) -> str | None:
        """Say what is wrong with the sidecar itself. The state of a watched server never counts, nor does discovery."""
        if perf_counter() - self._heartbeat > _HUNG_AFTER:
            return "the event loop is stuck"
        return self._failures.problem()

    async def run(self) -> None:
        """Watch the targets until cancelled, and then until the taps have drained."""
        self._listeners.bind(self._watchers.values())
        self._lag = LagMonitor(_LAG_TICK, _RESTING_LAG_TICK)
        heartbeat = asyncio.create_task(self._failures.keep_running("the heartbeat", self._beat))
        try:
            async with self._changing:
                await self._swap(self._watchers)
                self._followers.follow(self._entries.fleets)
            await self._failures.keep_running("discovery", self._take_on_replicas)
        finally:
            self.is_stopping = True
            self._followers.stop()
            await self._listeners.drain()
            heartbeat.cancel()
            self._lag.close()
            async for watcher in in_slices(self._watchers.values()):
                with self._failures.contained("stopping", watcher.name):
                    watcher.requests.flush()
                    watcher.announce(self.stream.emit)  # An incident that has just opened belongs in the history.
            await self._stop(list(self._tasks))

    async def _beat(self) -> None:
        while True:
            now = perf_counter()
            self._heartbeat = now
            self._loop_lag = self._lag.longest_stall(now - _LAG_WINDOW, now)
            self._failures.forget_old()
            self._departed.forget_old(len(self._watchers), now)
            with self._failures.contained("the history's tick"):
                self.on_beat()
            async for watcher in in_slices(self._tasks):
                if watcher in self._tasks:
                    with self._failures.contained("the tick", watcher.name):
                        watcher.tick(self.stream.emit)
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def _take_on_replicas(self) -> None:
        """The first roster is made at once, so a restart after a failure misses no change."""
        while True:
            self._followers.have_news.clear()
            async with self._changing:
                try:
                    if self._entries.fleets:
                        await self._apply(await self._make_roster(self._entries, is_reload=False))
                except Exception as error:
                    self._followers.take_roster_failure(error)
                    raise
            await self._followers.have_news.wait()

    async def reload(self, read_configs: Callable[[], Iterable[TargetConfig]]) -> None:
        """Whatever is wrong with the new config, the old one stays in force. One reload must end before the next."""
        running = self._watchers.copy()
        try:
            reading = _THREADS.run(lambda: checked_entries(read_configs(), running, self._peers))
            entries = await within(_LONGEST_BUILD, "the config, or a file that it names,", reading)
            async with self._changing:
                roster = await self._make_roster(entries, is_reload=True)
                self._listeners.bind(entries.fixed.values())
                self._entries = entries
                self._followers.follow(entries.fleets)
                await self._apply(roster)
        except Exception as error:
            self.config_ok = False
            log.error("reload refused, the old config stays in force: %s", describe_error(error))
            return
        self.config_ok = True
        log.info("config reloaded: %d targets", len(roster.watchers))

    async def _make_roster(self, entries: Entries, is_reload: bool) -> Roster:
        found = self._followers.found_for(entries.fleets)
        making = _THREADS.run(make_roster, entries, found, self._watchers.copy(), is_reload, key="roster")
        return await within(_LONGEST_BUILD, "a file that the settings name", making)

    async def _apply(self, roster: Roster) -> None:
        """Nothing here raises, because half a roster could not be taken back."""
        before = self._watchers.copy()
        if roster.watchers != before:
            joined, left = roster.watchers.keys() - before, before.keys() - roster.watchers
            added = [roster.watchers[name] for name in joined]
            await self._resume_from_disk(added)
            await self._resume_from_memory(added)
            await self._swap(roster.watchers)
            await self._remember([before[name] for name in left])
            log.info("watching %d targets; new: %s; gone: %s", len(roster.watchers), _some_of(joined), _some_of(left))
        self._followers.take_unwatched(roster.unwatched)

    async def _remember(self, gone: list[Watcher]) -> None:
        async for watcher in in_slices(gone):
            with self._failures.contained("stopping", watcher.name):
                self._departed.keep(watcher.name, watcher.health.detector.state(), perf_counter())

    async def _resume_from_memory(self, added: list[Watcher]) -> None:
        """Call this after `_resume_from_disk`, because the state in memory is never the older one."""
        async for watcher in in_slices(added):
            if state := self._departed.take(watcher.name):
                with self._failures.contained("taking over", watcher.name):
                    watcher.health.resume(state)

    async def _resume_from_disk(self, added: list[Watcher]) -> None:
        """A target that is added may have been watched before. A hung disk only makes it learn anew."""
        if not (self._state_dir and added):
            return
        with self._failures.contained("reading the state folder"):
            for first in range(0, len(added), _STATES_AT_ONCE):
                try:
                    reading = _THREADS.run(self._load_states, added[first : first + _STATES_AT_ONCE], key="state")
                    states = await within(_LONGEST_DISK_WAIT, "the state folder", reading)
                except Hung as error:
                    log.warning("%s, so the new targets learn from the start", error)
                    return
                for watcher, state in states.items():
                    watcher.health.resume(state)

    async def _swap(self, watchers: dict[str, Watcher]) -> None:
        await self._stop([watcher for watcher in self._tasks if watchers.get(watcher.name) is not watcher])
        new = [watcher for watcher in watchers.values() if watcher not in self._tasks]
        async for watcher in in_slices(new):
            watcher.requests.emit = self.stream.emit
            predecessor = self._watchers.get(watcher.name, watcher)
            if predecessor is not watcher:
                with self._failures.contained("taking over", watcher.name):
                    watcher.take_over_from(predecessor)
                self._watchers[watcher.name] = watcher
            watcher.requests.share_objectives(self._standings)
        self._watchers = watchers
        self._listeners.follow(watchers.values())
        self._check_descriptors()
        with self._failures.contained("telling the exporters of the targets"):
            self.on_change()
        async for index, watcher in in_slices(enumerate(new)):
            self._start(watcher, stagger=index / len(new))

    def _check_descriptors(self) -> None:
        needed, (limit, _) = descriptors_needed(self._watchers.values()), resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= limit < needed:
            message = (
                f"{len(self._watchers):,} targets may need {needed:,} file descriptors, and the limit is {limit:,}; "
                "raise it with 'ulimit -n' or LimitNOFILE, or split the targets with --shard"
            )
            self._faults.report("limits", "descriptors", message)
        else:
            self._faults.clear("limits")

    def _start(self, watcher: Watcher, stagger: float) -> None:
        if self._state_dir:
            watcher.health.on_save = self._state_dir.save
        tasks = self._tasks[watcher] = []
        for source in watcher.sources(self._lag, stagger):
            run = partial(self._run_source, source)
            restarting = self._failures.keep_running(f"the source '{source.name}'", run, watcher.name)
            tasks.append(asyncio.create_task(restarting))
        with self._failures.contained("the tick", watcher.name):
            watcher.judge()

    async def _run_source(self, source: Source) -> None:
        await source.run(self.stream.emit)
        raise RuntimeError("the source has ended by itself")

    async def _stop(self, watchers: list[Watcher]) -> None:
        """Each watcher stays in `_tasks` until its sources are cancelled, so a stop that is cut short loses none."""
        tasks = []
        async for watcher in in_slices(watchers):
            for task in self._tasks.pop(watcher, ()):
                task.cancel()
                tasks.append(task)
            with self._failures.contained("stopping", watcher.name):
                watcher.health.save()
        if unfinished := [task for task in tasks if not task.done()]:
            await asyncio.wait(unfinished, timeout=_LONGEST_STOP)
        async for watcher in in_slices(watchers):
            with self._failures.contained("stopping", watcher.name):
                await watcher.close()
