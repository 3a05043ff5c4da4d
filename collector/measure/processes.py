"""Find proof that several processes answer at one metrics URL, as they do behind a load balancer.

A restart leaves a process behind for good, and its successor counts from zero.
A balancer comes back to a process that it had left, or shows one that has been running for a while.
Counters that only rise prove nothing, however fast they rise.
"""

from typing import NamedTuple

from collector.data.snapshot import Snapshot

_ROUNDING = 1e-9
_SHORTEST_VERDICT = 120  # The verdict lasts this many scrapes after the last move to another process, or more.
_LONGEST_VERDICT = 1440
_VERDICT_PER_STAY = 24  # A balancer with weights of 19 to 1 stays with one replica 19 times as long as with another.


class Reading(NamedTuple):
    at: float
    totals: dict[str, float]  # These only rise while the process lives.
    started: float | None


def reading_of(at: float, snapshot: Snapshot) -> Reading:
    sums = {f"{name}_sum": histogram.sum for name, histogram in snapshot.histograms.items()}
    return Reading(at, snapshot.totals() | sums, snapshot.process_started)


def fallen(before: Reading, now: Reading) -> list[str]:
    """Name the totals that both readings have, and that are lower now."""
    return [name for name, value in now.totals.items() if value < before.totals.get(name, 0) * (1 - _ROUNDING)]


def is_another_process(before: Reading, now: Reading) -> bool:
    """Without start times, most totals have to fall. A damaged scrape loses some of them while the rest carry on."""
    if before.started is not None and now.started is not None and before.started != now.started:
        return True
    lower = len(fallen(before, now))
    return lower > 0 and 2 * lower >= sum(map(bool, before.totals.values()))


def _has_reached(earlier: Reading, now: Reading) -> bool:
    """A process that has counted nothing is like every fresh start, so it cannot be recognised."""
    return any(earlier.totals.values()) and bool(now.totals) and not fallen(earlier, now)


def _is_older_than(seconds: float, now: Reading) -> bool:
    """No process has finished a request that took longer than the process has lived."""
    return now.totals.get("request_duration_sum", 0) > seconds * now.totals.get("request_duration_count", 0)


class _Move(NamedTuple):
    """The latest change to another process, and what the counters have done since."""

    left: Reading
    landed: Reading
    rounds: int  # This counts the moves in a row that passed the counters of `left`, and landed higher than before.
    before_return: Reading | None = None  # This is the last reading below `left`, once the counters have passed it.


class Processes:
    def __init__(self) -> None:
        self._scrapes = 0
        self._last: Reading | None = None
        self._move: _Move | None = None
        self._moved_at = 0
        self._longest_stay = 0
        self._several_until = 0

    @property
    def several(self) -> bool:
        return self._scrapes < self._several_until

    def note_failed_scrape(self) -> None:
        """The server may have restarted, and its new counters will pass the old ones."""
        self._last = self._move = None

    def add(self, now: Reading) -> None:
        self._scrapes += 1
        before, move = self._last, self._move
        if before and is_another_process(before, now):
            self._add_move(before, now)
        elif before and move and move.before_return is None and _has_reached(move.left, now):
            self._move = move._replace(before_return=before)
            if now.started is None and now.totals == move.left.totals and any(move.landed.totals.values()):
                self._find_several()
        if now.totals or now.started is not None:
            self._last = now

    def _add_move(self, before: Reading, now: Reading) -> None:
        self._longest_stay = max(self._longest_stay, self._scrapes - self._moved_at)
        self._moved_at = self._scrapes
        move, rounds = self._move, 0
        if before.started is not None and now.started is not None and before.started != now.started:
            is_proof = now.started < before.started
        elif move and move.before_return:
            # Two replicas take turns. More of them go round, which a server that keeps crashing can do once by chance.
            rounds = move.rounds + 1 if _has_reached(move.landed, now) else 0
            was_fresh_start = not any(move.landed.totals.values())
            is_proof = not was_fresh_start and (_has_reached(move.before_return, now) or rounds > 1)
        else:
            is_proof = False
        self._move = _Move(before, now, rounds)
        if is_proof or self.several or _is_older_than(now.at - before.at + 1, now):
            self._find_several()

    def _find_several(self) -> None:
        """The verdict has to outlast the balancer's stay with one replica."""
        length = min(max(_VERDICT_PER_STAY * self._longest_stay, _SHORTEST_VERDICT), _LONGEST_VERDICT)
        self._several_until = self._scrapes + length
