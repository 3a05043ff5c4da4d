"""Prefix-cache hits fell so far that twice the share of each prompt is computed, while traffic and speed are level."""

from collector.health.cause import RULED_OUT, UNCLEAR, UNSEEN, Cause, Clue, Onset, moved
from collector.health.causes.traffic import LEVEL, has_grown, is_old_queue
from collector.health.seen.figures import hits_collapsed, more_to_compute
from collector.health.seen.target import Seen


def look(seen: Seen, onset: Onset) -> Clue:
    hits = seen.trends.shift("hits", onset.since, onset.now)
    if hits is None:
        return UNSEEN
    if more_to_compute(hits) < LEVEL:
        return RULED_OUT
    if not hits_collapsed(seen.trends, onset.since, onset.now):
        return UNCLEAR
    sentence = f"Prefix-cache hits fell from {hits.before.mean:.0%} to {hits.after.mean:.0%} of prompt tokens."
    # Requests that pile up, in a surge or on a slower server, evict prefixes.
    has_slowed = any(each.evidence.is_open for each in seen.learners.telling("speed"))
    has_slowed |= seen.learners.slowdown(onset.now) > LEVEL
    is_effect = has_grown(seen, onset) or has_slowed or is_old_queue(seen, onset)
    is_too_small = more_to_compute(hits) ** 2 * (onset.share or 1.0) < 1
    return Clue("unclear", sentence) if is_effect or is_too_small else moved(sentence)


CAUSE = Cause(
    "prefix_cache",
    "fewer prefix-cache hits",
    "Check that the router still keeps a conversation on one replica, and that no client now varies how prompts begin.",
    ("first_token_slow", "overloaded"),
    look,
)
