"""Find out whether spans show all of a server's requests. A server keeps no span if its caller samples none."""

from collections import Counter, deque

from collector.data.snapshot import Snapshot
from collector.measure.span_join import WAIT_FOR_SPAN

NEARLY_ALL = 0.8  # Below this, spans are only a sample. It is not 1, because a server counts each generation.
_WINDOW_SECONDS = 300.0
_FEWEST_REQUESTS = 20


class SpanCoverage:
    """This compares the successes that the spans or the tap showed with the server's own count."""

    def __init__(self) -> None:
        self.ratio: float | None = None
        # These have come since the last scrape. The keys are `users`, `probes` and `probe_spans`.
        self.seen: Counter[str] = Counter()
        self._intervals: deque[tuple[float, float, Counter[str]]] = deque()
        self._snapshot: Snapshot | None = None

    @property
    def is_partial(self) -> bool:
        return self.ratio is not None and self.ratio < NEARLY_ALL

    def add_snapshot(self, snapshot: Snapshot | None, now: float) -> None:
        before, self._snapshot = self._snapshot, snapshot
        seen, self.seen = self.seen, Counter()
        served = 0.0
        if snapshot and before and "ok" in before.requests and not snapshot.fell_since(before):
            served = snapshot.requests_since(before).get("ok", 0.0)
        self._intervals.append((now, served, seen))
        while self._intervals[0][0] < now - _WINDOW_SECONDS:
            self._intervals.popleft()
        self._judge(now)

    def _judge(self, now: float) -> None:
        """The latest requests are left out of the server's count, because their spans may be on their way."""
        served = sum(count for at, count, _ in self._intervals if at <= now - WAIT_FOR_SPAN)
        users, probes, probe_spans = (
            sum(seen[name] for _, _, seen in self._intervals) for name in ("users", "probes", "probe_spans")
        )
        served -= max(probes, probe_spans)  # The spans also show the probes of other sidecars.
        self.ratio = min(users / served, 1.0) if served >= _FEWEST_REQUESTS else None
