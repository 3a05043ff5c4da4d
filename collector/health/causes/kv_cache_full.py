"""The KV cache has filled, so requests wait for room, or are preempted and computed again.

It is named if the cache is now mostly full and seldom was, it filled before the server slowed, and traffic is level.
Full means 95% in use, or 80% with a queue, or preempting.
"""

from collector.health.cause import RULED_OUT, SLOWNESS, UNCLEAR, UNSEEN, Cause, Clue, Onset, moved
from collector.health.causes.traffic import LEVEL, has_grown, is_old_queue, lateness
from collector.health.seen.figures import hits_collapsed
from collector.health.seen.target import Seen
from collector.health.words import amount

_MOSTLY, _SELDOM = 0.5, 0.2  # These are shares of the time for which the cache is full.


def look(seen: Seen, onset: Onset) -> Clue:
    trends, since, now = seen.trends, onset.since, onset.now
    full = trends.since("cache full", since, now)
    if full is None:
        return UNSEEN
    if full.mean < _MOSTLY:
        return UNCLEAR if full.amount else RULED_OUT
    usage, was_full = trends.shift("cache", since, now), trends.shift("cache full", since, now)
    preempted = trends.since("preemptions", since, now)
    end = f", with {amount(preempted.mean * 60)} preemptions a minute." if preempted and preempted.amount else "."
    if usage is None or was_full is None or was_full.before.mean > _SELDOM:
        return Clue("unclear", f"The KV cache is full{end}")
    sentence = f"The KV cache filled from {usage.before.mean:.0%} to {usage.after.mean:.0%}{end}"
    is_effect = has_grown(seen, onset) or is_old_queue(seen, onset) or not _came_first(seen, onset)
    return Clue("unclear", sentence) if is_effect else moved(sentence)


def _came_first(seen: Seen, onset: Onset) -> bool:
    """A slower server also fills its cache, but only after it has slowed."""
    is_as_fast = lateness(seen, onset.now) <= LEVEL and not hits_collapsed(seen.trends, onset.since, onset.now)
    if onset.condition == "overloaded" and is_as_fast:
        return True
    began = min([onset.since, *(each.evidence.since for each in seen.learners if each.evidence.suspicious)])
    just_before = seen.trends.until("cache full", began, minutes=1)
    return just_before is not None and just_before.amount > 0


CAUSE = Cause(
    "kv_cache_full",
    "a full KV cache",
    "Limit the length of replies or the size of the batch, give the cache more memory, or add replicas.",
    SLOWNESS,
    look,
)
