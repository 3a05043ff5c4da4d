"""Time is lost outside the server: in the network, a proxy or a gateway."""

from collections import deque
from itertools import takewhile
from statistics import median
from typing import Any, NamedTuple

from collector.data.observation import ProbeFinished
from collector.health.seen.target import Event, Seen
from collector.health.symptom import Finding, Symptom, fine, suspected, unknown
from collector.health.words import clock, duration

_WARNS_FROM = 0.25  # This is more than a round trip between continents.
_PAGES_FROM = 5.0  # Users begin to give up.
_IN_A_ROW = 3


class _Trip(NamedTuple):
    at: float
    seconds: float


class PathSlow(Symptom):
    """Only probes count, because a user's time outside also holds its own upload."""

    name = "path_slow"
    rank = 70
    headline = "The path to the server is slow"
    alerts = {"warning": "OutsideLatencyHigh", "page": "OutsideLatencyHigh"}
    first_step = "Check the gateway, the proxy and the network. Restarting the server will not help."
    delays_probes = True

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self._trips: dict[tuple[str, str], deque[_Trip]] = {}
        self._since: float | None = None
        self._pages = False

    def observe(self, event: Event) -> None:
        if not isinstance(event, ProbeFinished) or not event.record.timings_trusted:
            return
        if (seconds := (event.record.phases or {}).get("outside")) is not None:
            trips = self._trips.setdefault((event.probe, event.record.mode), deque(maxlen=_IN_A_ROW))
            trips.append(_Trip(event.at, seconds))

    def _slowest(self, now: float) -> deque[_Trip] | None:
        """Return the last trips of the slowest probe and mode that is recent by its own pace."""
        fresh = [each for each in self._trips.values() if now - each[-1].at <= max(2 * self.minute, _span(each))]
        return max(fresh, key=lambda trips: median(trip.seconds for trip in trips), default=None)

    def judge(self, now: float) -> Finding:
        trips = self._slowest(now)
        if trips is None:
            self._since, self._pages = None, False
            return unknown("that takes a recent probe whose whole time in the server is known")
        self._pages = _is_past(trips, _PAGES_FROM, self._pages)
        if not _is_past(trips, _WARNS_FROM, self._since is not None):
            self._since = None
            summary = f"The last probe spent {duration(trips[-1].seconds)} outside the server."
            return suspected(summary) if trips[-1].seconds > _WARNS_FROM else fine(summary)
        since = self._since = trips[0].at if self._since is None else self._since
        summary = (
            f"Probes spend {duration(median(trip.seconds for trip in trips))} outside the server "
            f"since {clock(since)}: in the network, a proxy or a gateway."
        )
        quick = [trip.at for trip in takewhile(lambda trip: trip.seconds <= _WARNS_FROM, reversed(trips))]
        severity = "page" if self._pages else "warning"
        return Finding(True, lambda: summary, since, min(quick, default=None), severity=severity, cause="path")

    def readings(self, now: float) -> dict[str, Any]:
        trips = self._slowest(now)
        return {"outside_seconds": median(trip.seconds for trip in trips)} if trips else {}


def _span(trips: deque[_Trip]) -> float:
    return 1.25 * (trips[-1].at - trips[0].at)


def _is_past(trips: deque[_Trip], limit: float, was_past: bool) -> bool:
    """It takes several trips in a row to cross the limit, in either direction."""
    past = [trip.seconds > limit for trip in trips]
    return any(past) if was_past else len(past) == _IN_A_ROW and all(past)
