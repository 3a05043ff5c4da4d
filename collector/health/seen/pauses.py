"""Notice when probes are held up at moments at which the server had no reason to hold them."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from collector.health.seen import streams
from collector.health.seen.load import Interval
from collector.health.seen.probes import PlacedProbe

if TYPE_CHECKING:
    from collector.health.seen.target import Seen

_WINDOW_MINUTES = 10
_SHORTEST_PAUSE = 0.5
_STEPS_IN_A_GAP = 8
_STEPS_OF_PATIENCE = 22  # A scheduler may let a request wait for about twenty steps, so that it can prefill several.
_PREFILL_MARGIN = 1.3
_ROOM = 0.75  # Below this share of the cache and of the largest batch, a request has no reason to wait.
_RATE_MEMORY = 3600.0


class Pause(NamedTuple):
    at: float
    seconds: float


class Pauses:
    def __init__(self, seen: "Seen") -> None:
        self._seen = seen
        self._pauses: deque[Pause] = deque(maxlen=256)
        self._has_waited: dict[tuple[str, str], bool] = {}
        self._usual_rate = 0.0  # This many pauses a second happen while nothing is wrong.

    @property
    def usual_count(self) -> float:
        return self._usual_rate * _WINDOW_MINUTES * self._seen.pace.minute

    def recent(self, now: float) -> list[Pause]:
        while self._pauses and self._pauses[0].at < now - _WINDOW_MINUTES * self._seen.pace.minute:
            self._pauses.popleft()
            self._usual_rate += self._seen.may_learn / _RATE_MEMORY
        return list(self._pauses)

    def add(self, probe: PlacedProbe) -> None:
        if not probe.intervals:
            return
        self._usual_rate *= 1 - min(probe.intervals[-1].seconds / _RATE_MEMORY, 1)
        record, step = probe.record, self._seen.probes.step_seconds
        longest_gap = max(streams.gaps_of(record), default=0.0)
        ttft = record.ttft_seconds
        wait = (record.phases or {}).get("queue", 0.0) if ttft is None else ttft - probe.path
        # One wait after another is a queue or a late first token. A stall hits only the probes that meet it.
        key = (probe.name, record.mode)
        has_waited_before, self._has_waited[key] = self._has_waited.get(key, False), wait >= _SHORTEST_PAUSE
        traffic = self._seen.learners.freshest("traffic")
        if step is None or max(longest_gap, wait) < _SHORTEST_PAUSE or streams.is_buffered(record):
            return
        if not (traffic and traffic.baseline.ready):
            return
        prefill = self._prefill_during(probe.intervals) * self._prefill_slowdown(probe.at)
        is_lone_wait = self._has_room(probe) and not has_waited_before
        if longest_gap > prefill + max(_SHORTEST_PAUSE, _STEPS_IN_A_GAP * step):
            self._pauses.append(Pause(probe.at, longest_gap))
        elif wait > prefill + max(_SHORTEST_PAUSE, _STEPS_OF_PATIENCE * step) and is_lone_wait:
            self._pauses.append(Pause(probe.at, wait))

    def _prefill_slowdown(self, now: float) -> float:
        learners = self._seen.learners
        ratios = [each.ratio(now) or 1.0 for each in learners.telling("first token") if each.evidence.suspicious]
        return max([learners.slowdown(now), *ratios])

    def _prefill_during(self, intervals: list[Interval]) -> float:
        """Return the most time that prompts can have taken in these intervals, with what earlier ones left to do."""
        costs, start = self._seen.prompt_costs, intervals[0].start
        on_arrival = intervals[0].after.prompts_counted_on_arrival

        def work_counted_in(interval: Interval) -> float:
            tokens = interval.added("input_tokens") if on_arrival else interval.prefill_tokens
            return _PREFILL_MARGIN * costs.most_seconds_for(tokens, interval.started / 2)

        backlog = 0.0
        for earlier in self._seen.load.between(start - 5 * self._seen.pace.minute, start - 1e-6) if on_arrival else ():
            work = work_counted_in(earlier)
            last_prompt = work / max(earlier.started, 1.0)  # It may have come at the very end of its interval.
            backlog = max(backlog + work - earlier.seconds, last_prompt)
        return backlog + sum(map(work_counted_in, intervals))

    def _has_room(self, probe: PlacedProbe) -> bool:
        """A wait before the first token is an ordinary queue, unless the batch and the cache had room."""
        most = _ROOM * self._seen.load.largest_batch
        return all(load.context < _ROOM and (not load.waiting or load.running - 1 < most) for load in probe.loads)
