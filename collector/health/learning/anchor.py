"""The long-term memory of a time, which a slow decline cannot move.

A baseline remembers about a day, so it follows a server that loses a little each hour. The anchor is an old model that
is never fitted again. The recent model still gives the shape of the costs, and the anchor gives their level.
"""

import math
from collections.abc import Sequence
from statistics import median

from msgspec import Struct, structs

from collector.health.learning.model import Expectation, Model
from collector.health.learning.regression import Sample

_MOST_DOUBT = 0.15  # The two models are compared only at loads that the anchor knows this well.
_FASTER = 0.05  # A server that has become this much faster is held to its new speed.
_DRIFT_BY_CHANCE = 0.08  # Fits to different traffic on one healthy server differ by about this much.


class Anchor(Struct, frozen=True):
    model: Model
    drift: float = 0.0  # This is the logarithm of the recent model's times over the anchor's.
    inherited_drift: float = 0.0  # The anchor's own times had drifted by this much from those of an earlier anchor.

    def hold(self, expectation: Expectation) -> Expectation:
        """Take out of the recent model's expectation what the server has lost since the anchor was set."""
        lost = max(self.inherited_drift + self.drift, 0.0)
        doubt = expectation.doubt + min(lost, _DRIFT_BY_CHANCE)
        return Expectation(expectation.seconds / math.exp(lost), doubt, expectation.noise)

    def follow(self, recent: Model, samples: Sequence[Sample]) -> "Anchor":
        """Measure the drift anew. An anchor that knows too few of today's loads hands its drift on to a new one."""
        expected = [(sample.features, self.model.expect(sample.features)) for sample in samples]
        drifts = [math.log(recent.fit.predict(at) / old.seconds) for at, old in expected if old.doubt <= _MOST_DOUBT]
        drift = median(drifts) if drifts else self.drift
        if self.inherited_drift + drift < -_FASTER:
            return Anchor(recent)
        if len(drifts) < len(samples) / 2:
            return Anchor(recent, inherited_drift=self.inherited_drift + drift)
        return structs.replace(self, drift=drift)
