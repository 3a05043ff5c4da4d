"""Compare two stored runs, step by step."""

from collections.abc import Iterator
from dataclasses import fields

from msgspec import Struct

from collector.base.errors import ConfigError
from collector.config.workload import WorkloadSpec
from collector.results import intervals
from collector.results.conclusion import moved_most
from collector.results.stored_run import Run
from collector.results.summary import StepSummary
from collector.results.tally import Tally

_NOISE = 0.005  # seconds: a latency change below this is scheduling noise, whatever its share
_FIGURES = (
    ("latency", "mean", "latency, mean"),
    ("latency", "p99", "latency, P99"),
    ("ttft", "mean", "TTFT, mean"),
    ("ttft", "p99", "TTFT, P99"),
    ("tpot", "mean", "TPOT, mean"),
    ("tps", "mean", "tokens/s a request"),
)
_WORKLOAD_KEYS = (
    *(field.name for field in fields(WorkloadSpec) if field.name not in ("seed", "dataset", "origins")),
    *("dataset_digest", "api", "mode", "temperature", "top_p", "extra_body", "body", "forces_length", "think_time"),
    *("arrival", "burstiness", "max_concurrency", "requests", "requests_per_client", "duration", "warmup"),
)


class Difference(Struct, frozen=True):
    figure: str
    unit: str
    first: float
    second: float
    low: float | None  # the 95% interval of second minus first
    high: float | None
    verdict: str  # "worse", "better", "same" within the tolerance, "unclear", or "" where it is not judged


class StepComparison(Struct, frozen=True):
    load: str
    differences: list[Difference]
    moved: str | None


class Comparison(Struct, frozen=True):
    regressed: bool
    tolerance: float
    steps: list[StepComparison]
    warnings: list[str]


def _difference(
    figure: str, unit: str, a: float, b: float, interval: intervals.Interval | None, allowed: float
) -> Difference:
    """A change is real only if the whole interval lies beyond what is allowed."""
    if interval is None:
        return Difference(figure, unit, a, b, None, None, "")
    low, high = (-interval.high, -interval.low) if unit == "tokens_per_second" else interval
    within = -allowed <= low and high <= allowed
    verdict = "worse" if low > allowed else "better" if high < -allowed else "same" if within else "unclear"
    return Difference(figure, unit, a, b, *interval, verdict)


def _differences(
    steps: tuple[StepSummary, StepSummary], tallies: tuple[Tally, Tally], tolerance: float
) -> Iterator[Difference]:
    for figure, statistic, title in _FIGURES:
        first, second = (tally.ok.series[tally.series_name(figure)] for tally in tallies)
        a, b = first.statistic(statistic), second.statistic(statistic)
        if a is None or b is None:
            continue
        values = first.values, second.values
        interval = intervals.of_means(*values) if statistic == "mean" else intervals.of_quantiles(*values, 0.99)
        allowed = max(tolerance * a, _NOISE if figure in ("latency", "ttft") else 0)
        yield _difference(title, "tokens_per_second" if figure == "tps" else "seconds", a, b, interval, allowed)
    a, b = (step.output_tokens_per_second for step in steps)
    if a is not None and b is not None:
        yield Difference("output tokens/s", "tokens_per_second", a, b, None, None, "")
    counts = [(step.requests.failed, step.requests.failed + step.requests.ok) for step in steps]
    if all(total for _, total in counts) and any(failed for failed, _ in counts):
        shares = [failed / total for failed, total in counts]
        yield _difference(
            "failed requests", "ratio", shares[0], shares[1], intervals.of_shares(counts[0], counts[1]), 0
        )


def _warnings(first: Run, second: Run) -> Iterator[str]:
    a, b = first.summary, second.summary
    for key in _WORKLOAD_KEYS:
        if a.config.get(key) != b.config.get(key):
            yield f"The workloads differ in {key}: {a.config.get(key)} against {b.config.get(key)}."
    if a.server.model != b.server.model:
        yield f"The models differ: {a.server.model} against {b.server.model}."
    for name, summary, other in (("first", a, b), ("second", b, a)):
        if summary.partial:
            yield f"The {name} run is partial."
        for step in summary.steps:
            if step.client_limited:
                yield f"In the {name} run at {step.load}, tokenpulse itself was a limit."
            if step.load not in {theirs.load for theirs in other.steps}:
                yield f"Only the {name} run has a step at {step.load}."


def compare_runs(first: Run, second: Run, tolerance: float) -> Comparison:
    steps, unmatched = [], list(second.summary.steps)
    for a in first.summary.steps:
        if b := next((step for step in unmatched if step.load == a.load), None):
            unmatched.remove(b)
            differences = list(_differences((a, b), (first.tallies[a.step], second.tallies[b.step]), tolerance))
            verdicts = {difference.verdict for difference in differences if difference.unit != "ratio"}
            moved = moved_most(a, b, 1 if "worse" in verdicts else -1) if verdicts & {"worse", "better"} else None
            steps.append(StepComparison(a.load, differences, moved))
    if not steps:
        raise ConfigError("the runs have no load in common; repeat one with the other's --concurrency or --rate")
    verdicts = {difference.verdict for step in steps for difference in step.differences}
    if not verdicts - {""}:
        raise ConfigError("the runs have too few successful requests to compare; repeat them with more --requests")
    return Comparison("worse" in verdicts, tolerance, steps, list(_warnings(first, second)))
