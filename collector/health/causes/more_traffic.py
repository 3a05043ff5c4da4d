"""More requests arrive."""

from functools import partial

from collector.health.cause import SLOWNESS, Cause
from collector.health.causes.traffic import look_at
from collector.health.seen.trends import Shift
from collector.health.words import amount


def _describe(rate: Shift) -> str:
    return f"Requests rose from {amount(max(rate.before.mean, 0) * 60)} to {amount(rate.after.mean * 60)} a minute."


CAUSE = Cause(
    "more_traffic",
    "more traffic",
    "Add replicas, or limit the rate of whoever sends it. A restart will not help.",
    SLOWNESS,
    partial(look_at, "requests", _describe),
)
