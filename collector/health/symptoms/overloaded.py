"""Users are kept waiting, are refused, or are crowded out by others' prompts."""

import math
from collections import deque
from statistics import median
from typing import Any, NamedTuple

from collector.data.observation import ProbeFinished, UsersCounted
from collector.health.learning.evidence import Evidence
from collector.health.seen.load import Interval, total, total_timings
from collector.health.seen.target import Event, Measured, Seen
from collector.health.symptom import Finding, Symptom, fine, suspected, unknown
from collector.health.words import clock, counted, duration

_LONG_WAIT = 2.0  # A wait of this many seconds is too long, if the queue moves.
_NOTICEABLE_WAIT = 0.5  # A wait from this long is too long if it is also half of the time that generation takes.
_REFUSED_SHARE = 0.05  # It also opens at this share of refusals, by the server's count or the tap's.
_CROWDED = 2.2  # Streams are crowded out when prompts make them this many times slower than usual.
_CROWDING_PREFILL_PART = 0.4
_USUAL_MEMORY = 3600.0
_EASIER_WHILE_OPEN = 0.7  # While it is open, each limit is this share of itself.


class _Admissions(NamedTuple):
    at: float
    refused: float
    successful: float


class _Wait(NamedTuple):
    at: float
    queue: float
    rest: float


