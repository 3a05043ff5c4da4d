"""Tell whether an objective was met or missed by more than the step's noise.

A mean gets a t interval, and a percentile is judged by Wilson's bounds on the share of requests beyond the limit.
`min`, `max`, gaps and means from scrapes are taken as measured.
"""

from typing import Literal

import numpy as np

from collector.data.objective import Objective
from collector.results.course import Column
from collector.results.stats import percent_of
from collector.results.summary import ObjectiveResult, StepSummary
from collector.results.tally import Tally
from collector.results.verdicts import noise

# An objective is "cold" if it was missed, but would have been met without the step's first requests.
Finding = Literal["met", "missed", "noise", "cold"]
_DRIFT = 0.02  # A mean or percentile within this share of its limit is noise, because servers drift between steps.
_START_SHARE = 0.2  # The first requests are this share of the step, or the clients' first round if that is more.
_FEWEST_AFTER_START = 2


def _finding(objective: Objective, bounds: tuple[float, float]) -> Finding:
    holds = {objective.holds(bound) for bound in bounds}
    if len(holds) > 1:
        return "noise"
    return "met" if holds.pop() else "missed"


def _around(value: float, margin: float) -> tuple[float, float]:
    return value - margin, value + margin


def misses(objective: Objective, values: Column) -> Column:
    """Return 1 for each value that is beyond the objective's limit, and 0 for the others."""
    return np.array([not objective.holds(value) for value in values.tolist()], dtype=float)


def allowed_share(objective: Objective) -> float:
    """Return the share of requests that may be beyond the limit of a percentile."""
    percentile = percent_of(objective.statistic or "") / 100
    return 1 - percentile if objective.sign.startswith("<") else percentile


def statistic_of(objective: Objective, values: Column) -> float:
    statistic = objective.statistic or "mean"
    return float(values.mean() if statistic == "mean" else np.percentile(values, percent_of(statistic)))


def _of_percentile(objective: Objective, result: ObjectiveResult, values: Column, in_clusters: bool) -> Finding:
    missed = misses(objective, values)
    if missed.all():
        return "missed"
    if not missed.any():
        # A tail that has not been seen is taken to reach as far past the worst value as that lies from the median.
        worst = values.max() if objective.sign.startswith("<") else values.min()
        return "noise" if result.few_samples and not objective.holds(2 * worst - np.median(values)) else "met"
    allowed = allowed_share(objective)
    low, high = noise.bounds_of_share(missed, in_clusters)
    if result.met:
        return "met" if high <= allowed else "noise"
    return "missed" if low > allowed else "noise"


def _holds_after_the_start(objective: Objective, values: Column, clients: int) -> bool:
    """A closed loop starts with all its clients at once, and a server may be cold."""
    later = values[max(clients, round(_START_SHARE * len(values)), 1) :]
    return len(later) >= _FEWEST_AFTER_START and objective.holds(statistic_of(objective, later))


def weigh(objective: Objective, result: ObjectiveResult, step: StepSummary, tally: Tally) -> Finding:
    """The result's value is known. A trace's bursts are the load that was asked for, so they are not noise."""
    assert result.value is not None
    as_measured: Finding = "met" if result.met else "missed"
    if objective.metric == "errors":
        failed = 1 - tally.course.column("succeeded")
        if objective.limit == 0 or not failed.any():
            return as_measured
        return _finding(objective, noise.bounds_of_share(failed, not step.replays_trace))
    if objective.metric == "throughput":
        return _finding(objective, _around(result.value, noise.margin_of_throughput(tally.course)))

    values = tally.values_for(objective)
    if not len(values):  # No request has a value of its own: these are gaps between chunks, or a mean from scrapes.
        return as_measured
    if not (result.met or step.replays_trace) and _holds_after_the_start(objective, values, step.concurrency or 0):
        return "cold"
    if objective.statistic not in ("min", "max") and abs(result.value - objective.limit) < _DRIFT * objective.limit:
        return "noise"
    if objective.statistic == "mean" and not step.replays_trace:
        return _finding(objective, _around(result.value, noise.margin_of_mean(values)))
    if objective.statistic in ("mean", "min", "max"):
        return as_measured
    return _of_percentile(objective, result, values, not step.replays_trace)
