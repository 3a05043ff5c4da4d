"""The condition `probes_failing`."""

from collections import Counter, deque
from itertools import pairwise
from typing import NamedTuple

from collector.data.observation import ProbeFinished
from collector.health.finding import Finding, clock, fine, unknown
from collector.health.pace import Pace

FEWEST_FAILURES = 3
_FAILING_PROBES = 0.25
WINDOW_MINUTES = 2
_PAUSED_GAPS = 3
_WHILE_LOADING = ("unreachable", "overloaded", "server_error")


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
        while len(attempts) > FEWEST_FAILURES and attempts[0].at < probe.at - WINDOW_MINUTES * self._pace.minute:
            attempts.popleft()
        if failing := self._failures_among(attempts):
            self._failing[key] = failing
        else:
            self._failing.pop(key, None)

    def _failures_among(self, attempts: deque[_Attempt]) -> Failing | None:
        failures = [attempt for attempt in attempts if attempt.outcome != "ok"]
        if len(failures) < FEWEST_FAILURES or attempts[-1].at - failures[-1].at > self._pace.minute:
            return None
        # A restart fails every probe for a while. Only failures that go on for a minute are an outage.
        if failures[-1].at - failures[0].at < self._pace.minute and self.since is None:
            return None
        [(outcome, _)] = Counter(failure.outcome for failure in failures).most_common(1)
        example = next(failure.error for failure in reversed(failures) if failure.outcome == outcome)
        is_unbroken = attempts[-len(failures)] is failures[0]
        total = len(failures) if is_unbroken else len(attempts)
        return Failing(len(failures), total, outcome, failures[0].at, failures[-1].at, example)

    @property
    def worst(self) -> Failing | None:
        return max(self._failing.values(), key=lambda failing: failing.ratio, default=None)

    def _forget_paused_probes(self, now: float) -> None:
        """Probes pause while a model sleeps. What failed before that says nothing about the present."""
        for key, attempts in [(key, self._attempts[key]) for key in self._failing]:
            longest_gap = max((later.at - earlier.at for earlier, later in pairwise(attempts)), default=0.0)
            if now - attempts[-1].at > _PAUSED_GAPS * max(self._pace.minute, longest_gap):
                del self._attempts[key], self._failing[key]

    def judge(self, now: float) -> Finding:
        self._forget_paused_probes(now)
        worst = self.worst
        needed = _FAILING_PROBES if self.since is None else _FAILING_PROBES / 2
        if worst is None or worst.ratio < needed:
            self.since = None
            return (
                fine("Probes succeed, or have failed only briefly.")
                if self._attempts
                else unknown("no probe has ended of late")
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
