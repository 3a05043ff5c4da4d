"""All the learners of one target, and what can be read from them together."""

from collections.abc import Iterable, Iterator

from collector.health.learning.learner import Learner, LearnerState, Signal
from collector.health.pace import Pace

LearnersState = dict[str, dict[str, LearnerState]]  # This is by signal, and then by key.

_MINUTES_WITHOUT_SAMPLES = 15
_BACK_TO_USUAL = 1.1


class Learners:
    """A learner is made when its first sample comes, so a target has only those that its sources can feed."""

    def __init__(self, signals: Iterable[Signal], pace: Pace, state: LearnersState) -> None:
        self._pace = pace
        self._learners = {
            (signal.name, key): Learner(signal, key, pace, saved)
            for signal in sorted(signals, key=lambda signal: signal.rank)
            for key, saved in state.get(signal.name, {}).items()
        }

    def __iter__(self) -> Iterator[Learner]:
        """The most direct measures come first."""
        return iter(self._learners.values())

    def state(self) -> LearnersState:
        state: LearnersState = {}
        for (name, key), learner in self._learners.items():
            state.setdefault(name, {})[key] = learner.state()
        return state

    def find(self, name: str, key: str) -> Learner | None:
        return self._learners.get((name, key))

    def of(self, signal: Signal, key: str) -> Learner:
        if (signal.name, key) not in self._learners:
            self._learners[signal.name, key] = Learner(signal, key, self._pace)
            self._learners = dict(sorted(self._learners.items(), key=lambda item: item[1].signal.rank))
        return self._learners[signal.name, key]

    def telling(self, what: str) -> list[Learner]:
        return [learner for learner in self if learner.signal.tells == what]

    def freshest(self, name: str) -> Learner | None:
        """Return the learner of a signal that had a sample last. The others may be of probes that are gone."""
        return max((each for each in self if each.signal.name == name), key=_last_sampled, default=None)

    def worst_open(self, what: str, now: float, is_busy: bool) -> Learner | None:
        """Return the learner that shows the largest fault by the most direct signal, and close those that are stale.

        A fault can keep the samples from coming, as when probes no longer get through. So it stands for a while
        without them, if the server is still busy and no other measure shows that it is over.
        """
        learners = self.telling(what)
        for learner in learners:
            if learner.evidence.is_open and not learner.is_judging(now):
                ratios = [other.ratio(now) for other in learners if other.is_judging(now)]
                is_over = any(ratio is not None and ratio < _BACK_TO_USUAL for ratio in ratios)
                is_old = now - (learner.evidence.latest or 0) > _MINUTES_WITHOUT_SAMPLES * self._pace.minute
                if is_over or is_old or not is_busy:
                    learner.evidence.clear()
                    is_unresolved = learner.baseline.ready and not is_over
                    learner.evidence.unresolved_until = now + self._pace.accept_after if is_unresolved else 0.0
        still_open = [learner for learner in learners if learner.evidence.is_open]
        return min(still_open, key=lambda each: (each.signal.rank, -(each.ratio(now) or 0)), default=None)

    def slowdown(self, now: float) -> float:
        """Return how many times as long as usual a token now takes, by the most direct measure that is up to date."""
        highest = 1.0
        for learner in self.telling("speed"):
            ratio = learner.highest_ratio(now)
            if ratio is None or (learner.comparisons.last.vote > 0 and learner.comparisons.last.sample.trust <= 0.5):
                continue  # Prompts may have made those steps long.
            highest = max(highest, ratio)
            if now - learner.comparisons.last.sample.at <= self._pace.minute / 4:
                break
        return highest

    def any_suspicious(self, now: float) -> bool:
        return any(each.evidence.suspicious and each.evidence.is_fresh(now, self._pace) for each in self)


def _last_sampled(learner: Learner) -> float:
    return learner.latest.at if learner.latest else learner.baseline.memory.latest or 0.0
