"""The sink that keeps the history. It only adds to what waits in memory, so it never waits for a disk."""

import itertools
import random
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import msgspec

from collector.data.observation import (
    ObjectivesCounted,
    Observation,
    RequestSettled,
    ScrapeFinished,
    ServerDetected,
    VerdictReached,
)
from collector.data.request import Request
from collector.data.status import HistoryStatus, TargetStatus
from collector.data.work import work_done_for
from collector.history import requests, series, tables
from collector.history.events import Roll, Watched, stored_targets
from collector.history.incidents import Incident, Incidents, to_carry_on_with
from collector.history.past import Past
from collector.history.series import TargetSeries
from collector.history.store import Unreadable
from collector.history.thinning import Limits
from collector.history.writer import Writer

_LONGEST_WAIT_FOR_A_SPAN = 15.0
_MINUTES_FOR_DISCOVERY = 2
_LONGEST_EXIT_WAIT = 3.0


class History:
    """The constructor reads the folder. Without one, the history is kept in memory.

    The event loop calls `observe`, `follow` and `tick`. Any thread may call the rest. `minute` is the detector's.
    """

    def __init__(
        self,
        folder: Path | None,
        limits: Limits,
        minute: float = 60.0,
        steps: tuple[int, ...] = tables.STEPS,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.folder = folder
        self.limits = limits
        self.minute = minute
        self.steps = steps
        self.clock = clock
        self.problem: Callable[[], str | None] = lambda: None  # The state folder's other files may fail too.
        self.writer = Writer(folder / tables.FILE_NAME if folder else None, limits, steps, clock)
        self._pending = self.writer.pending
        self._series: dict[str, TargetSeries] = {}
        self._notes: dict[str, str] = {}
        self._files_lost = 0
        self._serials = itertools.count(random.getrandbits(tables.SERIAL_BITS))
        self._started_at = self._last_run = now = clock()

        targets: list[Watched] = []
        incidents: list[Incident] = []
        last_run = None
        with suppress(Unreadable, msgspec.DecodeError), self.reading() as past:
            targets, incidents = stored_targets(past, only_present=True), to_carry_on_with(past)
            last_run = past.last_run()
        self.roll = Roll(self._pending, targets)
        if last_run:
            self._last_run = min(last_run, now)
            self.roll.add(self._last_run, None, "stopped", "The sidecar stopped")
        self.incidents = Incidents(self._pending, incidents, minute, self._last_run, now)
        self.roll.add(now, None, "started", "The sidecar started")

    def reading(self) -> AbstractContextManager[Past]:
        return self.writer.reading()

    def status(self) -> HistoryStatus:
        return HistoryStatus(
            folder=str(self.folder) if self.folder else None,
            problem=self.writer.problem() or self.problem(),
            size_bytes=self.writer.size_bytes,
            lost_rows=self._pending.lost,
        )

    def keep_note(self, name: str, document: str) -> None:
        self._notes[name] = document
        self._pending.put(tables.NOTES, name, (name, document))
        self.writer.hurry()

    def close(self) -> bool:
        """Tell whether everything was written."""
        self._pending.put(tables.NOTES, tables.LAST_RUN, (tables.LAST_RUN, str(self.clock())))
        return self.writer.close(_LONGEST_EXIT_WAIT)

    def follow(self, statuses: Iterable[TargetStatus]) -> None:
        """Take all the targets that are now watched."""
        statuses, now, before = list(statuses), self.clock(), set(self.roll.present)
        self.roll.follow(statuses, now)
        self.incidents.notice_leaving(before - self.roll.present.keys(), now)
        self._series = {name: self._series.get(name) or TargetSeries() for name in self.roll.present}
        for status in statuses:
            own = self._series[status.name]
            own.sees_users, own.hourly_cost = bool(status.tap or status.spans), status.hourly_cost
        self.writer.target_count = len(self.roll.present)

    def tick(self) -> None:
        now = self.clock()
        self.incidents.tick(self.roll.present, now)
        if now - self._started_at >= _MINUTES_FOR_DISCOVERY * self.minute:
            self.roll.give_up_waiting(self._last_run)
        if self._files_lost != self.writer.files_lost:
            self._files_lost = self.writer.files_lost
            self._fill_the_new_file(now)

    def _fill_the_new_file(self, now: float) -> None:
        """Write the targets, incidents and notes again, since they are otherwise written only when they change."""
        self.roll.add(now, None, "started", "The history began anew, because its file was damaged or deleted")
        self.roll.save_again()
        self.incidents.save_again()
        for name, document in self._notes.copy().items():
            self.keep_note(name, document)

    def observe(self, observation: Observation) -> None:
        target, now = observation.target, self.clock()
        if target not in self._series:
            self._series[target] = TargetSeries()
        own = self._series[target]
        match observation:
            case RequestSettled():
                self._add_request(target, own, observation.request, now)
            case ScrapeFinished():
                self._add_to_server(target, own.of_scrape(observation.scrape), now)
            case VerdictReached(verdict=verdict):
                self._add_to_server(target, series.of_verdict(verdict) | own.of_time(now), now)
                self.roll.take_verdict(target, verdict, observation.releases)
                self.incidents.take_verdict(self.roll.of(target), verdict, now)
            case ServerDetected(identity=identity):
                own.model = identity.model or own.model
                self.roll.take_identity(target, identity)
            case ObjectivesCounted():
                for each in observation.counts:
                    tenant = (
                        own.admitted(each.tenant, own.model or "", self._long_bucket(now))[0] if each.tenant else ""
                    )
                    keys = (target, each.rule, each.target_ratio, each.source, tenant)
                    self._pending.add(tables.OBJECTIVES, now, keys, {"good": each.good, "events": each.events})

    def _long_bucket(self, at: float) -> int:
        return int(at // self.steps[-1])

    def _add_to_server(self, target: str, values: dict[str, float], now: float) -> None:
        if values:
            self._pending.add(tables.SERVER, now, (target,), values)

    def _add_request(self, target: str, own: TargetSeries, request: Request, now: float) -> None:
        # A request belongs to the time when it ended, though it may have waited for its span since.
        # The clock of a server may be anywhere, so its word counts only within that wait.
        record = request.record
        ended_at = min(max(record.started_at + record.duration_seconds, now - _LONGEST_WAIT_FOR_A_SPAN), now)
        number = tables.first_id(ended_at) + next(self._serials) % (1 << tables.SERIAL_BITS)
        self._pending.put(requests.table_of(request), number, requests.row_of(number, target, request))
        keys = (target, *own.keys_of(request, self._long_bucket(now)))
        values = series.of_request(request)
        if request.source != "probe":
            values |= own.also_priced("work", work_done_for(request))
            self._add_to_server(target, own.also_priced("busy", own.busy.add(request)), tables.end_of(number))
        self._pending.add(tables.TRAFFIC, tables.end_of(number), keys, values)
