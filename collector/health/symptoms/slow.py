"""Streams get fewer tokens a second than is usual at this load, or so few that no usual speed could excuse it."""

import math
from itertools import takewhile
from statistics import median
from typing import Any

from collector.health.learning.evidence import Evidence
from collector.health.learning.learner import Learner
from collector.health.seen.features import STEP_FEATURES
from collector.health.seen.load import total
from collector.health.seen.target import Event, Measured, Seen
from collector.health.symptom import Finding, Symptom, suspected, too_long, unknown
from collector.health.words import amount, clock, duration

_PAGES_BELOW = 0.75
_OF_ALL_TRAFFIC = ("traffic", "speculated token")  # Their ratios are not those of the probes.
_CRAWL = 1.0  # No reader would wait for a stream with fewer tokens a second than this.
_PROMPT_THAT_FILLS_A_STEP = 1000  # With this many prompt tokens in each step, a crawl is the traffic's doing.
_RECOVERING = 0.95
_SHARP_CHANGE = 1.25
_MOST_UNLOADED_DOUBT = 0.3


class Slow(Symptom):
    name = "slow"
    rank = 30
    headline = "Generation is slower than usual"
    alerts = {"page": "TokenThroughputDrop", "warning": "TokenThroughputDegraded"}
    first_step = (
        "Look for a recent rollout, and check the node's GPUs and CPU. Move traffic off a replica that alone is slow."
    )
    pages_below = _PAGES_BELOW
    depends_on_load = stops_learning = delays_probes = True

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self._crawls: dict[str, Evidence] = {}  # Each signal has its own.
        self._crawl_speed = _CRAWL
        self._culprit: Learner | None = None

    def observe(self, event: Event) -> None:
        if isinstance(event, Measured) and event.learner.signal.tells == "speed" and event.measure.use == "judge":
            sample = event.measure.sample
            is_for_prompts = max(sample.features[STEP_FEATURES:], default=0) >= _PROMPT_THAT_FILLS_A_STEP
            crawls = sample.seconds > 1 / _CRAWL and not is_for_prompts
            self._crawl_speed = 1 / sample.seconds if crawls else self._crawl_speed
            evidence = self._crawls.setdefault(event.learner.signal.name, Evidence())
            evidence.add(sample.at, sample.trust if crawls else -1.0, self.seen.pace)

    def judge(self, now: float) -> Finding:
        seen = self.seen
        culprit = self._culprit = seen.learners.worst_open("speed", now, seen.is_busy(now))
        finding = too_long(culprit, lambda: self._describe(now), seen, now) if culprit else None
        crawls = [each for each in self._crawls.values() if each.is_open and each.is_fresh(now, seen.pace)]
        if crawls and not (finding and (finding.share or 1) < _PAGES_BELOW):
            return self._crawl(crawls[0].since)._replace(good_since=crawls[0].good_since)
        if finding:
            is_encoder = seen.task != "generation"
            return finding._replace(headline="Inputs are read more slowly than usual") if is_encoder else finding
        deciding = self._deciding(now)
        if (speed := self._stream_speed(now, deciding)) and speed < _CRAWL:
            return suspected(f"Streams get {amount(speed)} tokens/s.")._replace(holds=None)
        if deciding is None:
            return self._without_speed(now)
        is_suspected = deciding.evidence.score > 0 and 1 / (deciding.ratio(now) or 1) < _PAGES_BELOW
        return Finding(False, lambda: f"{self._describe(now)}.", is_suspected=is_suspected)

    def _crawl(self, since: float) -> Finding:
        summary = (
            f"Streams get {amount(self._crawl_speed)} tokens/s since {clock(since)}, which prompts do not explain."
        )
        # A stream that only just crawls counts as half as fast as it should be, so that every crawl pages.
        share = self._crawl_speed / _CRAWL / 2
        return Finding(True, lambda: summary, since, share=share, headline="Generation crawls")

    def _without_speed(self, now: float) -> Finding:
        if not self.seen.learners.telling("speed"):
            if self.seen.task != "generation":
                return unknown("no probe has had its input tokens counted")
            return unknown("there has been neither a streaming probe nor traffic that the server counts, to time")
        if (left := self._learning_seconds_left(now)) is not None:
            return unknown(f"the usual speed is still being learned, which takes about {duration(left)} more")
        return unknown("no recent speed was measured at a load that has been learned")

    def _learning_seconds_left(self, now: float) -> float | None:
        seen = self.seen
        baselines = [learner.baseline for learner in seen.learners.telling("speed")]
        if not baselines or any(baseline.ready for baseline in baselines):
            return None
        observed = max(baseline.memory.observed_seconds for baseline in baselines)
        return seen.answers.warm_in(now) + max(seen.pace.learn_for - observed, self.minute / 6)

    def _deciding(self, now: float) -> Learner | None:
        """Return the learner that shows a fault, or else the slowest of the most direct signal that has a ratio."""
        if self._culprit:
            return self._culprit
        found: Learner | None = None
        for learner in self.seen.learners.telling("speed"):
            if found and learner.signal is not found.signal:
                break
            ratio = learner.ratio(now) if learner.is_judging(now) else None
            if ratio and (found is None or ratio > (found.ratio(now) or 0)):
                found = learner
        return found

    def _stream_speed(self, now: float, deciding: Learner | None) -> float | None:
        """Return the tokens a second that one stream gets: the probes' median, or else the mean of all traffic."""
        seen = self.seen
        culprit = self._culprit
        since = culprit.evidence.since if culprit else -math.inf
        speed = seen.probes.stream_speed(now, deciding.key if deciding else "", since)
        if speed and not (culprit and culprit.signal.name in _OF_ALL_TRAFFIC):
            return speed
        learners = map(seen.learners.freshest, ("traffic", "quiet step"))
        fresh = [each for each in learners if each and each.latest and now - each.latest.at <= 3 * self.minute]
        learner = culprit if culprit in fresh else next(iter(fresh), None)
        if learner is None or learner.latest is None:
            return None
        if not learner.key:
            return 1 / median([each.sample.seconds for each in learner.recent(now)] or [learner.latest.seconds])
        intervals = seen.load.between(now - self.minute, now)  # The samples are of steps that make several tokens.
        stream_seconds = sum(each.mean_running * each.seconds for each in intervals)
        return total(intervals, "output_tokens") / stream_seconds if stream_seconds else None

    def _speeds(self, now: float, learner: Learner | None) -> tuple[float | None, float | None, float | None]:
        """Return the speed, the usual one, and their ratio."""
        speed = self._stream_speed(now, learner)
        if learner is None or (ratio := learner.ratio(now)) is None:
            return speed, None, None
        # The speed and its ratio are medians over different times, so during a change they give no usual speed.
        recent = learner.recent(now)
        oldest = max(now - self.minute, learner.evidence.since if self._culprit else -math.inf)
        last_minute = list(takewhile(lambda each: each.sample.at >= oldest, reversed(learner.comparisons)))
        medians = [median(each.ratio for each in part) for part in (recent, recent[:3], last_minute) if part]
        has_just_learned = len(last_minute) == len(learner.comparisons) and not learner.comparisons.is_full
        if not self._culprit and (has_just_learned or learner.evidence.suspicious):
            medians.append(1.0)  # The speed also covers the time before, which counts as usual.
        is_steady = medians and max(medians) / min(medians) < _SHARP_CHANGE
        # Probes that get through between bursts do not meet the load that the ratio is of.
        usual_step = min((each.expected.seconds for each in recent), default=0.0)
        is_possible = speed and ("steps" in learner.key or speed * ratio * usual_step < _SHARP_CHANGE)
        return speed, speed * ratio if speed and is_steady and is_possible else None, 1 / ratio

    def _describe(self, now: float) -> str:
        learner = self._deciding(now)
        speed, usual_speed, share = self._speeds(now, learner)
        who, unit = self.seen.timed
        if share is None or (self._culprit and share > _RECOVERING):
            return f"{who} have at times been slower than is usual"
        if learner and not learner.baseline.ready:
            return f"{who} get at most {share:.0%} of the speed that they first got, allowing for the load,"
        usual = "is usual at this load" if learner and len(learner.signal.prior.means) > 1 else "is usual"
        if speed and usual_speed:
            return f"{who} get {amount(speed)} {unit} where {amount(usual_speed)} {usual} ({share:.0%})"
        return f"{who} get {share:.0%} of the speed that {usual}"

    def readings(self, now: float) -> dict[str, Any]:
        speed, usual_speed, share = self._speeds(now, self._deciding(now))
        return {
            "speed": speed,
            "expected_speed": usual_speed,
            "speed_ratio": share,
            "unloaded_speed": self._unloaded_speed(now, share),
            "learning_seconds_left": self._learning_seconds_left(now),
        }

    def _unloaded_speed(self, now: float, share: float | None) -> float | None:
        """A fit gives this before it may judge, so that a new replica can soon be compared with other sidecars'."""
        for learner in map(self.seen.learners.freshest, ("server step", "step", "traffic")):
            if learner is None or "steps" in learner.key or (fit := learner.baseline.fit) is None:
                continue
            baseline = learner.baseline
            is_stale = share is None and (baseline.ready or now - (baseline.memory.latest or 0) > 2 * self.minute)
            if is_stale or baseline.memory.observed_seconds < 2 * self.minute:
                continue
            alone = (1.0, *[0.0] * (len(fit.costs) - 1))
            usual = baseline.expect(alone)
            if usual and 2 * fit.standard_error(alone) <= _MOST_UNLOADED_DOUBT * fit.predict(alone):
                return (share if self._culprit and share else 1.0) / usual.seconds
        return None
