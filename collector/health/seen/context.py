"""What else has changed: the sentences that follow a condition's own evidence."""

import math
from statistics import mean

from msgspec import Struct

from collector.health.pace import Pace
from collector.health.seen.load import Interval, LoadTracker
from collector.health.words import amount, clock, counted

_USUAL_MEMORY = 1800.0
_NOTABLE = 1.5
_NOTABLE_BATCH = 2.0  # In a small batch, a change of fewer requests than this is chance.
_RECENT_RELEASE = 1800.0


class Usual(Struct):
    """The means of the load while nothing was wrong, and the last change of the server's version."""

    batch: float = 0.0
    prompt_tokens: float | None = None
    seconds: float = 0.0
    version_change: tuple[float, str, str] | None = None

    def add(self, interval: Interval) -> None:
        if not interval.load_after.running:  # Idle time would make any batch look larger than usual.
            return
        self.seconds = min(self.seconds + interval.seconds, _USUAL_MEMORY)
        share = min(interval.seconds / self.seconds, 1.0)
        self.batch += share * (interval.load_after.running - self.batch)
        if interval.prompt_tokens:
            before = self.prompt_tokens or interval.prompt_tokens
            self.prompt_tokens = before + share * (interval.prompt_tokens - before)


def recent_prompt_tokens(load: LoadTracker, now: float, pace: Pace) -> float | None:
    sizes = [each.prompt_tokens for each in load.between(now - pace.minute, now) if each.prompt_tokens]
    return sum(sizes) / len(sizes) if sizes else None


def _differs(now: float, usual: float) -> bool:
    return abs(math.log(max(now, 1) / max(usual, 1))) > math.log(_NOTABLE)


def describe_load(usual: Usual, load: LoadTracker, now: float, pace: Pace) -> str:
    window = load.between(now - pace.minute, now)
    if not window or "requests_running" not in window[-1].after.gauges:
        return "The server's load is not known."
    batch = mean([each.load_after.running for each in window if each.load_after.running] or [0])
    if not usual.seconds and batch:
        return f"The batch holds {counted(batch, 'request')}."
    prompt_tokens = recent_prompt_tokens(load, now, pace)
    batch_differs = _differs(batch, usual.batch) and abs(batch - usual.batch) >= _NOTABLE_BATCH
    about_batch = "The batch size is as usual."
    if batch_differs:
        about_batch = f"The batch holds {counted(batch, 'request')} where {amount(usual.batch)} is usual."
    if not (prompt_tokens and usual.prompt_tokens):
        return about_batch
    if _differs(prompt_tokens, usual.prompt_tokens):
        return (
            f"{about_batch} Prompts have {amount(prompt_tokens)} tokens where {amount(usual.prompt_tokens)} is usual."
        )
    return f"{about_batch} Prompt sizes are as usual." if batch_differs else "Batch and prompt sizes are as usual."


def describe_release(usual: Usual, since: float) -> str:
    if usual.version_change is None or usual.version_change[0] < since - _RECENT_RELEASE:
        return ""
    at, old, new = usual.version_change
    return f"The version changed from {old} to {new} at {clock(at)}."
