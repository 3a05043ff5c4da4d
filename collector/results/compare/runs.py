"""Compare two stored runs, step by step."""

from collections.abc import Iterator
from dataclasses import fields

from collector.base.errors import ConfigError
from collector.config.workload import WorkloadSpec
from collector.results.compare.cache import repeated_prompts
from collector.results.compare.outcome import Comparison, Verdict
from collector.results.compare.sides import Side, read_sides
from collector.results.compare.steps import compare_steps, step_warnings
from collector.results.stored_run import StoredRun

_WORKLOAD_KEYS = (
    *(field.name for field in fields(WorkloadSpec) if field.name not in ("seed", "dataset", "origins")),
    *("dataset_digest", "api", "inputs", "mode", "temperature", "top_p", "extra_body", "body", "forces_length"),
    *("think_time", "arrival", "burstiness", "max_concurrency"),
    *("requests", "requests_per_client", "duration", "warmup"),
)


def _warnings(first: StoredRun, second: StoredRun) -> Iterator[str]:
    a, b = first.summary, second.summary
    for key in _WORKLOAD_KEYS:
        if a.config.get(key) != b.config.get(key):
            yield f"The workloads differ in {key}: {a.config.get(key)} against {b.config.get(key)}."
    if a.server.model != b.server.model:
        yield f"The models differ: {a.server.model} against {b.server.model}."
    if a.started_at != b.started_at and (setting := repeated_prompts(first, second)):
        yield f"The later run repeats the earlier one's prompts (the same {setting}), which a prefix cache rewards."
    for name, summary, other in (("first", a, b), ("second", b, a)):
        if summary.partial:
            yield f"The {name} run is partial."
        for step in summary.steps:
            if step.client_limited:
                yield f"In the {name} run at {step.load}, tokenpulse itself was a limit."
            if step.load not in {theirs.load for theirs in other.steps}:
                yield f"Only the {name} run has a step at {step.load}."


def _pairs(firsts: list[Side], seconds: list[Side]) -> Iterator[tuple[Side, Side]]:
    unmatched = list(seconds)
    for first in firsts:
        loads = [second.step.load for second in unmatched]
        if first.step.load in loads:
            yield first, unmatched.pop(loads.index(first.step.load))


def compare_runs(first: StoredRun, second: StoredRun, tolerance: float) -> Comparison:
    """Compare each step of the first run with the step of the second that has the same load."""
    pairs = list(_pairs(read_sides(first), read_sides(second)))
    if not pairs:
        raise ConfigError("the runs have no load in common; repeat one with the other's --concurrency or --rate")
    steps = [compare_steps(*pair, tolerance) for pair in pairs]
    warnings = list(_warnings(first, second))
    warnings += [warning for pair in pairs for warning in step_warnings(*pair)]
    reasons = [reason for step in steps for reason in step.reasons]
    regressed = any(step.verdict == "regression" for step in steps)
    partial = first.summary.partial or second.summary.partial
    if partial and not regressed:
        reasons.append("A partial run cannot show that nothing regressed. Repeat it to its end.")
    compared = {step.load for step in steps}
    left_out = dict.fromkeys(step.load for step in first.summary.steps if step.load not in compared)
    if left_out and not (partial or regressed):
        reasons.append(f"The second run has no step at {' or '.join(left_out)}. Repeat it with the first run's loads.")
    verdict: Verdict = "regression" if regressed else "inconclusive" if reasons else "pass"
    return Comparison(regressed, tolerance, steps, list(dict.fromkeys(warnings)), verdict, reasons, partial)
