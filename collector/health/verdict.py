"""Put the conditions in order, and say in one level and one headline how the target is."""

from collections.abc import Sequence
from typing import NamedTuple

from collector.data.verdict import LEVELS, Condition, Readings, Verdict
from collector.health.causes.table import CAUSES
from collector.health.incidents import Incident
from collector.health.seen.target import Seen
from collector.health.symptom import Finding, Symptom, unknown
from collector.health.words import duration

_LONG_AGO = 12 * 3600  # From then on, the time of day does not say when it began.
_RECOVERING_MINUTES = 0.25  # One good sample among bad ones is no recovery, and the next comes within this time.
_SILENT = "The server gives no good answer"
_UNCONFIRMED = "Something looks wrong, but is not confirmed"


class Judged(NamedTuple):
    symptom: Symptom
    finding: Finding
    incident: Incident | None


class Concern(NamedTuple):
    """What only a running sidecar knows, such as a missed objective. It can lower the level, and raises no alert."""

    level: str
    evidence: str
    headline: str = _UNCONFIRMED
    condition: str | None = None  # This is set if it comes from one of the detector's own conditions.


def _symptom_evidence(judged: Judged, seen: Seen, now: float) -> str:
    symptom, finding, incident = judged
    sentences = [finding.describe()]
    if incident and now - incident.since > _LONG_AGO:
        sentences.append(f"It has lasted for {duration(now - incident.since)}.")
    if incident and incident.tolerated_share and incident.severity == "warning":
        sentences.append("It no longer pages, unless it gets worse.")
    named_by_cause = incident.explanation.tenant if incident and incident.explanation else None
    if incident and symptom.depends_on_load and (holder := seen.holder(now)) and holder.tenant != named_by_cause:
        sentences.append(f"{holder.describe()}.")
    return " ".join(filter(None, sentences))


def summary_of(judged: Judged, seen: Seen, now: float) -> str:
    explanation = judged.incident.explanation if judged.incident else None
    return " ".join(filter(None, [_symptom_evidence(judged, seen, now), explanation.evidence if explanation else ""]))


def _recovering_since(incident: Incident, seen: Seen, now: float) -> float | None:
    since = incident.good_since
    return since if since is not None and now - since >= _RECOVERING_MINUTES * seen.pace.minute else None


def _condition_of(judged: Judged, seen: Seen, now: float) -> Condition:
    symptom, finding, incident = judged
    headline = finding.headline or symptom.headline
    if incident:
        explanation = incident.explanation
        cause = CAUSES.get(explanation.cause or "") if explanation else None
        return Condition(
            holds=True,
            level="fault" if incident.severity == "page" else "warning",
            headline=headline,
            summary=summary_of(judged, seen, now),
            since=incident.since,
            confirmed=finding.is_confirmed,
            recovering_since=_recovering_since(incident, seen, now),
            severity=incident.severity,
            alert=symptom.alerts.get(incident.severity) if finding.raises_alert else None,
            cause=cause.name if cause else None,
            cause_title=cause.title if cause else None,
            cause_evidence=explanation.evidence or None if explanation else None,
            advice=cause.advice if cause else None,
            first_step=symptom.first_step,
        )
    if finding.is_fine and seen.answers.is_silent:
        finding = unknown("the server gives no good answer")
    level = "suspect" if finding.is_suspected else "unknown" if finding.holds is None else "ok"
    return Condition(holds=finding.holds, level=level, headline=headline, summary=finding.describe())


def verdict_of(
    all_judged: Sequence[Judged], seen: Seen, readings: Readings, concerns: Sequence[Concern], now: float
) -> Verdict:
    """`all_judged` is in the order of the symptoms' ranks."""
    judged = {each.symptom.name: each for each in all_judged}
    conditions = {name: _condition_of(each, seen, now) for name, each in judged.items()}
    order = sorted(conditions, key=lambda name: min(LEVELS.index(conditions[name].level), LEVELS.index("suspect")))
    conditions = {name: conditions[name] for name in order}
    holding = [name for name in order if conditions[name].holds]
    suspect = [name for name in order if conditions[name].level == "suspect"]
    outages = [name for name, each in judged.items() if each.symptom.is_outage]

    found = [Concern(each.level, each.summary, each.headline, name) for name, each in conditions.items() if each.holds]
    found += [Concern("suspect", conditions[name].summary, condition=name) for name in suspect]
    found = sorted([*found, *concerns, *_blind_spots(conditions, seen, now)], key=lambda each: LEVELS.index(each.level))
    level = found[0].level
    # A server that is down is called down at once, whatever it was before.
    if seen.answers.is_silent and not (holding and holding[0] in outages):
        signs = [name for name in outages if conditions[name].level in ("warning", "suspect")]
        level = min(level, "suspect", key=LEVELS.index)
        others = [each for each in found if each.condition not in signs]
        found = [Concern(level, conditions[name].summary, _SILENT) for name in signs] + others
    return Verdict(
        level=level,
        status=holding[0] if holding else "ok" if seen.answers.is_observed(now) else "unknown",
        headline=found[0].headline,
        evidence=_evidence(found, level),
        conditions=conditions,
        readings=readings,
        starting=seen.answers.may_be_loading,
        lead=found[0].condition if found[0].condition in holding else None,
        symptom_evidence={name: _symptom_evidence(judged[name], seen, now) for name in holding},
    )


def _evidence(found: list[Concern], level: str) -> tuple[str, ...]:
    """Beside a condition that holds, only others that hold are worth a reader's time."""
    first = found[0]
    worst_told = "warning" if level in ("fault", "warning") else level
    others = [each for each in found[1:] if LEVELS.index(each.level) <= LEVELS.index(worst_told)]
    return first.evidence, *(
        each.evidence if each.headline in (first.headline, _UNCONFIRMED) else _also(each) for each in others
    )


def _also(other: Concern) -> str:
    return f"Also: {other.headline[0].lower()}{other.headline[1:]}. {other.evidence}"


def _blind_spots(conditions: dict[str, Condition], seen: Seen, now: float) -> list[Concern]:
    """Say what keeps a target without a fault from being called OK, or else why it is."""
    scrape, speed = seen.answers.scrape, conditions["slow"]
    if not seen.answers.is_observed(now):
        reason = (
            f"The last scrape failed: {scrape.error}." if scrape and scrape.error else "No probe or scrape has ended."
        )
        return [Concern("unknown", reason, "Waiting for an answer")]
    spots = []
    if scrape and not (scrape.snapshot and (scrape.snapshot.gauges or scrape.snapshot.totals())):
        reason = f"The last scrape failed: {scrape.error}." if scrape.error else "Its metrics endpoint has no figures."
        advice = "Without them a queue, a hang and failed requests can go unseen. Check the address of its metrics."
        spots.append(Concern("partial", f"{reason} {advice}", "It answers, but its metrics cannot be read"))
    if speed.holds is None:
        spots.append(Concern("partial", speed.summary, "It answers, but its speed cannot be judged yet"))
    return spots or [Concern("ok", speed.summary, "No fault found")]
