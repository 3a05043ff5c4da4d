"""Place each probe among the scrapes around it, which show the load that it met and the queue that it waited in."""

import math
from collections import deque
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from msgspec import structs

from collector.data.observation import ProbeFinished
from collector.data.record import Record
from collector.data.task import Task
from collector.health.pace import Pace
from collector.health.seen import streams
from collector.health.seen.load import Interval, Load, LoadTracker, total_timings

_NEGLIGIBLE_QUEUE = 0.075
_LONG_QUEUE = 2.0
_IN_A_ROW = 6
_NOTICEABLE_QUEUE = 0.1
_SHORTEST_READING = 0.0005  # A server that counts whole milliseconds gives 0 for less than one.
_KEPT_READINGS = 24


class PlacedProbe(NamedTuple):
    """A probe that succeeded, once the load during it is as well known as it will be."""

    at: float
    name: str
    record: Record
    step: float | None  # This is the time for each token while nothing interrupted the stream.
    intervals: list[Interval]  # These overlap the probe. There are none if the load is not known.
    loads: list[Load]  # The scrapes around it showed these, with the probe itself in the batch.
    load: Load | None  # This is the load in the middle of its stream.
    queue: float | None  # This is its time in the queue, or an estimate that errs high. None means any.
    path: float  # This is its time outside the server, or an estimate that errs high.


