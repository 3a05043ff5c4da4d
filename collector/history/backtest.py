"""Run the sidecar's detector over a recording, and list the incidents that it finds."""

import math
from pathlib import Path

from msgspec import Struct

from collector.base.errors import ConfigError
from collector.data.observation import Recorded, time_of
from collector.data.verdict import Condition
from collector.health.detector import Detector
from collector.health.pace import Pace
from collector.health.seen.peers import Peers
from collector.history.recording import read_recording
from collector.history.rolling import recording_files

_LOOKS_IN_A_MINUTE = 4  # The whole verdict is read as often as Prometheus would scrape it.


class Incident(Struct, kw_only=True):
    """One time that a condition held and raised an alert. Times are on the recording's clock."""

    file: str
    target: str
    condition: str
    start: float  # This is when it first raised an alert.
    end: float | None = None
    summary: str  # This is the evidence at the start.
    since: float | None  # This is when the fault began.
    alert: str  # This is the most severe alert that the incident came to.
    severity: str
    paged_at: float | None = None
    cause: str | None = None
    cause_evidence: str | None = None  # This is the last that was found, which may be later than the summary.
    advice: str | None = None
    lowest_speed_ratio: float | None = None


class TargetResult(Struct, kw_only=True):
    name: str
    first: float
    last: float
    incidents: list[Incident] = []
    judged_seconds: float = 0.0  # Speed could be judged for this long.
    why_unjudged: str | None = None  # This is set if speed could never be judged.


class Backtest(Struct):
    file: str
    targets: list[TargetResult]
    notes: list[str]


class _Replay:
    """The detector of one target, and what it has said so far."""

    def __init__(self, file: str, name: str, first: float, pace: Pace, peers: Peers) -> None:
        self.result = TargetResult(name=name, first=first, last=first)
        self._file = file
        self._pace = pace
        self._peers = peers
        self._detector = Detector(pace, peers=peers)
        self._open: dict[str, Incident] = {}
        self._now = first
        self._looked_at = -math.inf
        self._has_judged = False

    def observe(self, observation: Recorded) -> None:
        changes = self._detector.observe(observation)
        self._now = max(self._now, time_of(observation))
        self.result.last = max(self.result.last, self._now)
        if changes or self._now - self._looked_at >= self._pace.minute / _LOOKS_IN_A_MINUTE:
            self.look()

    def resume_at(self, now: float) -> None:
        """The clock was set back, which a sidecar notices only when it starts again with what it has learned."""
        self.look()
        self._detector = Detector(self._pace, self._detector.state(), self._peers)
        self._now = self._looked_at = now
        self.result.first = min(self.result.first, now)

    def look(self) -> None:
        """Read the whole verdict, which costs more than an observation does."""
        verdict, now = self._detector.verdict(), self._now
        for name, condition in verdict.conditions.items():
            if condition.alert and condition.severity:
                self._follow(name, condition, condition.alert, condition.severity)
            elif incident := self._open.pop(name, None):
                incident.end = max(now, incident.start)
        if "slow" in self._open:
            self._open["slow"].lowest_speed_ratio = verdict.readings.lowest_speed_ratio

        slow = verdict.conditions["slow"]
        if slow.holds is not None:
            self._has_judged = True
            self.result.judged_seconds += min(now - self._looked_at, self._pace.minute)
        self.result.why_unjudged = None if self._has_judged else slow.summary
        self._looked_at = now

    def _follow(self, name: str, condition: Condition, alert: str, severity: str) -> None:
        """An incident may begin to page long after it opened, and stays a page whatever it does later."""
        if name not in self._open:
            self._open[name] = Incident(
                file=self._file,
                target=self.result.name,
                condition=name,
                start=self._now,
                summary=condition.summary,
                since=condition.since,
                alert=alert,
                severity=severity,
            )
            self.result.incidents.append(self._open[name])
        incident = self._open[name]
        incident.cause, incident.advice = condition.cause, condition.advice
        incident.cause_evidence = condition.cause_evidence
        if severity == "page" and incident.paged_at is None:
            incident.alert, incident.severity, incident.paged_at = alert, severity, self._now


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = recording_files(path)
    if not files:
        raise ConfigError(f"{path}: has no recording; give a sidecar's state folder, or the files themselves")
    return files


def run_backtest(file: str, pace: Pace) -> Backtest:
    """`file` is a recording or a state folder. Each of its targets gets a detector that has learned nothing."""
    notes: list[str] = []
    replays: dict[str, _Replay] = {}
    peers = Peers()
    for entry in read_recording(_files_of(Path(file)), notes):
        name = entry.observation.target
        if name not in replays:
            replays[name] = _Replay(file, name, time_of(entry.observation), pace, peers)
        try:
            if entry.follows_clock_step:
                replays[name].resume_at(time_of(entry.observation))
            replays[name].observe(entry.observation)
        except (ArithmeticError, ValueError) as error:
            raise entry.error(f"the detector cannot work with the values up to this line: {error}") from None
    if not replays:
        raise ConfigError(f"{file}: has no whole line of a recording. {' '.join(notes[:1])}".rstrip(". "))
    for replay in replays.values():
        replay.look()
    return Backtest(file, [replay.result for replay in replays.values()], notes)
