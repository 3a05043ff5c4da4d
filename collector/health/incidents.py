"""The conditions that hold, and whether each pages or warns.

A loss of speed pages below its symptom's `pages_below`, after any wait that `Finding.minutes_of_doubt` asks for.
After it has paged for `accept_after`, it only warns, until the speed falls to `pages_below` of what was then left.
"""

from collections import deque

from msgspec import Struct, structs

from collector.health.explanation import Explanation, explain
from collector.health.pace import Pace
from collector.health.seen.target import Seen
from collector.health.symptom import Finding, Symptom
from collector.health.words import clock

_MINUTES_TO_CONFIRM = 2.5  # A gap in the evidence, or a restart of the sidecar, must not resolve a page.
_MINUTES_FOR_RARE_PROBES = 45
_OLDEST_MINUTES = 15  # After a longer absence, what was open says too little about the present.
# A loss pages at once if it is sudden or deep. A mild, gradual one may be due to the load, so it has to last.
_SUDDEN_MINUTES = 3  # A loss is sudden if the speed fell to `_FURTHER_LOSS` of its best within this time.
_FURTHER_LOSS = 0.8  # A loss is deep if the speed is below this share of the limit for paging.
_LASTING_MINUTES = 15  # Any other loss pages after this long.
_RECOVERED = 1.13  # A page ends this far above its limit, so that noise does not end it and raise it again.
_LEAD_TO_A_QUEUE = ("slow", "first_token_slow", "stalled")


class Incident(Struct):
    since: float
    severity: str
    paged_at: float | None = None
    share: float | None = None
    lowest_share: float | None = None
    tolerated_share: float | None = None  # It paged for so long at this share that only a further loss pages again.
    crossed_at: float | None = None  # Since then the share has called for the other severity.
    good_since: float | None = None  # All that has been seen from this time on was good.
    is_dormant: bool = False
    explanation: Explanation | None = None


