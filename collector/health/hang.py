"""The condition `stalled`, where it is for good: requests are open, and nothing is generated."""

from collector.data.observation import ProbeFinished
from collector.data.snapshot import Scrape, Snapshot
from collector.health.finding import Finding, clock, counted, duration, fine, unknown
from collector.health.pace import Pace

_SILENT_MINUTES = 1.5
_LONGEST_EXCUSED_MINUTES = 4  # A batch of very long prompts also generates nothing while it is prefilled.
_PREFILL_MARGIN = 2
_TIMEOUTS = 2
_USUAL_REQUESTS_OF_SILENCE = 3  # A server that counts only at finish is silent for as long as its requests take.


def _progress(snapshot: Snapshot) -> float | None:
    """Return a number that rises whenever the server shows that it has generated something."""
    counts = [snapshot.counters.get("output_tokens"), snapshot.counters.get("steps"), snapshot.requests.get("ok")]
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


class HangJudge:
    """A hang stays open through the restart that cures it, until something is generated."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self.since: float | None = None  # This is set while the condition holds.
        self._snapshot: Snapshot | None = None
        self._scraped_at = 0.0
        self._is_readable = False
        self._silent_since: float | None = None  # Requests have been open, with no progress, from this time on.
        self._first_timeout_start: float | None = None
        self._timeouts = 0
        self._prefill_seconds = 0.0
        self._queued_before_silence = False
        self._has_worked = False

    def add_scrape(self, scrape: Scrape, prefill_seconds: float) -> None:
        """`prefill_seconds` is how long the prompts of the open requests may take on a healthy server."""
        before, snapshot = self._snapshot, scrape.snapshot
        self._is_readable = snapshot is not None
        if snapshot is None:
            return
        if snapshot.asleep:  # It holds requests on purpose. After it wakes, silence is counted afresh.
            self._snapshot, self._scraped_at = snapshot, scrape.at
            self.since = self._silent_since = self._first_timeout_start = None
            self._timeouts = 0
            return
        progress = _progress(snapshot)
        if progress is None and before and _progress(before) is not None:
            return  # The counters are being withheld.
        self._snapshot, self._scraped_at = snapshot, scrape.at
        if before and progress and progress != _progress(before):
            self._note_progress()
        if snapshot.open_requests and self._silent_since is None:
            self._silent_since, self._prefill_seconds = scrape.at, prefill_seconds
        elif not snapshot.open_requests and not self._timeouts:
            self._silent_since = self.since = None

    def add_probe(self, probe: ProbeFinished) -> None:
        if probe.record.outcome == "ok":
            self._note_progress()
        elif probe.record.outcome == "timeout":
            self._timeouts += 1
            if self._first_timeout_start is None:
                self._first_timeout_start = probe.at - probe.record.duration_seconds

    def _note_progress(self) -> None:
        self.since = self._silent_since = self._first_timeout_start = None
        self._timeouts = 0
        self._prefill_seconds = 0.0
        self._has_worked = True
        self._queued_before_silence = bool(self._snapshot and self._snapshot.gauges.get("requests_waiting"))

    def judge(self, now: float) -> Finding:
        if self._snapshot and self._snapshot.asleep and self._is_readable:
            return unknown("the server has been put to sleep")
        if self.since is None:
            self.since = self._start_of_hang(now)
        if (since := self.since) is not None:
            return Finding(True, lambda: self._describe(now, since), since)
        if self._snapshot is not None and _progress(self._snapshot) is not None and self._is_readable:
            return fine("The server makes progress whenever it has requests.")
        if self._has_worked and not self._timeouts:
            return fine("Probes are answered.")
        return unknown("without the server's counters, a hang looks just like a long queue")

    def _start_of_hang(self, now: float) -> float | None:
        snapshot = self._snapshot
        if snapshot is None:
            return None
        excused = min(_PREFILL_MARGIN * self._prefill_seconds, _LONGEST_EXCUSED_MINUTES * self._pace.minute)
        least_silence = max(_SILENT_MINUTES * self._pace.minute, excused)
        is_live = snapshot.counts_as_it_generates
        if is_live and self._silent_since is not None and self._scraped_at - self._silent_since >= least_silence:
            return self._silent_since

        start = self._first_timeout_start
        if start is None or self._timeouts < _TIMEOUTS or now - start < least_silence:
            return None
        if is_live and self._is_readable:
            return start
        # No counter shows tokens as they come, so the probes must not just have been waiting their turn.
        would_show_finishes = self._is_readable and _progress(snapshot) is not None
        if self._queued_before_silence and not would_show_finishes:
            return None
        if not self._is_readable and start - self._scraped_at > self._pace.minute:
            return None
        durations = snapshot.histograms.get("request_duration")
        usual_duration = durations.sum / durations.count if durations and durations.count else 0.0
        return start if now - start >= _USUAL_REQUESTS_OF_SILENCE * usual_duration else None

    def _describe(self, now: float, since: float) -> str:
        facts = []
        if self._snapshot and self._is_readable and self._snapshot.open_requests:
            gauges = self._snapshot.gauges
            running, waiting = gauges.get("requests_running", 0), gauges.get("requests_waiting", 0)
            facts.append(f" The server has {counted(running, 'request')} running and {waiting:.0f} waiting.")
        if self._timeouts:
            facts.append(f" {counted(self._timeouts, 'probe')} timed out.")
        return f"Nothing has been generated for {duration(now - since)}, since {clock(since)}.{''.join(facts)}"
