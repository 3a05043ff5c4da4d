"""Requests are open and nothing is generated: for good, or again and again."""

from itertools import pairwise

from collector.data.observation import ProbeFinished
from collector.data.snapshot import Scrape, Snapshot
from collector.health.seen.engines import Prefill
from collector.health.seen.pauses import Pause
from collector.health.seen.target import Event, Seen
from collector.health.symptom import Finding, Symptom, fine, suspected, unknown
from collector.health.words import clock, counted, duration

_SUSPECT_MINUTES = 0.25
_SILENT_MINUTES = 1.5  # It opens when requests are open and nothing has been generated for this long.
_LONGEST_EXCUSED_MINUTES = 4  # A batch of very long prompts also generates nothing while it is prefilled.
_PREFILL_MARGIN = 2
_TIMEOUTS = 2
_USUAL_REQUESTS_OF_SILENCE = 3  # A server that counts only at finish is silent for as long as its requests take.
_PAUSES_THAT_PROVE = 4  # Half as many are enough if all traffic is slower than usual too.
_TIMES_THE_USUAL = 4
_MINUTES_AFTER_A_PAUSE = 4
_CACHE = "kv_cache_usage_ratio"


def _progress(snapshot: Snapshot) -> float | None:
    """Return a number that rises whenever the server shows that it has generated something."""
    counts = [snapshot.counters.get("output_tokens"), snapshot.counters.get("steps"), snapshot.requests.get("ok")]
    known = [count for count in counts if count is not None]
    prefilled = 0 if snapshot.prompts_counted_on_arrival else snapshot.counters.get("input_tokens", 0)
    return sum(known) + prefilled if known else None


def _has_admitted(before: Snapshot, after: Snapshot) -> bool:
    """Where tokens are counted only at finish, a batch that grows from a queue is the only sign of prefills."""
    has_grown = after.gauges.get("requests_running", 0) > before.gauges.get("requests_running", 0)
    return has_grown and bool(before.gauges.get("requests_waiting")) and not after.counts_as_it_generates


