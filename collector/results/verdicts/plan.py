"""Turn a search over a trace's scale into a number of replicas, and what they cost."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from collector.data.traffic import Traffic
from collector.results.summary import Plan, Replicas, StepSummary, by_level, cost_of_a_million
from collector.results.tally import Tally
from collector.results.verdicts.pooling import backing, missed_by_chance

GROWTHS = (1, 2, 5)
SPARE = 1


class Limits(NamedTuple):
    """These are steps over the whole peak. A step is clearly carried or too much if noise cannot change that."""

    clearly_carried: StepSummary | None
    carried: StepSummary | None
    looks_carried: StepSummary | None  # This may have too few requests to show it. Otherwise it is `carried`.
    too_much: StepSummary | None
    clearly_too_much: StepSummary | None


def meets_as_measured(step: StepSummary) -> bool:
    return step.verdict == "met" or (step.doubt == "noise" and all(each.met for each in step.slos))


def limits_of(steps: Sequence[StepSummary], tallies: Sequence[Tally]) -> Limits:
    """Each step is another sample of the traffic. So a load is carried only if no step at or below it failed."""
    whole = by_level(step for step in steps if step.confirming)
    failed = [step for step in whole if not (meets_as_measured(step) or step.needs_more_load)]
    failed = [step for step in failed if not missed_by_chance(step, whole, tallies)]
    ceiling = failed[0].level if failed else math.inf
    below = [step for step in reversed(whole) if (step.level or 0) < (ceiling or 0) and meets_as_measured(step)]
    backed = [(step, backing(step, whole, tallies)) for step in below]
    return Limits(
        next((step for step, how in backed if how == "clear" and step.verdict == "met"), None),
        next((step for step, how in backed if how in ("clear", "as_measured")), None),
        next(iter(below), None),
        next(iter(failed), None),
        next((step for step in failed if step.verdict == "missed"), None),
    )


def replicas_for(growth: float, step: StepSummary | None) -> int | None:
    return math.ceil(round(growth / step.level, 9)) if step and step.level else None


def _assumptions(traffic: Traffic, has_cost: bool) -> Iterator[str]:
    yield "The balancer gives each replica its turn, as round robin does. One that picks at random needs more replicas."
    if traffic.of_one_tenant:
        yield "The replicas serve the chosen tenant, and nobody else."
    yield "Every replica is like the one that was tested, and nothing else limits them."
    rate = traffic.peak_requests / traffic.peak_seconds
    yield (
        f"Today's peak is the busiest {traffic.peak_seconds:,.0f} s that were recorded, with {rate:.3g} requests a "
        "second. The objectives are to hold within that time."
    )
    yield "More traffic has the same lengths and cached shares, and its bursts come at the same times."
    yield "The spare is for a replica that fails or is being replaced."
    if has_cost:
        yield "At the recorded use, today's replicas and the spare run all the time. Prompts are paid for in that cost."


def make_plan(found: Limits, traffic: Traffic, hourly_cost: float | None) -> Plan | None:
    if not (found.carried and found.carried.level):
        return None
    replicas = [
        Replicas(
            growth=growth,
            count=(count := replicas_for(growth, found.carried) or 1),
            fewest=replicas_for(growth, found.clearly_too_much) or 1,
            most=replicas_for(growth, found.clearly_carried),
            with_spare=count + SPARE,
            hourly_cost=hourly_cost and hourly_cost * (count + SPARE),
        )
        for growth in GROWTHS
    ]
    return Plan(
        peaks_carried=found.carried.level,
        fewest_peaks=found.clearly_carried.level if found.clearly_carried else None,
        most_peaks=found.clearly_too_much.level if found.clearly_too_much else None,
        step=found.carried.step,
        replicas=replicas,
        # A replica that goes on serving has no end at which it runs empty, as a step has.
        cost_at_capacity=cost_of_a_million(hourly_cost, (found.carried.output_tokens or 0) / traffic.peak_seconds),
        cost_at_recorded_use=cost_of_a_million(replicas[0].hourly_cost, traffic.output_tokens / traffic.seconds),
        traffic=traffic,
        assumptions=list(_assumptions(traffic, bool(hourly_cost))),
    )


def _range(replicas: Replicas) -> str:
    if replicas.most is None:
        return f" (at least {replicas.fewest})"
    return f" ({replicas.fewest} to {replicas.most})" if replicas.fewest != replicas.most else ""


def in_words(plan: Plan) -> str:
    today, *grown = plan.replicas
    carries = f"{'' if plan.most_peaks else 'at least '}{plan.peaks_carried:g} times today's peak"
    noun = "replica" if today.count == 1 else "replicas"
    others = ", and ".join(f"{each.growth:g} times that needs {each.count}{_range(each)}" for each in grown)
    whose = "The plan is for one tenant alone. " if plan.traffic.of_one_tenant else ""
    return (
        f"{whose}One replica carries {carries} within the objectives. "
        f"Today's traffic needs {today.count} {noun}{_range(today)}, {others}. Add one spare to each."
    )
