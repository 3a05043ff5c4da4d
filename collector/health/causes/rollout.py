"""The server was restarted, or runs another version or other settings, since just before the symptom."""

from collector.health.cause import FAILURES, RULED_OUT, SLOWNESS, Cause, Clue, Onset, moved
from collector.health.seen.target import Seen
from collector.health.words import clock

_MINUTES_BEFORE = 10


def look(seen: Seen, onset: Onset) -> Clue:
    oldest = onset.since - _MINUTES_BEFORE * seen.pace.minute
    recent = [each for each in seen.releases.changes if each.at >= oldest]
    return moved(" ".join(f"{each.what} at {clock(each.at)}." for each in recent)) if recent else RULED_OUT


CAUSE = Cause(
    "rollout",
    "a restart or a rollout",
    "If it was a rollout, compare it with the last one and roll it back. If not, read the log from before the restart.",
    (*SLOWNESS, *FAILURES, "wrong_output", "buffered"),
    look,
)
