"""Notice when probes are held up at moments at which the server had no reason to hold them."""

from collections import deque
from typing import NamedTuple

from collector.data.observation import ProbeFinished
from collector.health import streams
from collector.health.checks import Checks
from collector.health.load import Interval, LoadTracker
from collector.health.pace import Pace
from collector.health.packed import Rows

_SHORTEST_PAUSE = 0.5
_STEPS_OF_PATIENCE = 22  # A scheduler may let a request wait for about twenty steps, so that it can prefill several.
_PREFILL_MARGIN = 1.3
_FULL_CONTEXT = 0.7
_WINDOW_MINUTES = 10
_PAUSES_THAT_PROVE = 4
_TIMES_THE_USUAL = 4
_RATE_MEMORY = 3600.0


class Pause(NamedTuple):
    at: float
    seconds: float
    mid_stream: bool


class Pauses:
    def __init__(self, pace: Pace, load: LoadTracker, checks: Checks) -> None:
        self._pace = pace
        self._load = load
        self._checks = checks
        self._pauses: deque[Pause] = deque(maxlen=256)
        self._stream_times = Rows(1, 1024)
        self._usual_rate = 0.0  # This many pauses a second happen while nothing is wrong.

    def add(self, probe: ProbeFinished, intervals: list[Interval], path_seconds: float, may_learn: bool) -> None:
        """`intervals` are those that overlap the probe."""
        if probe.record.mode == "stream":
            self._stream_times.append(probe.at)
        if pause := self._pause_in(probe, intervals, path_seconds):
            self._pauses.append(pause)
        while self._pauses and self._pauses[0].at < probe.at - _WINDOW_MINUTES * self._pace.minute:
            self._pauses.popleft()
            if may_learn:
                self._usual_rate += 1 / _RATE_MEMORY
        self._usual_rate *= 1 - min(intervals[-1].seconds / _RATE_MEMORY, 1)

    def _pause_in(self, probe: ProbeFinished, intervals: list[Interval], path_seconds: float) -> Pause | None:
        record, step = probe.record, self._checks.latest_step_seconds
        longest_gap = max(streams.gaps_of(record), default=0.0)
        wait = (
            (record.phases or {}).get("queue", 0.0)
            if record.ttft_seconds is None
            else record.ttft_seconds - path_seconds
        )
        if step is None or max(longest_gap, wait) < _SHORTEST_PAUSE or streams.is_buffered(record):
            return None
        if not self._checks.get("traffic").baseline.ready:
            return None
        prefill = self._prefill_during(intervals)
        if longest_gap > prefill + max(_SHORTEST_PAUSE, 8 * step):
            return Pause(probe.at, longest_gap, mid_stream=True)
        if wait > prefill + max(_SHORTEST_PAUSE, _STEPS_OF_PATIENCE * step) and self._has_room(intervals):
            return Pause(probe.at, wait, mid_stream=False)
        return None

    def _prefill_during(self, intervals: list[Interval]) -> float:
        """Return the most time that prompts can have taken in these intervals, with what earlier ones left to do."""
        backlog = 0.0
        if intervals[0].after.prompts_counted_on_arrival:
            for earlier in self._load.between(intervals[0].start - 5 * self._pace.minute, intervals[0].start - 1e-6):
                work = self._work_counted_in(earlier)
                last_prompt = work / max(earlier.started, 1.0)  # It may have come at the very end of its interval.
                backlog = max(backlog + work - earlier.seconds, last_prompt)
        return backlog + sum(map(self._work_counted_in, intervals))

    def _work_counted_in(self, interval: Interval) -> float:
        tokens = (
            interval.added("input_tokens") if interval.after.prompts_counted_on_arrival else interval.prefill_tokens
        )
        return _PREFILL_MARGIN * self._checks.most_seconds_for(tokens, interval.started / 2)

    def _has_room(self, intervals: list[Interval]) -> bool:
        """A wait before the first token is an ordinary queue, unless the batch and the cache had room."""
        loads = [intervals[0].load_before, *(interval.load_after for interval in intervals)]
        return all(
            load.context < _FULL_CONTEXT and (not load.waiting or load.running < 0.8 * self._load.largest_batch)
            for load in loads
        )

    def forget_waits(self) -> None:
        """Waits for a first token have been put down to another cause, and must not count as stalls once it ends."""
        self._pauses = deque((pause for pause in self._pauses if pause.mid_stream), maxlen=self._pauses.maxlen)

    def recent(self, now: float, minutes: float = _WINDOW_MINUTES) -> list[Pause]:
        """If most streams wait, that is no pause but a late first token, and only pauses in mid-stream count."""
        pauses = [pause for pause in self._pauses if now - pause.at <= minutes * self._pace.minute]
        if not pauses:
            return []
        waits = [pause for pause in pauses if not pause.mid_stream]
        streams_since = sum(at >= pauses[0].at for (at,) in self._stream_times)
        return [pause for pause in pauses if pause.mid_stream] if len(waits) > max(0.6 * streams_since, 3) else pauses

    def prove_stalls(self, now: float) -> bool:
        """Tell whether pauses are so frequent, and have gone on for so long, that they need no other evidence."""
        pauses = self.recent(now)
        usual = self._usual_rate * _WINDOW_MINUTES * self._pace.minute
        if len(pauses) < _PAUSES_THAT_PROVE + _TIMES_THE_USUAL * usual:
            return False
        return pauses[-1].at - pauses[0].at >= self._pace.minute and now - pauses[-1].at <= 4 * self._pace.minute
