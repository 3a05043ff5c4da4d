"""Incidents: each time that a condition held, from the true start of its fault to the true end."""

import hashlib
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct, structs

from collector.data.verdict import Condition, Verdict
from collector.history.batch import Pending
from collector.history.events import Watched, across_replicas
from collector.history.past import Past, Period, of_targets
from collector.history.tables import INCIDENTS

_MOST_TURNS = 20
_SAVE_EVERY_MINUTES = 0.1
_AWAITED_MINUTES = 3  # After a restart, or while a replica is away, evidence gets this long to add up again.
_LONGEST_BREAK_MINUTES = 15  # What holds after a longer break in watching is a new incident.
_TOGETHER = 180.0  # Incidents of a service's replicas that start within this many seconds are shown as one.

Ending = Literal["recovered", "unjudged", "left", "unwatched"]
ENDINGS: dict[Ending, str] = {
    "recovered": "It has recovered.",
    "unjudged": "It could no longer be judged, so it is not known to have recovered.",
    "left": "The target stopped being watched, so it is not known to have recovered.",
    "unwatched": "It ended while the sidecar was not running, at some time after it was last seen.",
}


class _Measure(NamedTuple):
    """The reading that says how bad a condition is."""

    reading: str
    words: str
    sign: int = 1  # This is -1 where less is worse.


_MEASURES = {
    "slow": _Measure("speed_ratio", "At worst, streams got {:.0%} of the usual speed.", -1),
    "replica_slow": _Measure("peer_speed_ratio", "At worst, streams got {:.0%} of the speed of its peers.", -1),
    "first_token_slow": _Measure("first_token_seconds", "At worst, a first token took {:.2f} s."),
    "overloaded": _Measure("queue_seconds", "At worst, requests waited {:.1f} s in the queue."),
    "path_slow": _Measure("outside_seconds", "At worst, probes spent {:.2f} s outside the server."),
    "errors": _Measure("user_failure_ratio", "At worst, {:.0%} of users' requests failed."),
    "probes_failing": _Measure("probe_failure_ratio", "At worst, {:.0%} of probes failed."),
}


class Turn(Struct, frozen=True):
    """The sidecar found the incident, gave it another severity, or named another cause."""

    at: float
    severity: str
    summary: str


class Incident(Struct, frozen=True, kw_only=True):
    """This is stored, and /api/incidents shows it. A new field needs a default."""

    id: str
    target: str
    service: str
    url: str | None
    condition: str
    start: float
    end: float | None = None
    ending: Ending | None = None
    recovering_since: float | None = None
    seen_at: float  # The evidence last showed it at this time.
    present_severity: str | None = None
    # The rest describes its worst moment.
    severity: str = "warning"
    alert: str | None = None
    headline: str = ""
    summary: str = ""
    worst: float | None = None
    cause: str | None = None
    cause_title: str | None = None
    cause_evidence: str | None = None  # Without a cause, this says what was ruled out.
    advice: str | None = None  # This is what to do about the cause, or else about the condition.
    turns: tuple[Turn, ...] = ()

    def why(self) -> str:
        return f"{self.cause_title or 'The evidence names none'}. {self.cause_evidence or ''}".strip()

    def how_bad(self) -> str | None:
        return None if self.worst is None else _MEASURES[self.condition].words.format(self.worst)


def _with_cause(incident: Incident, condition: Condition) -> Incident:
    """A cause that has been named is kept."""
    if incident.cause and not condition.cause:
        return incident
    why = {name: getattr(condition, name) for name in ("cause", "cause_title", "cause_evidence")}
    return structs.replace(incident, advice=condition.advice or condition.first_step, **why)


def _at_its_worst(incident: Incident, condition: Condition, severity: str, verdict: Verdict) -> Incident:
    """Keep the worst reading and its words. Without a reading, keep the latest words before any recovery."""
    measure = _MEASURES.get(incident.condition)
    figure = getattr(verdict.readings, measure.reading) if measure else None
    is_as_bad = incident.worst is None
    if measure and figure is not None and incident.worst is not None:
        is_as_bad = measure.sign * (figure - incident.worst) >= 0
    if is_as_bad:
        incident = structs.replace(incident, worst=figure)
    has_risen = not incident.turns or (incident.severity, severity) == ("warning", "page")
    if not has_risen and not (severity == incident.severity and is_as_bad and condition.recovering_since is None):
        return incident
    summary = verdict.symptom_evidence.get(incident.condition, condition.summary)
    alert = condition.alert or incident.alert
    return structs.replace(incident, severity=severity, alert=alert, headline=condition.headline, summary=summary)


def _followed(incident: Incident, condition: Condition, verdict: Verdict, now: float) -> Incident:
    """Return the incident as it is after a verdict in which its condition holds."""
    severity, turns = condition.severity or "warning", incident.turns
    if condition.confirmed is False and turns:
        return structs.replace(incident, present_severity=severity)
    if severity != incident.present_severity or condition.cause not in (None, incident.cause):
        turns = (*turns[: _MOST_TURNS - 1], Turn(now, severity, condition.summary))
    incident = _with_cause(_at_its_worst(incident, condition, severity, verdict), condition)
    return structs.replace(
        incident,
        seen_at=now,
        recovering_since=condition.recovering_since,
        present_severity=severity,
        alert=incident.alert or condition.alert,
        turns=turns,
    )


