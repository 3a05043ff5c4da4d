"""The incidents that were open when the last process stopped.

A new process has no recent evidence. Were it to report only what it has seen, a restart would resolve every page.
"""

from collector.health.finding import Finding, clock
from collector.health.pace import Pace

_MINUTES_TO_CONFIRM = 2.5
_OLDEST_MINUTES = 15  # After a longer absence, what was open says too little about the present.


class Inherited:
    def __init__(self, pace: Pace, open_since: dict[str, float], saved_at: float | None) -> None:
        self._pace = pace
        self.saved_at = saved_at
        self._resumed_at: float | None = None
        self.open_since = dict(open_since)

    def carry_on(self, name: str, finding: Finding, now: float) -> Finding:
        """Keep an incident open, with its first start, until its judge has had the time to find it again."""
        if name not in self.open_since:
            return finding
        self._resumed_at = now if self._resumed_at is None else self._resumed_at
        since = self.open_since[name]
        is_stale = self.saved_at is None or self._resumed_at - self.saved_at > _OLDEST_MINUTES * self._pace.minute
        is_over = now - self._resumed_at > _MINUTES_TO_CONFIRM * self._pace.minute
        if finding.holds or is_stale or is_over:
            del self.open_since[name]
            return finding._replace(since=since) if finding.holds and not is_stale else finding
        summary = (
            f"This has held since {clock(since)}. The sidecar has restarted, and is checking whether it still does."
        )
        return Finding(True, lambda: summary, since)
