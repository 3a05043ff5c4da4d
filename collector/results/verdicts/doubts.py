"""Find what keeps a step from showing how the server does at the load that was asked for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from collector.results.course import Course
from collector.results.store import StepLog
from collector.results.summary import DoubtKind, StepSummary
from collector.results.tally import Tally
from collector.results.verdicts import backlog
from collector.results.verdicts.backlog import Trend

_EMPTY_SHARE = 0.05  # A step is "empty" if more of its replies than this had no token.
_UNSENT_SHARE = 0.02  # With more requests unsent, the doubt is "cap" under --max-concurrency, and otherwise "unsent".
_DELIVERED_SHARE = 0.9  # Conversations must reach this share of the rate, give or take one conversation.
# The doubt is also "cap" if the mean wait for a slot is over both this time and this share of the median latency.
_CAP_WAIT_SECONDS, _CAP_WAIT_SHARE = 0.005, 0.05
_LEAST_ROUNDS = 2  # A closed loop is "short" if it sent fewer requests than this for each client.


class Doubt(NamedTuple):
    kind: DoubtKind
    reason: str  # This says why, and what to change. It follows "At concurrency 4,".


def about_the_server(step: StepSummary, log: StepLog) -> Doubt | None:
    if log.server_after:
        return Doubt("changed", f"the server became {log.server_after}; repeat the run")
    if "unreachable" in step.errors:
        failures = step.errors["unreachable"]
        reason = f"{failures.count} requests could not reach the server, which may have crashed: {failures.example}"
        return Doubt("unreachable", reason)
    if step.empty_replies > _EMPTY_SHARE * step.requests.ok:
        reason = f"{step.empty_replies} of {step.requests.ok} replies were empty; check the model and the prompts"
        return Doubt("empty", reason)
    return None


def _span(log: StepLog, course: Course) -> float:
    """Return for how long requests arrived. At a rate this is the planned time, even if the last one came early."""
    last_due = float(course.column("due")[-1])
    return (log.duration or max(last_due, len(course) / log.rate)) if log.rate else last_due


def about_the_load(step: StepSummary, log: StepLog, tally: Tally, config: Mapping[str, Any]) -> Doubt | None:
    """Tell whether less load reached the server than was asked for."""
    sent = len(tally.course)
    if step.concurrency:
        if sent < step.concurrency:
            return Doubt("few_requests", f"there were only {sent} requests, so some clients idled; raise --requests")
        return None
    never_sent = f"{step.unsent} of {sent + step.unsent} requests were never sent"
    much_unsent = step.unsent > _UNSENT_SHARE * sent
    cap = config.get("max_concurrency")
    wait = (tally.schedule_lag.statistic("mean") or 0) - (tally.dispatch_lag.statistic("mean") or 0)
    latency = tally.ok.series["latency"].statistic("p50") or 0
    if cap and (much_unsent or wait > max(_CAP_WAIT_SECONDS, _CAP_WAIT_SHARE * latency)):
        effect = never_sent if much_unsent else f"requests waited {wait * 1000:,.0f} ms for it on average"
        return Doubt("cap", f"--max-concurrency {cap} held the load back: {effect}; raise it or leave it out")
    if much_unsent:
        return Doubt("unsent", f"tokenpulse fell behind, and {never_sent}; add --workers")
    span = _span(log, tally.course)
    turns = config.get("turns", 1)
    # The step's end may cut a conversation short, however quick that is.
    if step.rate and turns > 1 and sent + turns < _DELIVERED_SHARE * step.rate * span:
        why = "the step is short beside a conversation; make it much longer"
        return Doubt("conversations", f"only {sent / span:.3g} requests/s were sent, because {why}")
    return None


def trend(step: StepSummary, log: StepLog, course: Course, config: Mapping[str, Any]) -> Trend:
    if step.concurrency:
        return "short" if len(course) < _LEAST_ROUNDS * step.concurrency else "steady"
    if step.replays_trace:
        return backlog.trend_of_trace(course, _span(log, course), step.speed or 1)
    ramp = (config.get("turns", 1) - 1) * (backlog.unloaded_latency(course) + (config.get("think_time") or 0))
    return backlog.trend_at_rate(course, _span(log, course), ramp)


def about_steadiness(step: StepSummary, log: StepLog, course: Course, found: Trend) -> Doubt | None:
    advice = f"raise {'--duration' if log.duration else '--requests'}"
    if found == "rising":
        return Doubt("rising", f"the backlog was still rising when the step ended; {advice}")
    if found != "short":
        return None
    if step.concurrency:
        return Doubt("short", f"most clients sent only one request, which is no steady state; {advice}")
    times = f"requests arrived for {_span(log, course):.3g} s and each takes {backlog.unloaded_latency(course):.3g} s"
    return Doubt("short", f"{times}, which is no steady state; {advice}")
