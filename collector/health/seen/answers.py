"""Whether the server answers: its scrapes, our probes, and its users at the tap."""

import math

from collector.data.observation import ProbeFinished, UsersCounted
from collector.data.snapshot import Scrape
from collector.health.pace import Pace

WHILE_LOADING = ("unreachable", "overloaded", "server_error")


class Answers:
    def __init__(self, pace: Pace, may_be_loading: bool) -> None:
        self._pace = pace
        self.may_be_loading = may_be_loading
        self.first_success: float | None = None
        self.scrape: Scrape | None = None
        self.probe: ProbeFinished | None = None
        self._last_success = self._last_failure = -math.inf
        self._last_attempt: float | None = None
        self._attempt_interval = self._scrape_interval = 0.0

    def add_scrape(self, scrape: Scrape) -> None:
        if self.scrape:
            self._scrape_interval = scrape.at - self.scrape.at
            self.may_be_loading &= scrape.answered or not self.scrape.answered  # It has answered, and no longer does.
        self.scrape = scrape
        self._attempt(scrape.at, scrape.snapshot is not None)

    def add_probe(self, probe: ProbeFinished) -> None:
        record = probe.record
        if record.outcome == "cancelled":
            return
        self.probe = probe
        self._attempt(probe.at, record.outcome == "ok")
        # A server that says when to come back is under maintenance, and one that is loading does not know.
        if record.outcome not in WHILE_LOADING or record.retry_after_seconds:
            self.may_be_loading = False

    def add_users(self, users: UsersCounted) -> None:
        if users.total("ok"):
            self._succeed(users.at)

    def _attempt(self, at: float, has_succeeded: bool) -> None:
        if self._last_attempt is not None:
            self._attempt_interval = max(at - self._last_attempt, 0.9 * self._attempt_interval)
        self._last_attempt = at
        if has_succeeded:
            self._succeed(at)
        else:
            self._last_failure = at

    def _succeed(self, at: float) -> None:
        self.first_success = at if self.first_success is None else self.first_success
        self._last_success = at
        self.may_be_loading = False

    def is_observed(self, now: float) -> bool:
        """This is false once a few attempts in a row have failed, however far apart they are."""
        return now - self._last_success <= max(self._pace.minute, 2.5 * self._attempt_interval)

    @property
    def is_silent(self) -> bool:
        """This is true if the latest attempt of every source failed."""
        if self._last_success >= self._last_failure or (self.scrape and self.scrape.snapshot):
            return False
        # A metrics endpoint that is missing or broken says nothing against a server whose probes succeed.
        if self.probe:
            return self.probe.record.outcome != "ok"
        return self.scrape is not None and not self.scrape.answered

    def has_metrics(self, now: float) -> bool:
        scrape = self.scrape
        if scrape is None or scrape.snapshot is None or not scrape.snapshot.gauges:
            return False
        return now - scrape.at <= max(3 * self._scrape_interval, self._pace.minute / 2)

    def warm_in(self, now: float) -> float:
        """Return the seconds until the server is warm. Its first requests are slow, so they are not learned."""
        since = now if self.first_success is None else self.first_success
        return max(since + self._pace.minute - now, 0.0)
