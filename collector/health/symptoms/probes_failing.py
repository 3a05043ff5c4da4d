"""The server does not answer, or does not answer our probes well."""

import math
from collections import Counter, deque
from itertools import takewhile
from typing import Any, NamedTuple

from collector.data.observation import ProbeFinished, UsersCounted
from collector.data.snapshot import Scrape
from collector.health.seen.target import Event, Seen
from collector.health.symptom import Finding, Symptom, fine, suspected, unknown, when_all_were_good
from collector.health.words import clock

_FEWEST_FAILURES = 3
_FAILING_SHARE = 0.25  # It opens when this share of a probe's attempts fails over at least a minute.
_FEWEST_ATTEMPTS, _WINDOW_MINUTES = 8, 2  # Probes that hang come rarely, so the window is the longer of these.
_KEPT_ATTEMPTS = 32
_CHANCE = 1e-4  # An incident ends at a run of successes that its share of failures would make this unlikely.
_SURELY_OVER_MINUTES = 15  # Rare probes would take hours to reach that chance.
_PAUSED_GAPS = 3
_MINUTES_TO_CONFIRM_A_DELAY = 3
_LOADING_MINUTES = 15  # A server beside a fresh sidecar may take this long to load its model.


class _Attempt(NamedTuple):
    at: float
    outcome: str
    error: str | None
    may_be_delayed: bool = False  # A queue, a slowdown or a stall would account for this failure.


class _Track:
    """The attempts of one probe in one mode, or the scrapes since one was last answered."""

    def __init__(self, noun: str, minute: float) -> None:
        self.noun = noun
        self._minute = minute
        self.attempts: deque[_Attempt] = deque(maxlen=2048)
        self.since: float | None = None  # This is set while it fails.
        self.latest: _Attempt | None = None
        self._gap = 0.0

    def add(self, attempt: _Attempt) -> None:
        self._gap = max(attempt.at - self.latest.at, 0.9 * self._gap) if self.latest else 0.0
        self.latest, attempts = attempt, self.attempts
        attempts.append(attempt)
        while len(attempts) > _KEPT_ATTEMPTS and attempts[0].at < attempt.at - _WINDOW_MINUTES * self._minute:
            attempts.popleft()

    def is_fresh(self, now: float) -> bool:
        return self.latest is not None and now - self.latest.at <= _PAUSED_GAPS * max(self._minute, self._gap)

    def excuse(self, since: float) -> None:
        if any(each.may_be_delayed and each.at >= since for each in self.attempts):
            kept = [each for each in self.attempts if not (each.may_be_delayed and each.at >= since)]
            self.attempts = deque(kept, maxlen=self.attempts.maxlen)

    @property
    def failures(self) -> list[_Attempt]:
        return [each for each in self.attempts if each.outcome != "ok"]

    def update(self, now: float, may_open: bool) -> None:
        if self.since is None:
            self.since = self._start_of_failures() if may_open and self.attempts and self.is_fresh(now) else None
        elif not self.is_fresh(now) or self._has_recovered():  # Probes pause while a model sleeps.
            self.since = None
            self.attempts.clear()

    def _start_of_failures(self) -> float | None:
        latest = self.attempts[-1]
        if latest.outcome == "ok":
            return None
        attempts = list(self.attempts)
        oldest = min(latest.at - _WINDOW_MINUTES * self._minute, attempts[-_FEWEST_ATTEMPTS:][0].at)
        window = [each for each in attempts if each.at >= oldest]
        failures = [each for each in window if each.outcome != "ok"]
        # A restart fails every probe for a while. Only failures that go on for a minute are an outage.
        if len(failures) < _FEWEST_FAILURES or latest.at - failures[0].at < self._minute:
            return None
        return failures[0].at if len(failures) >= _FAILING_SHARE * len(window) else None

    def _has_recovered(self) -> bool:
        attempts, failures = list(self.attempts), self.failures
        if not failures or self.ratio < _FAILING_SHARE / 2:
            return True
        until_last = attempts.index(failures[-1]) + 1
        tried, successes = until_last - attempts.index(failures[0]), len(attempts) - until_last
        share = len(failures) / tried
        least_share = max(share - 2 * math.sqrt(share * (1 - share) / tried), 0.0)
        minutes = (attempts[-1].at - failures[-1].at) / self._minute
        is_long_enough = minutes >= _SURELY_OVER_MINUTES and successes >= _FEWEST_ATTEMPTS
        return is_long_enough or (minutes >= 1 and (1 - least_share) ** successes < _CHANCE)

    @property
    def good_since(self) -> float | None:
        successes = takewhile(lambda each: each.outcome == "ok", reversed(self.attempts))
        return min((each.at for each in successes), default=None)

    @property
    def outcome(self) -> str:
        return Counter(each.outcome for each in self.failures).most_common(1)[0][0]

    @property
    def counted(self) -> int:
        """This counts the attempts from the first failure on."""
        return len(self.attempts) - self.attempts.index(self.failures[0])

    @property
    def ratio(self) -> float:
        return len(self.failures) / self.counted


