"""Say in a sentence or two what a run showed, and whether it passed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from collector.data.objective import rules_that_more_load_cures
from collector.data.traffic import Traffic
from collector.results.store import Manifest
from collector.results.summary import Plan, RunVerdict, StepSummary, by_level
from collector.results.tally import Tally
from collector.results.verdicts import capacity, plan, pooling
from collector.results.verdicts.capacity import Bracket
from collector.results.verdicts.saturation import saturation

# In a sweep without objectives, these doubts mean that the load which was asked for never reached the server.
_UNDELIVERED = ("cap", "conversations")
_NEAR = 2 / 3  # When time runs out, a confirmed load is the capacity only if it is this share of the best one or more.


class Conclusion(NamedTuple):
    verdict: RunVerdict
    text: str
    capacity: float | None = None
    first_missed: float | None = None
    unconfirmed_capacity: float | None = None
    plan: Plan | None = None


def _at(step: StepSummary) -> str:
    return f"at {step.load}, {step.reason}."


def _inconclusive(step: StepSummary) -> str:
    return f"Inconclusive: {_at(step)}"


def _miss(step: StepSummary) -> str:
    return f"{step.reason} at {step.load}."


def _sentences(*texts: str | None) -> str:
    return " ".join(filter(None, texts))


def _no_load_passed(found: Bracket) -> Conclusion:
    """No step met every objective."""
    if not found.carried:
        lowest = found.too_much[0]
        if lowest.verdict == "missed":
            return Conclusion("failed", f"{_miss(lowest)} No load that was tried passed.", first_missed=lowest.level)
        return Conclusion("inconclusive", _inconclusive(lowest))
    highest = found.carried[-1]
    if not highest.needs_more_load:
        return Conclusion("inconclusive", _inconclusive(highest))
    above = found.too_much[0] if found.too_much else None
    if above and above.verdict != "missed" and not (found.limit and capacity.is_close(highest, found.limit)):
        return Conclusion("inconclusive", _inconclusive(above))
    beyond = _miss(found.limit) if found.limit else "That is the --search-max."
    return Conclusion("failed", f"No load meets all the objectives. {_miss(highest)} {beyond}")


def was_cut_for_time(manifest: Manifest, step: StepSummary) -> bool:
    """Tell whether a search's time limit cut the step. It is then left out, unless the server had hung in it."""
    is_unfinished = manifest.out_of_time and not manifest.steps[step.step].finished
    return is_unfinished and step.doubt == "partial" and not step.silent_seconds


def _unconfirmed(best: StepSummary | None, limit: StepSummary | None) -> Conclusion:
    so_far = f"The objectives were met at {best.load}, in a step that was too short." if best else None
    too_short = "Inconclusive: the search had too little time to confirm a capacity."
    text = _sentences(too_short, so_far, _miss(limit) if limit else None, "Raise --search-for.")
    return Conclusion("inconclusive", text, None, limit.level if limit else None, best.level if best else None)


def _out_of_time(manifest: Manifest, found: Bracket) -> Conclusion:
    """Give the range that the search has. Its lower end is a capacity only if a step was long enough to confirm it."""
    highest = (found.best and found.best.level) or 0
    met = [step for step in reversed(found.carried) if step.verdict == "met" and (step.level or 0) >= _NEAR * highest]
    confirmed = next((step for step in met if step.confirming and not manifest.steps[step.step].hurried), None)
    if confirmed is None:
        return _unconfirmed(next((step for step in met if step.confirming), found.best), found.limit)
    above = _miss(found.limit) if found.limit else "No load was clearly too much."
    text = f"The objectives are met at {confirmed.load}. {above} A longer --search-for would narrow that range."
    return Conclusion("passed", text, confirmed.level, found.limit.level if found.limit else None)


def _unbacked(best: StepSummary, limit: StepSummary | None, tally: Tally, backing: pooling.Backing) -> Conclusion:
    """The objectives were met only in steps with too few requests to show it."""
    hardest = max(pooling.thin_objectives(tally), key=pooling.requests_needed)
    why = (
        "Together with the steps at that load and above, they are missed."
        if backing == "missed"
        else f"It takes {pooling.requests_needed(hardest):,} or more to judge {hardest.text}."
    )
    fewest = plan.replicas_for(1, limit) or 1
    text = _sentences(
        f"Inconclusive: the objectives were met at {best.load}, but in a step of only {best.requests.ok:,} requests.",
        why,
        f"Today's traffic needs at least {fewest} replicas." if fewest > 1 else None,
        "Raise --search-for and --duration.",
    )
    return Conclusion("inconclusive", text, None, limit.level if limit else None, best.level)


def _of_sizing(manifest: Manifest, steps: list[StepSummary], tallies: Sequence[Tally], traffic: Traffic) -> Conclusion:
    found = plan.limits_of(steps, tallies)
    made, lowest = plan.make_plan(found, traffic, manifest.config.get("hourly_cost")), found.too_much
    if made is None:
        whole = by_level(step for step in steps if step.confirming)
        best = found.looks_carried or next(filter(plan.meets_as_measured, whole), None)
        if best and pooling.thin_objectives(tallies[best.step]):
            limit = found.clearly_too_much if found.looks_carried else None
            return _unbacked(best, limit, tallies[best.step], pooling.backing(best, whole, tallies))
        if lowest and lowest.verdict == "missed" and not manifest.out_of_time:
            return Conclusion("failed", f"{_miss(lowest)} No load that was tried passed.", first_missed=lowest.level)
        if manifest.out_of_time or not lowest:
            ceiling = (lowest and lowest.level) or math.inf
            met = by_level(step for step in steps if step.verdict == "met" and (step.level or 0) < ceiling)
            return _unconfirmed(met[-1] if met else None, found.clearly_too_much)
        return Conclusion("inconclusive", _inconclusive(lowest))
    text = plan.in_words(made)
    if lowest and lowest.doubt not in (None, "noise"):  # Something other than the server set the limit.
        text = _sentences(text, f"Fewer may do: {_at(lowest)}")
    if not found.clearly_carried:
        doubt = "Inconclusive: no step met the objectives by more than its noise, so these counts may be too low."
        text = _sentences(doubt, text, "Raise --search-for or --duration.")
        return Conclusion("inconclusive", text, None, made.most_peaks, made.peaks_carried, made)
    return Conclusion("passed", text, made.peaks_carried, made.most_peaks, plan=made)


