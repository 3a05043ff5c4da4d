"""The present load as a share of what the learned model says that the server can carry."""

from collector.health import samples
from collector.health.checks import Checks
from collector.health.load import Interval, LoadTracker
from collector.health.pace import Pace

_ASSUMED_BATCH_LIMIT = 256.0  # This is a common default. The real limit is learned once requests queue behind it.
_SCRAPES_AT_THE_LIMIT = 6
_WINDOW_MINUTES = 2
_MOST_DOUBT = 0.25


def learn_batch_limit(load: LoadTracker, limit: float | None) -> float | None:
    """A batch that stays the same size while requests wait is as large as the server allows."""
    latest = load.intervals[-1].load_after
    if limit is not None and latest.running > limit:
        return None
    if not latest.waiting or len(load.intervals) < _SCRAPES_AT_THE_LIMIT:
        return limit
    loads = [load.intervals[-index].load_after for index in range(1, _SCRAPES_AT_THE_LIMIT + 1)]
    largest = max(each.running for each in loads)
    is_at_limit = largest and all(each.waiting and each.running >= 0.95 * largest for each in loads)
    return max(largest, limit or 0) if is_at_limit else limit


def _tokens(window: list[Interval]) -> float:
    if not window[-1].after.live and "steps" in window[-1].after.counters:
        return sum(each.added("steps") * max(each.load_after.running, each.load_before.running, 1) for each in window)
    return samples.total(window, "output_tokens")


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
    full_batch = batch_limit or _ASSUMED_BATCH_LIMIT
    if context_each and "kv_cache_usage_ratio" in window[-1].after.gauges:
        full_batch = max(min(full_batch, 1 / context_each), 1.0)

    fit = models[0].fit
    features = samples.step_features(full_batch, context_each * full_batch)
    features += (0.0,) * (len(fit.costs) - len(features))
    full_steps = _tokens(window) / full_batch
    if full_steps * fit.standard_error(features) / seconds > _MOST_DOUBT:
        return None
    needed = full_steps * fit.predict(features) + checks.likely_prefill_seconds(window)
    return needed / seconds / min(speed_ratio, 1.0)
