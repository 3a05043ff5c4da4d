"""A fit with the loads that it has seen, which together say what to expect at a load and how sure that is."""

import math
from collections.abc import Sequence

from msgspec import Struct

from collector.health.learning.regression import Fit, Prior, Sample, Vector, dot, fit

_OPEN_ENDED_FROM = 4  # From this index on, features count tokens, whose cost is known to grow in proportion.
_EXTRAPOLATION_DOUBT = 0.5  # This share of what the fit predicts beyond the load that it has seen is in doubt.
_STANDARD_ERRORS = 2.0
_CONTEXT_LEAD = 1.2  # The context may outgrow the batch by this factor by chance alone.


class Expectation(Struct, frozen=True, gc=False):
    seconds: float
    doubt: float  # The logarithm of the true usual time may be this much higher, for all that we have seen.
    noise: float


class Model(Struct, frozen=True):
    fit: Fit
    highest: Vector  # This has the highest value of each feature among the samples.

    def expect(self, features: Vector) -> Expectation:
        seconds = self.fit.predict(features)
        doubt = _STANDARD_ERRORS * self.fit.standard_error(features) + self._doubt_beyond_experience(features)
        return Expectation(seconds, math.log1p(doubt / seconds), self.fit.noise)

    def _doubt_beyond_experience(self, features: Vector) -> float:
        """Return the seconds by which a load may cost more than predicted, if it is higher than any that was seen.

        Batch and context rise together, so the fit may have given the cost of one to the other.
        That shows only when the context outgrows the batch, as it does when prompts get longer.
        """
        costs, load, highest = (vector[1:_OPEN_ENDED_FROM] for vector in (self.fit.costs, features, self.highest))
        predicted_cost = dot(costs, load)
        unseen_cost = predicted_cost - dot(costs, list(map(min, load, highest)))
        if not load or highest[-1] <= 0:
            return _EXTRAPOLATION_DOUBT * unseen_cost
        cost_if_all_context = dot(costs, highest) * load[-1] / highest[-1]
        misplaced_cost = min(cost_if_all_context - _CONTEXT_LEAD * predicted_cost, self.fit.predict(features))
        return _EXTRAPOLATION_DOUBT * (unseen_cost + max(misplaced_cost, 0.0))


def model_of(samples: Sequence[Sample], prior: Prior) -> Model:
    highest = [max(column) for column in zip(*(sample.features for sample in samples), strict=True)]
    return Model(fit(samples, prior), highest)
