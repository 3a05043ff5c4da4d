"""Which targets have been watched, and what happened to them other than incidents."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct, structs

from collector.data.labels import FLEET_LABEL
from collector.data.status import Identity, TargetStatus
from collector.data.verdict import Release, Verdict
from collector.history.batch import Pending
from collector.history.past import Past, Period, of_targets
from collector.history.tables import EVENTS, TARGETS

_LEVEL_WORDS = {"fault": "at fault", "warning": "with a warning", "suspect": "while suspect"}
_TOGETHER_SECONDS = 120.0  # Events of a fleet that follow one another this closely are shown as one.

# `started` and `stopped` are the sidecar's own, and have no target.
Kind = Literal["started", "stopped", "joined", "left", "release"]
T = TypeVar("T")


class Event(NamedTuple):
    at: float
    target: str
    service: str
    kind: Kind
    text: str


class Watched(Struct, frozen=True, kw_only=True):
    """A target as it was last seen. This is stored, so a new field needs a default."""

    name: str
    service: str  # This is its fleet or its group, or else its own name.
    url: str | None = None
    labels: dict[str, str] = {}
    server: str | None = None
    task: str = "generation"
    level: str = "unknown"
    headline: str = ""
    left_at: float | None = None

    @property
    def judged_as(self) -> str:
        """Targets with the same value share their objectives. A group only compares, and may span services."""
        return self.labels.get(FLEET_LABEL) or self.name


def service_of(status: TargetStatus) -> str:
    return dict(status.labels).get(FLEET_LABEL) or (status.identity and status.identity.group) or status.name


class Roll:
    """The event loop tells this of the targets, and any thread may read `present`."""

    def __init__(self, pending: Pending, stored: Iterable[Watched]) -> None:
        self._pending = pending
        self.present: dict[str, Watched] = {}
        # An earlier process watched these. Discovery takes a moment, so one that is missing need not have left.
        self._awaited = {each.name: each for each in stored if each.left_at is None}
        self._releases: dict[str, tuple[Release, ...]] = {}

    def of(self, target: str) -> Watched:
        return self.present.get(target) or Watched(name=target, service=target)

    def follow(self, statuses: Iterable[TargetStatus], now: float) -> None:
        before, present = self.present, {}
        for status in statuses:
            known = before.get(status.name) or self._awaited.pop(status.name, None)
            facts = {"service": service_of(status), "url": status.url, "labels": dict(status.labels)}
            target = present[status.name] = structs.replace(known or self.of(status.name), **facts)
            if target != known:
                self._save(target)
            if known is None:
                self.add(now, target, "joined", "It is watched from now on")
        self.present = present
        for name in before.keys() - present.keys():
            self._leave(before[name], now, "It left")

    def give_up_waiting(self, last_run: float) -> None:
        while self._awaited:
            self._leave(
                self._awaited.popitem()[1], last_run, "It was gone when the sidecar started again, and was last seen"
            )

    def _leave(self, target: Watched, at: float, words: str) -> None:
        self._releases.pop(target.name, None)
        self._save(structs.replace(target, left_at=at))
        state = _LEVEL_WORDS.get(target.level)
        self.add(at, target, "left", f"{words} {state}: {target.headline}" if state else f"{words} with no fault found")

    def take_identity(self, name: str, identity: Identity) -> None:
        known = self.of(name)
        self._update(
            known, server=identity.description, service=known.labels.get(FLEET_LABEL) or identity.group or name
        )

    def take_verdict(self, name: str, verdict: Verdict, releases: tuple[Release, ...]) -> None:
        known = self.of(name)
        if (known.level, known.headline, known.task) != (verdict.level, verdict.headline, verdict.task):
            self._update(known, level=verdict.level, headline=verdict.headline, task=verdict.task)
        if releases and releases != self._releases.get(name):
            self._releases[name] = releases
            for release in releases:
                self.add(release.at, known, "release", release.what)

    def _update(self, known: Watched, **facts: object) -> None:
        if known.name in self.present:
            self.present[known.name] = structs.replace(known, **facts)
            self._save(self.present[known.name])

    def save_again(self) -> None:
        for target in self.present.values():
            self._save(target)

    def _save(self, target: Watched) -> None:
        self._pending.put(TARGETS, target.name, (target.name, target.left_at, msgspec.json.encode(target).decode()))

    def add(self, at: float, target: Watched | None, kind: Kind, text: str) -> None:
        event = Event(at, target.name if target else "", target.service if target else "", kind, text)
        self._pending.put(EVENTS, event, event)


def stored_targets(past: Past, only_present: bool = False, name: str | None = None) -> list[Watched]:
    where = of_targets(None).among("name", None if name is None else [name])
    where = where.also("left_at IS NULL") if only_present else where
    rows = past.connection.execute(f"SELECT document FROM targets WHERE {where.sql} ORDER BY name", where.values)
    return [msgspec.json.decode(document, type=Watched) for (document,) in rows]


def find_events(past: Past, period: Period, targets: Sequence[str] | None, most: int = -1) -> list[Event]:
    """Return the newest first. The sidecar's own events belong to every target."""
    where = of_targets(None if targets is None else [*targets, ""]).also("at >= ? AND at <= ?", *period)
    query = f"SELECT * FROM events WHERE {where.sql} ORDER BY at DESC, rowid DESC LIMIT {most}"
    return [Event(*row) for row in past.connection.execute(query, where.values)]


def across_replicas(items: Iterable[T], facts: Callable[[T], tuple[Hashable, str, float]], gap: float) -> list[list[T]]:
    """Group items of one kind, newest first, with each target once. `facts` gives an item's kind, target and time."""
    groups: list[list[T]] = []
    latest: dict[Hashable, tuple[list[T], set[str]]] = {}
    for item in items:
        kind, target, at = facts(item)
        group, targets = latest.get(kind, ([], set()))
        if not group or facts(group[-1])[2] - at > gap or target in targets:
            group, targets = latest[kind] = ([], set())
            groups.append(group)
        group.append(item)
        targets.add(target)
    return groups


def alike(events: Iterable[Event]) -> list[list[Event]]:
    return across_replicas(events, lambda each: ((each.service, each.text), each.target, each.at), _TOGETHER_SECONDS)


def _gaps(past: Past) -> list[Period]:
    """Return the time before the history, after it, and between each stop and start of the sidecar."""
    gaps, stopped_at = [Period(-math.inf, past.sums_since() or math.inf)], None
    for event in reversed(find_events(past, Period(0, math.inf), [])):
        if event.kind == "started" and stopped_at is not None:
            gaps.append(Period(max(stopped_at, gaps[0].end), event.at))
        stopped_at = event.at if event.kind == "stopped" else None
    return [*gaps, Period(past.last_run() or math.inf, math.inf)]


def unwatched_seconds(pasts: Sequence[Past], period: Period) -> float:
    """Return how much of the period none of the histories covers."""
    common = [period]
    for past in pasts:
        overlaps = (Period(max(a.start, b.start), min(a.end, b.end)) for a in common for b in _gaps(past))
        common = [each for each in overlaps if each.start < each.end]
    return sum(end - start for start, end in common)