class Probes:
    def __init__(self, pace: Pace, load: LoadTracker) -> None:
        self._pace = pace
        self._load = load
        self._unplaced: deque[tuple[ProbeFinished, float | None]] = deque(maxlen=256)
        self._speeds: deque[tuple[float, float, str]] = deque(maxlen=32)
        self._first_tokens: dict[str, deque[float]] = {}
        self._readings: dict[str, deque[float]] = {}  # These are an encoder's seconds for an input token.
        self._encoded: deque[tuple[float, float]] = deque(maxlen=_KEPT_READINGS)  # Each is an end and a duration.
        self.tasks: dict[str, Task] = {}
        self._paths: deque[float] = deque([0.0], maxlen=3)
        self._queue_seconds = 0.0
        self._queue_seen_at = self._met_others_at = self.queued_at = -math.inf
        self.step_seconds: float | None = None  # This is the latest step at a known load.

    def add(self, probe: ProbeFinished) -> None:
        record = probe.record
        if (record.phases or {}).get("queue", 0) >= _LONG_QUEUE:
            self.queued_at = probe.at
        if record.outcome != "ok" or not record.timings_trusted:
            return
        phases = record.phases or {}
        if "outside" in phases:
            self._paths.append(phases["outside"])
        if "queue" in phases:
            self._queue_seconds, self._queue_seen_at = phases["queue"], probe.at
        self.tasks[probe.probe] = record.task or "generation"
        if record.task and record.input_tokens:
            self._add_reading(probe, record.input_tokens)
        step = streams.step_seconds(record)
        if phases.get("queue", 0) > _NOTICEABLE_QUEUE or (step and streams.has_uneven_gaps(record, step)):
            self._met_others_at = probe.at
        if record.tpot_seconds:
            self._speeds.append((probe.at, 1 / record.tpot_seconds, probe.probe))
        if record.ttft_seconds:
            self._first_tokens.setdefault(probe.probe, deque(maxlen=_IN_A_ROW)).append(record.ttft_seconds)
        self._unplaced.append((probe, step))

    def _add_reading(self, probe: ProbeFinished, tokens: int) -> None:
        """Only one server times its inference. For the rest, the waits that are known are taken off the whole."""
        record, readings = probe.record, self._readings.setdefault(probe.probe, deque(maxlen=_KEPT_READINGS))
        phases = record.phases or {}
        seconds = phases.get("inference", record.duration_seconds - phases.get("outside", 0) - phases.get("queue", 0))
        readings.append(max(seconds, _SHORTEST_READING) / tokens)
        self._speeds.append((probe.at, 1 / self.quickest_reading(probe.probe, _IN_A_ROW), probe.probe))
        self._encoded.append((probe.at, record.duration_seconds))

    def quickest_reading(self, name: str, count: int) -> float:
        """Other requests' batches delay some probes, and a fault delays them all."""
        return min(list(self._readings[name])[-count:])

    def busy_share(self) -> float:
        """Return the share of the time that an encoder's last probes have filled."""
        (first, _), *later = self._encoded
        return sum(seconds for _, seconds in later) / (later[-1][0] - first) if later and later[-1][0] > first else 0.0

    def stream_speed(self, now: float, name: str, since: float) -> float | None:
        """Return the median tokens a second of the last minute's probes, or of the last few if they are rare.

        If a probe has this name, only it counts.
        """
        speeds = [each for each in self._speeds if each[2] == name] or list(self._speeds)
        spacing = speeds[-1][0] - speeds[-2][0] if len(speeds) > 1 else 0.0
        span = max(self._pace.minute, min(2.5 * spacing, 3600))
        recent = [speed for at, speed, _ in speeds if at >= max(now - span, since)]
        return median(recent) if recent else None

    def soonest_first_token(self, name: str) -> float:
        """Other requests delay some first tokens, and a fault delays them all. So return the least of the last few."""
        return min(self._first_tokens[name])

    def queue_seconds(self, now: float) -> float | None:
        """Return the wait of the latest probe that was told its own, if that was in the last half minute."""
        return self._queue_seconds if now - self._queue_seen_at < self._pace.minute / 2 else None

    def has_met_others(self, now: float) -> bool:
        """Tell whether a probe has lately had to wait for others, which is the only sign of load without metrics."""
        return now - self._met_others_at <= 10 * self._pace.minute

    def place(self) -> Iterator[PlacedProbe]:
        while self._unplaced:
            yield self._placed(*self._unplaced.popleft())

    def _placed(self, probe: ProbeFinished, step: float | None) -> PlacedProbe:
        record = probe.record
        load, loads = None, []
        intervals = self._load.between(probe.at - record.duration_seconds, probe.at)
        if intervals and intervals[-1].end >= probe.at and "requests_running" in intervals[-1].after.gauges:
            # Every lump of a buffered stream includes prefills. The server's counters judge its speed instead.
            step = None if streams.is_buffered(record) else step
            self.step_seconds = step or self.step_seconds
            met = [_with_probe(interval, probe) for interval in intervals]
            middle = probe.at - (record.duration_seconds - (record.ttft_seconds or 0)) / 2
            load = next(interval for interval in met if interval.end >= middle).load_at(middle)
            loads = [met[0].load_before, *(interval.load_after for interval in met)]
        else:
            intervals = []
        path = (record.phases or {}).get("outside", max(self._paths))
        return PlacedProbe(probe.at, probe.probe, record, step, intervals, loads, load, self._queue(probe, loads), path)

    def _queue(self, probe: ProbeFinished, loads: list[Load]) -> float | None:
        if probe.record.phases and "queue" in probe.record.phases:
            return probe.record.phases["queue"]
        others = [] if (latest := self.queue_seconds(probe.at)) is None else [latest]
        queue = total_timings(self._load.between(probe.at - self._pace.minute / 2, probe.at), "queue")
        if queue.count:
            others.append(queue.sum / queue.count)
        is_empty = not any(load.waiting for load in loads)
        if others and is_empty and max(others) < _NEGLIGIBLE_QUEUE:
            return 0.0
        if others and (is_empty or max(others) > _NOTICEABLE_QUEUE):
            return 2 * max(others)
        return 0.0 if is_empty and (loads or not self._load.intervals) else None


def _with_probe(interval: Interval, probe: ProbeFinished) -> Interval:
    """Add the probe to the batch of scrapes that missed it. Just after it, the round's next probe takes its place."""
    seconds = probe.record.duration_seconds

    def batch_met(at: float, load: Load) -> Load:
        is_counted = probe.at - seconds <= at <= probe.at + seconds
        return load if is_counted else structs.replace(load, running=load.running + 1)

    before, after = batch_met(interval.start, interval.load_before), batch_met(interval.end, interval.load_after)
    return structs.replace(interval, load_before=before, load_after=after)
