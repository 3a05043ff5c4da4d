"""Service-level objectives, such as `ttft.p99<500ms`."""

import operator
import re
from collections.abc import Iterable
from typing import NamedTuple

from collector.base.errors import suggest
from collector.config import values

_TIME_METRICS = ("latency", "ttft", "tpot", "gap", "queue", "inference", "outside")
_WHOLE_STEP_METRICS = ("errors", "throughput")
_METRICS = (*_TIME_METRICS, "tps", *_WHOLE_STEP_METRICS)
_RULE = re.compile(r"(?P<metric>\w+)(\.(?P<statistic>mean|max|min|p\d\d?(\.\d+)?))?\s*(?P<sign>[<>]=?)\s*(?P<limit>.+)")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_PARSERS_BY_UNIT = {"seconds": values.duration, "ratio": values.ratio, "tokens_per_second": values.number(0, 1e12)}


def _unit_of(metric: str) -> str:
    if metric in _TIME_METRICS:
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
        return _unit_of(self.metric)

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


def parse_objective(text: str) -> Objective:
    try:
        return _parse(text.strip())
    except ValueError as error:
        raise ValueError(f"{text}: {error}") from None


def _parse(text: str) -> Objective:
    match = _RULE.fullmatch(text.lower())
    if not match:
        raise ValueError("write it in quotes, like 'ttft.p99<500ms', 'tps.p10>20' or 'errors<1%'")
    metric = match["metric"]
    statistic = match["statistic"]
    if metric not in _METRICS:
        raise ValueError(f"unknown metric '{metric}'; {suggest(metric, _METRICS)}")
    if metric in _WHOLE_STEP_METRICS and statistic:
        raise ValueError(f"leave out '.{statistic}'")
    if metric not in _WHOLE_STEP_METRICS and not statistic:
        raise ValueError(f"say which statistic, as in '{metric}.p99'")
    if metric == "errors" and match["limit"] == "1":
        raise ValueError("a bare 1 would allow every request to fail; write 1%")
    limit = _PARSERS_BY_UNIT[_unit_of(metric)](match["limit"])
    return Objective(text, metric, statistic, match["sign"], limit, unit_given=not text[-1].isdigit())
