"""Run the sidecar's detector over a recording, and list the incidents that it finds."""

import math
from pathlib import Path

from msgspec import Struct

from collector.base.errors import ConfigError
from collector.data.observation import Recorded, time_of
from collector.data.verdict import Condition
from collector.health.detector import Detector
from collector.health.pace import Pace
from collector.results.recording import Entry, read_recording
from collector.results.rolling import recording_files

# These are the shipped rules' alerts, with their default threshold. Each has its name and its severity.
ALERTS = {
    "stalled": ("GenerationStalled", "page"),
    "errors": ("UserRequestsFailing", "page"),
    "slow": ("TokenThroughputDegraded", "warning"),
    "first_token_slow": ("FirstTokenSlow", "page"),
    "overloaded": ("ServerOverloaded", "page"),
    "probes_failing": ("ProbesFailing", "page"),
    "buffered": ("StreamsBuffered", "warning"),
}
DROP_ALERT = ("TokenThroughputDrop", "page")
DROP_RATIO = 0.75
STARTUP_SECONDS = 900  # A server beside a fresh sidecar may take this long to load its model.
_SECONDS_AFTER_LOADING = 120  # The failures of a server that was loading stay in the detector's count for this long.
_LOOKS_IN_A_MINUTE = 4  # The whole verdict is read as often as Prometheus would scrape it.


class Incident(Struct, kw_only=True):
    """One time that a condition held. Times are on the recording's clock."""

    file: str
    target: str
    condition: str
    start: float  # This is when the condition opened, or when a server's time to load ran out.
    end: float | None = None
    summary: str  # This is the evidence at the start.
    since: float | None  # This is when the fault began.
    alert: str  # This is the most severe alert that the incident came to.
    severity: str
    paged_at: float | None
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

    def __init__(self, file: str, name: str, first: float, pace: Pace) -> None:
        self.result = TargetResult(name=name, first=first, last=first)
        self._file = file
        self._pace = pace
        self._detector = Detector(pace)
        self._open: dict[str, Incident] = {}
        self._now = first
        self._looked_at = -math.inf
        self._loading_at = -math.inf  # This is when the server last seemed to be loading its model.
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
        self._detector = Detector(self._pace, self._detector.state())
        self._now = self._looked_at = now
        self.result.first = min(self.result.first, now)

    def look(self) -> None:
        """Read the whole verdict, which costs more than an observation does."""
        health, now = self._detector.verdict(), self._now
        if health.starting:
            self._loading_at = now
        for name, condition in health.conditions.items():
            if name in self._open and not condition.holds:
                incident = self._open.pop(name)
                incident.end = max(now, incident.start)
            elif name not in self._open and condition.holds and not self._is_excused(name, now):
                self._open_incident(name, condition, now)
        if "slow" in self._open:
            _follow_slowdown(self._open["slow"], health.readings.lowest_speed_ratio, now)

        slow = health.conditions["slow"]
        if slow.holds is not None:
            self._has_judged = True
            self.result.judged_seconds += min(now - self._looked_at, self._pace.minute)
        self.result.why_unjudged = None if self._has_judged else slow.summary
        self._looked_at = now

    def _is_excused(self, name: str, now: float) -> bool:
        """The rules do not page for failing probes while the server may be loading its model."""
        was_loading = now - self._loading_at <= _SECONDS_AFTER_LOADING
        return name == "probes_failing" and was_loading and now - self.result.first < STARTUP_SECONDS

    def _open_incident(self, name: str, condition: Condition, now: float) -> None:
        alert, severity = condition.alert or "", condition.severity or ""
        incident = Incident(
            file=self._file,
            target=self.result.name,
            condition=name,
            start=now,
            summary=condition.summary,
            since=condition.since,
            alert=alert,
            severity=severity,
            paged_at=now if severity == "page" else None,
        )
        self._open[name] = incident
        self.result.incidents.append(incident)


def _follow_slowdown(incident: Incident, lowest_ratio: float | None, now: float) -> None:
    """A slowdown begins to page when it is deep enough, which may be long after it opened."""
    incident.lowest_speed_ratio = lowest_ratio
    if incident.paged_at is None and lowest_ratio is not None and lowest_ratio < DROP_RATIO:
        incident.alert, incident.severity = DROP_ALERT
        incident.paged_at = now


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = recording_files(path)
    if not files:
        raise ConfigError(f"{path}: has no recording; give the --state-dir of a sidecar, or the files themselves")
    return files


def _play(entry: Entry, replay: _Replay) -> None:
    try:
        if entry.follows_clock_step:
            replay.resume_at(time_of(entry.observation))
        replay.observe(entry.observation)
    except (ArithmeticError, ValueError) as error:
        raise entry.error(f"the detector cannot work with the values up to this line: {error}") from None


def run_backtest(file: str, pace: Pace) -> Backtest:
    """`file` is a recording or a state folder. Each of its targets gets a detector that has learned nothing."""
    notes: list[str] = []
    replays: dict[str, _Replay] = {}
    for entry in read_recording(_files_of(Path(file)), notes):
        name = entry.observation.target
        if name not in replays:
            replays[name] = _Replay(file, name, time_of(entry.observation), pace)
        _play(entry, replays[name])
    if not replays:
        raise ConfigError(f"{file}: has no whole line of a recording. {' '.join(notes[:1])}".rstrip(". "))
    for replay in replays.values():
        replay.look()
    return Backtest(file, [replay.result for replay in replays.values()], notes)
