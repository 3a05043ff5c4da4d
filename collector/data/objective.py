"""A service-level objective, such as `ttft.p99<500ms`."""

import operator
from collections.abc import Iterable
from typing import NamedTuple

TIME_METRICS = ("latency", "ttft", "tpot", "gap", "queue", "inference", "outside")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def unit_of(metric: str) -> str:
    if metric in TIME_METRICS:
        return "seconds"
    return "ratio" if metric == "errors" else "tokens_per_second"


class Objective(NamedTuple):
    text: str
    metric: str
    statistic: str | None  # A metric of the whole step, such as `errors`, has no statistic.
    sign: str
    limit: float
    unit_given: bool  # This is false if the limit is a bare number.

    def holds(self, value: float) -> bool:
        return bool(_COMPARISONS[self.sign](value, self.limit))

    @property
    def unit(self) -> str:
        return unit_of(self.metric)

    @property
    def more_load_cures(self) -> bool:
        return self.metric == "throughput" and self.sign.startswith(">")

    def good_share(self) -> float:
        """Return the share of requests that must meet the limit. A rule that has no such share raises ValueError."""
        bounds_from_above = self.sign.startswith("<")
        if self.metric == "errors":
            share = 1 - self.limit
        elif self.statistic and self.statistic.startswith("p"):
            percentile = float(self.statistic.removeprefix("p")) / 100
            share = percentile if bounds_from_above else 1 - percentile
        else:
            raise ValueError(
                f"{self.text} has no error budget; give a percentile, as in 'ttft.p99<500ms', or 'errors<1%'"
            )
        if bounds_from_above == (self.metric == "tps"):
            raise ValueError(f"{self.text} asks for a worse result, not a better one; turn its sign round")
        if not 0 < share < 1:
            raise ValueError(f"{self.text} has no error budget; it must allow some requests to miss, and not all")
        return round(share, 12)


def rules_that_more_load_cures(objectives: Iterable[Objective]) -> frozenset[str]:
    return frozenset(objective.text for objective in objectives if objective.more_load_cures)
