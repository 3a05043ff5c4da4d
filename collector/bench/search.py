"""Choose the steps of a search for the highest load that meets the objectives.

1. It explores with short steps: it doubles the load until that looks like too much, and then halves the gap.
   A step that is too short or cold is repeated, longer. One that misses only `throughput>X` asks for more load.
2. It confirms the best load in a long step, which is doubled while promising but unclear. Random arrivals pass twice.
3. It shows that a slightly higher load is clearly too much: twice, or once in a long step.

A confirming step has a length that it needs and a greater one that is wanted. Steps are shortened to fit the time left.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from collector.bench.plan import make_step
from collector.config.load_test import LoadSettings
from collector.data.objective import Objective, rules_that_more_load_cures
from collector.results.stats import percent_of
from collector.results.summary import StepSummary
from collector.results.tally import Tally
from collector.results.verdicts import capacity
from collector.results.verdicts.capacity import Bracket

MOST_STEPS = 48
_RATE_PRECISION, _CLIENT_PRECISION = 0.05, 0.02  # Exploring ends when the gap is this share of the load.
_CONFIRMING_PRECISION = 0.07
_STEP_UP = 1.19  # This is just within capacity.WIDEST_GAP.
# A search halves the starting rate at most this often, because each halving makes a counted step twice as long.
_MOST_HALVINGS = 3
# These say how long a step should be: in multiples of a request's latency, and in requests.
_EXPLORING_LATENCIES, _CONFIRMING_LATENCIES = 4, 10
# A percentile needs this many samples beyond it. Concurrent requests are correlated, so the share of the step that
# lies beyond it should also span this many latencies: 30 in all for a P90, and 300 for a P99.
_SAMPLES_IN_A_TAIL, _LATENCIES_IN_A_TAIL = 5, 3
_WANTED_AT_LEAST = 200  # With fewer requests, their random lengths move even a median.
# With random arrivals, a confirming step has this many requests, because a queue near its limit builds up slowly.
_NEEDED_AT_RANDOM, _WANTED_AT_RANDOM = 600, 1000
_BURSTS_IN_A_TAIL = 5  # Its slow requests come in bursts, so a tail needs this many times the samples.
_WANTED_STRETCH, _NEEDED_STRETCH = 32, 256  # These cap the wanted and the needed length, as multiples of the user's.
_MOST_GROWTH = 16  # A step is at most this many times as long as the one that it repeats.
_MOST_TRIES = 4
_TOO_SHORT = ("short", "conversations", "few_requests")
_CURED_BY_LENGTH = (*_TOO_SHORT, "cold")
_LONGEST_SHARE = 1 / 6  # No step takes more of the search's time, so that there is room to confirm and to try again.
WORTH_ONE_MORE_TRY = ("unreachable", "outage", "stray_failures", "unknown", "client_limited")


class Trial(NamedTuple):
    level: float
    stretch: float = 1.0  # The step is this many times as long as the user's --duration or --requests.
    confirming: bool = False
    needed: float = 0.0  # A confirming step proves its point only with this stretch or more.

    @property
    def hurried(self) -> bool:
        return self.stretch < self.needed


class Search:
    """`record` takes the result of each trial that `next_trial` gave. This class uses no I/O and no clock."""

    def __init__(self, load: LoadSettings, start: float) -> None:
        self.is_out_of_time = False
        self._load = load
        self._load_cures = rules_that_more_load_cures(load.slo)
        self._arrives_at_random = bool(load.rate) and load.arrival != "constant"
        self._tail = _thinnest_tail(load.slo)
        self._whole = not (load.rate or load.speed)
        self._replays_trace = bool(load.speed)
        self._start = start
        self._highest = max(load.search_max, start)
        self._trials: list[Trial] = []
        self._steps: list[StepSummary] = []

    def record(self, trial: Trial, step: StepSummary, tally: Tally) -> None:
        """The summary is all that this search needs. `SizingSearch` also pools the tallies."""
        self._trials.append(trial)
        self._steps.append(step)

    def next_trial(self, seconds_left: float) -> Trial | None:
        if not self._steps:
            return Trial(self._start)
        latency = self._steps[-1].request_duration_seconds
        seconds_left -= 2 * latency.mean if latency else 0
        if (trial := self._wanted()) is None:
            return self._unhurried(seconds_left)
        unit = self._seconds_unstretched(trial.level)
        room = seconds_left / unit
        longest = max((self._load.search_for or math.inf) * _LONGEST_SHARE / unit, 1)
        if trial.needed <= room / 2.5:  # There is time for two such steps, and for a miss.
            longest = max(longest, trial.needed)
        stretch = trial.stretch if self._replays_trace else min(trial.stretch, longest, room)
        self.is_out_of_time = stretch > room or stretch < min(trial.stretch, longest) / 2
        return None if self.is_out_of_time else trial._replace(stretch=stretch)

    def _unhurried(self, seconds_left: float) -> Trial | None:
        """If time cut the best step below its needed length, run it again in full, provided that it fits."""
        best = capacity.bracket(self._steps, self._load_cures).best
        if best is None or self._steps[-1].doubt in capacity.ENDS_A_SEARCH or capacity.contradiction(self._steps):
            return None
        trial = self._trials[best.step]
        fits = trial.needed * self._seconds_unstretched(trial.level) <= seconds_left
        return trial._replace(stretch=trial.needed) if trial.hurried and fits else None

    def _seconds_unstretched(self, level: float) -> float:
        """Estimate how long a step of the user's length sends requests at that level."""
        if duration := make_step(self._load, 0, level).duration:
            return duration
        trial, step = self._trials[-1], self._steps[-1]
        return max(step.elapsed_seconds, 1e-3) / trial.stretch * (1 if self._whole else trial.level / level)

    def _wanted(self) -> Trial | None:
        if again := self._repeat():
            return again
        if self._steps[-1].doubt in capacity.ENDS_A_SEARCH or capacity.contradiction(self._steps):
            return None
        found = capacity.bracket(self._steps, self._load_cures)
        return self._explore(found) or self._confirm(found)

    def _tries_in_a_row(self) -> int:
        _, latest = next(groupby(reversed(self._trials), lambda trial: (trial.level, trial.confirming)))
        return len(list(latest))

    def _repeat(self) -> Trial | None:
        """Run the last step again, and longer, if that can settle it."""
        trial, step, tries = self._trials[-1], self._steps[-1], self._tries_in_a_row()
        if step.doubt in WORTH_ONE_MORE_TRY and tries == 1:
            return trial
        may_settle = step.doubt in ("noise", "rising") and trial.confirming and self._leans_as_expected(step)
        if not (may_settle or step.doubt in _CURED_BY_LENGTH) or tries >= _MOST_TRIES:
            return None
        growth = _growth_for(step, _EXPLORING_LATENCIES) if step.doubt == "short" else 0
        return trial._replace(stretch=trial.stretch * min(max(growth, 2), _MOST_GROWTH))

    def _leans_as_expected(self, step: StepSummary) -> bool:
        """More samples are worth their time only if they are likely to show what the step was run to show."""
        if self._replays_trace:
            return False
        earlier = [other for other in self._steps if other.level != step.level]
        found = capacity.bracket(earlier, self._load_cures)
        # The step is there to show a miss if it lies above a load that is confirmed, and nothing is left to narrow.
        to_miss = bool(found.best and found.best.confirming and self._explore(found) is None)
        as_measured = all(result.met for result in step.slos)
        return step.doubt == "rising" or as_measured != to_miss

    def _rounded(self, level: float) -> float:
        level = min(level, self._highest)
        return max(int(level), 1) if self._whole else float(f"{level:.4g}")

    def _explore(self, found: Bracket) -> Trial | None:
        low = found.carried[-1].level if found.carried else None
        too_much = found.too_much
        if any(step.confirming for step in too_much):  # Beside a long step, a short one that was unclear says nothing.
            too_much = [step for step in too_much if step.confirming or step.verdict == "missed"]
        high = too_much[0].level if too_much else None
        # Once a long step has set the upper end, short steps cannot narrow the gap any more.
        overruled = bool(low and too_much and too_much[0].confirming)
        precision = _CONFIRMING_PRECISION if overruled else _CLIENT_PRECISION if self._whole else _RATE_PRECISION
        if low and high:
            level = (low + high) / 2 if high - low > precision * low else low
            if overruled and level > low and not found.carried[-1].confirming:
                # The answer is probably just below `high`. Each long step that fails moves the guess further down.
                level = max(level, high / (1 + _RATE_PRECISION * sum(step.confirming for step in found.too_much)))
        elif low:
            level = 2 * low
        else:
            may_halve = self._whole or (high or 0) > self._start / 2**_MOST_HALVINGS
            level = (high or 0) / (2 if may_halve else 1)
        level = self._rounded(level)
        if level in (low, high):
            return None
        return self._long_trial(level, found.carried[-1]) if overruled else Trial(level, self._steady_stretch())

    def _steady_stretch(self) -> float:
        """Return the stretch that exploring steps needed to become steady. A cold start's does not count."""
        needed = (
            repeat.stretch
            for step, repeat in zip(self._steps, self._trials[1:], strict=False)
            if step.doubt in _TOO_SHORT and repeat.level == step.level and not repeat.confirming
        )
        return max(needed, default=1.0)

    def _long_trial(self, level: float, like: StepSummary) -> Trial:
        """Return a confirming trial, whose length is worked out from a step at about that level."""
        if self._replays_trace:  # Another length would be another part of the trace.
            return Trial(level, self._steady_stretch(), confirming=True)
        sent, steady = like.requests.ok + like.requests.failed, self._steady_stretch()
        stretch = self._trials[like.step].stretch
        needed = [_growth_for(like, _CONFIRMING_LATENCIES), _SAMPLES_IN_A_TAIL / self._tail / sent]
        wanted = [_growth_for(like, _LATENCIES_IN_A_TAIL / self._tail), _WANTED_AT_LEAST / sent]
        if self._arrives_at_random:
            needed.append(max(_NEEDED_AT_RANDOM, _BURSTS_IN_A_TAIL * _SAMPLES_IN_A_TAIL / self._tail) / sent)
            wanted += [_WANTED_AT_RANDOM / sent, _growth_for(like, 2 * _CONFIRMING_LATENCIES)]
        length = max(2 * steady, stretch * max(needed), min(stretch * max(wanted), _WANTED_STRETCH))
        longest = max((trial.stretch for trial in self._trials if trial.confirming), default=0)
        length = max(length, longest / 2)  # If one level was hard to settle, a shorter step could pass by luck.
        most = _NEEDED_STRETCH * steady
        return Trial(
            level, min(length, most), confirming=True, needed=min(max(2 * steady, stretch * max(needed)), most)
        )

    def _miss_again(self, step: StepSummary) -> Trial | None:
        """A clear miss needs only to happen twice, to rule out a hiccup or a cold server."""
        tries = sum(other.level == step.level for other in self._steps if other.verdict == step.verdict)
        return None if step.confirming or tries > 1 else self._trials[step.step]

    def _confirm(self, found: Bracket) -> Trial | None:
        if not found.carried:
            lowest = found.too_much[0]
            is_settled = lowest.confirming or not lowest.requests.ok
            return self._miss_again(lowest) if is_settled else self._long_trial(lowest.level or 0, lowest)
        top = found.carried[-1]
        level = top.level or 0
        passes = sum(step.confirming and step.verdict == top.verdict and step.level == level for step in self._steps)
        # Of several levels that are tried near the limit, one may pass by the luck of its arrivals, but hardly twice.
        if not top.confirming or (self._arrives_at_random and passes == 1):
            return self._long_trial(level, top)
        if found.limit and capacity.is_close(top, found.limit):
            return self._miss_again(found.limit)
        above = self._rounded(max(_STEP_UP * level, level + 2 * self._whole))
        tried = any(trial.confirming and trial.level == above for trial in self._trials)
        return None if tried else self._long_trial(above, top)


def _thinnest_tail(objectives: Sequence[Objective]) -> float:
    """Return the share of requests that lie beyond the most extreme percentile."""
    percents = [percent_of(each.statistic or "") for each in objectives if (each.statistic or "").startswith("p")]
    tails = [min(percent, 100 - percent) / 100 for percent in percents]
    return min(filter(None, tails), default=0.5)


def _growth_for(step: StepSummary, latencies: float) -> float:
    """Return how many times as long the step must be for its requests to arrive over that many latencies."""
    latency = step.request_duration_seconds
    if latency is None:
        return 1
    sent = step.requests.ok + step.requests.failed
    in_flight = step.concurrency or (step.rate or sent / max(step.elapsed_seconds - latency.mean, 1e-3)) * latency.mean
    return latencies * in_flight / sent
