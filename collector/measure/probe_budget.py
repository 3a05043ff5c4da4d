"""Space a probe's rounds so that it takes at most a tenth of the server's batch. This reads no clock.

A round that held one of 4 slots for 10 s may be repeated after 10 / (0.1 * 4) = 25 s. Time in the queue is free.
"""

import math
from collections.abc import Sequence

from collector.data.record import Record
from collector.data.snapshot import Snapshot

SHARE = 0.1
OUTAGE_OUTCOMES = ("timeout", "unreachable", "server_error", "truncated")
_SMALL_BATCH = 4  # A server that batches is taken to have this much room, until it shows more or less.
_SCRAPES_WITH_A_QUEUE = 3
_WARY_INTERVALS = 6
_ROUNDS_TO_REPORT_FAILURE = 4  # A server that works on rounds and fails them is spared again after this many.
_FREE_ROUNDS = 6.0  # This many served rounds are free just after a failure. Ten good rounds earn one back.


class BatchRoom:
    """How many requests the server can run at once. A published limit may be far more than its hardware can carry."""

    def __init__(self) -> None:
        self._most_running = 0.0
        self._scrapes_with_a_queue = 0
        self._has_been_full = False
        self._totals: dict[str, float] = {}

    def add(self, snapshot: Snapshot) -> None:
        running, totals = snapshot.gauges.get("requests_running", 0), snapshot.totals()
        self._most_running = max(self._most_running, running)
        is_full = running and snapshot.gauges.get("requests_waiting") and totals != self._totals  # It does not hang.
        self._scrapes_with_a_queue = self._scrapes_with_a_queue + 1 if is_full else 0
        self._has_been_full |= self._scrapes_with_a_queue >= _SCRAPES_WITH_A_QUEUE
        self._totals = totals

    def slots(self, published_limit: int | None, batches: bool) -> float:
        assumed = _SMALL_BATCH if (batches or published_limit) and not self._has_been_full else 1
        return min(max(self._most_running, assumed), published_limit or math.inf)


class ProbeBudget:
    """The account of one probe. `slots` is always that probe's part of the server's batch."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self.paid_at = -math.inf  # By this time, all that was sent so far is within the share.
        self._wary_until = -math.inf
        self._has_succeeded = False
        self._mixed_rounds = 0  # This counts the rounds in a row that failed although the server worked on them.
        self._free_rounds = _FREE_ROUNDS
        self._least_ttft = math.inf
        self._check_seconds = 0.0

    def is_wary(self, now: float) -> bool:
        """An outage, and the time just after it, are watched at the full rate while the free rounds last."""
        return now < self._wary_until

    def add_round(self, start: float, end: float, records: Sequence[Record], had_tokens: bool, slots: float) -> None:
        """`had_tokens` says whether any of the replies began, even one that then failed."""
        has_failed = any(record.outcome in OUTAGE_OUTCOMES for record in records)
        may_be_slow = had_tokens or all(record.mode == "plain" for record in records)  # A plain reply hides its tokens.
        worked = [
            record for record in records if record.outcome == "ok" or (record.outcome == "timeout" and may_be_slow)
        ]
        self._mixed_rounds = self._mixed_rounds + 1 if has_failed and worked else 0
        if self._mixed_rounds > _ROUNDS_TO_REPORT_FAILURE:
            self._wary_until = -math.inf
        elif has_failed and (self._has_succeeded or worked):
            self._wary_until = end + _WARY_INTERVALS * self._interval
        self._has_succeeded |= any(record.outcome == "ok" for record in records)

        cost = self._seconds_held(worked) / (SHARE * slots)
        if self.is_wary(end) and not worked:
            self.paid_at = -math.inf
        elif self.is_wary(end) and cost > self._interval and self._free_rounds >= 1:
            self._free_rounds -= 1
            self.paid_at = -math.inf
        else:
            self.paid_at = max(self.paid_at, start) + cost
            if worked and not has_failed:
                self._free_rounds = min(self._free_rounds + SHARE, _FREE_ROUNDS)

    def note_silence(self) -> None:
        """A check got no reply. So the server is down, and the timeouts that were charged were no slow work."""
        self.paid_at = -math.inf
        self._mixed_rounds, self._free_rounds = 0, _FREE_ROUNDS

    def add_check(self, record: Record, slots: float) -> None:
        """A check is the one-token request that shows, during a long rest, whether the server still generates."""
        self._check_seconds = (record.phases or {}).get("inference", record.duration_seconds)
        self.paid_at += self._check_seconds / (SHARE * slots)

    def seconds_between_checks(self, slots: float) -> float:
        """Checks get half of the share at most."""
        return 2 * max(self._interval, self._check_seconds / (SHARE * slots))

    def _seconds_held(self, records: Sequence[Record]) -> float:
        """Waiting takes nothing from the server. Where it is not reported, a first token that is late shows it."""
        total = wait = least = 0.0
        for record in records:
            if record.ttft_seconds is not None:
                self._least_ttft = min(self._least_ttft, record.ttft_seconds)
                wait = record.ttft_seconds - self._least_ttft
                least = record.duration_seconds - wait
            estimate = max(record.duration_seconds - wait, min(least, record.duration_seconds))
            total += (record.phases or {}).get("inference", estimate)
        return total