def _of_search(manifest: Manifest, steps: list[StepSummary], tallies: Sequence[Tally]) -> Conclusion:
    found = capacity.bracket(steps, rules_that_more_load_cures(tallies[0].objectives))
    best, limit, last = found.best, found.limit, steps[-1]
    so_far = f"The objectives were met at {best.load}." if best else None
    if last.doubt in capacity.ENDS_A_SEARCH:
        return Conclusion("inconclusive", _sentences(_inconclusive(last), so_far))
    if not manifest.finished:
        return Conclusion("inconclusive", _sentences("Inconclusive: the search did not finish.", so_far))
    if pair := capacity.contradiction(steps):
        did = "carried" if pair[0].verdict == "met" else "answered at"
        change = f"the server {did} {pair[0].load}, but later failed at {pair[1].load}."
        return Conclusion("inconclusive", f"Inconclusive: {change} It has died or changed; repeat the search.")
    if last.silent_seconds:
        hang = f"at {last.load} nothing succeeded in the last {last.silent_seconds:.0f} s"
        text = f"Inconclusive: {hang}, so the server may have hung. Check it, and repeat the search."
        return Conclusion("inconclusive", _sentences(text, so_far))
    if last.scale and manifest.traffic:
        return _of_sizing(manifest, steps, tallies, manifest.traffic)
    is_settled = best and limit and best.confirming and capacity.is_close(best, limit)
    if (best and manifest.steps[best.step].hurried) or (manifest.out_of_time and not is_settled):
        return _out_of_time(manifest, found)
    if best is None:
        return _no_load_passed(found)
    if limit and capacity.is_close(best, limit):
        text = f"The highest load that meets the objectives is {best.load}. {_miss(limit)}"
        return Conclusion("passed", text, best.level, limit.level)
    above = [step for step in (*found.carried, *found.too_much) if (step.level or 0) > (best.level or 0)]
    if not above:
        every = not any(step.needs_more_load for step in steps)
        met = f"Every load up to {best.load} met the objectives" if every else f"The objectives were met at {best.load}"
        text = f"{met}; raise --search-max to find the limit."
        return Conclusion("passed", text, best.level)
    unclear = [step for step in above if step.verdict == "inconclusive"]
    why = _inconclusive(unclear[0]) if unclear else "Inconclusive: the results did not settle; repeat the search."
    return Conclusion("inconclusive", _sentences(why, so_far, _miss(limit) if limit else None))


def _breaks_a_rule(step: StepSummary) -> bool:
    """A failure that no objective allows, and an objective that is unknown, fail a run even if they prove little."""
    return (
        step.verdict == "missed"
        or step.doubt in ("stray_failures", "unknown", "unreachable", "outage")
        or step.requests.cancelled > 0
    )


def _of_sweep(manifest: Manifest, steps: list[StepSummary], tallies: Sequence[Tally]) -> Conclusion:
    steps = by_level(steps)
    turns = manifest.config.get("turns", 1)
    sweep = saturation(steps, tallies, (manifest.config.get("think_time") or 0) * (turns - 1) / turns)
    blocked = sweep.blocked_by
    unclear = next((step for step in steps if step.verdict == "inconclusive"), None)
    if unclear is None and blocked and blocked.doubt in _UNDELIVERED:
        unclear = blocked
    if unclear and blocked and blocked.doubt == unclear.doubt:  # The same cause is given only once.
        blocked = unclear
    if unclear and len(steps) == 1:
        sweep = sweep._replace(text="")
    not_known = (
        f"Whether it can grow further is not known: {_at(blocked)}" if blocked and blocked is not unclear else None
    )
    if failed := next(filter(_breaks_a_rule, steps), None):
        first = _miss(failed) if failed.verdict == "missed" else _inconclusive(failed)
        also = _inconclusive(unclear) if unclear and unclear is not failed and unclear is blocked else None
        return Conclusion("failed", _sentences(first, sweep.text, also, not_known))
    if unclear:
        return Conclusion("inconclusive", _sentences(_inconclusive(unclear), sweep.text, not_known))
    return Conclusion("passed", _sentences(sweep.text, not_known))


def conclude(manifest: Manifest, steps: list[StepSummary], tallies: Sequence[Tally]) -> Conclusion:
    if not any(step.requests.ok for step in steps):
        examples = [failures.example for step in steps for failures in step.errors.values()]
        text = f"No request succeeded: {examples[0]}" if examples and examples[0] else "No request finished."
        return Conclusion("failed", text)
    if manifest.config.get("search"):
        counted = [step for step in steps if not was_cut_for_time(manifest, step)]
        return _of_search(manifest, counted, tallies) if counted else _unconfirmed(None, None)
    return _of_sweep(manifest, steps, tallies)
