"""Read the parameters of a request to the sidecar's port."""

import math
import re
from collections.abc import Collection, Mapping

from collector.history.past import Period

_LATEST_TIME = 1e11  # Unix time in milliseconds is past this, and in seconds is not.

Query = Mapping[str, str]


class BadQuery(ValueError):
    status = 400


class NotFound(BadQuery):
    status = 404


def require_known(query: Query, names: Collection[str]) -> None:
    if query.keys() - names:
        raise BadQuery(f"the filters are {', '.join(names)}")


def whole_number(query: Query, name: str, default: int, most: int) -> int:
    text = query.get(name, str(default))
    if not (re.fullmatch("[0-9]{1,9}", text) and 0 < int(text) <= most):
        raise BadQuery(f"{name} goes from 1 to {most}")
    return int(text)


def _time(query: Query, name: str, default: float) -> float:
    try:
        at = float(query.get(name, default))
    except ValueError:
        at = math.nan
    if not 0 <= at <= _LATEST_TIME:
        raise BadQuery(f"'{name}' is a Unix time in seconds")
    return at


def period_of(query: Query, default_start: float = 0.0, default_end: float = _LATEST_TIME) -> Period:
    period = Period(_time(query, "from", default_start), _time(query, "to", default_end))
    if "from" in query and period.start >= period.end:
        raise BadQuery("the period must start before it ends")
    return period
