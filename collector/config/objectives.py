"""Parse a service-level objective, such as `ttft.p99<500ms`."""

import re

from collector.base.errors import suggest
from collector.config import values
from collector.data.objective import TIME_METRICS, Objective, unit_of

_WHOLE_STEP_METRICS = ("errors", "throughput")
_METRICS = (*TIME_METRICS, "tps", *_WHOLE_STEP_METRICS)
_RULE = re.compile(r"(?P<metric>\w+)(\.(?P<statistic>mean|max|min|p\d\d?(\.\d+)?))?\s*(?P<sign>[<>]=?)\s*(?P<limit>.+)")
_PARSERS_BY_UNIT = {"seconds": values.duration, "ratio": values.ratio, "tokens_per_second": values.number(0, 1e12)}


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
    limit = _PARSERS_BY_UNIT[unit_of(metric)](match["limit"])
    return Objective(text, metric, statistic, match["sign"], limit, unit_given=not text[-1].isdigit())
