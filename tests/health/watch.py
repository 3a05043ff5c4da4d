"""Drive a detector as the sidecar does, and keep what it said."""

import math
from typing import NamedTuple

import msgspec

from collector.data.observation import ServerDetected, time_of
from collector.data.verdict import Change, Verdict
from collector.health.detector import Detector, DetectorState
from tests.support.recordings import PACE

_SECONDS_BETWEEN_LOOKS = 20


class Watched(NamedTuple):
    detector: Detector
    changes: list[Change]
    history: list[tuple[float, Verdict]]

    @property
    def verdict(self):
        return self.history[-1][1]

    @property
    def opened(self):
        return {change.condition for change in self.changes if change.opened}

    @property
    def paged(self):
        return {change.condition for change in self.changes if change.severity == "page"}

    @property
    def holding(self):
        return {name for name, condition in self.verdict.conditions.items() if condition.holds}

    @property
    def story(self):
        """This explains a failed assertion."""
        lines = [f"{each.at:.0f} s, {each.condition} {each.severity}: {each.summary}" for each in self.changes]
        return "\n".join(lines) or f"Nothing opened. {self.verdict.conditions['slow'].summary}"

    def opened_at(self, condition, after=-math.inf):
        openings = (each.at for each in self.changes if each.condition == condition and each.opened)
        return min((at for at in openings if at > after), default=math.inf)

    def paged_at(self, condition):
        pages = (each.at for each in self.changes if each.condition == condition and each.severity == "page")
        return min(pages, default=math.inf)

    def closings(self, condition):
        return [each.at for each in self.changes if each.condition == condition and each.closed]

    def summary(self, condition):
        return self.verdict.conditions[condition].summary


def watch(observations, pace=PACE, state=None):
    detector = Detector(pace, state)
    changes, history = [], []
    for observation in observations:
        now = time_of(observation)
        changes += detector.observe(observation)
        if not history or now - history[-1][0] >= _SECONDS_BETWEEN_LOOKS:
            history.append((now, detector.verdict()))
    history.append((now, detector.verdict()))
    return Watched(detector, changes, history)


def saved(detector):
    return msgspec.json.decode(msgspec.json.encode(detector.state()), type=DetectorState)


def watch_with_restart(observations, at, away=30):
    """Return what was said before and after a restart of the sidecar. The state passes through JSON."""
    observations = list(observations)
    before = watch(each for each in observations if time_of(each) < at)
    state = saved(before.detector)
    latest = [each for each in observations if isinstance(each, ServerDetected) and each.at < at + away][-1]
    detected = ServerDetected(latest.target, at + away, latest.identity)
    return before, watch([detected, *(each for each in observations if time_of(each) >= at + away)], state=state)
