"""Drive a detector as the sidecar does, and keep what it said."""

import math
from typing import NamedTuple

import msgspec

from collector.data.health import Change, Health
from collector.data.observation import ServerDetected
from collector.health.detector import Detector, DetectorState
from collector.results.recording import time_of
from tests.support.recordings import PACE

_SECONDS_BETWEEN_LOOKS = 20


class Watched(NamedTuple):
    detector: Detector
    changes: list[Change]
    history: list[tuple[float, Health]]

    @property
    def health(self):
        return self.history[-1][1]

    @property
    def opened(self):
        return {change.condition for change in self.changes if change.opened}

    @property
    def holding(self):
        return {name for name, condition in self.health.conditions.items() if condition.holds}

    @property
    def story(self):
        """This explains a failed assertion."""
        lines = [f"{each.at:.0f} s, {each.condition} {each.opened}: {each.summary}" for each in self.changes]
        return "\n".join(lines) or f"Nothing opened. {self.health.conditions['slow'].summary}"

    def opened_at(self, condition):
        return min((each.at for each in self.changes if each.condition == condition and each.opened), default=math.inf)

    def closings(self, condition):
        return [each.at for each in self.changes if each.condition == condition and not each.opened]

    def summary(self, condition):
        return self.health.conditions[condition].summary


def watch(observations, pace=PACE, state=None):
    detector = Detector(pace, state)
    changes, history = [], []
    for observation in observations:
        now = time_of(observation)
        changes += detector.observe(observation)
        if not history or now - history[-1][0] >= _SECONDS_BETWEEN_LOOKS:
            history.append((now, detector.health()))
    history.append((now, detector.health()))
    return Watched(detector, changes, history)


def watch_with_restart(observations, at, away=30):
    """Return what was said before and after a restart of the sidecar. The state passes through JSON."""
    observations = list(observations)
    before = watch(each for each in observations if time_of(each) < at)
    state = msgspec.json.decode(msgspec.json.encode(before.detector.state()), type=DetectorState)
    latest = [each for each in observations if isinstance(each, ServerDetected) and each.at < at + away][-1]
    detected = ServerDetected(latest.target, at + away, latest.identity)
    return before, watch([detected, *(each for each in observations if time_of(each) >= at + away)], state=state)
