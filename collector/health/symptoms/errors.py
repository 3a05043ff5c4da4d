"""Users' requests fail, by the server's own count or on a route that we see."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from collector.data.observation import ProbeFinished, UsersCounted
from collector.data.request import SERVER_FAILURES
from collector.health.pace import Pace
from collector.health.seen.load import Interval
from collector.health.seen.target import Event, Seen
from collector.health.symptom import Finding, Symptom, fine, suspected, unknown
from collector.health.words import clock

_FEWEST_FAILURES = 3
_WINDOW_MINUTES = 2
_FAILING_USERS = 0.05  # It opens when this share fails over at least a minute, and closes below half of it.
_LONGEST_WINDOW_MINUTES = 15
_FEWEST_REQUESTS = 10
_COUNTS_IN_A_MINUTE = 60  # Each judgement reads the whole window, so counts that come faster than this are added up.
_COUNTED_BY_THE_SERVER = ("server_error", "truncated")
_ERRORS = frozenset[str](SERVER_FAILURES) - {"overloaded"}  # Refusals have a condition of their own.
_NO_FAILURES: Mapping[str, float] = {}  # Most counts share this.


class _Count(Struct, frozen=True, gc=False):
    at: float
    failed: Mapping[str, float]
    total: float


class _Failing(NamedTuple):
    failed: int
    total: int
    outcome: str
    first: float
    last: float

    @property
    def ratio(self) -> float:
        return self.failed / self.total


class _Outcomes:
    """The recent outcomes of one route, or of all that the server counts. `where` says which, in a sentence."""

    def __init__(self, pace: Pace, where: str) -> None:
        self.where = where
        self.latest = 0.0
        self.latest_request = -math.inf
        self._pace = pace
        self._counts: deque[_Count] = deque()
        self._has_failures = False

    def add(self, at: float, failed: Mapping[str, float], total: float) -> None:
        self.latest = at
        self.latest_request = at if total > 0 else self.latest_request
        if self._counts and at - self._counts[-1].at < self._pace.minute / _COUNTS_IN_A_MINUTE:
            last = self._counts.pop()
            failed = {name: last.failed.get(name, 0) + failed.get(name, 0) for name in (*last.failed, *failed)}
            at, total = last.at, last.total + total
        if total or any(failed.values()):
            self._counts.append(_Count(at, failed if any(failed.values()) else _NO_FAILURES, total))
        while self._counts and self._is_needless(self._counts[0], at):
            self._counts.popleft()
        self._has_failures = self._has_failures or sum(failed.values()) > 0

    def _is_needless(self, oldest: _Count, now: float) -> bool:
        age = (now - oldest.at) / self._pace.minute
        if age <= _WINDOW_MINUTES or age > _LONGEST_WINDOW_MINUTES:
            return age > _WINDOW_MINUTES
        return sum(count.total for count in self._counts) - oldest.total >= 2 * _FEWEST_REQUESTS

    def recent_failures(self, now: float) -> _Failing | None:
        """Look back two minutes, or further while there have been too few requests to tell."""
        if not self._has_failures:
            return None
        failed: defaultdict[str, float] = defaultdict(float)
        total = 0.0
        times = []
        minute = self._pace.minute
        for count in reversed(self._counts):
            age = (now - count.at) / minute
            if age > _LONGEST_WINDOW_MINUTES or (age > _WINDOW_MINUTES and total >= _FEWEST_REQUESTS):
                break
            for outcome, number in count.failed.items():
                failed[outcome] += number
            total += count.total
            if sum(count.failed.values()) > 0:
                times.append(count.at)
        self._has_failures = bool(times)
        failures = sum(failed.values())
        if failures < _FEWEST_FAILURES:
            return None
        commonest = max(failed, key=failed.__getitem__)
        return _Failing(round(failures), round(max(total, failures)), commonest, times[-1], times[0])


class Errors(Symptom):
    """The server's count, less our probes, and each route are judged apart, so that a busy route hides no other.

    A request that the server calls invalid, or that its caller dropped early, is the caller's doing and does not count.
    """

    name = "errors"
    rank = 20
    headline = "Users' requests are failing"
    alerts = {"page": "UserRequestsFailing"}
    first_step = "Read the server's log. If the failures began at a rollout, roll it back."
    is_outage = True

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self._by_the_server: _Outcomes | None = None
        self._by_route: dict[tuple[str, str], _Outcomes] = {}
        self._probes: deque[tuple[float, bool]] = deque(maxlen=1024)  # Each has its end, and whether it failed.
        self._since: float | None = None
        self._failing: _Failing | None = None

    def observe(self, event: Event) -> None:
        if isinstance(event, ProbeFinished):
            self._add_probe(event)
        elif isinstance(event, Interval):
            self._add_interval(event)
        elif isinstance(event, UsersCounted):
            self._add_users(event)

    def _add_probe(self, probe: ProbeFinished) -> None:
        failed = probe.record.outcome in _COUNTED_BY_THE_SERVER
        scrape = self.seen.answers.scrape
        if scrape and scrape.snapshot and (failed or probe.record.outcome == "ok"):
            self._probes.append((probe.at, failed))

    def _add_interval(self, interval: Interval) -> None:
        # A probe and the server's count of it may fall into neighbouring intervals, so one count can be negative.
        probes = [has_failed for at, has_failed in self._probes if at >= interval.start]
        self._probes.clear()
        if "server_error" not in interval.after.requests:  # Some servers count only their successes.
            return
        failed = interval.added_requests("server_error")
        total = failed + interval.added_requests("ok")
        self._by_the_server = self._by_the_server or _Outcomes(self.seen.pace, "by the server's own count")
        self._by_the_server.add(interval.end, {"server_error": failed - sum(probes)}, total - len(probes))

    def _add_users(self, users: UsersCounted) -> None:
        for route, outcomes in users.outcomes.items():
            failed = {outcome: count for outcome, count in outcomes.items() if outcome in _ERRORS}
            total = sum(failed.values()) + outcomes.get("ok", 0)
            if not total:
                continue
            key = (users.source, route)
            if key not in self._by_route:
                self._by_route[key] = _Outcomes(self.seen.pace, f"on {route}, as seen by the {users.source}")
            self._by_route[key].add(users.at, failed, total)

    def _lasting(self, failing: _Failing) -> bool:
        if self._since is not None:
            return failing.ratio >= _FAILING_USERS / 2
        # One failed batch takes many requests with it at once. Only failures that go on are a condition.
        return failing.ratio >= _FAILING_USERS and failing.last - failing.first >= self.minute

    def judge(self, now: float) -> Finding:
        server = self._by_the_server
        if server and now - server.latest > _WINDOW_MINUTES * self.minute:
            server = None
        judged = [*self._by_route.values(), server] if server else self._by_route.values()
        failures = {outcomes: failing for outcomes in judged if (failing := outcomes.recent_failures(now))}
        lasting = {outcomes: failing for outcomes, failing in failures.items() if self._lasting(failing)}
        self._failing = max((lasting or failures).values(), key=lambda failing: failing.ratio, default=None)
        if not lasting:
            self._since = None
            return self._without_failures(now, server)
        source, worst = max(lasting.items(), key=lambda item: item[1].ratio)
        since = self._since = worst.first if self._since is None else self._since
        last_failure = max(failing.last for failing in lasting.values())
        has_served_since = all(each.latest_request > last_failure for each in lasting)
        summary = (
            f"{worst.failed} of the last {worst.total} users' requests ({worst.ratio:.0%}) failed as "
            f"{worst.outcome}, {source.where}, since {clock(since)}."
        )
        return Finding(True, lambda: summary, since, last_failure if has_served_since else None)

    def _without_failures(self, now: float, server: _Outcomes | None) -> Finding:
        """Spans show few of a server's failures, so they cannot say that all is well."""
        if (failing := self._failing) and failing.ratio >= _FAILING_USERS:
            share = f"{failing.failed} of the last {failing.total} users' requests"
            return suspected(f"{share} failed as {failing.outcome}, but only briefly so far.")
        oldest = now - _WINDOW_MINUTES * self.minute
        taps = [route for (source, _), route in self._by_route.items() if source == "tap"]
        if any(route.latest_request >= oldest for route in taps):
            return fine("Users' requests succeed on every route of the tap, or have failed only briefly.")
        if server and server.latest_request >= oldest:
            return fine("The server counts few or no failed requests. It cannot count users who gave up waiting.")
        if server or taps:
            return unknown("no user's request has ended of late")
        return unknown("the server's counts of failed requests cannot be read, and a tap has seen no reply")

    def readings(self, now: float) -> dict[str, Any]:
        failing = self._failing
        return {"user_failure_ratio": failing.ratio, "user_failure_outcome": failing.outcome} if failing else {}
