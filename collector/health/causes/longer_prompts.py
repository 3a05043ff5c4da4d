"""Prompts have become longer."""

from functools import partial

from collector.health.cause import SLOWNESS, Cause
from collector.health.causes.traffic import look_at
from collector.health.seen.trends import Shift
from collector.health.words import amount


def _describe(size: Shift) -> str:
    return f"The mean prompt grew from {amount(max(size.before.mean, 0))} to {amount(size.after.mean)} tokens."


CAUSE = Cause(
    "longer_prompts",
    "longer prompts",
    "Find who sends them. Limit their length, give them replicas of their own, or prefill in smaller chunks.",
    SLOWNESS,
    partial(look_at, "prompts", _describe),
)
