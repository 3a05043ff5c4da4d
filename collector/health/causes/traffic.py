"""What the two causes from traffic share.

A figure must have risen 1.8 times, beyond chance, beyond every earlier span, and by more than any other figure.
It is named only for `overloaded`, or for late first tokens if it has evicted prefixes.
"""

import math
from collections.abc import Callable

from collector.health.cause import RULED_OUT, UNCLEAR, UNSEEN, Clue, Onset, moved
from collector.health.seen.figures import hits_collapsed, more_to_compute, rise
from collector.health.seen.target import Seen
from collector.health.seen.trends import Shift
from collector.health.words import clock

LEVEL = 1.25  # Traffic that has risen by less is as it was.
_RISEN = 1.8  # Real traffic often moves by less than this beside a fault. Such a rise is told, and not blamed.
_LEAD_MINUTES = 0.5  # A queue takes a while to build.
_STANDARD_ERRORS = 3.0
_YOUNG_QUEUE_MINUTES = 2  # `overloaded` opens after a minute and a half.
_FAILING = 0.05
_FEWEST = 10  # Fewer requests than this may be probes that a scrape has counted, and that have not ended yet.


def shift_of(figure: str, seen: Seen, onset: Onset) -> Shift | None:
    return seen.trends.shift(figure, onset.since, onset.now, _LEAD_MINUTES)


def has_grown(seen: Seen, onset: Onset) -> bool:
    """Tell whether traffic may be what fills the KV cache, or evicts prefixes from it."""
    return any(rise(shift_of(figure, seen, onset)) > LEVEL for figure in ("requests", "prompts"))


def is_old_queue(seen: Seen, onset: Onset) -> bool:
    """Any queue that stands for a while fills the KV cache and evicts prefixes, whatever began it."""
    return onset.condition == "overloaded" and onset.now - onset.since > _YOUNG_QUEUE_MINUTES * seen.pace.minute


def lateness(seen: Seen, now: float) -> float:
    """Return how many times as long as usual the server takes for the same work."""
    open_ones = (each.ratio(now) or 1.0 for each in seen.learners if each.evidence.suspicious)
    return max([seen.learners.slowdown(now), *open_ones])


def _to_outweigh(seen: Seen, onset: Onset, has_evicted: bool) -> float:
    """Return the rise that it takes to be the largest of the changes that add to the server's work."""
    rivals = [_RISEN, *(rise(shift_of(figure, seen, onset)) for figure in ("requests", "prompts"))]
    if hits := seen.trends.shift("hits", onset.since, onset.now):
        rivals.append(math.sqrt(max(more_to_compute(hits), 0.0)))  # Traffic can itself bring some of that about.
    # A server that has itself slowed might have carried this traffic.
    return math.inf if lateness(seen, onset.now) > LEVEL and not has_evicted else max(rivals)


def _may_be_retries(figure: str, seen: Seen, onset: Onset) -> bool:
    """Clients ask again when they fail. A sound server in a surge fails few, and serves no fewer than before."""
    served, failed = shift_of("served", seen, onset), seen.trends.since("failed", onset.since, onset.now)
    serves_fewer = served is not None and LEVEL * served.after.mean < served.before.mean
    return figure == "requests" and (serves_fewer or (failed is not None and failed.mean > _FAILING))


def look_at(figure: str, describe: Callable[[Shift], str], seen: Seen, onset: Onset) -> Clue:
    """The detector has allowed for the load, so traffic explains a loss of speed only by evicting prefixes."""
    shift, requests = shift_of(figure, seen, onset), shift_of("requests", seen, onset)
    if requests and requests.before.amount < _FEWEST and (figure == "prompts" or requests.after.amount < _FEWEST):
        return UNCLEAR
    if shift is None or requests is None:
        return UNSEEN
    is_slower = lateness(seen, onset.now) > LEVEL
    if rise(shift) < LEVEL:
        # Clients that each wait for a reply cannot raise the rate of a full server, however many more they are.
        return UNCLEAR if figure == "requests" and onset.condition == "overloaded" and not is_slower else RULED_OUT
    by_chance = _STANDARD_ERRORS / math.sqrt(max(requests.after.amount, 1))
    if math.log(rise(shift)) < by_chance or shift.after.mean <= LEVEL * shift.earlier[-1]:
        return UNCLEAR
    has_evicted = onset.condition == "first_token_slow" and hits_collapsed(seen.trends, onset.since, onset.now)
    can_explain = has_evicted or onset.condition == "overloaded"
    if not can_explain or rise(shift) < _to_outweigh(seen, onset, has_evicted) or _may_be_retries(figure, seen, onset):
        return Clue("unclear", describe(shift))
    if holder := seen.holder(onset.now):  # The sentence is kept for as long as the incident lasts, so it is dated.
        return Clue("moved", f"{describe(shift)} {holder.describe()} at {clock(onset.now)}.", holder.tenant)
    return moved(describe(shift))
