"""The learner of one signal: it compares each sample with what is usual at that load, and votes on it.

The signal's tolerance is widened by a margin, for noise and for doubt.
Noise is the scatter of this server's samples, and the uncertainty of the load during this one.
Doubt is how little the fit knows of this load. So a surge is no fault, but a tenfold slowdown still is.
"""

import math
from itertools import islice
from statistics import median
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from collector.health.learning.baseline import Baseline, Memory
from collector.health.learning.comparisons import Comparison, Comparisons
from collector.health.learning.early import FIRST_SAMPLES, expect_early
from collector.health.learning.evidence import Evidence
from collector.health.learning.model import Expectation
from collector.health.learning.regression import Prior, Sample
from collector.health.pace import Pace

MOST_DOUBT = 0.5  # With more doubt than this, a load is hardly known.
_RECENT_MINUTES = 2
_LEAST_VOTE_WIDTH = 0.05
_TOLERANCE_WHILE_OPEN = 0.7  # An incident ends only when times are well back inside the tolerance.
_EXCUSED_VOTE = -0.3  # A time that only the doubt excuses is weak evidence that all is well.
_CLEAR_VOTE = 0.5
_SEVERE = 0.2  # Each such step of the logarithm, beyond all that could excuse a sample, is worth a whole vote.
_AGREEMENT = 0.12  # Two ratios agree if their logarithms are this close.
_TOLERATED_SCATTER = 0.7  # Scatter averages out over the votes, so less than its standard deviation is tolerated.
_LEAST_TRUST = 0.05
_LEAST_TRACK_RECORD, _TRACK_RECORD = 3, 20


class Signal(NamedTuple):
    """A time that is learned: what its costs are likely to be, and how much longer than usual it may be."""

    name: str  # What was learned is saved under this.
    tells: Literal["speed", "first token"]
    rank: int  # The most direct measure has the lowest.
    prior: Prior
    tolerance: float  # This is a difference of logarithms, so 0.1 is about 10%.
    least_excess: float = 0.0  # A time that is longer by fewer seconds than this is never wrong.
    noise_persists: bool = True  # If not, a sample's own noise averages out, and only weakens its vote.
    highest_vote: float = 3.0  # A signal that is now and then far off by chance gets 1, so that it takes three samples.
    words: str = "Without the queue, first tokens take {actual} where {usual} is usual"
    is_a_wait: bool = True  # Of the signals that tell of first tokens, only such ones give `first_token_seconds`.


class Measure(NamedTuple):
    sample: Sample
    key: str = ""  # Samples that cannot be compared, such as those of two probes, have different keys.
    allowance: float = 0.0  # This widens the tolerance for this sample alone.
    # A sample that is too rough to judge or to learn can still clear a suspicion, or confirm one.
    use: Literal["judge", "learn", "clear", "confirm"] = "judge"


class LearnerState(Struct):
    memory: Memory
    evidence: Evidence
    first: list[Sample] = []


def margin_for(signal: Signal, measure: Measure, expected: Expectation) -> float:
    """Return what is tolerated beyond the signal's own tolerance, for the noise and for the doubt."""
    tolerated_noise = measure.sample.noise if signal.noise_persists else 0.0
    scatter = math.hypot(signal.tolerance, _TOLERATED_SCATTER * expected.noise, tolerated_noise) - signal.tolerance
    return scatter + expected.doubt + measure.allowance


def vote_on(signal: Signal, sample: Sample, expected: Expectation, margin: float, is_open: bool) -> float:
    """Return a vote, which never falls as the time rises, so that a worse fault is never harder to catch."""
    if sample.seconds - expected.seconds < signal.least_excess:
        return -1.0
    leniency = _TOLERANCE_WHILE_OPEN if is_open else 1.0
    beyond_tolerance = math.log(sample.seconds / expected.seconds) - leniency * signal.tolerance
    excess = beyond_tolerance - leniency * margin
    noise = math.hypot(expected.noise, sample.noise)
    width = max(noise, _LEAST_VOTE_WIDTH)
    vote = max(excess / width, min(beyond_tolerance / width, _EXCUSED_VOTE), -1.0)
    if vote > 1:
        severity = min((excess - noise) / _SEVERE, signal.highest_vote) if sample.trust > 0.5 else 1.0
        vote = max(severity, 1.0)
    # Interference can make a sample long but never short, so a usual sample counts in full.
    return vote * sample.trust if vote > 0 else vote


