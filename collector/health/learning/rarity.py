"""Tell when something that is usually rare, such as an empty reply, has become common."""

import math

from msgspec import Struct

from collector.health.pace import Pace

_TO_OPEN = 14.0  # By chance the sum gets here less than once in a million replies.
_SUSPICIOUS = 6.0
_TIMES_AS_COMMON = 10
_FEWEST_SEEN = 10
_RARE = 0.25
_MEMORY_SECONDS = 86_400
_LONGEST_GAP_SECONDS = 3600


class Count(Struct):
    bad: float = 0.0
    total: float = 0.0


class Rarity(Struct):
    """A cumulative sum of the log odds that the share is ten times the usual one, or halfway from it to all.

    It counts replies and not time, so it suits one probe an hour as well as a thousand users a second.
    """

    least: float  # The usual share is taken to be at least this.
    learns: bool = True  # Otherwise it is taken to be exactly that.
    usual: Count | None = None
    run: Count | None = None  # These came since the sum left 0. They become usual if it returns without opening.
    score: float = 0.0
    is_open: bool = False
    since: float = 0.0
    full_at: float = 0.0
    latest: float | None = None
    interval: float = 0.0
    good_since: float | None = None  # No reply since then has added to the sum.

    def add(self, at: float, bad: float, total: float, pace: Pace) -> None:
        gap = 0.0 if self.latest is None else min(max(at - self.latest, 0.0), _LONGEST_GAP_SECONDS)
        self.latest, self.interval = at, max(gap, 0.9 * self.interval)
        if self.run is None:
            self.run, self.since = Count(), at
        self.run = Count(self.run.bad + bad, self.run.total + total)
        usual = self._usual_share()
        high = min(_TIMES_AS_COMMON * usual, (1 + usual) / 2)
        odds = bad * math.log(high / usual) + (total - bad) * math.log((1 - high) / (1 - usual))
        self.good_since = None if odds > 0 else at if self.good_since is None else self.good_since
        self.score = min(max(self.score + odds, 0.0), _TO_OPEN)
        if self.score == _TO_OPEN:
            self.full_at = at
            self.is_open |= at - self.since >= pace.minute  # One user's burst, or one failed batch, is no condition.
        elif self.score == 0 and not (self.is_open and at - self.full_at < pace.minute):
            if not self.is_open:
                before, kept = self.usual or Count(), 1 - gap / _MEMORY_SECONDS
                self.usual = Count(kept * before.bad + self.run.bad, kept * before.total + self.run.total)
            self.run, self.is_open = None, False

    def _usual_share(self) -> float:
        """This errs high, the more so the less has been seen."""
        usual = self.usual or Count()
        return min(max((2 * usual.bad + 2) / (usual.total + 4), self.least), 0.5) if self.learns else self.least

    @property
    def is_known(self) -> bool:
        return self.usual is not None and round(self.usual.total) >= _FEWEST_SEEN

    @property
    def was_seen_rare(self) -> bool:
        return self.is_known and not (self.usual and self.usual.bad >= _RARE * self.usual.total)

    @property
    def was_rare(self) -> bool:
        return self.was_seen_rare or not self.learns

    @property
    def suspicious(self) -> bool:
        return self.is_open or self.score >= _SUSPICIOUS

    def is_fresh(self, now: float, pace: Pace) -> bool:
        return self.latest is not None and now - self.latest <= max(2 * pace.minute, 2.5 * self.interval)
