"""Read a capacity from the steps of a search."""

from collections.abc import Sequence
from typing import NamedTuple

from collector.results.summary import StepSummary, by_level

WIDEST_GAP = 1.2  # A capacity is stated only if a load at most this many times as high was clearly too much.
# A search ends at a step with one of these doubts, because no other load would cure it.
ENDS_A_SEARCH = ("changed", "unreachable", "outage", "empty", "unknown", "stray_failures")
_CHANGED_GAP = 1.5  # A server has changed if it misses after it was confirmed at this many times that load.
_LOOK_LIKE_TOO_MUCH = ("cap", "unsent", "client_limited", "rising", "unreachable", "outage", "partial", "changed")


class Bracket(NamedTuple):
    """These are the latest steps at each level that still stand, in order of level."""

    carried: list[StepSummary]
    too_much: list[StepSummary]

    @property
    def best(self) -> StepSummary | None:
        return next((step for step in reversed(self.carried) if step.verdict == "met"), None)

    @property
    def limit(self) -> StepSummary | None:
        return next((step for step in self.too_much if step.verdict == "missed"), None)


def _level(step: StepSummary) -> float:
    return step.level or 0


def _looks_carried(step: StepSummary, earlier: Sequence[StepSummary], load_cures: frozenset[str]) -> bool:
    """While a search explores, an inconclusive step goes by its figures as measured."""
    if step.verdict == "met":
        return True
    if step.needs_more_load:  # If a lower load gave enough, throughput has collapsed.
        return not any(other.verdict == "met" and _level(other) < _level(step) for other in earlier)
    if step.verdict == "missed" or step.confirming or step.doubt in _LOOK_LIKE_TOO_MUCH:
        return False
    return all(result.met for result in step.slos if result.rule not in load_cures)


def bracket(steps: Sequence[StepSummary], load_cures: frozenset[str]) -> Bracket:
    """A later step overrules any earlier one that contradicts it, except that a short one never overrules a long one.

    `load_cures` has the rules that more load helps.
    """
    carried: list[StepSummary] = []
    too_much: list[StepSummary] = []
    for index, step in enumerate(steps):
        level = _level(step)
        looks_carried = _looks_carried(step, steps[:index], load_cures)
        if looks_carried and not step.confirming and any(s.confirming and _level(s) <= level for s in too_much):
            too_much = [other for other in too_much if other.confirming or _level(other) != level]
        elif looks_carried:
            carried = [*(other for other in carried if _level(other) != level), step]
            too_much = [other for other in too_much if _level(other) > level]
        else:
            too_much = [*(other for other in too_much if _level(other) != level), step]
            carried = [other for other in carried if _level(other) < level]
    return Bracket(by_level(carried), by_level(too_much))


def is_close(lower: StepSummary, higher: StepSummary) -> bool:
    """Tell whether two levels are near enough to state a capacity. Clients may always be two apart."""
    next_but_one = _level(lower) + 2 if lower.concurrency else 0
    return _level(higher) <= max(WIDEST_GAP * _level(lower), next_but_one)


def contradiction(steps: Sequence[StepSummary]) -> tuple[StepSummary, StepSummary] | None:
    """Return a step that went well and the latest step, if only a change in the server can explain both."""
    last = steps[-1]
    if last.verdict != "missed" or last.needs_more_load:
        return None
    higher = [step for step in steps if _level(step) >= _level(last)]
    if last.requests.ok:  # A short step may have passed by luck, and so may one with few requests.
        sure = [s for s in higher if s.confirming and s.verdict == "met" and not any(r.few_samples for r in s.slos)]
        good = [step for step in sure if _level(step) >= _CHANGED_GAP * _level(last)]
    else:
        good = [step for step in higher if step.requests.ok]
    return next(((step, last) for step in good), None)
