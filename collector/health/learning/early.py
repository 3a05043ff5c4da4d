"""What to expect before there is a fit, so that a server which degrades while it is learned is not learned as usual.

No cost is negative. So a time cannot have grown by more than the feature that has grown most since the first samples.
"""

from collections.abc import Sequence

from collector.health.learning.model import Expectation
from collector.health.learning.regression import Prior, Sample, Vector

FIRST_SAMPLES = 12
_FEWEST_SAMPLES = 2
_DOUBT = 0.28
_NOISE = 0.1


def expect_early(first: Sequence[Sample], features: Vector, prior: Prior) -> Expectation | None:
    if len(first) < _FEWEST_SAMPLES:
        return None
    bounds = sorted(sample.seconds * _most_growth(sample.features, features, prior) for sample in first)
    # Never the lowest: one sample that a late read has shortened would make all later ones slow, for good.
    return Expectation(bounds[max(len(bounds) // 4, 1)], _DOUBT, _NOISE)


def _most_growth(before: Vector, now: Vector, prior: Prior) -> float:
    """A feature that was 0 has not grown without limit, because the prior bounds what each unit of it can cost."""
    return max(
        (new + 1 / deviation) / (old + 1 / deviation)
        for old, new, deviation in zip(before, now, prior.deviations, strict=True)
    )
