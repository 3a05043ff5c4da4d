"""Put incidents together into faults, and say when a fault is worth a message. This does no I/O and reads no clock.

An incident joins a fault if one of the fault's incidents is:
- on the same target, and began within 10 minutes of it, or pages, or ended in the last 10 minutes;
- in the same fleet or group, and began within 10 minutes of it;
- of the same condition on any target, and began within 10 minutes of it, while no message has gone yet.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from collector.history.incidents import Incident

_GATHERING_MINUTES = 1 / 6  # A message waits until no incident has joined for this long.
_LONGEST_GATHERING_MINUTES = 0.75  # It never waits for longer than this.
_NEAR_MINUTES = 10  # Incidents of one service that start within this time are taken for one fault.
_QUIET_MINUTES = 1  # A fault that comes back within this time has not ended.
_MOST_INCIDENTS = 4096
_PATH = "-path"  # The target `NAME-path` probes the path to `NAME`, and counts as the same target.

# A fault has got worse when it gains one of these: it pages, users get no answer, or half of a service pages.
Mark = Literal["page", "outage", "spread"]


class Fault(Struct, kw_only=True):
    """This is saved, so that a restart repeats no message and forgets none. A new field needs a default."""

    incidents: list[str]
    joined_at: float
    id: str | None = None  # A fault gets this with its first message.
    lead: str | None = None  # The last message was about this incident.
    marks: dict[Mark, float] = {}  # These have been told. Each has the last time at which it applied.
    due_since: float | None = None
    quiet_since: float | None = None


class News(NamedTuple):
    change: Literal["opened", "worsened", "ended"]
    fault_id: str
    lead: Incident
    incidents: list[Incident]


class Faults:
    """`conditions` is in the order of the verdict. `minute` is the detector's."""

    def __init__(
        self,
        faults: list[Fault],
        stored: Iterable[Incident],
        conditions: Sequence[str],
        outages: Collection[str],
        minute: float,
        now: float,
    ) -> None:
        self._known = {incident.id: incident for incident in stored}
        for fault in faults:
            fault.incidents = [each for each in fault.incidents if each in self._known]
            fault.marks = dict.fromkeys(fault.marks, now)  # What has been told does not lapse while nobody watches.
        self.faults = [fault for fault in faults if fault.incidents]
        self._ranks = {name: rank for rank, name in enumerate(conditions)}
        self._outages = outages
        self._minute = minute

    def advance(self, current: Iterable[Incident], replicas: Mapping[str, int], now: float) -> list[News]:
        """`replicas` says how many targets each service has."""
        for incident in sorted(current, key=lambda each: each.start):
            if incident.id in self._known:
                self._known[incident.id] = incident
            elif incident.alert and incident.end is None and incident.recovering_since is None:
                self._adopt(incident, now)
        return [news for fault in list(self.faults) if (news := self._news_of(fault, replicas, now))]

    def ending(self) -> set[str]:
        """Return the ids of the faults that have ended, unless they come back at once."""
        return {fault.id for fault in self.faults if fault.id and fault.quiet_since}

    def _adopt(self, incident: Incident, now: float) -> None:
        fault = next((fault for fault in self.faults if self._belongs(incident, fault, now)), None)
        if fault is None:
            self.faults.append(fault := Fault(incidents=[], joined_at=now))
        if len(fault.incidents) >= _MOST_INCIDENTS:
            ended = (each for each in fault.incidents[1:] if self._known[each].end is not None and each != fault.lead)
            if oldest := next(ended, None):
                fault.incidents.remove(oldest)
                del self._known[oldest]
        fault.incidents.append(incident.id)
        fault.joined_at = now
        self._known[incident.id] = incident

    def _belongs(self, incident: Incident, fault: Fault, now: float) -> bool:
        """A long-lasting warning must not hide a new fault, so only a page takes in what begins much later."""
        near = _NEAR_MINUTES * self._minute
        for other in map(self._known.__getitem__, fault.incidents):
            is_near = abs(other.start - incident.start) <= near
            if other.target.removesuffix(_PATH) == incident.target.removesuffix(_PATH):
                comes_back = other.end is not None and now - other.end <= near
                if is_near or comes_back or other.present_severity == "page":
                    return True
            elif is_near and (
                other.service == incident.service or (fault.id is None and other.condition == incident.condition)
            ):
                return True
        return False

    def _marks_of(self, incidents: list[Incident], replicas: Mapping[str, int]) -> set[Mark]:
        paging = [each for each in incidents if each.present_severity == "page"]
        hit = Counter(service for service, _ in {(each.service, each.target) for each in paging})
        marks: dict[Mark, bool] = {
            "page": bool(paging),
            "outage": any(each.condition in self._outages for each in paging),
            "spread": any(count > 1 and 2 * count >= replicas.get(service, count) for service, count in hit.items()),
        }
        return {mark for mark, applies in marks.items() if applies}

    def _news_of(self, fault: Fault, replicas: Mapping[str, int], now: float) -> News | None:
        incidents = [self._known[each] for each in fault.incidents]
        marks = self._marks_of(incidents, replicas)
        near = _NEAR_MINUTES * self._minute
        fault.marks = {
            mark: now if mark in marks else at for mark, at in fault.marks.items() if mark in marks or now - at <= near
        }
        if fault.id is None or marks - fault.marks.keys():
            return self._tell(fault, incidents, marks, now)
        fault.due_since = None

        # Warnings that outlast the pages must not keep a pager's alert open. They become a fault of their own.
        deciding = [each for each in incidents if each.severity == "page"] or incidents
        if any(each.end is None for each in deciding):
            fault.quiet_since = None
            return None
        fault.quiet_since = fault.quiet_since or now
        if now - fault.quiet_since < _QUIET_MINUTES * self._minute:
            return None
        self.faults.remove(fault)
        for incident in incidents:
            del self._known[incident.id]
        told = next((each for each in deciding if each.id == fault.lead), deciding[0])
        lead = [each for each in deciding if (each.target, each.condition) == (told.target, told.condition)][-1]
        return News("ended", fault.id, lead, incidents)

    def _tell(self, fault: Fault, incidents: list[Incident], marks: set[Mark], now: float) -> News | None:
        fault.due_since, fault.quiet_since = fault.due_since or now, None
        has_gathered = now - fault.joined_at >= _GATHERING_MINUTES * self._minute
        if not has_gathered and now - fault.due_since < _LONGEST_GATHERING_MINUTES * self._minute:
            return None
        lead = min(
            incidents,
            key=lambda each: (
                each.end is not None,
                each.present_severity != "page",
                each.target.endswith(_PATH),
                self._ranks.get(each.condition, len(self._ranks)),
                each.start,
            ),
        )
        new_id = hashlib.sha256(f"{lead.id} {now}".encode()).hexdigest()[:12]  # One incident may lead several faults.
        news = News("worsened" if fault.id else "opened", fault.id or new_id, lead, incidents)
        fault.id, fault.lead, fault.due_since = news.fault_id, lead.id, None
        fault.marks |= dict.fromkeys(marks, now)
        return news