class Incidents:
    def __init__(self, pace: Pace, saved: dict[str, Incident], saved_at: float | None) -> None:
        self._pace = pace
        self.open: dict[str, Incident] = {}
        self._dormant = dict(saved)  # These are not open, but have not been seen to end.
        self._saved_at = saved_at
        self._to_resume = {name for name, incident in saved.items() if not incident.is_dormant}
        self._unconfirmed: dict[str, float] = {}  # An earlier process found these. Each has the minutes it may wait.
        self._confirmed_at: dict[str, float] = {}
        self._shares: dict[str, deque[tuple[float, float]]] = {}

    def state(self) -> dict[str, Incident]:
        return self._dormant | self.open

    def accept(self, at: float) -> dict[str, float] | None:
        """Stop paging for the losses of speed, and return their shares. One that came after that time prevents it."""
        losses = {name: incident for name, incident in self.state().items() if incident.share is not None}
        if any(max(incident.since, incident.paged_at or 0) > at for incident in losses.values()):
            return None
        for incident in losses.values():
            _tolerate(incident)
        return {name: incident.share or 1.0 for name, incident in losses.items()}

    def drop(self, name: str) -> None:
        self._dormant.pop(name, None)
        self.open.pop(name, None)

    def follow(self, symptom: Symptom, finding: Finding, now: float) -> Finding:
        """Open, grade or close a symptom's incident, and return the finding that stands."""
        name = symptom.name
        if name in self._to_resume:
            self._resume(name, now)
        if finding.holds:
            return self._confirm(symptom, finding, now)
        if name in self._unconfirmed:
            if finding.is_suspected:  # Evidence that adds up again gets the time that rare probes need.
                self._unconfirmed[name] = _MINUTES_FOR_RARE_PROBES
            elif finding.is_fine:
                self._unconfirmed[name] = _MINUTES_TO_CONFIRM
        patience = self._unconfirmed.get(name, _MINUTES_TO_CONFIRM if finding.holds is None else -1)
        if name not in self.open or now - self._confirmed_at[name] > patience * self._pace.minute:
            self._close(name, is_over=finding.is_fine)
            return finding
        held = f"This has held since {clock(self.open[name].since)}."
        if name in self._unconfirmed:
            checking = f"{held} After a break, the sidecar is checking whether it still does."
            return Finding(True, lambda: checking, is_confirmed=False)
        return Finding(
            True, lambda: f"{held} It stands for now, but may be over. {finding.describe()}", is_confirmed=False
        )

    def explain(self, name: str, finding: Finding, seen: Seen, now: float) -> None:
        """Look for the cause of an open incident. That changes its words, and nothing else."""
        if incident := self.open.get(name):
            known = incident.explanation or Explanation(incident.since, now)
            if name == "overloaded" and known.looked_at is None:
                known = structs.replace(known, since=self._start_of_the_trouble(incident.since))
            if finding.cause:
                incident.explanation = structs.replace(known, cause=finding.cause, evidence="", tenant=None)
            else:
                incident.explanation = explain(known, name, incident.share, seen, now)

    def _start_of_the_trouble(self, since: float) -> float:
        """A queue that follows another condition is its effect, and what moved in between is no cause."""
        starts = (each.since for name, each in self.open.items() if name in _LEAD_TO_A_QUEUE)
        return min([since, *(start for start in starts if since - start <= _LASTING_MINUTES * self._pace.minute)])

    def _resume(self, name: str, now: float) -> None:
        self._to_resume.discard(name)
        is_recent = self._saved_at is not None and now - self._saved_at <= _OLDEST_MINUTES * self._pace.minute
        if incident := self._dormant.pop(name, None):
            self._open(name, incident, incident.share or 1.0, now)
            self._unconfirmed[name] = _MINUTES_TO_CONFIRM
            if not is_recent:
                self._close(name, is_over=False)

    def _close(self, name: str, is_over: bool) -> None:
        """A loss of speed that was not seen to end stays dormant, so that it resumes after an idle night."""
        self._unconfirmed.pop(name, None)
        incident = self.open.pop(name, None)
        if is_over:
            self._dormant.pop(name, None)
        elif incident and incident.share is not None:
            self._dormant[name] = structs.replace(
                incident, is_dormant=True, severity="warning", crossed_at=None, good_since=None
            )

    def _open(self, name: str, incident: Incident, share_before: float, now: float) -> None:
        self.open[name], incident.is_dormant = incident, False
        self._confirmed_at[name] = now
        self._shares[name] = deque([(now, share_before)])

    def _confirm(self, symptom: Symptom, finding: Finding, now: float) -> Finding:
        name = symptom.name
        if name not in self.open:
            since = now if finding.since is None else finding.since
            self._open(name, self._dormant.pop(name, Incident(since, "warning")), finding.share_before, now)
        incident = self.open[name]
        self._confirmed_at[name] = now
        self._unconfirmed.pop(name, None)
        # A signal that is slower to recover may take over from one that has closed, and must not move the end.
        good_since = finding.good_since
        incident.good_since = None if good_since is None else min(good_since, incident.good_since or good_since)
        if symptom.pages_below is None:
            incident.severity = finding.severity or next(iter(symptom.alerts))
        elif finding.share is not None:
            incident.share = finding.share
            incident.lowest_share = min(finding.share, incident.lowest_share or finding.share)
            self._grade(
                incident, symptom.pages_below, self._best_recent_share(name, now), finding.minutes_of_doubt, now
            )
        return finding

    def _best_recent_share(self, name: str, now: float) -> float:
        shares, share = self._shares[name], self.open[name].share or 1.0
        if shares[-1][1] != share:
            shares.append((now, share))
        while len(shares) > 1 and shares[1][0] < now - _SUDDEN_MINUTES * self._pace.minute:
            shares.popleft()
        return max(share for _, share in shares)

    def _grade(self, incident: Incident, limit: float, best_recent: float, doubt: float, now: float) -> None:
        share, pages = incident.share or 1.0, incident.severity == "page"
        if share >= _RECOVERED * limit:
            incident.tolerated_share = None
        limit *= incident.tolerated_share or 1.0
        if incident.paged_at is not None and now - incident.paged_at >= self._pace.accept_after:
            _tolerate(incident)
        elif not (share >= _RECOVERED * limit if pages else share < limit):
            incident.crossed_at = None
        else:
            incident.crossed_at = now if incident.crossed_at is None else incident.crossed_at
            is_steep = share < _FURTHER_LOSS * max(best_recent, limit)
            to_page = doubt if is_steep else max(doubt, _LASTING_MINUTES)
            if now - incident.crossed_at >= (_MINUTES_TO_CONFIRM if pages else to_page) * self._pace.minute:
                incident.severity, incident.paged_at = (
                    ("warning", None) if pages else ("page", incident.paged_at or now)
                )
                incident.crossed_at = None


def _tolerate(incident: Incident) -> None:
    incident.severity, incident.tolerated_share = "warning", incident.share
    incident.paged_at = incident.crossed_at = None
