"""The server was restarted, or runs another version or other settings, since just before the symptom."""

from collector.health.cause import FAILURES, RULED_OUT, SLOWNESS, UNSEEN, Cause, Clue, Onset, moved
from collector.health.causes.traffic import has_grown
from collector.health.seen.target import Seen
from collector.health.words import clock

_MINUTES_BEFORE = 3  # A change is blamed only if it came at most this long before the incident.
_MINUTES_AFTER = 0.5  # A change is noticed a little late. One that came later still may be an attempt at a cure.
_MINUTES_FOR_GPUS = 1.25  # An exporter refreshes twice in this time.
_MINUTES_WORTH_TELLING = 30  # An older change is only mentioned, up to this age.


def look(seen: Seen, onset: Onset) -> Clue:
    ages = {each: (onset.since - each.at) / seen.pace.minute for each in seen.releases.changes}
    recent = {each.what: each for each, age in ages.items() if -_MINUTES_AFTER <= age <= _MINUTES_WORTH_TELLING}
    sentence = " ".join(f"{each.what} at {clock(each.at)}." for each in recent.values())
    if any(ages[each] <= _MINUTES_BEFORE for each in recent.values()) and not _has_a_rival(seen, onset):
        return moved(sentence)
    if recent or any(age < 0 for age in ages.values()):
        return Clue("unclear", sentence)
    is_visible = seen.answers.has_metrics(onset.now) and seen.trends.has_past(onset.since)
    return RULED_OUT if is_visible else UNSEEN


def _has_a_rival(seen: Seen, onset: Onset) -> bool:
    """Only its timing points to a rollout, so it waits for the GPUs' figures and yields to a rise of traffic."""
    awaits_gpus = bool(seen.gpus.courses) and onset.now - onset.since < _MINUTES_FOR_GPUS * seen.pace.minute
    return awaits_gpus or (onset.condition == "overloaded" and has_grown(seen, onset))


CAUSE = Cause(
    "rollout",
    "a restart or a rollout",
    "If it was a rollout, compare it with the last one and roll it back. If not, read the log from before the restart.",
    (*SLOWNESS, *FAILURES, "wrong_output", "buffered"),
    look,
)
