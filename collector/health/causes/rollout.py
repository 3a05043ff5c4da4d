"""The server was restarted, or runs another version or other settings, since just before the symptom."""

from collector.health.cause import FAILURES, RULED_OUT, SLOWNESS, UNSEEN, Cause, Clue, Onset, moved
from collector.health.seen.target import Seen
from collector.health.words import clock

_MINUTES_BEFORE = 3  # A server that has served well for longer has shown that it can.
_MINUTES_AFTER = 0.5  # A change is noticed a little late. One that came later still may be an attempt at a cure.
_MINUTES_WORTH_TELLING = 30


def look(seen: Seen, onset: Onset) -> Clue:
    ages = {each: (onset.since - each.at) / seen.pace.minute for each in seen.releases.changes}
    recent = {each.what: each for each, age in ages.items() if -_MINUTES_AFTER <= age <= _MINUTES_WORTH_TELLING}
    sentence = " ".join(f"{each.what} at {clock(each.at)}." for each in recent.values())
    if any(ages[each] <= _MINUTES_BEFORE for each in recent.values()):
        return moved(sentence)
    if recent or any(age < 0 for age in ages.values()):
        return Clue("unclear", sentence)
    is_visible = seen.answers.has_metrics(onset.now) and seen.trends.has_past(onset.since)
    return RULED_OUT if is_visible else UNSEEN


CAUSE = Cause(
    "rollout",
    "a restart or a rollout",
    "If it was a rollout, compare it with the last one and roll it back. If not, read the log from before the restart.",
    (*SLOWNESS, *FAILURES, "wrong_output", "buffered"),
    look,
)
