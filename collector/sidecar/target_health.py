"""Run the detector of one target on a clock that outlives the process, log its news, and have its state saved."""

import math
import random
import time
from collections.abc import Callable

from msgspec import structs

from collector.base.logs import log
from collector.config.settings import Target
from collector.data.observation import Recorded, ScrapeFinished
from collector.data.verdict import Change, Verdict
from collector.health.detector import Detector, DetectorState
from collector.health.pace import Pace
from collector.health.seen.peers import Peers
from collector.health.verdict import Concern

# This turns the monotonic clock into Unix time. It is fixed at the start, so a wall clock that jumps changes nothing.
_UNIX_OFFSET = time.time() - time.perf_counter()
_REFRESH_SECONDS = 1.0
_IDLE_REFRESH_SECONDS = 10.0


def in_unix_time(observation: Recorded) -> Recorded:
    if isinstance(observation, ScrapeFinished):
        scrape = structs.replace(observation.scrape, at=observation.scrape.at + _UNIX_OFFSET)
        return structs.replace(observation, scrape=scrape)
    return structs.replace(observation, at=observation.at + _UNIX_OFFSET)


class TargetHealth:
    """The event loop calls the methods, and any thread may read `latest`."""

    def __init__(self, target: Target, peers: Peers | None = None) -> None:
        self._name = target.name
        self.pace = Pace(target.learn_for, target.accept_after, target.accepted_at)
        self._peers = peers
        self.detector = Detector(self.pace, peers=peers)
        self._concerns: list[Concern] = []
        self.on_save: Callable[[str, DetectorState], None] = lambda name, state: None
        self._saved_at = time.perf_counter() - random.uniform(0, self.pace.minute / 2)  # A fleet saves in turns.
        self.latest: Verdict | None = None
        self._refreshed_at = -math.inf
        self._has_news = False

    def resume(self, state: DetectorState, has_answered: bool = False) -> None:
        """Carry on from what an earlier detector of this target had learned."""
        self.detector = Detector(self.pace, state, self._peers, has_answered)

    def save(self) -> None:
        if self.latest is not None:  # A detector that has never judged does not yet know which incidents are open.
            self.on_save(self._name, self.detector.state())
            self._saved_at = time.perf_counter()

    def observe(self, observation: Recorded) -> None:
        """A verdict that is due is put into words now. Left to the tick, a whole fleet's would stall the loop."""
        changes = self.detector.observe(in_unix_time(observation))
        self._has_news = True
        if changes or time.perf_counter() - self._refreshed_at >= _REFRESH_SECONDS:
            self._publish(changes)

    def tick(self, concerns: list[Concern]) -> None:
        """Some conditions change by time alone. The verdict is put into words at most once a second."""
        self._has_news |= concerns != self._concerns
        self._concerns = concerns
        pause = _REFRESH_SECONDS if self._has_news else _IDLE_REFRESH_SECONDS
        if time.perf_counter() - self._refreshed_at >= pause:
            try:
                self._publish(self.detector.advance(time.perf_counter() + _UNIX_OFFSET))
            except Exception:
                self.latest = None  # The last verdict would stay on show, whatever became of the server.
                raise

    def _publish(self, changes: list[Change]) -> None:
        for change in changes:
            if change.closed:
                log.info("%s: %s has ended: %s", self._name, change.condition, change.summary)
            elif change.opened:
                log.warning("%s: %s: %s", self._name, change.condition, change.summary)
            else:
                log.warning("%s: %s is now a %s: %s", self._name, change.condition, change.severity, change.summary)
        self.latest = self.detector.verdict(self._concerns)
        self._refreshed_at = time.perf_counter()
        self._has_news = False
        if changes or self._refreshed_at - self._saved_at >= self.pace.minute:
            self.save()
