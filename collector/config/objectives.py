"""Service-level objectives, such as `ttft.p99<500ms`."""

import operator
import re
from typing import NamedTuple

from collector.base.errors import ConfigError, suggest
from collector.config import values

_ALIASES = {
    "duration": "latency",
    "request_duration": "latency",
    "e2e": "latency",
    "itl": "gap",
    "error_rate": "errors",
}
_TIMES = ("latency", "ttft", "tpot", "gap", "queue", "inference", "outside")
_WHOLE_STEP = ("errors", "throughput")
_RULE = re.compile(r"(?P<figure>\w+)(\.(?P<statistic>mean|max|min|p\d\d?(\.\d+)?))?\s*(?P<sign>[<>]=?)\s*(?P<limit>.+)")
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Objective(NamedTuple):
    text: str
    figure: str
    statistic: str | None  # None for a figure of the whole step
    sign: str
    limit: float

    def holds(self, value: float) -> bool:
        return bool(_SIGNS[self.sign](value, self.limit))

    @property
    def unit(self) -> str:
        return "seconds" if self.figure in _TIMES else "ratio" if self.figure == "errors" else "tokens_per_second"


def parse_objective(text: str) -> Objective:
    if not (match := _RULE.fullmatch(text.strip().lower())):
        raise ConfigError(f"--slo {text}: write it in quotes, like 'ttft.p99<500ms', 'tps.p10>20' or 'errors<1%'")
    figure, statistic = _ALIASES.get(match["figure"], match["figure"]), match["statistic"]
    if figure not in (known := (*_TIMES, "tps", *_WHOLE_STEP)):
        raise ConfigError(f"--slo {text}: unknown figure '{figure}'; {suggest(figure, known)}")
    if (figure in _WHOLE_STEP) == bool(statistic):
        fix = f"leave out '.{statistic}'" if statistic else f"say which statistic, as in '{figure}.p99'"
        raise ConfigError(f"--slo {text}: {fix}")
    if figure == "errors" and match["limit"] == "1":
        raise ConfigError(f"--slo {text}: a bare 1 would allow every request to fail; write 1%")
    parse = values.duration if figure in _TIMES else values.ratio if figure == "errors" else values.number(0, 1e12)
    try:
        return Objective(text.strip(), figure, statistic, match["sign"], parse(match["limit"]))
    except ValueError as error:
        raise ConfigError(f"--slo {text}: {error}") from None
