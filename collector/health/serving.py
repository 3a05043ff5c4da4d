"""Whether the server should be restarted. A wrong restart costs its open requests and a reload, so doubt means no."""

import math
from collections.abc import Sequence

from collector.data.observation import ProbeFinished
from collector.data.snapshot import Scrape, Snapshot
from collector.data.verdict import Serving
from collector.health.pace import Pace
from collector.health.seen.answers import WHILE_LOADING
from collector.health.seen.target import Event
from collector.health.verdict import Judged

_HANG, _WRONG = "stalled", "wrong_output"
_MOST_RESTARTS = 3
_MINUTES_OF_A_CURE = 60  # After so long without either fault, earlier restarts no longer count.
_BLIND_MINUTES = 5  # Without counters a restart can fall between two probes, so it is asked for only this long.


class Restarts:
    def __init__(self, pace: Pace, count: int) -> None:
        self._minute = pace.minute
        self.count = count  # So many restarts have been asked for, with no lasting cure since.
        self.serving = Serving()
        # The server's process has had these faults since it started, so a restart would not cure them.
        self._from_the_start = {_WRONG}
        self._counted: Snapshot | None = None  # This is the last snapshot that had counted tokens.
        self._latest: Snapshot | None = None
        self._was_sound: dict[str, bool] = {}  # Has this process given each probe that it answered a sound reply?
        self._own: set[str] = set()  # These open faults have been seen to be the server's, and not its requests'.
        self._asked_at: float | None = None
        self._well_since = math.inf

    def observe(self, event: Event) -> None:
        if isinstance(event, Scrape):
            before, snapshot = self._counted, event.snapshot
            self._latest = snapshot
            if snapshot and "output_tokens" in snapshot.counters:
                self._counted = snapshot
                if before and _has_restarted(before, snapshot):
                    self._note_restart()
        elif isinstance(event, ProbeFinished):
            if event.reply and not self._was_sound.get(event.probe):
                self._was_sound[event.probe] = not event.reply.is_wrong
                if event.reply.is_wrong:
                    self._from_the_start.add(_WRONG)
            if event.record.outcome == "unreachable":  # The next scrape may be a long way off.
                self._latest = None
            if not self._counted and event.record.outcome in WHILE_LOADING:
                self._note_restart()

    def _note_restart(self) -> None:
        self._asked_at, self._from_the_start, self._was_sound = None, {_HANG, _WRONG}, {}

    def judge(self, all_judged: Sequence[Judged], now: float) -> None:
        ours = [each for each in all_judged if each.symptom.name in (_HANG, _WRONG)]
        was_sound = bool(self._was_sound) and all(self._was_sound.values())
        for symptom, finding, incident in ours:
            if finding.is_fine and (was_sound or symptom.name == _HANG):
                self._from_the_start.discard(symptom.name)
            if incident is None or finding.may_be_of_requests:
                self._own.discard(symptom.name)
            elif finding.since is not None:  # An incident that only stands keeps what was last seen of it.
                self._own.add(symptom.name)
        faults = [each for each in ours if each.incident and each.incident.severity == "page"]
        if not faults:
            self.serving, self._asked_at, self._well_since = Serving(), None, min(self._well_since, now)
            self.count = 0 if now - self._well_since >= _MINUTES_OF_A_CURE * self._minute else self.count
            return
        self._well_since = math.inf
        answers = [
            Serving(each.symptom.name, self._objection(each, now), each.symptom.name in self._own) for each in faults
        ]
        self.serving = min(answers, key=lambda each: (each.objection is not None, not each.is_own))
        if self.serving.objection is None and self._asked_at is None:
            self._asked_at, self.count = now, self.count + 1

    def _objection(self, fault: Judged, now: float) -> str | None:
        latest = self._latest
        if latest and latest.asleep:
            return "it has been put to sleep"
        if self._counted and not (latest and _work_done(latest)):
            return "its metrics do not show that it has generated anything since it started, so it may be loading"
        if fault.symptom.name in self._from_the_start:
            return "it has not been seen without this fault since it started"
        if not fault.finding.restart_may_cure:
            return "the present evidence is not of a kind that a restart cures"
        if self._asked_at is None and self.count >= _MOST_RESTARTS:
            return f"the last {self.count} requests for one brought no lasting cure"
        if not self._counted and self._asked_at is not None and now - self._asked_at > _BLIND_MINUTES * self._minute:
            return "a restart has been asked for, and without its metrics one can go unseen"
        return None


def _work_done(snapshot: Snapshot) -> float:
    """An encoder's count of output tokens stays at 0."""
    return snapshot.counters.get("output_tokens") or snapshot.requests.get("ok", 0)


def _has_restarted(before: Snapshot, after: Snapshot) -> bool:
    has_fallen = _work_done(after) < _work_done(before)
    return has_fallen or len({before.process_started, after.process_started} - {None}) > 1
