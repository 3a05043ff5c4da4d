"""Say in a sentence or two what a run showed."""

from collector.results.store import Manifest
from collector.results.summary import StepSummary, by_level, throughputs

_GROWTH = 1.1  # Throughput has stopped growing if no higher load multiplies it by this much.
_HIGHER_LOAD = 1.25  # A load counts as higher if it is at least this many times the other.
_LONG_WAIT_SHARE = 1 / 3
_LONG_WAIT_GROWTH = 3
_MANY_FAILURES = 0.05  # This is a share of the successful requests.
_QUEUE, _FIRST_TOKEN = "queue time", "time to first token"


def _latency_parts(step: StepSummary) -> dict[str, float]:
    """Split the mean latency into its phases or, without those, at the first token."""
    if step.phases:
        return {f"{name} time": stat.mean for name, stat in step.phases.items()}
    latency = step.request_duration_seconds
    if latency is None:
        return {}
    if step.ttft_seconds is None:
        return {"latency": latency.mean}
    ttft = step.ttft_seconds.mean
    return {_FIRST_TOKEN: ttft, "time after the first token": latency.mean - ttft}


def moved_most(before: StepSummary, after: StepSummary, sign: int = 1) -> str | None:
    """Describe the part of the latency whose mean grew most or, with a sign of -1, shrank most."""
    old, new = _latency_parts(before), _latency_parts(after)
    changes = {name: sign * (new[name] - old[name]) for name in old if name in new}
    name = max(changes, key=lambda name: changes[name], default=None)
    if name is None or changes[name] <= 0:
        return None
    return f"{name}, from {old[name] * 1000:,.0f} ms to {new[name] * 1000:,.0f} ms"


def _is_saturated(step: StepSummary, before: StepSummary) -> bool:
    """Tell whether the server was past its limit, for a step that has no higher one to show it."""
    refused = sum(step.errors[outcome].count for outcome in ("overloaded", "timeout") if outcome in step.errors)
    if refused > _MANY_FAILURES * step.requests.ok:
        return True
    old, new = _latency_parts(before), _latency_parts(step)
    wait = _QUEUE if step.phases and "queue" in step.phases else _FIRST_TOKEN
    if wait not in new or wait not in old:
        return False
    return new[wait] > max(_LONG_WAIT_SHARE * sum(new.values()), _LONG_WAIT_GROWTH * old[wait])


def _cause(step: StepSummary, higher: StepSummary) -> str:
    """Say what changes at the higher step. Each sentence starts with a space."""
    if higher.client_limited:
        return f" At {higher.load} tokenpulse itself was a limit, so this may not be the server's."
    sentences = ""
    moved = moved_most(step, higher)
    if moved:
        sentences += f" At {higher.load} what grows is {moved}."
    if higher.requests.failed > _MANY_FAILURES * higher.requests.ok:
        sentences += f" At {higher.load}, {higher.requests.failed} requests fail."
    return sentences


def _saturation(steps: list[StepSummary]) -> str:
    """Say where throughput stops growing. The steps are in order of their level."""
    speeds, in_tokens = throughputs(steps)
    texts = [f"{speed:,.0f} output tokens/s" if in_tokens else f"{speed:.3g} requests/s" for speed in speeds]
    if len({step.level for step in steps}) == 1:
        return f"Throughput was {texts[-1]} at {steps[-1].load}; give several levels to see where it stops growing."
    for index, step in enumerate(steps):
        higher = [later for later in steps[index:] if (later.level or 0) >= _HIGHER_LOAD * (step.level or 0)]
        if higher and max(speeds[index:]) < _GROWTH * speeds[index]:
            return f"Throughput stops growing at {step.load}, at {texts[index]}.{_cause(step, higher[0])}"
    before, last = steps[-2:]
    if _is_saturated(last, before):
        return f"The server saturates between {before.load} and {last.load}, at {texts[-1]}.{_cause(before, last)}"
    if last.client_limited:
        return f"Throughput reached {texts[-1]}.{_cause(before, last)}"
    return f"Throughput is still growing at {last.load}, at {texts[-1]}; try a higher load to find the limit."


def _first_miss(steps: list[StepSummary]) -> str:
    """Say why the first step that failed did so, in a sentence that ends with a space."""
    for step in steps:
        for result in step.slos:
            if not result.met:
                state = "unknown" if result.value is None else "missed"
                return f"{result.rule} is {state} at {step.load}. "
        if step.requests.failed and not step.passed:
            return f"Requests fail at {step.load}. "
    return ""


def capacity(steps: list[StepSummary]) -> StepSummary | None:
    """Return the highest step that ran to its end and passed."""
    passed = [step for step in steps if step.passed and not step.partial]
    return max(passed, key=lambda step: step.level or 0, default=None)


def _search_result(steps: list[StepSummary], finished: bool) -> str:
    best = capacity(steps)
    if best is None:
        return _first_miss(by_level(steps)) + "No load that was tried passed."
    if not finished:
        return f"The search did not finish; {best.load} met the objectives."
    if all(step.passed for step in steps):
        return f"Every load up to {best.load} met the objectives; raise --search-max to find the limit."
    return f"The highest load that meets the objectives is {best.load}."


def conclude(manifest: Manifest, steps: list[StepSummary]) -> str:
    usable = by_level(step for step in steps if step.requests.ok)
    if not usable:
        examples = [failures.example for step in steps for failures in step.errors.values()]
        return f"No request succeeded: {examples[0]}" if examples and examples[0] else "No request finished."
    if manifest.config.get("search"):
        return _search_result(steps, manifest.finished)
    complete = [step for step in usable if not step.partial]
    return _first_miss(usable) + _saturation(complete or usable[:1])
