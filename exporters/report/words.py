"""Say in plain words what a load test found, for a reader who does not know its terms."""

import math
from collections.abc import Iterator, Sequence

from collector.data.objective import Objective
from collector.results.stats import percent_of
from collector.results.stored_run import StoredRun
from collector.results.summary import Plan, StepSummary, by_level, enough_samples
from exporters.formatting import money, number

_DOING = {
    "ttft": "starting {}",
    "latency": "finishing {}",
    "tpot": "taking {} for each further token",
    "gap": "lasting {}",
    "queue": "waiting {} in the queue",
    "inference": "spending {} in the model",
    "outside": "spending {} outside the server",
}


def _time(value: float) -> str:
    """This rounds up to two digits, so that "within" stays true."""
    unit = 10 ** (math.floor(math.log10(value)) - 1) if value > 0 else 1
    return f"{math.ceil(round(value / unit, 6)) * unit:,.10g} s"


def _share(percent: float) -> str:
    for whole in (10, 100, 1000, 10_000):
        if (part := round(percent * whole / 100, 6)) == int(part):
            return "half of the" if percent == 50 else f"{part:,.0f} in {whole:,}"
    return f"{percent:g}% of"


def objective_in_words(objective: Objective, value: float | None = None) -> str:
    """The result follows "with". It gives `value` in place of the limit."""
    metric, statistic, is_ceiling = objective.metric, objective.statistic, objective.sign.startswith("<")
    limit, side = objective.limit if value is None else value, "at most" if is_ceiling else "at least"
    if metric == "errors":
        return f"{side} {100 * limit:.3g}% of requests failing" if limit else "no request failing"
    if metric == "throughput" or statistic is None:
        return f"{side} {number(limit)} tokens a second in all"
    things = "pauses in a stream" if metric == "gap" else "answers"
    if metric == "tps":
        doing = f"coming at {number(limit)} tokens a second or {'less' if is_ceiling else 'more'}"
    else:
        within = "within" if is_ceiling and metric in ("ttft", "latency") else side
        doing = _DOING[metric].format(f"{within} {limit:g} s" if value is None else f"{within} {_time(limit)}")
    if statistic == "mean":
        return f"{things} {doing} on average"
    percent = percent_of(statistic) if is_ceiling else 100 - percent_of(statistic)
    return f"{'all' if percent == 100 else _share(percent) if percent else 'some'} {things} {doing}"


def _load(step: StepSummary, duration: float | None) -> str:
    """Describe the load. An open loop that kept up is given its arrival rate, which the last answers do not dilute."""
    counts, served = step.requests, step.requests_per_second or 0
    if step.verdict == "met" and not step.doubt and (step.rate or step.scale):
        served = counts.ok / duration if duration else (step.rate or 0) * counts.ok / (counts.ok + counts.failed)
    rate = f"{served:,.0f}" if served >= 10 else f"{served:.2g}"
    if step.concurrency:
        return f"{step.concurrency:,} request{'s' if step.concurrency > 1 else ''} at once, about {rate} a second"
    return f"about {rate} requests a second" if step.rate else f"{step.load}, about {rate} requests a second"


def _service(step: StepSummary, objectives: Sequence[Objective]) -> str:
    """Say what users got: by the objectives' figures, or else by the wait that they notice first."""
    parts = [
        objective_in_words(objective, result.value)
        for objective, result in zip(objectives, step.slos, strict=True)
        if result.value is not None and objective.metric != "errors"
    ]
    first_token = step.ttft_seconds if step.concurrency else step.ttft_from_due_seconds
    stat = first_token or (step.request_duration_seconds if step.concurrency else step.duration_from_due_seconds)
    if not parts and stat:
        statistic = "p90" if enough_samples("p90", stat.count) else "max"
        usual = Objective("", "ttft" if first_token else "latency", statistic, "<", 0, True)
        parts = [objective_in_words(usual, getattr(stat, statistic))]
    return " and ".join(parts)


def _failures(step: StepSummary) -> str:
    counts = step.requests
    return f" Of its {counts.ok + counts.failed:,} requests, {counts.failed:,} failed." if counts.failed else ""


def _of_step(verb: str, step: StepSummary, run: StoredRun) -> str:
    load, service = _load(step, run.manifest.steps[step.step].duration), _service(step, run.tallies[0].objectives)
    return f"{verb} {load}, with {service}.{_failures(step)}"


def _of_plan(plan: Plan, objectives: list[Objective]) -> Iterator[str]:
    today, whose = plan.replicas[0], " for that one tenant" if plan.traffic.of_one_tenant else ""
    cost = f", at {money(plan.cost_at_recorded_use)} for a million output tokens" if plan.cost_at_recorded_use else ""
    yield f"You need {today.count:,} replica{'s' if today.count > 1 else ''} and one spare{whose}{cost}."
    yield f"That serves today's peak with {' and '.join(map(objective_in_words, objectives))}."
    if plan.cost_at_capacity:
        yield f"With every replica at its capacity all the time, a million would cost {money(plan.cost_at_capacity)}."


def answer(run: StoredRun) -> list[str]:
    """Return the first lines of a report. They claim nothing that the verdicts leave open."""
    summary = run.summary
    steps = by_level(step for step in summary.steps if step.requests.ok and not step.partial)
    if not steps or summary.partial:
        return []
    objectives = list(run.tallies[0].objectives)
    if summary.plan:
        return list(_of_plan(summary.plan, objectives)) if summary.verdict == "passed" else []
    if summary.config.get("search"):
        good = [step for step in steps if step.level == summary.capacity and step.verdict == "met"]
    else:
        ceiling = min(
            (s.level or 1 for s in summary.steps if s.verdict == "missed" and not s.needs_more_load), default=math.inf
        )
        good = [step for step in steps if step.verdict == "met" and (step.level or 1) < ceiling]
    if not good:
        missed = next((step for step in steps if step.verdict == "missed"), None)
        is_clear = missed and summary.verdict == "failed"
        return [_of_step("Falls short at", missed, run)] if missed and is_clear else []
    best = good[-1]
    sentences = [_of_step("Handles" if objectives else "Served", best, run)]
    if objectives and len(summary.steps) > 1 and not summary.config.get("search"):
        every = all(step.verdict == "met" for step in summary.steps)
        sentences.append(
            "Every load met the objectives." if every else "That is the highest load that met the objectives."
        )
    if cost := best.cost_per_million_output_tokens:
        sentences.append(f"At that load, a million output tokens cost {money(cost)}.")
    elif cost := best.cost_per_million_input_tokens:
        sentences.append(f"At that load, a million input tokens cost {money(cost)}.")
    return sentences