class Incidents:
    """The event loop calls the methods. Any thread may call `current`."""

    def __init__(
        self, pending: Pending, stored: Iterable[Incident], minute: float, last_run: float, now: float
    ) -> None:
        self._pending = pending
        self._minute = minute
        self._open: dict[tuple[str, str], Incident] = {}
        self._awaited: dict[tuple[str, str], tuple[float, Ending]] = {}  # Each has a deadline, and its ending then.
        self._last: dict[tuple[str, str], Incident] = {}  # These have ended.
        self._saved_at: dict[tuple[str, str], float] = {}
        for incident in sorted(stored, key=lambda each: each.start):
            key = (incident.target, incident.condition)
            self._saved_at[key] = now
            if incident.end is None:
                self._open[key], self._awaited[key] = incident, (now + _AWAITED_MINUTES * minute, "unwatched")
            else:
                self._last[key] = incident
        self._unseen = set(self._open)  # No evidence has shown these since the restart.
        if now - last_run > _LONGEST_BREAK_MINUTES * minute:
            while self._awaited:
                self._end(self._awaited.popitem()[0], "unwatched", now)

    def current(self) -> list[Incident]:
        """Return those that are open, and the last of each target and condition that has ended."""
        open_ones = self._open.copy()
        return list({each.id: each for each in (*open_ones.values(), *self._last.copy().values())}.values())

    def open_id(self, target: str, condition: str) -> str | None:
        incident = self._open.get((target, condition))
        return incident.id if incident else None

    def take_verdict(self, target: Watched, verdict: Verdict, now: float) -> None:
        for name, condition in verdict.conditions.items():
            key = (target.name, name)
            if condition.holds:
                self._awaited.pop(key, None)
                if condition.confirmed is not False:
                    self._unseen.discard(key)
                known = self._open.get(key) or self._new(target, name, condition, now)
                incident = self._open[key] = _followed(known, condition, verdict, now)
                is_due = now - self._saved_at.get(key, 0) >= _SAVE_EVERY_MINUTES * self._minute
                if is_due or incident.turns != known.turns:
                    self._save(incident)
                    self._saved_at[key] = now
            elif key in self._open and key not in self._awaited:
                self._end(key, "unjudged" if condition.holds is None else "recovered", now)

    def _new(self, target: Watched, name: str, condition: Condition, now: float) -> Incident:
        """A condition that comes back keeps its first `since`, so the start is moved up to the last incident's end."""
        earlier = self._last.get((target.name, name))
        start = max(min(condition.since or now, now), (earlier and earlier.end) or 0)
        digest = hashlib.sha256(f"{target.name} {name} {now}".encode()).hexdigest()[:12]
        return Incident(
            id=digest,
            target=target.name,
            service=target.service,
            url=target.url,
            condition=name,
            start=start,
            seen_at=now,
        )

    def _end(self, key: tuple[str, str], ending: Ending, now: float) -> None:
        incident = self._open[key]
        if key in self._unseen and ending != "left":
            ending = "unwatched"
        self._unseen.discard(key)
        if incident.recovering_since is not None:
            end, ending = incident.recovering_since, "recovered"
        else:
            is_watched = ending == "recovered" and now - incident.seen_at <= self._minute / 2
            end = now if is_watched else incident.seen_at
        facts = {"end": max(end, incident.start), "ending": ending, "recovering_since": None, "present_severity": None}
        self._last[key] = structs.replace(incident, **facts)
        self._save(self._last[key])
        self._saved_at[key] = now
        del self._open[key]

    def notice_leaving(self, gone: set[str], now: float) -> None:
        for key in self._open:
            if key[0] in gone:
                self._awaited[key] = (now + _AWAITED_MINUTES * self._minute, "unjudged")

    def tick(self, present: Container[str], now: float) -> None:
        for key, (until, ending) in list(self._awaited.items()):
            if now >= until:
                del self._awaited[key]
                self._end(key, ending if key[0] in present else "left", now)
        oldest = now - 10 * _AWAITED_MINUTES * self._minute
        for key in self._last.keys() - self._open:
            if key[0] not in present and self._saved_at[key] < oldest:
                del self._last[key], self._saved_at[key]

    def save_again(self) -> None:
        for incident in self.current():
            self._save(incident)

    def _save(self, incident: Incident) -> None:
        row = (incident.id, incident.target, incident.start, incident.end, msgspec.json.encode(incident).decode())
        self._pending.put(INCIDENTS, incident.id, row)


def _read(past: Past, rest_of_query: str, values: Sequence[object]) -> Iterator[Incident]:
    rows = past.connection.execute(f"SELECT document FROM incidents {rest_of_query}", values)
    return (msgspec.json.decode(document, type=Incident) for (document,) in rows)


def find_incidents(past: Past, period: Period, targets: Sequence[str] | None, most: int = -1) -> list[Incident]:
    """Return those that held at some time in the period, the newest first."""
    where = of_targets(targets).also("(ended IS NULL OR ended >= ?) AND began <= ?", *period)
    return list(_read(past, f"WHERE {where.sql} ORDER BY began DESC LIMIT {most}", where.values))


def find_incident(past: Past, incident_id: str) -> Incident | None:
    return next(_read(past, "WHERE id = ?", [incident_id]), None)


def to_carry_on_with(past: Past) -> list[Incident]:
    """Return what is open, and the last that has ended for each condition of each target that has not left."""
    gone = "SELECT name FROM targets WHERE left_at IS NOT NULL"
    incidents = _read(past, f"WHERE ended IS NULL OR target NOT IN ({gone}) ORDER BY began", ())
    return list({(each.target, each.condition, each.end is None): each for each in incidents}.values())


def lead_of(group: Iterable[Incident]) -> Incident:
    """Return the one that stands for several replicas' incidents: open, paging and early, as far as there is one."""
    return min(group, key=lambda each: (each.end is not None, each.severity != "page", each.start))


def together(incidents: Iterable[Incident]) -> list[list[Incident]]:
    return across_replicas(incidents, lambda each: ((each.service, each.condition), each.target, each.start), _TOGETHER)
