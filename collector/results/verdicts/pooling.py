"""Back a step that has too few requests for an objective with the requests of other steps.

A slow replica gets only a few of a peak's requests, and they can miss its tail altogether.
More load makes no request faster, so steps at the same or a higher load speak for it too.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Literal, get_args

import numpy as np

from collector.data.objective import Objective
from collector.results.course import Column
from collector.results.summary import StepSummary, by_level
from collector.results.tally import Tally
from collector.results.verdicts import noise
from collector.results.verdicts.objectives import allowed_share, misses, statistic_of

Backing = Literal["too_few", "missed", "as_measured", "clear"]  # The weakest is first.
_RULE_OF_THREE = 3  # If none of n requests is beyond a limit, fewer than 3 in n are, with 95% confidence.
_ENOUGH_FOR_A_MEAN = 30


def requests_needed(objective: Objective) -> int:
    """An objective that is neither a mean nor a percentile is taken as measured, and needs none."""
    if objective.statistic == "mean":
        return _ENOUGH_FOR_A_MEAN
    if objective.statistic in (None, "min", "max") or not allowed_share(objective):  # P0 is the minimum.
        return 0
    return math.ceil(round(_RULE_OF_THREE / allowed_share(objective), 6))


def _is_clear(objective: Objective, values: Column) -> bool:
    if objective.statistic == "mean":
        mean, margin = values.mean(), noise.margin_of_mean(values)
        return objective.holds(mean - margin) and objective.holds(mean + margin)
    return noise.bounds_of_share(misses(objective, values), in_clusters=False)[1] <= allowed_share(objective)


def _of_objective(objective: Objective, above: Sequence[StepSummary], tallies: Sequence[Tally]) -> Backing:
    pool = np.empty(0)
    for _, alike in groupby(above, key=lambda step: step.level):
        pool = np.concatenate([pool, *(tallies[step.step].values_for(objective) for step in alike)])
        if len(pool) >= requests_needed(objective):
            if not objective.holds(statistic_of(objective, pool)):
                return "missed"
            return "clear" if _is_clear(objective, pool) else "as_measured"
    return "too_few"


def thin_objectives(tally: Tally) -> list[Objective]:
    """Return the objectives that a step has too few requests for. Some have no value for each request at all."""
    needed = {objective: requests_needed(objective) for objective in tally.objectives}
    return [objective for objective, count in needed.items() if count and 0 < len(tally.values_for(objective)) < count]


def backing(step: StepSummary, others: Sequence[StepSummary], tallies: Sequence[Tally]) -> Backing:
    """`others` includes the step. One that has enough requests of its own needs no backing, and is "clear"."""
    above = by_level(other for other in others if (other.level or 0) >= (step.level or 0))
    found = [_of_objective(objective, above, tallies) for objective in thin_objectives(tallies[step.step])]
    return min(found, key=get_args(Backing).index, default="clear")


def missed_by_chance(step: StepSummary, others: Sequence[StepSummary], tallies: Sequence[Tally]) -> bool:
    """Tell whether a step missed only objectives that it had too few requests for, and that hold in the pool."""
    if step.requests.failed or step.backlog_grows or step.doubt not in (None, "noise"):
        return False
    thin = {objective.text for objective in thin_objectives(tallies[step.step])}
    missed = {result.rule for result in step.slos if not result.met}
    return bool(missed) and missed <= thin and backing(step, others, tallies) in ("as_measured", "clear")
