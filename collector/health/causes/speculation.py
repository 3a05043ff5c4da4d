"""Fewer of the drafted tokens are accepted, so each step gives fewer."""

from collector.health.cause import RULED_OUT, UNCLEAR, UNSEEN, Cause, Clue, Onset, moved
from collector.health.causes.traffic import lateness
from collector.health.seen.figures import rise
from collector.health.seen.target import Seen

_LEVEL = 0.95
_FALLEN = 0.85  # Acceptance follows what users ask for, and so wanders by less than this.
_PART_OF_THE_LOSS = 0.6  # On a scale of logarithms, the fall has to be this much of the loss.


def look(seen: Seen, onset: Onset) -> Clue:
    shift = seen.trends.shift("tokens a step", onset.since, onset.now)
    if shift is None:
        return UNSEEN if seen.trends.since("tokens a step", onset.since, onset.now) else UNCLEAR
    if rise(shift) > _LEVEL:
        return RULED_OUT
    if rise(shift) > _FALLEN or shift.after.mean >= shift.earlier[0]:
        return UNCLEAR
    sentence = f"Speculation fell from {shift.before.mean:.1f} to {shift.after.mean:.1f} tokens a step."
    share = onset.share or 1 / lateness(seen, onset.now)
    return moved(sentence) if rise(shift) <= share**_PART_OF_THE_LOSS < _FALLEN else Clue("unclear", sentence)


CAUSE = Cause(
    "speculation",
    "fewer accepted drafts",
    "If users ask for the same as before, restart the server. If not, try another draft model or turn speculation off.",
    ("slow", "replica_slow", "overloaded"),
    look,
)
