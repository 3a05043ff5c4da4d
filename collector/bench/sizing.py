"""Choose the steps of a search for how much of a trace's peak one replica carries.

Short steps on the busiest part of the peak find a rough answer. Steps over the whole peak then confirm it.
"""

import math

from collector.bench.search import MOST_STEPS, WORTH_ONE_MORE_TRY, Trial
from collector.data.traffic import MOST_REQUESTS, Traffic
from collector.results.summary import StepSummary
from collector.results.tally import Tally
from collector.results.verdicts import capacity
from collector.results.verdicts.plan import Limits, limits_of, meets_as_measured
from collector.results.verdicts.pooling import backing, thin_objectives

_SHORT_SHARE = 1 / 6
_SHORT_PRECISION, _PRECISION = 1.5, 1.08
_STRIDE = 1.25  # The stride grows with each step that does not reach the other side of the limit.
_BEYOND_NOISE = 1.15
_FEWEST_REQUESTS = 5


class SizingSearch:
    """This is used like `Search`."""

    def __init__(self, start: float, highest: float, traffic: Traffic) -> None:
        self.is_out_of_time = False
        self._start = start
        self._lowest = min(_FEWEST_REQUESTS / traffic.peak_requests, start)
        self._highest = max(min(highest, MOST_REQUESTS / traffic.peak_requests), start)
        self._seconds = traffic.peak_seconds
        self._trials: list[Trial] = []
        self._steps: list[StepSummary] = []
        self._tallies: list[Tally] = []

    def record(self, trial: Trial, step: StepSummary, tally: Tally) -> None:
        self._trials.append(trial)
        self._steps.append(step)
        self._tallies.append(tally)

    def next_trial(self, seconds_left: float) -> Trial | None:
        trial = self._wanted()
        latencies = [step.request_duration_seconds.mean for step in self._steps if step.request_duration_seconds]
        if trial and latencies and trial.stretch * self._seconds + min(latencies) > seconds_left:
            self.is_out_of_time = True
            return None
        return trial

    def _wanted(self) -> Trial | None:
        if not self._steps:
            return Trial(self._bounded(self._start), _SHORT_SHARE)
        if len(self._steps) == MOST_STEPS:  # The plan then gives the range that it has.
            return None
        last = self._steps[-1]
        if last.doubt in WORTH_ONE_MORE_TRY and self._trials.count(self._trials[-1]) == 1:
            return self._trials[-1]
        if last.doubt in capacity.ENDS_A_SEARCH or capacity.contradiction(self._steps):
            return None
        if not last.confirming:
            return self._explore()
        level = self._narrow(limits_of(self._steps, self._tallies))
        return Trial(level, confirming=True) if level else None

    def _bounded(self, level: float) -> float:
        return float(f"{min(max(level, self._lowest), self._highest):.3g}")

    def _explore(self) -> Trial:
        """Choose the next scale. A short step that is inconclusive is judged by its figures as measured."""
        fine = [step.verdict != "missed" and all(each.met for each in step.slos) for step in self._steps]
        levels = [trial.level for trial in self._trials]
        high = min((level for level, is_fine in zip(levels, fine, strict=True) if not is_fine), default=math.inf)
        low = max((level for level, is_fine in zip(levels, fine, strict=True) if is_fine and level < high), default=0)
        if not low:  # The time that the server took to clear the step shows how much too high the load was.
            level = high * min(0.5, _SHORT_SHARE * self._seconds / max(self._steps[-1].elapsed_seconds, 1e-3))
        else:
            level = 2 * low if high == math.inf else math.sqrt(low * high)
        level = self._bounded(level)
        if level in levels or (low and high / low <= _SHORT_PRECISION):
            return Trial(level, confirming=True)
        return Trial(level, _SHORT_SHARE)

    def _gather(self, whole: list[StepSummary]) -> float | None:
        """Steps with too few requests cannot narrow the range. Repeat the lowest load for more, or go below it."""
        lowest = min(step.level or 0 for step in whole)
        alike = [step for step in whole if step.level == lowest]
        if not thin_objectives(self._tallies[alike[0].step]):
            return None
        so_far = backing(alike[0], alike, self._tallies)
        if so_far == "too_few" and any(step.verdict == "met" for step in alike):
            return lowest
        lower = self._bounded(lowest / _STRIDE)
        may_yet_pass = so_far != "missed" and any(map(meets_as_measured, alike))
        return lower if lower < lowest or may_yet_pass else None

    def _narrow(self, found: Limits) -> float | None:
        whole = [step for step in self._steps if step.confirming]
        tried = [step.level for step in whole]
        low, high = (each.level if each else None for each in (found.looks_carried, found.too_much))
        if not (low and high):
            stride = min(_STRIDE ** ((len(whole) + 1) / 2), 2)
            level = self._bounded(low * stride if low else (high or 0) / stride)
            if level not in tried:
                return level
            return None if found.clearly_carried else self._gather(whole)
        if not found.clearly_carried and (again := self._gather(whole)):
            return again
        if high / low > _PRECISION:
            return self._bounded(math.sqrt(low * high))
        if sum(step.level == low and meets_as_measured(step) for step in whole) == 1:
            return low  # Another sample of the traffic must pass too.
        if not found.clearly_carried:
            level = self._bounded(min(filter(None, tried)) / _BEYOND_NOISE)
        elif not found.clearly_too_much:
            level = self._bounded(max(filter(None, tried)) * _BEYOND_NOISE)
        else:
            return None
        return None if level in tried else level