class Stalled(Symptom):
    name = "stalled"
    rank = 10
    headline = "Generation has stalled"
    alerts = {"page": "GenerationStalled"}
    first_step = "Save the server's log, and restart it. If only one kind of request hangs, send that kind elsewhere."
    is_outage = stops_learning = delays_probes = True

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self._pausing_since: float | None = None
        self._hung_since: float | None = None
        self._snapshot: Snapshot | None = None
        self._scraped_at = 0.0
        self._is_readable = False
        self._silent_since: float | None = None  # Requests have been open, with no progress, from this time on.
        self._first_timeout_start: float | None = None
        self._timeouts = 0
        self._prompts_ahead = 0.0  # This many requests were open when the silence began.
        self._prefill = Prefill()

    def observe(self, event: Event) -> None:
        if isinstance(event, Scrape):
            self._add_scrape(event)
        elif isinstance(event, ProbeFinished):
            self._add_probe(event)

    def _add_scrape(self, scrape: Scrape) -> None:
        before, snapshot = self._snapshot, scrape.snapshot
        self._is_readable = snapshot is not None
        if snapshot is None:
            return
        if snapshot.asleep:  # It holds requests on purpose. After it wakes, silence is counted afresh.
            self._snapshot, self._scraped_at = snapshot, scrape.at
            self._hung_since = self._silent_since = self._first_timeout_start = None
            self._timeouts = 0
            return
        progress = _progress(snapshot)
        if progress is None and before and _progress(before) is not None:
            return  # The counters are being withheld.
        self._snapshot, self._scraped_at = snapshot, scrape.at
        if before and ((progress and progress != _progress(before)) or _has_admitted(before, snapshot)):
            self._note_progress()
        if self._prefill.has_advanced(snapshot.gauges.get("requests_running", 0), snapshot.gauges.get(_CACHE)):
            self._silent_since = self._first_timeout_start = None
        if snapshot.open_requests and self._silent_since is None:
            self._silent_since = scrape.at
            self._prompts_ahead = snapshot.open_requests
        elif not snapshot.open_requests and not self._timeouts:
            self._silent_since = self._hung_since = None

    def _add_probe(self, probe: ProbeFinished) -> None:
        if probe.record.outcome == "ok":
            self._note_progress()
        elif probe.record.outcome == "timeout":
            self._timeouts += 1
            if self._first_timeout_start is None:
                self._first_timeout_start = probe.at - probe.record.duration_seconds

    def _note_progress(self) -> None:
        self._hung_since = self._silent_since = self._first_timeout_start = None
        self._timeouts, self._prompts_ahead, self._prefill = 0, 0.0, Prefill()

    def judge(self, now: float) -> Finding:
        snapshot = self._snapshot if self._is_readable else None
        if snapshot and snapshot.asleep:
            return unknown("the server has been put to sleep")
        # A hang stays open through the restart that cures it, but not while nothing shows whether it goes on.
        if snapshot and self._hung_since is None:
            self._hung_since = self._start_of_hang(snapshot, now)
        elif snapshot is None and now - self._scraped_at > self.minute:
            self._hung_since = None
        if (since := self._hung_since) is not None:
            is_sure = snapshot is not None and snapshot.counts_as_it_generates  # Otherwise it could be a long queue.
            return Finding(True, lambda: self._describe_hang(now, since), since, restart_may_cure=is_sure)
        engines = self._stuck_engines()
        if engines and engines.restart_may_cure:
            return engines
        if pausing := self._pausing(now):
            return pausing
        if engines:
            return engines
        if starved := self.seen.kinds.starved(now):  # The engine works, so this is no reason to restart it.
            finding = Finding(True, lambda: starved.sentence, starved.since, may_be_of_requests=True)
            return finding._replace(headline="One kind of request gets no token")
        if snapshot and _progress(snapshot) is not None and self.seen.answers.is_observed(now):
            silence = 0.0 if self._silent_since is None else self._scraped_at - self._silent_since
            if snapshot.counts_as_it_generates and silence >= max(_SUSPECT_MINUTES * self.minute, 2):
                return suspected(f"Requests are open, and nothing has been generated for {duration(silence)}.")
            if self._timeouts:
                return suspected(f"Nothing has been generated while {counted(self._timeouts, 'probe')} timed out.")
            return fine("The server makes progress whenever it has requests.")
        probe = self.seen.answers.probe
        if probe and probe.record.outcome == "ok" and self.seen.answers.is_observed(now):
            return fine("Probes are answered.")
        return unknown("without the server's counters, a hang looks just like a long queue")

    def _stuck_engines(self) -> Finding | None:
        """An idle engine's gauges can be stale. So it pages only after a timeout, or once any engine outgrows it."""
        engines = self.seen.engines
        if not (silent := engines.silent):
            return None
        for each in silent:
            each.is_stuck |= each.seconds >= self._least_silence(each.first_requests)
        if not (stuck := [each for each in silent if each.is_stuck]):
            return suspected(engines.describe(silent))
        since, summary = min(each.since for each in stuck), engines.describe(stuck)
        finding = Finding(True, lambda: summary, since, headline="An engine is stuck", cause="engine_stuck")
        if any(each.is_proven for each in stuck):
            return finding._replace(restart_may_cure=True)
        doubt = "Nothing shows that a request has come since, so these could be the stale gauges of an idle engine."
        return finding._replace(describe=lambda: f"{summary} {doubt}", severity="warning", raises_alert=False)

    def _pausing(self, now: float) -> Finding | None:
        pauses = self.seen.pauses.recent(now)
        if not pauses or now - pauses[-1].at > _MINUTES_AFTER_A_PAUSE * self.minute:
            self._pausing_since = None
            return None
        if self._pausing_since is None:
            by_counters = [each for each in self.seen.learners.telling("speed") if not each.key]
            needed = _PAUSES_THAT_PROVE / (2 if any(each.evidence.is_open for each in by_counters) else 1)
            is_frequent = len(pauses) >= needed + _TIMES_THE_USUAL * self.seen.pauses.usual_count
            if not is_frequent or pauses[-1].at - pauses[0].at < self.minute:
                return None
            self._pausing_since = pauses[0].at
        since = self._pausing_since
        # Pauses come now and then, so only a lull that is longer than any between them is a sign of the end.
        longest_lull = max((later.at - earlier.at for earlier, later in pairwise(pauses)), default=0.0)
        good_since = pauses[-1].at if now - pauses[-1].at > longest_lull else None
        return Finding(True, lambda: _describe_pauses(pauses, since), since, good_since)

    def _least_silence(self, requests: float) -> float:
        """A healthy server may take a while over the prompts of all its open requests."""
        intervals = self.seen.load.intervals
        prompt_tokens = (intervals[-1].prompt_tokens or 0) if intervals else 0
        prefill = self.seen.prompt_costs.most_seconds_for(requests * prompt_tokens, requests)
        return max(
            _SILENT_MINUTES * self.minute, min(_PREFILL_MARGIN * prefill, _LONGEST_EXCUSED_MINUTES * self.minute)
        )

    def _start_of_hang(self, snapshot: Snapshot, now: float) -> float | None:
        is_live, silent_since = snapshot.counts_as_it_generates, self._silent_since
        silence = 0.0 if silent_since is None else self._scraped_at - silent_since
        if is_live and silence and silence >= self._least_silence(self._prompts_ahead):
            return silent_since
        start = self._first_timeout_start
        if start is None or self._timeouts < _TIMEOUTS or now - start < self._least_silence(self._prompts_ahead):
            return None
        if is_live:
            return start
        # No counter shows tokens as they come, so the probes must not just have been waiting their turn.
        if _progress(snapshot) is None and snapshot.gauges.get("requests_waiting"):
            return None
        durations = snapshot.histograms.get("request_duration")
        usual_duration = durations.sum / durations.count if durations and durations.count else 0.0
        return start if now - start >= _USUAL_REQUESTS_OF_SILENCE * usual_duration else None

    def _describe_hang(self, now: float, since: float) -> str:
        facts = []
        if self._snapshot and self._is_readable and self._snapshot.open_requests:
            gauges = self._snapshot.gauges
            running, waiting = gauges.get("requests_running", 0), gauges.get("requests_waiting", 0)
            facts.append(f" The server has {counted(running, 'request')} running and {waiting:.0f} waiting.")
        if self._timeouts:
            facts.append(f" {counted(self._timeouts, 'probe')} timed out.")
        return f"Nothing has been generated for {duration(now - since)}, since {clock(since)}.{''.join(facts)}"


def _describe_pauses(pauses: list[Pause], since: float) -> str:
    longest = duration(max(pause.seconds for pause in pauses))
    return (
        f"Generation stops again and again since {clock(since)}: {counted(len(pauses), 'recent probe')} met pauses "
        f"of as much as {longest}, which prompts do not explain."
    )
