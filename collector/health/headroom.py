"""The present load as a share of what the learned model says that the server can carry."""

from collector.health import samples
from collector.health.checks import Checks
from collector.health.load import Interval, LoadTracker
from collector.health.pace import Pace

_SCRAPES_AT_THE_LIMIT = 6
_FULL_CACHE = 0.85  # From here a queue may be waiting for room in the KV cache, and not in the batch.
_WINDOW_MINUTES = 2
_MOST_DOUBT = 0.25


def learn_batch_limit(load: LoadTracker, limit: float | None) -> float | None:
    """A batch that generates, and stays the same size while requests wait, is as large as the server allows."""
    latest = load.intervals[-1].load_after
    if limit is not None and latest.running > limit:
        return None
    if not latest.waiting or len(load.intervals) < _SCRAPES_AT_THE_LIMIT:
        return limit
    window = [load.intervals[-index] for index in range(1, _SCRAPES_AT_THE_LIMIT + 1)]
    loads = [interval.load_after for interval in window]
    largest = max(each.running for each in loads)
    is_level = all(each.waiting and each.running >= 0.95 * largest for each in loads)
    has_room = all(interval.after.gauge("kv_cache_usage_ratio") < _FULL_CACHE for interval in window)
    has_turnover = sum(interval.started > 0 for interval in window) > 1
    return max(largest, limit or 0) if largest and is_level and has_room and has_turnover else limit


def _tokens(window: list[Interval]) -> float:
    if not window[-1].after.live and "steps" in window[-1].after.counters:
        return sum(each.added("steps") * max(each.load_after.running, each.load_before.running, 1) for each in window)
    return samples.total(window, "output_tokens")


def _full_batch(window: list[Interval], context_each: float, limit: float | None, largest: float) -> float | None:
    """Without a limit, the batch is known only if the KV cache fills at a size that the server has been seen to run."""
    if not context_each or "kv_cache_usage_ratio" not in window[-1].after.gauges:
        return limit
    fits_in_cache = max(1 / context_each, 1.0)
    if limit:
        return min(limit, fits_in_cache)
    return fits_in_cache if _FULL_CACHE * fits_in_cache <= largest else None


def load_ratio(
    now: float, checks: Checks, load: LoadTracker, pace: Pace, batch_limit: float | None, speed_ratio: float | None
) -> float | None:
    """Return the share of its time that the server would need for the recent traffic if its batch were always full."""
    window = load.between(now - _WINDOW_MINUTES * pace.minute, now)
    models = [check.baseline for check in checks.freshest("server step", "step", "traffic") if check.baseline.ready]
    if not window or not models or models[0].fit is None or speed_ratio is None:
        return None
    seconds = sum(interval.seconds for interval in window)
    running = sum(interval.load_after.running for interval in window)
    context_each = sum(interval.load_after.context for interval in window) / running if running else 0.0
    full_batch = _full_batch(window, context_each, batch_limit, load.largest_batch)
    if full_batch is None:
        return None

    fit = models[0].fit
    features = samples.step_features(full_batch, context_each * full_batch)
    features += (0.0,) * (len(fit.costs) - len(features))
    full_steps = _tokens(window) / full_batch
    if full_steps * fit.standard_error(features) / seconds > _MOST_DOUBT:
        return None
    needed = full_steps * fit.predict(features) + checks.likely_prefill_seconds(window)
    return needed / seconds / min(speed_ratio, 1.0)