class Overloaded(Symptom):
    name = "overloaded"
    rank = 60
    headline = "Users are kept waiting"
    alerts = {"page": "ServerOverloaded"}
    first_step = "Add replicas, or limit the client that surged. Do not restart the server."
    depends_on_load = delays_probes = True

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self._evidence = Evidence()
        self._reason = ""
        self._troubled_at = -math.inf  # This is when a request was last seen to wait, or to be refused.
        self._queue_seconds: float | None = None
        self._probe_waits: deque[_Wait] = deque(maxlen=16)
        self._tapped: deque[_Admissions] = deque(maxlen=64)
        self._usual_token_seconds: float | None = None
        self._usual_weight = 0.0
        self._crowding, self._crowding_at = 1.0, 0.0

    def observe(self, event: Event) -> None:
        if isinstance(event, ProbeFinished):
            self._add_probe(event)
        elif isinstance(event, Interval):
            self._add_interval(event)
        elif isinstance(event, UsersCounted) and event.source == "tap":
            self._add_users(event)
        elif isinstance(event, Measured) and event.learner.signal.name == "traffic":
            self._add_traffic(event)

    def _add_probe(self, probe: ProbeFinished) -> None:
        record, seen = probe.record, self.seen
        queue = (record.phases or {}).get("queue")
        if record.outcome == "timeout":  # It never left the queue, if there was one all along.
            intervals = seen.load.between(probe.at - record.duration_seconds, probe.at)
            if intervals and all(interval.load_after.waiting for interval in intervals):
                queue = record.duration_seconds
        if queue is not None:
            self._probe_waits.append(_Wait(probe.at, queue, record.duration_seconds - queue))
        if record.outcome == "overloaded" or (queue or 0) >= _EASIER_WHILE_OPEN * _NOTICEABLE_WAIT:
            self._troubled_at = probe.at
        if seen.answers.has_metrics(probe.at) or seen.answers.may_be_loading:
            return
        if record.outcome == "overloaded":
            self._vote(probe.at, "Probes are refused as overloaded")
        elif record.outcome == "timeout" and self._evidence.score > 0:
            self._vote(probe.at, "Probes waited ever longer in the queue, and now time out")
        elif queue is not None or (record.outcome == "ok" and not self._probe_waits and self._evidence.score):
            self._vote(probe.at, self._long_wait(probe.at, []) or self._refusals(probe.at, []))

    def _add_users(self, users: UsersCounted) -> None:
        """The tap also sees the refusals of a gateway, and of a server that does not count them."""
        refused = users.total("overloaded")
        successful = users.total("ok")
        self._tapped.append(_Admissions(users.at, refused, successful))
        self._troubled_at = users.at if refused else self._troubled_at
        reason = self._refusals(users.at, [])
        # A lack of refusals says nothing against a queue that probes wait in.
        if not self.seen.answers.has_metrics(users.at) and (reason or (self._evidence.score and not self._probe_waits)):
            self._vote(users.at, reason)

    def _add_interval(self, interval: Interval) -> None:
        now = interval.end
        if interval.load_after.waiting or interval.added_requests("overloaded"):
            self._troubled_at = now
        window = self.seen.load.between(now - self.minute / 2, now)
        has_moved = total(window, "output_tokens") or total(window, "steps") or total(window, "input_tokens") > 0
        if interval.after.prompts_counted_on_arrival:
            has_moved = total(window, "output_tokens")
        if (interval.after.open_requests and not has_moved) or self.seen.engines.hold_requests_up:
            return  # A queue that stands still, even on one engine, says nothing about the traffic.
        long_wait = self._long_wait(now, window)
        reason = self._refusals(now, window) or long_wait or self._standing_queue(window) or self._crowded(now)
        probe = self.seen.answers.probe
        is_backing_off = probe is not None and probe.record.outcome == "overloaded"
        if not reason and is_backing_off and not any(each.added_requests("ok") for each in window):
            return  # Nothing has been refused only because nothing has been tried.
        if reason or "requests_waiting" in interval.after.gauges or self._queue_seconds is not None:
            self._vote(now, reason)

    def _add_traffic(self, traffic: Measured) -> None:
        sample, seen = traffic.measure.sample, self.seen
        elapsed, self._crowding_at = sample.at - self._crowding_at, sample.at
        usual = self._usual_token_seconds or sample.seconds
        step = seen.probes.step_seconds or sample.seconds * (1 - seen.prompt_costs.likely_part(sample))
        # What the server loses by being slower is not the prompts' doing.
        comparison = traffic.comparison
        slowdown = max(
            comparison.ratio if comparison and comparison.vote > 0 else 1.0, seen.learners.slowdown(sample.at)
        )
        has_many_prompts = seen.prompt_costs.highest_part(sample) >= _CROWDING_PREFILL_PART
        self._crowding = sample.seconds / max(usual * slowdown, step) if has_many_prompts else 1.0
        if not self._evidence.suspicious and not seen.learners.any_suspicious(sample.at):
            streams = sample.features[1] + 1  # What is usual is what most users get, and not what an idle server gives.
            self._usual_weight = self._usual_weight * math.exp(-elapsed / _USUAL_MEMORY) + streams
            share = streams / self._usual_weight
            self._usual_token_seconds = usual + share * (sample.seconds - usual)

    def _vote(self, at: float, reason: str | None) -> None:
        self._reason = reason or self._reason
        self._evidence.add(at, 1.0 if reason else -1.0, self.seen.pace)

    @property
    def _leniency(self) -> float:
        return _EASIER_WHILE_OPEN if self._evidence.is_open else 1.0

    def _refusals(self, now: float, window: list[Interval]) -> str | None:
        by_the_server = [
            _Admissions(each.end, each.added_requests("overloaded"), each.added_requests("ok")) for each in window
        ]
        by_the_tap = [count for count in self._tapped if now - count.at <= self.minute / 2]
        for counts in (by_the_server, by_the_tap):
            refused = sum(count.refused for count in counts)
            attempts = refused + sum(count.successful for count in counts)
            if refused and refused >= _REFUSED_SHARE * self._leniency * attempts:
                return f"The server refuses {refused / attempts:.0%} of requests"
        return None

    def _long_wait(self, now: float, window: list[Interval]) -> str | None:
        """The server's own mean covers all traffic, but only once it has finished. Probes show a new queue sooner."""
        waits = []
        queue = total_timings(window, "queue")
        # A wait that spanned a scrape would have shown in its gauge. If none did, those requests waited long ago.
        is_past = queue.sum > queue.count * self.minute / 2 and not any(each.load_before.waiting for each in window)
        if queue.count and not is_past:
            work = total_timings(window, "request_duration").sum - queue.sum
            waits.append((queue.sum / queue.count, work / queue.count))
        if probes := [wait for wait in self._probe_waits if now - wait.at <= self.minute / 2]:
            work = waits[0][1] if waits else median(wait.rest for wait in probes)
            waits.append((median(wait.queue for wait in probes), work))
        wait, work = max(waits, default=(None, 0.0))
        self._queue_seconds = wait
        if wait is None or wait < self._leniency * min(_LONG_WAIT, max(_NOTICEABLE_WAIT, work / 2)):
            return None
        return f"Requests wait {duration(wait)} in the queue"

    def _standing_queue(self, window: list[Interval]) -> str | None:
        """Where no queue time is known, a queue that never empties stands in for it."""
        if self._queue_seconds is not None or not all(interval.load_after.waiting >= 1 for interval in window):
            return None
        return f"The queue never empties, and holds {counted(window[-1].load_after.waiting, 'request')}"

    def _crowded(self, now: float) -> str | None:
        is_stale = now - self._crowding_at > self.minute
        if self._crowding < _CROWDED * self._leniency or is_stale or not self.seen.is_busy(now):
            return None
        return f"Prompts hold streams up so much that they get {1 / self._crowding:.0%} of their usual speed or less"

    def judge(self, now: float) -> Finding:
        evidence = self._evidence
        if not evidence.is_fresh(now, self.seen.pace):
            return unknown("neither a moving queue nor a probe's wait in it can be seen")
        summary = f"{self._reason}, since {clock(evidence.since)}." if evidence.score else ""
        if evidence.is_open:
            return Finding(True, lambda: summary, evidence.since, self._good_since())
        return suspected(summary) if evidence.score >= 0.5 else fine("Users do not wait for long in the queue.")

    def _good_since(self) -> float | None:
        """Votes are on the last half minute, so the trouble may have ended that long before the first good one."""
        first_vote = self._evidence.good_since
        if first_vote is None or self._crowding >= _CROWDED * _EASIER_WHILE_OPEN:
            return first_vote
        return min(max(self._troubled_at, first_vote - self.minute / 2), first_vote)

    def readings(self, now: float) -> dict[str, Any]:
        return {"queue_seconds": self._queue_seconds} if self._evidence.is_fresh(now, self.seen.pace) else {}
