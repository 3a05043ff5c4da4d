"""First tokens come late, beyond what the queue, the path and the speed of generation account for."""

from statistics import median
from typing import Any

from collector.health.learning.learner import Learner
from collector.health.seen.load import total_timings
from collector.health.symptom import Finding, Symptom, suspected, too_long, unknown
from collector.health.words import duration

_PAGES_BELOW = 0.6  # It pages from 1.7 times the usual time.
_NOTABLE_QUEUE = 0.1


class FirstTokenSlow(Symptom):
    name = "first_token_slow"
    rank = 50
    headline = "First tokens are late"
    alerts = {"page": "FirstTokenSlow", "warning": "FirstTokenSlow"}
    first_step = "Look for a recent rollout or a fall in prefix cache hits, and check the CPU that tokenizes."
    pages_below = _PAGES_BELOW
    depends_on_load = stops_learning = needs_generation = True

    def judge(self, now: float) -> Finding:
        learners = self.seen.learners
        if late := learners.worst_open("first token", now, is_busy=False):
            return too_long(late, lambda: _describe(late, now), self.seen, now)
        judging = [learner for learner in learners.telling("first token") if learner.is_judging(now)]
        if not judging:
            return unknown("no usual time to a first token has been learned for the present load")
        for learner in judging:
            if learner.evidence.score and 1 / (learner.ratio(now) or 1) < _PAGES_BELOW:
                return suspected(f"{_describe(learner, now)}.")
        return Finding(False, lambda: self._describe_usual(now))

    def _describe_usual(self, now: float) -> str:
        """The user sees whole first tokens on a chart, so say what has been allowed for."""
        seen = self.seen
        queue = total_timings(seen.load.between(now - self.minute, now), "queue")
        wait = max(queue.sum / queue.count if queue.count else 0.0, seen.probes.queue_seconds(now) or 0.0)
        if wait >= _NOTABLE_QUEUE:
            return f"Requests first wait {duration(wait)} in the queue. After it, first tokens are not late."
        if seen.learners.slowdown(now) > 1 / _PAGES_BELOW:
            return "First tokens are no later than the slower generation accounts for."
        return "Without the queue and the path, first tokens come as soon as usual."

    def readings(self, now: float) -> dict[str, Any]:
        learners = [each for each in self.seen.learners.telling("first token") if each.signal.is_a_wait]
        for learner in sorted(learners, key=lambda each: not each.evidence.is_open):
            if learner.is_judging(now) and learner.recent(now):
                actual, usual = _actual_and_usual(learner, now)
                return {"first_token_seconds": actual, "expected_first_token_seconds": usual}
        return {}


def _actual_and_usual(learner: Learner, now: float) -> tuple[float, float]:
    recent = learner.recent(now)
    return median(each.sample.seconds for each in recent), median(each.expected.seconds for each in recent)


def _describe(learner: Learner, now: float) -> str:
    if not learner.recent(now):
        return "First tokens have been late"
    actual, usual = map(duration, _actual_and_usual(learner, now))
    return learner.signal.words.format(actual=actual, usual=usual, ratio=learner.ratio(now))
