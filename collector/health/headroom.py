"""The present load as a share of what the learned model says that the server can carry.

It is the decode steps at a full batch, plus the prefill, over the time that has passed.
Only work that was done counts, so it stays near 1 however long the queue gets.
"""

from collector.health.seen.features import prompt_sample, step_features
from collector.health.seen.load import Interval, total, total_timings
from collector.health.seen.target import Seen

_SCRAPES_AT_THE_LIMIT = 6
_FULL_CACHE = 0.85  # From here a queue may be waiting for room in the KV cache, and not in the batch.
_WINDOW_MINUTES = 2
_MOST_DOUBT = 0.25  # A ratio whose standard error is larger would mislead an autoscaler.


class Headroom:
    def __init__(self, seen: Seen, batch_limit: float | None) -> None:
        self._seen = seen
        self.batch_limit = batch_limit

    def learn(self) -> None:
        """A batch that generates, and stays the same size while requests wait, is as large as the server allows."""
        intervals = self._seen.load.intervals
        latest = intervals[-1].load_after
        if self.batch_limit is not None and latest.running > self.batch_limit:
            self.batch_limit = None
        elif latest.waiting and len(intervals) >= _SCRAPES_AT_THE_LIMIT:
            window = [intervals[-index] for index in range(1, _SCRAPES_AT_THE_LIMIT + 1)]
            loads = [interval.load_after for interval in window]
            largest = max(each.running for each in loads)
            is_level = all(each.waiting and each.running >= 0.95 * largest for each in loads)
            has_room = all(interval.after.gauge("kv_cache_usage_ratio") < _FULL_CACHE for interval in window)
            has_turnover = sum(interval.started > 0 for interval in window) > 1
            if largest and is_level and has_room and has_turnover:
                self.batch_limit = max(largest, self.batch_limit or 0)

    def load_ratio(self, now: float, speed_ratio: float | None) -> float | None:
        """Return the share of its time that the server would need for the recent traffic with its batch always full."""
        seen = self._seen
        window = seen.load.between(now - _WINDOW_MINUTES * seen.pace.minute, now)
        learners = map(seen.learners.freshest, ("server step", "step", "traffic"))
        # Where a step makes several tokens, its time does not say how long the tokens take.
        fits = [each.baseline.fit for each in learners if each and each.baseline.ready and "steps" not in each.key]
        if not window or not fits or (fit := fits[0]) is None or speed_ratio is None:
            return None
        seconds = sum(interval.seconds for interval in window)
        running = sum(interval.load_after.running for interval in window)
        context_each = sum(interval.load_after.context for interval in window) / running if running else 0.0
        full_batch = self._full_batch(window, context_each)
        if full_batch is None:
            return None

        features = step_features(full_batch, context_each * full_batch)
        features += (0.0,) * (len(fit.costs) - len(features))
        full_steps = _tokens(window) / full_batch
        if full_steps * fit.standard_error(features) / seconds > _MOST_DOUBT:
            return None
        needed = full_steps * fit.predict(features) + self._prefill_seconds(window)
        return needed / seconds / min(speed_ratio, 1.0)

    def _full_batch(self, window: list[Interval], context_each: float) -> float | None:
        """Without a limit, the batch is known only if the KV cache fills at a size that the server has run."""
        largest, identity = self._seen.load.largest_batch, self._seen.identity
        stated = identity.batch_limit if identity else None
        # A limit that the server has been seen to pass is wrong, as when it is that of one engine among several.
        # One that a queue has shown comes first, because a server may state only an upper bound.
        limit = self.batch_limit or (stated if stated and largest <= stated else None)
        if not context_each or "kv_cache_usage_ratio" not in window[-1].after.gauges:
            return limit
        fits_in_cache = max(1 / context_each, 1.0)
        if limit:
            return min(limit, fits_in_cache)
        return fits_in_cache if _FULL_CACHE * fits_in_cache <= largest else None

    def _prefill_seconds(self, window: list[Interval]) -> float:
        """Return how long the prompts of these intervals usually take. Without the server's timings this errs high."""
        seen = self._seen
        learner, prefills = seen.learners.freshest("prefill"), total_timings(window, "prefill_step")
        if learner and learner.baseline.ready and learner.baseline.fit and (sample := prompt_sample(window, prefills)):
            return prefills.count * learner.baseline.fit.predict(sample.features)
        most = seen.prompt_costs.most_seconds_in(window)
        first_tokens, queue = (total_timings(window, name) for name in ("time_to_first_token", "queue"))
        if not (first_tokens.count and queue.count):
            return most
        # A large GPU prefills far faster than a typical one, and its first tokens show it.
        prefill = first_tokens.sum - first_tokens.count * (queue.sum / queue.count + (seen.probes.step_seconds or 0))
        return min(most, prefill) if prefill > 0 else most


def _tokens(window: list[Interval]) -> float:
    if not window[-1].after.live and "steps" in window[-1].after.counters:
        return sum(each.added("steps") * max(each.load_after.running, each.load_before.running, 1) for each in window)
    return total(window, "output_tokens")
