"""Look for an incident's cause in its first five minutes, and then keep what was found.

The first cause in the table whose evidence moved is named. Without one, the evidence lists what was ruled out.
"""

from msgspec import Struct, structs

from collector.health.cause import Onset
from collector.health.causes.table import CAUSES
from collector.health.seen.target import Seen

_LOOKS_IN_A_MINUTE = 4
_LATER_LOOKS = 3  # Each new sentence is a new series in Prometheus, so the pause grows to this part of the age.
_MINUTES_OF_LOOKING = 5  # What moves later did not begin the incident.
_HEADINGS = {"ruled out": "Ruled out", "unseen": "Could not be seen"}


class Explanation(Struct, frozen=True):
    """This is saved with its incident, because the figures from before are soon forgotten."""

    since: float  # The evidence is compared before and after this time.
    opened_at: float
    looked_at: float | None = None
    cause: str | None = None
    evidence: str = ""
    tenant: str | None = None  # The evidence names this tenant as the holder of the work.


def explain(known: Explanation, condition: str, share: float | None, seen: Seen, now: float) -> Explanation:
    """A cause that has been named gives way only to one that is earlier in the table."""
    minute = seen.pace.minute
    pause = max(minute / _LOOKS_IN_A_MINUTE, (now - known.opened_at) / _LATER_LOOKS)
    is_due = known.looked_at is None or now - known.looked_at >= pause
    if not is_due or now - known.opened_at > _MINUTES_OF_LOOKING * minute:
        return known
    known, onset = structs.replace(known, looked_at=now), Onset(condition, known.since, now, share)
    titles: dict[str, list[str]] = {"ruled out": [], "unseen": [], "unclear": []}
    notes = []
    for cause in CAUSES.values():
        clue = cause.look(seen, onset) if condition in cause.explains else None
        if clue and clue.state == "moved":
            return structs.replace(known, cause=cause.name, evidence=clue.sentence, tenant=clue.tenant)
        if cause.name == known.cause:
            return known
        if clue:
            titles[clue.state].append(cause.title)
            notes.append(clue.sentence)
    notes += [f"{heading}: {', '.join(titles[state])}." for state, heading in _HEADINGS.items() if titles[state]]
    return structs.replace(known, cause=None, evidence=" ".join(filter(None, notes)), tenant=None)
