"""Give a step its verdict. A search and a report both use this one rule.

A verdict needs a step that reached a steady state, delivered its load, and differs from each limit by more than its
noise. Only a miss stands without the first two, because a longer step or more load would make it no better.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import structs

from collector.data.objective import Objective
from collector.results.client_limit import held_load_back
from collector.results.store import StepLog
from collector.results.summary import ObjectiveResult, StepSummary
from collector.results.tally import Tally
from collector.results.verdicts import doubts
from collector.results.verdicts.doubts import Doubt
from collector.results.verdicts.objectives import Finding, misses, weigh
from collector.results.verdicts.outage import failures_of_outage, outage_in_words

# A step with no objectives is met despite its doubts, unless one of these shows that it did not do what was asked.
_SPOILERS = ("changed", "empty", "unsent")
_CAUSED_BY_LOAD = ("overloaded", "timeout")
_STRAY_SHARE = 0.02  # Up to this share may fail without blame on the load, unless one was refused or timed out.


def judged(step: StepSummary, log: StepLog, tally: Tally, config: Mapping[str, Any]) -> StepSummary:
    """Return the step with its verdict, and the reason for any but `met`."""
    step = _by_its_figures(step, log, tally, config)
    count = failures_of_outage(step, tally.course) if step.requests.ok else 0
    if not (count or step.silent_seconds):
        return step
    # The figures are those of a server that was still answering, so they can miss an objective but meet none.
    slos = [structs.replace(result, met=False, judged=False) if result.met else result for result in step.slos]
    step = structs.replace(step, slos=slos, needs_more_load=False)
    if step.verdict == "missed" or step.doubt in ("partial", "changed", "unreachable"):
        return step
    reason = f"{outage_in_words(step, count)}, so the server may have died or hung; check it"
    return _inconclusive(step, Doubt("outage", reason))


def _by_its_figures(step: StepSummary, log: StepLog, tally: Tally, config: Mapping[str, Any]) -> StepSummary:
    if step.partial or not len(tally.course):
        return _inconclusive(step, doubts.about_the_server(step, log) or Doubt("partial", "the step was cut short"))
    if doubt := doubts.about_the_server(step, log):
        return _inconclusive(step, doubt)
    ours = doubts.about_the_load(step, log, tally, config)
    if step.requests.cancelled or (not ours and step.client_limited):
        ours = Doubt("client_limited", f"tokenpulse itself was a limit: {step.client_limited_by}; add --workers")
    if ours and step.requests.cancelled:
        return _inconclusive(step, ours)
    if not step.requests.ok:
        return _missed(step, _failures_in_words(step))
    allows_failures = any(
        rule.metric == "errors" and each.met for rule, each in zip(tally.objectives, step.slos, strict=True)
    )
    if config.get("search") and step.scale and "invalid" in step.errors and not allows_failures:
        invalid = step.errors["invalid"]  # A smaller sample of the traffic would pass only by leaving them out.
        reason = f"{invalid.count} requests are not valid on this server, whatever its load: {invalid.example}"
        return _inconclusive(step, Doubt("stray_failures", reason))

    trend = doubts.trend(step, log, tally.course, config)
    unsteady = doubts.about_steadiness(step, log, tally.course, trend)
    step = structs.replace(step, backlog_grows=trend == "grows" and not ours)
    if step.requests.failed and not any(objective.metric == "errors" for objective in tally.objectives):
        return _with_failures(step)
    if tally.objectives:
        return _against_objectives(step, log, tally, ours, unsteady)
    if doubt := ours or unsteady:
        step = _inconclusive(step, doubt)
    return step if step.doubt in _SPOILERS or (step.doubt and step.unsent) else _met(step)


def missed_for_failures(step: StepSummary) -> bool:
    """Tell whether failed requests, and not an objective, made the step a miss."""
    has_errors_objective = any(result.unit == "ratio" for result in step.slos)
    return step.verdict == "missed" and step.requests.failed > 0 and not (step.requests.ok and has_errors_objective)


def _failures_in_words(step: StepSummary) -> str:
    ok, failed = step.requests.ok, step.requests.failed
    return f"{failed} of {failed + ok} requests fail" if ok else f"All {failed} requests fail"


def _met(step: StepSummary) -> StepSummary:
    return structs.replace(step, verdict="met")


def _missed(step: StepSummary, reason: str) -> StepSummary:
    return structs.replace(step, verdict="missed", reason=reason)


def _inconclusive(step: StepSummary, doubt: Doubt) -> StepSummary:
    return structs.replace(step, verdict="inconclusive", doubt=doubt.kind, reason=doubt.reason)


def _with_failures(step: StepSummary) -> StepSummary:
    """Judge a step that has failures and no `errors` objective. It misses, unless too few failed to blame load."""
    counts = step.requests
    reason = _failures_in_words(step)
    if counts.failed > _STRAY_SHARE * counts.ok or any(outcome in step.errors for outcome in _CAUSED_BY_LOAD):
        return _missed(step, reason)
    advice = "allow some with an objective such as 'errors<1%'"
    return _inconclusive(step, Doubt("stray_failures", f"{reason}, too few to blame the load; {advice}"))


def _against_objectives(
    step: StepSummary, log: StepLog, tally: Tally, ours: Doubt | None, unsteady: Doubt | None
) -> StepSummary:
    findings = {
        objective: weigh(objective, result, step, tally)
        for objective, result in zip(tally.objectives, step.slos, strict=True)
        if result.value is not None
    }
    clear_misses = [
        objective
        for objective, result in zip(tally.objectives, step.slos, strict=True)
        if findings.get(objective) == "missed" and _is_the_servers(objective, result, tally, ours, unsteady)
    ]
    if step.backlog_grows and all(objective.more_load_cures for objective in clear_misses):
        return _missed(step, "The backlog keeps growing")
    if clear_misses:
        worst = min(clear_misses, key=lambda objective: objective.more_load_cures)
        return structs.replace(_missed(step, f"{worst.text} is missed"), needs_more_load=worst.more_load_cures)

    all_met = all(finding == "met" for finding in findings.values())
    if ours and ours.kind == "client_limited" and all_met and not held_load_back(log.cpu_share):
        ours = None  # Our own lag only makes the times look worse.
    if unsteady and step.concurrency and all_met and _every_request_is_within(tally):
        unsteady = None  # The last request of a burst waits as long as any would in a steady state.
    doubt = ours or unsteady or next(_doubts_of(findings, step, log), None)
    return _inconclusive(step, doubt) if doubt else _met(step)


def _is_the_servers(
    objective: Objective, result: ObjectiveResult, tally: Tally, ours: Doubt | None, unsteady: Doubt | None
) -> bool:
    """Tell whether a miss stands, whatever tokenpulse held back and however short the step was."""
    if objective.more_load_cures:
        return not ours and (not unsteady or not objective.holds(_greatest_steady_rate(result, tally)))
    if ours is None or ours.kind not in ("cap", "unsent", "client_limited") or objective.metric == "errors":
        return True
    our_delay = (tally.schedule_lag.statistic("max") or 0) + (tally.stalls.statistic("max") or 0)
    return objective.unit == "seconds" and not objective.holds((result.value or 0) - our_delay)


def _greatest_steady_rate(result: ObjectiveResult, tally: Tally) -> float:
    """A short step's rate is diluted by its end, when few requests are in flight and none arrives."""
    arriving = float(tally.course.column("due")[-1])
    dilution = tally.course.elapsed() / arriving if tally.open_loop and arriving > 0 else 0
    return (result.value or 0) * max(dilution, 2)


def _every_request_is_within(tally: Tally) -> bool:
    return not any(
        misses(objective, tally.values_for(objective)).any() for objective in tally.objectives if objective.statistic
    )


def _doubts_of(findings: dict[Objective, Finding], step: StepSummary, log: StepLog) -> Iterator[Doubt]:
    longer = f"raise {'--duration' if log.duration else '--requests'}"
    if step.replays_trace:
        longer = "replay a longer trace, or more of this one"
    for result in step.slos:
        if result.value is None:
            yield Doubt("unknown", f"{result.rule} is unknown; the notes say how to get it")
    for objective, finding in findings.items():
        if finding == "cold":
            why = f"{objective.text} is missed only because of the first requests"
            yield Doubt("cold", f"{why}; add --warmup, or {longer}")
    for objective, finding in findings.items():
        if finding == "noise":
            yield Doubt("noise", f"{objective.text} is within the noise of its limit; {longer}")
