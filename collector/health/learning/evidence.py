"""Add up the evidence that something is wrong, so that neither one bad sample nor one good one decides."""

from msgspec import Struct

from collector.health.pace import Pace

_TO_OPEN = 3.0
_SUSPICIOUS = 1.0
_STALE_MINUTES = 15  # After so long without a vote, what has added up says nothing about the present.


class Evidence(Struct):
    """A cumulative sum (CUSUM) of votes: -1 for a usual sample, 1 for a clearly bad one, and up to 3 for a severe one.

    A vote counts for half a minute at most, and frequent votes share that weight.
    So a fault that is plain to see opens in a minute and a half, or after three samples if they are rare.
    A severe one opens in half a minute, but never on one sample.
    The sum stays between 0 and 3. The evidence opens at 3, and closes at 0.
    """

    score: float = 0.0
    is_open: bool = False
    since: float = 0.0  # This is when the score last left 0.
    latest: float | None = None
    interval: float = 0.0
    unresolved_until: float = 0.0  # This is set when it was open, and was cleared for lack of samples.
    good_since: float | None = None  # This is the first of the good samples that have followed the last bad one.

    def add(self, at: float, vote: float, pace: Pace) -> None:
        # Two stray samples far apart are no fault. An incident waits longer for its next one.
        is_awaited = self.is_open and at - (self.latest or 0) <= _STALE_MINUTES * pace.minute
        if not (is_awaited or self.is_fresh(at, pace)):
            self.clear()
        half_minute = pace.minute / 2
        self.interval = half_minute / 3 if self.latest is None else max(at - self.latest, 0.0)
        self.latest = at
        self.good_since = None if vote > 0 else at if self.good_since is None else self.good_since
        if self.score == 0:
            self.since = at
        weight = min(self.interval / half_minute, 1.0)
        self.score = min(max(self.score + min(weight * vote, _TO_OPEN / 2), 0.0), _TO_OPEN)
        self.is_open = self.score >= _TO_OPEN or (self.is_open and self.score > 0)

    def clear(self) -> None:
        self.score, self.is_open = 0.0, False

    @property
    def suspicious(self) -> bool:
        return self.is_open or self.score >= _SUSPICIOUS

    def is_fresh(self, now: float, pace: Pace) -> bool:
        return self.latest is not None and now - self.latest <= max(2 * pace.minute, min(2.5 * self.interval, 3600))
