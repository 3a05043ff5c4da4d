"""Reach the verdict on one pair of steps."""

from collections.abc import Iterator

from msgspec import structs

from collector.results.client_limit import held_load_back
from collector.results.compare import cache, workload
from collector.results.compare.length import Length, is_too_short, needed_length
from collector.results.compare.metrics import judge_metrics
from collector.results.compare.outcome import Difference, StepComparison
from collector.results.compare.replies import judge_replies, unmatched_faults
from collector.results.compare.sides import Side
from collector.results.latency_parts import moved_most

_NOT_THE_SERVERS_WORK = ("changed", "unreachable", "outage", "empty", "unsent")
_FRESH_PROMPTS = "Restart the server before each run, or give each run its own --seed or dataset rows."


def _doubts(first: Side, second: Side, tolerance: float) -> Iterator[str]:
    """Yield every reason, but noise, why the pair cannot rule a regression out. Each says what to change."""
    load = first.step.load
    for name, side in (("first", first), ("second", second)):
        step = side.step
        if step.doubt in _NOT_THE_SERVERS_WORK or (step.doubt == "cap" and step.unsent):
            yield f"In the {name} run at {load}, {step.reason}."
        elif not step.requests.ok or step.silent_seconds:
            yield f"In the {name} run at {load} the server did not answer to the end. Check it, and repeat that run."
        # Our own lag makes a run look slower, which can hide a loss only if it was the first run's.
        elif step.client_limited and (side is first or held_load_back(side.run.manifest.steps[step.step].cpu_share)):
            fix = "Repeat that run with more --workers, or on a quieter machine."
            yield f"In the {name} run at {load}, tokenpulse itself was a limit: {step.client_limited_by}. {fix}"
    if all(side.step.requests.failed > side.step.requests.ok for side in (first, second)):
        yield f"At {load} most requests failed in both runs. Compare them at a load that the server carries."
    if sign := cache.advantage(second, first):
        yield f"At {load} the second run {sign}, which could hide a regression. {_FRESH_PROMPTS}"
    if gap := workload.lighter_work(first, second, tolerance):
        lower = f"the second run's {gap.name} was {1 - gap.growth:.0%} lower"
        yield f"At {load} {lower}, which could hide a regression. Give both runs the same workload."
    if second.step.requests.ok and first.step.ttft_seconds and not second.step.ttft_seconds:
        yield f"At {load} only the first run has a TTFT. Give both runs the same --mode."


def _left_to_noise(first: Side, second: Side, differences: list[Difference]) -> tuple[str, Length] | None:
    """Say what the steps were too short to rule out, and how long they should be."""
    if not (first.step.requests.ok and second.step.requests.ok):
        return None
    unsettled = [each for each in differences if each.limit is not None and not each.ruled_out]
    if is_too_short(first) or is_too_short(second):
        what = "there are too few successful requests to rule a regression out"
    elif unsettled:
        what = f"noise leaves room for a loss in {_listed(unsettled)}"
    else:
        return None
    length = needed_length(first, second, unsettled)
    return f"At {first.step.load} {what}. {length.advice}", length


def _listed(differences: list[Difference]) -> str:
    def change(difference: Difference) -> str:
        if difference.unit == "ratio" or not difference.first:
            return difference.metric
        return f"{difference.metric} ({difference.change / difference.first:+.0%})"

    return "; ".join(map(change, differences))


def _favoured_by(side: Side, other: Side) -> str | None:
    """Name what, other than the server's speed, may have made `side` the faster one."""
    unreported = not (side.step.cache_hit_ratio and other.step.cache_hit_ratio)
    if cache.advantage(side, other) or (unreported and cache.may_reuse(side, other)):
        return "prefix cache"
    return next((gap.name for gap in workload.gaps(side, other) if gap.notable and gap.growth > 1), None)


def _with_caveats(first: Side, second: Side, judged: list[Difference]) -> list[Difference]:
    caveats = {"better": _favoured_by(second, first), "worse": _favoured_by(first, second)}
    return [
        difference
        if difference.unit == "ratio"
        else structs.replace(difference, caveat=caveats.get(difference.verdict))
        for difference in judged
    ]


def _what_moved(first: Side, second: Side, differences: list[Difference]) -> str | None:
    """Name the phase behind a change in the server's speed. The share of failures has no phase behind it."""
    verdicts = {
        difference.verdict for difference in differences if difference.unit != "ratio" and not difference.caveat
    }
    if "worse" in verdicts:
        return moved_most(first.step, second.step)
    if "better" in verdicts:
        return moved_most(first.step, second.step, sign=-1)
    return None


def compare_steps(first: Side, second: Side, tolerance: float) -> StepComparison:
    load = first.step.load
    judged = [*judge_metrics(first, second, tolerance), *judge_replies(first, second, tolerance)]
    differences = _with_caveats(first, second, judged)
    worse = [difference for difference in differences if difference.verdict == "worse"]
    reasons = list(_doubts(first, second, tolerance))

    # Hits that the second run lost are the server's doing, unless that run itself warmed the cache for the first.
    sign = cache.advantage(first, second) if cache.may_reuse(first, second) else None
    if sign and any(difference.caveat for difference in worse):
        reasons.append(f"At {load} the first run {sign}, which could explain the second's loss. {_FRESH_PROMPTS}")
        worse = [difference for difference in worse if not difference.caveat]

    moved = _what_moved(first, second, differences)
    if worse:
        reason = f"At {load} the second run is worse in {_listed(worse)}."
        return StepComparison(load, differences, moved, "regression", [reason])
    if noise := _left_to_noise(first, second, [each for each in differences if each.verdict != "worse"]):
        reason, length = noise
        reasons.append(reason)
        return StepComparison(load, differences, moved, "inconclusive", reasons, length.seconds, length.requests)
    return StepComparison(load, differences, moved, "inconclusive" if reasons else "pass", reasons)


def step_warnings(first: Side, second: Side) -> Iterator[str]:
    yield from unmatched_faults(first, second)
    if warning := cache.hits_warning(first, second):
        yield warning
    for gap in workload.gaps(first, second):
        if gap.notable:
            yield gap.warning(first.step.load)
