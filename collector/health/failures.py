"""The conditions `probes_failing` and `errors`."""

from collections import Counter, deque
from typing import NamedTuple

from collector.data.observation import ProbeFinished
from collector.health.finding import Finding, clock, fine, unknown
from collector.health.load import Interval
from collector.health.pace import Pace

_FEWEST_FAILURES = 3
_FAILING_PROBES = 0.25
_FAILING_USERS = 0.05
_WINDOW_MINUTES = 2
_LONGEST_WINDOW_MINUTES = 15
_FEWEST_REQUESTS = 10
_WHILE_LOADING = ("unreachable", "overloaded", "server_error")
_COUNTED_BY_THE_SERVER = ("server_error", "truncated")


class Failing(NamedTuple):
    """Some requests have failed of late."""

    failed: int
    total: int
    outcome: str
    first: float
    last: float
    example: str | None = None

    @property
    def ratio(self) -> float:
        return self.failed / self.total


class _Attempt(NamedTuple):
    at: float
    outcome: str
    error: str | None


class ProbeFailureJudge:
    """Each probe and mode is judged apart, so that one which works cannot hide one which does not."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._attempts: dict[tuple[str, str], deque[_Attempt]] = {}
        self._failing: dict[tuple[str, str], Failing] = {}
        self.since: float | None = None
        self.may_be_loading = True

    def add_probe(self, probe: ProbeFinished) -> None:
        record = probe.record
        if record.outcome == "cancelled":
            return
        # A server that says when to come back is under maintenance, and one that is loading does not know.
        if record.outcome not in _WHILE_LOADING or record.retry_after_seconds:
            self.may_be_loading = False
        key = (probe.probe, record.mode)
        attempts = self._attempts.setdefault(key, deque(maxlen=2048))
        attempts.append(_Attempt(probe.at, record.outcome, record.error))
        while len(attempts) > _FEWEST_FAILURES and attempts[0].at < probe.at - _WINDOW_MINUTES * self._pace.minute:
            attempts.popleft()
        if failing := self._failures_among(attempts):
            self._failing[key] = failing
        else:
            self._failing.pop(key, None)

    def _failures_among(self, attempts: deque[_Attempt]) -> Failing | None:
        failures = [attempt for attempt in attempts if attempt.outcome != "ok"]
        if len(failures) < _FEWEST_FAILURES or attempts[-1].at - failures[-1].at > self._pace.minute:
            return None
        # A restart fails every probe for a while. Only failures that go on for a minute are an outage.
        if failures[-1].at - failures[0].at < self._pace.minute and self.since is None:
            return None
        [(outcome, _)] = Counter(failure.outcome for failure in failures).most_common(1)
        example = next(failure.error for failure in reversed(failures) if failure.outcome == outcome)
        since_first = sum(attempt.at >= failures[0].at for attempt in attempts)
        total = since_first if since_first == len(failures) else len(attempts)
        return Failing(len(failures), total, outcome, failures[0].at, failures[-1].at, example)

    @property
    def worst(self) -> Failing | None:
        return max(self._failing.values(), key=lambda failing: failing.ratio, default=None)

    def judge(self) -> Finding:
        worst = self.worst
        needed = _FAILING_PROBES if self.since is None else _FAILING_PROBES / 2
        if worst is None or worst.ratio < needed:
            self.since = None
            return (
                fine("Probes succeed, or have failed only briefly.")
                if self._attempts
                else unknown("no probe has ended")
            )
        since = self.since = worst.first if self.since is None else self.since
        return Finding(True, lambda: self._describe(worst, since), since)

    def _describe(self, failing: Failing, since: float) -> str:
        count = f"{failing.failed} of the last {failing.total} probes"
        summary = f"{count} failed, mostly as {failing.outcome}, since {clock(since)}."
        if failing.example:
            summary += f' The last said: "{failing.example}".'
        if self.may_be_loading:
            summary += " The server has never answered this sidecar, and may still be loading its model."
        return summary


class _Count(NamedTuple):
    at: float
    failed: float
    total: float


class UserFailureJudge:
    """This reads the server's own counts of outcomes, less our probes.

    A request that the server calls invalid, or that its caller gave up, is the caller's doing and does not count.
    """

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._counts: deque[_Count] = deque(maxlen=4096)
        self._probes: deque[tuple[float, bool]] = deque(maxlen=1024)  # Each has its end, and whether it failed.
        self._has_failures = False
        self._latest: float | None = None
        self.since: float | None = None
        self.failing: Failing | None = None

    def add_probe(self, probe: ProbeFinished) -> None:
        failed = probe.record.outcome in _COUNTED_BY_THE_SERVER
        if failed or probe.record.outcome == "ok":
            self._probes.append((probe.at, failed))

    def add_interval(self, interval: Interval) -> None:
        if not interval.after.requests:
            return
        now = self._latest = interval.end
        failed = interval.added_requests("server_error")
        total = failed + interval.added_requests("ok")
        # A probe and the server's count of it may fall into neighbouring intervals, so one count can be negative.
        probes = [has_failed for at, has_failed in self._probes if at >= interval.start]
        self._probes.clear()
        self._counts.append(_Count(now, failed - sum(probes), total - len(probes)))
        while self._counts[0].at < now - _LONGEST_WINDOW_MINUTES * self._pace.minute:
            self._counts.popleft()
        self._has_failures = self._has_failures or failed > 0
        self.failing = self._recent_failures(now) if self._has_failures else None

    def _recent_failures(self, now: float) -> Failing | None:
        """Look back two minutes, or further while there have been too few requests to tell."""
        failed = total = 0.0
        times = []
        for count in reversed(self._counts):
            if count.at < now - _WINDOW_MINUTES * self._pace.minute and total >= _FEWEST_REQUESTS:
                break
            failed += count.failed
            total += count.total
            if count.failed > 0:
                times.append(count.at)
        self._has_failures = bool(times)
        if failed < _FEWEST_FAILURES:
            return None
        return Failing(round(failed), round(max(total, failed)), "server_error", times[-1], times[0])

    def judge(self, now: float) -> Finding:
        failing = self.failing
        if self._latest is None or now - self._latest > _WINDOW_MINUTES * self._pace.minute:
            self.since = self.failing = None
            return unknown("the server's counts of failed requests cannot be read")
        if self.since is None:
            # One failed batch takes many requests with it at once. Only failures that go on are a condition.
            holds = failing and failing.ratio >= _FAILING_USERS and failing.last - failing.first >= self._pace.minute
        else:
            holds = failing and failing.ratio >= _FAILING_USERS / 2
        if not (failing and holds):
            self.since = None
            return fine("Users' requests succeed, by the server's own count.")
        since = self.since = failing.first if self.since is None else self.since
        return Finding(True, lambda: _describe_users(failing, since), since)


def _describe_users(failing: Failing, since: float) -> str:
    return (
        f"{failing.failed} of the last {failing.total} users' requests ({failing.ratio:.0%}) failed as "
        f"{failing.outcome}, by the server's own count, since {clock(since)}."
    )