class Learner:
    def __init__(self, signal: Signal, key: str, pace: Pace, state: LearnerState | None = None) -> None:
        self.signal = signal
        self.key = key
        self._pace = pace
        self.baseline = Baseline(signal.prior, pace, state.memory if state else None)
        self.evidence = state.evidence if state else Evidence()
        self._first = state.first if state else []
        self.comparisons = Comparisons(_RECENT_MINUTES * pace.minute)
        self.latest: Sample | None = None
        self._needless_margin = 0.0

    def state(self) -> LearnerState:
        return LearnerState(self.baseline.state(), self.evidence, self._first)

    def add(self, measure: Measure, may_learn: bool) -> Comparison | None:
        sample = measure.sample
        if measure.use in ("clear", "confirm"):
            if measure.use == "clear" or (self.has_just_been_long(times=2) and not self.evidence.is_open):
                self.evidence.add(sample.at, -1.0 if measure.use == "clear" else 1.0, self._pace)
            return None
        expected = self.baseline.expect(sample.features)
        comparison = None
        if measure.use == "judge":
            self.latest = sample
            comparison = self._judge(measure, expected) if expected and self.baseline.ready else self._early(measure)
        # After a fault that was not seen to end, a load that is new may be as slow as the known ones were.
        is_in_doubt = self.evidence.suspicious or sample.at < self.evidence.unresolved_until
        if may_learn and not is_in_doubt and sample.trust > _LEAST_TRUST:
            self.baseline.offer(sample, expected)
        return comparison

    def _judge(self, measure: Measure, expected: Expectation) -> Comparison:
        self._first = []
        sample, evidence = measure.sample, self.evidence
        # A slower server fills up and reaches unknown loads. A sample with an earlier one's ratio takes its doubt.
        agreeing = self.agreeing(sample.at, sample.seconds / expected.seconds)
        doubt = min([expected.doubt, *(each.expected.doubt for each in agreeing if each.vote > _CLEAR_VOTE)])
        margin = margin_for(self.signal, measure, structs.replace(expected, doubt=doubt))
        if not evidence.score:
            self._needless_margin = self._margin_proven_needless(sample.at)
        vote = vote_on(self.signal, sample, expected, max(margin - self._needless_margin, 0.0), evidence.is_open)
        comparison = Comparison(sample, expected, margin, vote)
        self.comparisons.append(comparison)
        # At a load that is hardly known, a sample can refute a suspicion, but cannot end an incident.
        if comparison.vote > 0 or expected.doubt <= MOST_DOUBT or (evidence.score > 0 and not evidence.is_open):
            evidence.add(sample.at, comparison.vote, self._pace)
            evidence.unresolved_until = 0.0
        return comparison

    def _margin_proven_needless(self, now: float) -> float:
        """Return how far the margin exceeded the worst error of the last 20 predictions. It shrinks by that much."""
        earlier = (each for each in reversed(self.comparisons) if each.sample.at < now - self._pace.minute)
        record = list(islice(earlier, _TRACK_RECORD))
        if len(record) < _LEAST_TRACK_RECORD:
            return 0.0
        worst_miss = max(abs(math.log(each.ratio)) for each in record)
        return max(median(each.margin for each in record) - worst_miss, 0.0)

    def _early(self, measure: Measure) -> Comparison | None:
        """The first samples give only an upper bound, so they can show a fault, but not that all is well."""
        sample = measure.sample
        if self.signal.tells != "speed":
            return None
        if not self.evidence.score:  # Where samples are rare, the traffic may since have changed in any way.
            self._first = [each for each in self._first if sample.at - each.at <= 2 * self._pace.learn_for]
        expected = expect_early(self._first, sample.features, self.signal.prior)
        margin = margin_for(self.signal, measure, expected) if expected else 0.0
        vote = vote_on(self.signal, sample, expected, margin, is_open=False) if expected else -1.0
        if vote > 0 or self.evidence.score:
            self.evidence.add(sample.at, vote, self._pace)
        if expected and vote > 0:
            self.comparisons.append(comparison := Comparison(sample, expected, margin, vote))
            return comparison
        if len(self._first) < FIRST_SAMPLES and sample.trust > _LEAST_TRUST:
            self._first.append(sample)
        return None

    def agreeing(self, now: float, ratio: float) -> list[Comparison]:
        """Return the recent comparisons that were too long by about this ratio."""
        if not self.evidence.score:
            return []
        return [each for each in self.recent(now) if each.vote > 0 and abs(math.log(ratio / each.ratio)) < _AGREEMENT]

    def is_judging(self, now: float) -> bool:
        return self.evidence.is_fresh(now, self._pace) and (self.evidence.is_open or self.baseline.ready)

    def has_just_been_long(self, times: int = 1) -> bool:
        latest = list(islice(reversed(self.comparisons), times))
        return len(latest) == times and all(comparison.vote > _CLEAR_VOTE for comparison in latest)

    def recent(self, now: float) -> list[Comparison]:
        """Return the informative comparisons of the last two minutes, newest first, and none before an incident."""
        start = now - max(_RECENT_MINUTES * self._pace.minute, 2.5 * self.evidence.interval)
        if self.evidence.is_open:
            start = max(start, self.evidence.since)
        found = []
        for comparison in reversed(self.comparisons):
            if comparison.sample.at < start:
                break
            is_telling = comparison.vote > 0 or comparison.expected.doubt <= MOST_DOUBT
            if is_telling and (comparison.sample.trust > _LEAST_TRUST or comparison.vote < 0):
                found.append(comparison)
        return found

    def highest_ratio(self, now: float) -> float | None:
        """Return the recent ratio, or the latest if that is higher, so that a change shows at once."""
        ratios = [comparison.ratio for comparison in self.recent(now)]
        return max(ratios[0], median(ratios)) if ratios else None

    def is_unfamiliar(self, now: float, ratio: float) -> bool:
        """Tell whether the load has been so far from all that was learned that it could be most of this ratio."""
        doubt = min((each.expected.doubt for each in self.recent(now)), default=0.0)
        return self.baseline.ready and math.log(ratio) < 2 * doubt

    def has_strayed_before(self, ratio: float) -> bool:
        """Tell whether two samples from before the evidence were too long by the square root of this ratio."""
        since = self.evidence.since - self._pace.minute
        return sum(each.sample.at < since and each.vote > 0 and each.ratio**2 > ratio for each in self.comparisons) > 1

    def ratio_before(self) -> float:
        """Return the ratio in the three minutes before the evidence began, which tells a sudden loss from a creep."""
        since = self.evidence.since
        before = [each for each in self.comparisons if since - 3 * self._pace.minute <= each.sample.at < since]
        return max(median([each.ratio for each in before] or [1.0]), 1.0)

    def ratio(self, now: float) -> float | None:
        """Return the recent time over the usual one. An incident without recent samples keeps that of its last ones."""
        recent = self.recent(now)
        if not recent and self.evidence.is_open and self.comparisons:
            recent = self.recent(self.comparisons.last.sample.at)
        return median(comparison.ratio for comparison in recent) if recent else None
