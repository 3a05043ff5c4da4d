"""The detector's verdict as the page and the demo show it, with what the history adds. Nothing is judged here."""

from msgspec import Struct, structs

from collector.data.status import TargetStatus
from collector.data.verdict import NOT_JUDGED
from exporters.web.live.context import where_time_grew, whose_failures
from exporters.web.live.history import TargetHistory

_EXPLAINED_BY_PHASES = ("slow", "first_token_slow", "overloaded")


class ShownVerdict(Struct, frozen=True, kw_only=True):
    level: str
    headline: str
    evidence: list[str]
    # The rest is set only while the headline is that of a condition.
    condition: str | None = None
    since: float | None = None
    alert: str | None = None  # The runbook has a section of this name.
    cause: str | None = None  # The runbook has a section of this name too.
    cause_title: str | None = None
    advice: str | None = None


def shown_verdict(target: TargetStatus) -> ShownVerdict:
    """A server that has fallen silent must not get the age and the advice of the slowdown that it had before."""
    verdict = target.verdict or NOT_JUDGED
    shown = ShownVerdict(level=verdict.level, headline=verdict.headline, evidence=list(verdict.evidence))
    for name, condition in verdict.conditions.items():
        if condition.holds and condition.headline == verdict.headline:
            of_condition = ("since", "alert", "cause", "cause_title", "advice")
            return structs.replace(shown, condition=name, **{each: getattr(condition, each) for each in of_condition})
    return shown


def explained_verdict(target: TargetStatus, history: TargetHistory, now: float) -> ShownVerdict:
    """Add what the history says of the trouble. This reads all of it, so a list of targets does without."""
    verdict = shown_verdict(target)
    growth = where_time_grew(history, verdict.since, now) if verdict.condition in _EXPLAINED_BY_PHASES else None
    failures = whose_failures(history, now) if verdict.condition == "errors" else None
    context = [sentence for sentence in (growth, failures) if sentence]
    return structs.replace(verdict, evidence=verdict.evidence + context)