class ProbesFailing(Symptom):
    """Each probe and mode is judged apart, so that one which works cannot hide one which does not."""

    name = "probes_failing"
    rank = 0
    headline = "Probes are failing"
    alerts = {"page": "ProbesFailing"}
    first_step = "Check that the server runs, and read its log. 'tokenpulse probe URL' shows its reply."
    is_outage = True

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self._probes: dict[tuple[str, str], _Track] = {}
        self._scrapes = _Track("scrape", self.minute)
        self._serves_without_metrics = False
        self._was_loading = seen.answers.may_be_loading
        self._first_attempt = self._unanswered_since = math.inf
        self._back_at = -math.inf

    def observe(self, event: Event) -> None:
        if isinstance(event, ProbeFinished) and event.record.outcome != "cancelled":
            self._add_probe(event)
        elif isinstance(event, Scrape):
            self._add_scrape(event)
        elif isinstance(event, UsersCounted) and event.total("ok"):
            self._add_success(event.at)

    def _add_probe(self, probe: ProbeFinished) -> None:
        record = probe.record
        self._note_attempt(probe.at)
        is_refused = record.outcome == "overloaded" and self.seen.answers.has_metrics(probe.at)
        track = self._probes.setdefault((probe.probe, record.mode), _Track("probe", self.minute))
        track.add(_Attempt(probe.at, record.outcome, record.error, is_refused or record.outcome == "timeout"))
        if record.outcome == "ok":
            self._add_success(probe.at)

    def _add_scrape(self, scrape: Scrape) -> None:
        """With probes off, scrapes are all that can show a server to be down."""
        self._note_attempt(scrape.at)
        if scrape.snapshot or scrape.answered:
            self._unanswered_since, self._serves_without_metrics = math.inf, False
            self._forget_scrapes()
        elif not self._serves_without_metrics:
            self._unanswered_since = min(self._unanswered_since, scrape.at)
            self._scrapes.add(_Attempt(scrape.at, "unreachable", scrape.error))

    def _add_success(self, at: float) -> None:
        """A server that is going down still finishes its requests, so a success has to come late to prove it up."""
        has_never_answered = self._unanswered_since == self._first_attempt < math.inf
        self._serves_without_metrics |= has_never_answered or at - self._unanswered_since >= self.minute
        self._forget_scrapes()

    def _forget_scrapes(self) -> None:
        if self._scrapes.latest:
            self._back_at = self._scrapes.latest.at
            self._scrapes = _Track("scrape", self.minute)

    def _note_attempt(self, at: float) -> None:
        self._first_attempt = min(self._first_attempt, at)
        if self._was_loading and self.seen.answers.first_success is not None:
            self._was_loading = False
            self._probes.clear()  # What failed while the model loaded is no incident.

    @property
    def _tracks(self) -> list[_Track]:
        return [*self._probes.values(), self._scrapes]

    def judge(self, now: float) -> Finding:
        delays = self.seen.delays
        for track in self._tracks:
            for delay in delays:
                if delay.is_confirmed:
                    track.excuse(delay.since)
            failures = track.failures if delays else []
            may_be_delayed = failures and all(each.may_be_delayed for each in failures)
            waits = may_be_delayed and now - failures[0].at < _MINUTES_TO_CONFIRM_A_DELAY * self.minute
            track.update(now, may_open=not waits)
        failing = [track for track in self._tracks if track.since is not None]
        return self._failing(failing, now) if failing else self._not_failing(now)

    def _failing(self, tracks: list[_Track], now: float) -> Finding:
        worst = max(tracks, key=lambda track: track.ratio)
        since = min(track.since for track in tracks if track.since is not None)
        answers = self.seen.answers
        is_down = answers.is_silent and any(track.failures[-1].outcome == "unreachable" for track in tracks)
        headline = "The server is down" if is_down else None
        good_since = when_all_were_good(track.good_since for track in tracks)
        finding = Finding(True, lambda: self._describe(worst, since), since, good_since, headline=headline)
        if answers.may_be_loading and now - self._first_attempt < _LOADING_MINUTES * self.minute:
            return finding._replace(severity="warning", raises_alert=False, headline="The server has not answered yet")
        return finding

    def _not_failing(self, now: float) -> Finding:
        latest = [(track, track.latest) for track in self._tracks if track.latest and track.is_fresh(now)]
        for track, attempt in latest:
            if attempt.outcome == "ok":
                continue
            if attempt not in track.attempts and self.seen.delays:
                summary = "Probes do not get through, which belongs to the queue, slowdown or stall that is reported."
                return suspected(summary)
            return suspected(f"The last {track.noun} failed: {attempt.error or attempt.outcome}.{self._loading}")
        if latest:
            return fine("Probes succeed, or have failed only briefly.")
        is_back = now - self._back_at <= self.minute
        return fine("The server answers again.") if is_back else unknown("no probe has ended of late")

    @property
    def _loading(self) -> str:
        sentence = " The server has never answered this sidecar, and may still be loading its model."
        return sentence if self.seen.answers.may_be_loading else ""

    def _describe(self, track: _Track, since: float) -> str:
        failures, outcome = track.failures, track.outcome
        count = f"{len(failures)} of the last {track.counted} {track.noun}s"
        example = next(each.error for each in reversed(failures) if each.outcome == outcome)
        said = f' The last said: "{example}".' if example else ""
        return f"{count} failed, mostly as {outcome}, since {clock(since)}.{said}{self._loading}"

    def readings(self, now: float) -> dict[str, Any]:
        oldest = now - self.minute
        failing = [
            track
            for track in self._probes.values()
            if track.since is not None or (len(track.failures) >= _FEWEST_FAILURES and track.failures[-1].at >= oldest)
        ]
        worst = max(failing, key=lambda track: track.ratio, default=None)
        return {"probe_failure_ratio": worst.ratio, "probe_failure_outcome": worst.outcome} if worst else {}
