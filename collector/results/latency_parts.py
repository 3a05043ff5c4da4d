"""Split a step's mean latency into parts, and find the part that moved between two steps."""

from collector.results.summary import StepSummary


def latency_parts(step: StepSummary) -> dict[str, float]:
    """Split the mean latency into its phases or, without those, at the first token."""
    if step.phases:
        return {f"{name} time": stat.mean for name, stat in step.phases.items()}
    latency = step.request_duration_seconds
    if latency is None:
        return {}
    if step.ttft_seconds is None:
        return {"latency": latency.mean}
    ttft = step.ttft_seconds.mean
    return {"time to first token": ttft, "time after the first token": latency.mean - ttft}


def moved_most(before: StepSummary, after: StepSummary, sign: int = 1) -> str | None:
    """Describe the part of the latency whose mean grew most or, with a sign of -1, shrank most."""
    old, new = latency_parts(before), latency_parts(after)
    changes = {name: sign * (new[name] - old[name]) for name in old if name in new}
    name = max(changes, key=lambda name: changes[name], default=None)
    if name is None or changes[name] <= 0:
        return None
    was, now = (f"{parts[name] * 1000:,.0f} ms" for parts in (old, new))
    return None if was == now else f"{name}, from {was} to {now}"
