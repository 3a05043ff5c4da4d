"""The detector's verdict as the web UI and the demo show it. Nothing is judged here."""

from msgspec import Struct, structs

from collector.data.status import TargetStatus
from collector.data.verdict import NOT_JUDGED

_OF_THE_CONDITION = ("since", "recovering_since", "alert", "cause", "cause_title")


class ShownVerdict(Struct, frozen=True, kw_only=True):
    level: str
    headline: str
    evidence: list[str]
    # The rest is set only while the headline is that of a condition.
    condition: str | None = None
    since: float | None = None
    recovering_since: float | None = None
    alert: str | None = None  # The runbook has a section of this name.
    cause: str | None = None  # The runbook has a section of this name too.
    cause_title: str | None = None
    advice: str | None = None


def shown_verdict(target: TargetStatus) -> ShownVerdict:
    """A server that has fallen silent must not get the age and the advice of the slowdown that it had before."""
    verdict = target.verdict or NOT_JUDGED
    shown = ShownVerdict(level=verdict.level, headline=verdict.headline, evidence=list(verdict.evidence))
    if verdict.lead is None:
        return shown
    condition = verdict.conditions[verdict.lead]
    facts = {each: getattr(condition, each) for each in _OF_THE_CONDITION}
    return structs.replace(shown, condition=verdict.lead, advice=condition.advice or condition.first_step, **facts)
