"""Find whether a prefix cache favoured one of two steps."""

from collector.results.compare.sides import Side
from collector.results.stored_run import StoredRun

# A cache has helped if the misses fall to this share of the other run's, and the hit ratio rises by more than noise.
# Without hit ratios, it has helped if prompts were repeated and the median TTFT falls to this share, beyond noise.
_NOTABLE_GAIN = 0.95
_NOISE_HITS, _NOISE_SECONDS = 0.02, 0.005


def repeated_prompts(first: StoredRun, second: StoredRun) -> str | None:
    """Name the setting that made both runs send the same prompts."""
    config, other = first.summary.config, second.summary.config
    if any(config.get(key) != other.get(key) for key in ("dataset_digest", "prompt")):
        return None
    # A trace gives only the lengths of its prompts, and their words come from the seed.
    if config.get("dataset_digest") and not any(step.asked_input_tokens for step in first.summary.steps):
        return "--dataset"
    if config.get("prompt") and first.manifest.same_prompt:
        return "--prompt"
    return "--seed" if config.get("seed") is not None and config["seed"] == other.get("seed") else None


def _saves_more(hits: float, other_hits: float) -> bool:
    """Going from 85% to 94% saves more than half of the prefill, so the misses are what is compared."""
    return 1 - hits < min(_NOTABLE_GAIN * (1 - other_hits), 1 - other_hits - _NOISE_HITS)


def hits_warning(first: Side, second: Side) -> str | None:
    a, b = first.step.cache_hit_ratio, second.step.cache_hit_ratio
    if a is None or b is None or not _saves_more(max(a, b), min(a, b)):
        return None
    return f"At {first.step.load} the prefix cache hit ratios differ: {a:.0%} against {b:.0%}."


def may_reuse(side: Side, other: Side) -> bool:
    """Tell whether `side` sent the prompts that `other` had sent before it."""
    is_later = side.run.summary.started_at > other.run.summary.started_at
    return is_later and repeated_prompts(side.run, other.run) is not None


def advantage(side: Side, other: Side) -> str | None:
    """Describe the sign that the cache helped `side` more than `other`. Hit ratios settle it, if both have one."""
    hits, other_hits = side.step.cache_hit_ratio, other.step.cache_hit_ratio
    if hits is not None and other_hits is not None:
        more = _saves_more(hits, other_hits)
        return f"had more prefix cache hits, {hits:.0%} against {other_hits:.0%}" if more else None

    ours, theirs = side.run.summary, other.run.summary
    same_server = ours.config.get("url") == theirs.config.get("url") and ours.server == theirs.server
    if not same_server or not may_reuse(side, other):
        return None
    metric, title = ("ttft", "TTFT") if side.series("ttft") and other.series("ttft") else ("latency", "latency")
    wait, other_wait = side.series(metric).statistic("p50"), other.series(metric).statistic("p50")
    if wait is None or other_wait is None or wait > min(_NOTABLE_GAIN * other_wait, other_wait - _NOISE_SECONDS):
        return None
    change = f"from {other_wait * 1000:,.0f} ms to {wait * 1000:,.0f} ms"
    return f"repeated the other's prompts and its median {title} fell {change}, as with a prefix cache"
