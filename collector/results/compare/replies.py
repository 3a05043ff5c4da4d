"""Judge whether more of the second step's replies are faulty. A faster server with worse replies has regressed."""

import math
from collections.abc import Iterator

from collector.results import intervals
from collector.results.compare.outcome import Difference, MetricVerdict
from collector.results.compare.sides import Side

# A share is worse if it rose by more than the tolerance, and chance would give that no more often than this.
# The bar is high because a sweep makes many such tests. A pass does not rule out a smaller rise.
_CHANCE = 0.005
_TITLES = {
    "degenerate": "degenerate replies",
    "bad_tool_call": "replies with a broken tool call",
    "bad_json": "replies that are not the JSON asked for",
    "bad_vector": "replies with an unusable vector or score",
    "cut": "replies cut at the length limit",
}
# Cut replies are compared only if both runs agree in these settings.
_SETS_THE_LIMIT = ("output_tokens", "forces_length", "dataset_digest", "extra_body", "body", "api")

Share = tuple[int, int]  # This is a count and its total.


def _log_ways(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def _chance_of_rise(first: Share, second: Share) -> float:
    """This is Fisher's exact test, on one side."""
    found = first[0] + second[0]
    all_ways = _log_ways(first[1] + second[1], found)
    counts = range(second[0], min(found, second[1]) + 1)
    return sum(math.exp(_log_ways(second[1], n) + _log_ways(first[1], found - n) - all_ways) for n in counts)


def _shares(side: Side, with_cuts: bool) -> dict[str, Share]:
    checks, reasons = side.step.reply_checks, side.step.finish_reasons
    shares = {name: (checks[name].found, checks[name].checked) for name in _TITLES if name in checks}
    if with_cuts and (with_reason := sum(reasons.values()) - reasons.get("none", 0)):
        shares["cut"] = (reasons.get("length", 0), with_reason)
    return shares


def judge_replies(first: Side, second: Side, tolerance: float) -> Iterator[Difference]:
    """Judge each share that both runs have. It is left out if both are 0, or if both cut every reply."""
    configs = first.run.summary.config, second.run.summary.config
    has_same_limit = all(configs[0].get(key) == configs[1].get(key) for key in _SETS_THE_LIMIT)
    firsts, seconds = _shares(first, has_same_limit), _shares(second, has_same_limit)
    for name in [name for name in firsts if name in seconds]:
        before, after = firsts[name], seconds[name]
        a, b = before[0] / before[1], after[0] / after[1]
        if a == b == 0 or (a == b == 1 and name == "cut"):
            continue
        verdict: MetricVerdict = "same" if abs(b - a) <= tolerance * a else "unclear"
        if verdict == "unclear" and min(_chance_of_rise(before, after), _chance_of_rise(after, before)) <= _CHANCE:
            verdict = "worse" if b > a else "better"
        low, high = intervals.of_shares(before, after) or (None, None)
        yield Difference(_TITLES[name], "ratio", a, b, b - a, low, high, verdict)


def unmatched_faults(first: Side, second: Side) -> Iterator[str]:
    """Warn of faults that only the second run checked for. The first may be from a version with no checks."""
    firsts = _shares(first, with_cuts=False)
    for name, (found, checked) in _shares(second, with_cuts=False).items():
        if found and name not in firsts:
            count = f"{found} {_TITLES[name]} among {checked}"
            yield f"At {first.step.load} the second run has {count}, and the first has no such figure to compare."
