"""Keep the sidecar's probes from reaching a model that sleeps, and from keeping an idle one loaded."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager

from collector.measure import scraper
from collector.measure.detection import Questions
from collector.measure.observed_target import ObservedTarget
from collector.measure.request_advice import ASLEEP, IDLE
from collector.net.download import FetchError
from collector.net.fetch import Fetcher
from collector.servers import registry
from collector.servers.server_info import ServerInfo, SleepState

_METRICS_TIMEOUT = 2.0
_SETTLE_SECONDS = 0.25  # A server restarts its idle timer just after it has answered.
_OVERDUE_SECONDS = 5.0
_FAILING_SECONDS = 300.0  # Failing probes go on for this long after the last user, so that the failure is reported.
_LONGEST_SILENCE = 600.0  # An idle model that would stay loaded anyway gets a round this often, to show a hang.


class IdleTimer:
    """Tells whether others use a model, from the time at which the server means to unload it.

    That time moves whenever the model's last open request ends. A probe that follows a user's request delays the
    unloading once. A probe that follows only a probe would delay it for ever.
    """

    def __init__(self) -> None:
        self.uses = 0  # This counts the signs of a user.
        self.used_at = 0.0
        self._unloads_at: float | None = None
        self._was_overdue = False
        self._wanted_until = 0.0  # Without our probes, the model would be unloaded at this time.
        self._failed_requests = 0

    def look(self, unloads_at: float, now: float) -> None:
        """No probe has been open since the last call. Both times are Unix times, but of two clocks."""
        if unloads_at != self._unloads_at:
            self._was_overdue = False
            self._wanted_until = unloads_at
            self._note_use(now)
        elif now > unloads_at + _OVERDUE_SECONDS and not self._was_overdue:
            self._was_overdue = True  # A request holds the model, or the clocks differ. One probe shows which.
            self._note_use(now)
        elif self.used_at + _LONGEST_SILENCE <= now < self._wanted_until:
            self._note_use(now)  # A hang would not move the timer. Probes do not move `_wanted_until`, so these end.
        self._unloads_at = unloads_at

    def look_at_tap(self, open_requests: int, failed_requests: int, now: float) -> None:
        """An open request may be for another model, so it counts only while this one would be loaded anyway."""
        if failed_requests > self._failed_requests or (open_requests and now < self._wanted_until):
            self._note_use(now)
        self._failed_requests = failed_requests

    def look_after_probe(self, unloads_at: float, now: float) -> None:
        if unloads_at == self._unloads_at:  # Another request is still open.
            self._note_use(now)
        self._unloads_at = unloads_at

    def _note_use(self, now: float) -> None:
        self.uses += 1
        self.used_at = now


class SleepGuard:
    """The probes of one target share this. It asks just before each request, because a scrape may be seconds old."""

    def __init__(self, target: ObservedTarget) -> None:
        self._target = target
        self._timer: IdleTimer | None = None
        self._uses_followed: dict[str, int] = {}
        self._open_rounds = 0
        self._was_asleep = False
        self._has_no_route: ServerInfo | None = None  # This server is spared a stream of 404s.

    async def reason_to_wait(self, probe: str, is_failing: bool) -> str | None:
        """Return None if a round may start. A server that does not answer is probed, which shows its outage."""
        state = await self._ask()
        if state is None:
            return None
        if state.asleep:
            return ASLEEP
        if state.unloads_at is None:
            self._timer = None
            return None
        if self._timer is None:
            self._timer, self._uses_followed = IdleTimer(), {}
        timer, now = self._timer, time.time()
        if not self._open_rounds:
            timer.look(state.unloads_at, now)
        timer.look_at_tap(self._target.open_user_requests, self._target.failed_user_requests, now)
        has_news = timer.uses > self._uses_followed.get(probe, 0)
        return None if has_news or (is_failing and now - timer.used_at < _FAILING_SECONDS) else IDLE

    async def is_asleep(self) -> bool:
        state = await self._ask()
        return state is not None and state.asleep

    def follow_users(self, probe: str) -> None:
        """Note that this probe has had its round for every use so far."""
        if self._timer:
            self._uses_followed[probe] = self._timer.uses

    @contextmanager
    def sending(self) -> Iterator[None]:
        """The caller must `settle` before it leaves this, so that our own requests never pass for a user's."""
        self._open_rounds += 1
        try:
            yield
        finally:
            self._open_rounds -= 1

    async def settle(self, has_succeeded: bool) -> None:
        if not has_succeeded:
            self._has_no_route = None  # The server may come back with other flags.
        if self._timer:
            await asyncio.sleep(_SETTLE_SECONDS)
            state = await self._ask()
            if self._timer and state and state.unloads_at is not None:
                self._timer.look_after_probe(state.unloads_at, time.time())

    async def _ask(self) -> SleepState | None:
        """A sleeping server has to miss two questions in a row before it counts as down."""
        try:
            async with aclosing(Fetcher(self._target.upstream)) as fetcher:
                state = await self._ask_route(fetcher) or await self._read_exposition(fetcher)
        except FetchError:
            state = SleepState(asleep=True) if self._was_asleep else None
            self._was_asleep = False
            return state
        self._was_asleep = state is not None and state.asleep
        return state

    async def _ask_route(self, fetcher: Fetcher) -> SleepState | None:
        server = self._target.server
        read = registry.profile_of(server.kind).sleep_state
        if read is None or server is self._has_no_route or server.behind_gateway:
            return None
        questions = Questions(fetcher, self._target.settings)
        state = await questions.put(lambda get: read(get, server))
        if set(questions.statuses) == {404}:
            self._has_no_route = server
        return state

    async def _read_exposition(self, fetcher: Fetcher) -> SleepState | None:
        """Scrape only if there has been no scrape yet, or the last one said whether the server sleeps."""
        target = self._target
        mapping = registry.profile_of(target.server.kind).metrics
        if not (mapping and mapping.shows_sleep and target.metrics_address):
            return None
        last = target.history.view(time.perf_counter()).last
        if last and not self._was_asleep and (last.snapshot is None or last.snapshot.asleep is None):
            return None
        scrape = await scraper.scrape(fetcher, target.metrics_address, target.server, _METRICS_TIMEOUT, buckets=False)
        if scrape.snapshot is None:
            raise FetchError(str(scrape.error))
        return SleepState(asleep=bool(scrape.snapshot.asleep))
