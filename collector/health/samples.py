"""The kinds of time that are learned: what each depends on, and how a sample of it is taken."""

from collections.abc import Sequence

from collector.data.snapshot import Histogram
from collector.health.check import Standard
from collector.health.load import Interval
from collector.health.regression import Prior, Sample

_LONG_PROMPT = 50_000  # At about this length, attention doubles what a prompt token costs.
_SHORT_REQUEST_SECONDS = 8.0
_FEWEST_TOKENS = 20
_FEWEST_STEPS = 5
_BUSY_REQUESTS = 2
_CALM_QUEUE_SHARE = 0.15
_GAUGE_NOISE = 0.2
_NOISE_OF_THE_PAST = 0.5  # Requests that have finished met an earlier load than the one that the gauges show.

# A decode step costs a constant, plus something for each further request, for sharing at all, and for the context.
# A further request costs a GPU next to nothing, and may cost a CPU as much as the first.
_STEP_PRIOR = Prior(means=(0.8, 0.005, 0.0, 1.0), deviations=(1.0, 1.0, 0.12, 3.0))
STEP = Standard(_STEP_PRIOR, tolerance=0.1, noise_persists=False)
# Where the load is unknown, it can explain nothing, and so more has to be tolerated.
STEP_WITHOUT_LOAD = Standard(Prior(means=(1.0,), deviations=(1.0,)), tolerance=0.29)
# The time for a token of all traffic is a step, plus the prefills that hold its stream up.
TRAFFIC = Standard(
    Prior(means=(*_STEP_PRIOR.means, 0.005, 0.005), deviations=(*_STEP_PRIOR.deviations, 0.1, 0.02)), tolerance=0.1
)
# A prefill costs a constant, plus something for each token, and for the attention among them.
PREFILL = Standard(Prior(means=(0.2, 0.5, 0.5), deviations=(1.0, 10.0, 10.0)), tolerance=0.25)
FIRST_TOKEN = Standard(_STEP_PRIOR, tolerance=0.7, least_excess=0.15)
FIRST_TOKEN_OF_ALL = Standard(PREFILL.prior, tolerance=0.4, least_excess=0.1)
STEP_FEATURES = len(_STEP_PRIOR.means)


def step_features(batch: float, context: float) -> tuple[float, ...]:
    batch = max(batch, 1.0)
    return 1.0, batch - 1, 1 - 1 / batch, context


def prompt_features(tokens: float, prompts: float) -> tuple[float, float]:
    """Return the prompt tokens that were computed, and the same weighted by the length of their prompts."""
    length = abs(tokens) / max(prompts, 1.0)
    return tokens, tokens * length / _LONG_PROMPT


def prefill_features(interval: Interval) -> tuple[float, float]:
    return prompt_features(interval.prefill_tokens, interval.started)


def _total_prefill(window: Sequence[Interval]) -> tuple[float, float]:
    tokens, weighted = zip(*map(prefill_features, window), strict=True)
    return sum(tokens), sum(weighted)


def total(window: Sequence[Interval], counter: str) -> float:
    return sum(interval.added(counter) for interval in window)


def total_timings(window: Sequence[Interval], histogram: str) -> Histogram:
    added = [interval.added_timings(histogram) for interval in window]
    return Histogram(sum(each.count for each in added), sum(each.sum for each in added))


def _mean_running(interval: Interval) -> float:
    return (interval.load_before.running + interval.load_after.running) / 2


def _mean_step_load(window: Sequence[Interval], weights: Sequence[float]) -> tuple[float, float]:
    """Return the batch and the context that the window's tokens met."""
    if sum(weights) <= 0:
        weights = [1.0] * len(window)
    batch = context = 0.0
    for interval, weight in zip(window, weights, strict=True):
        batch += weight * _mean_running(interval)
        context += weight * (interval.load_before.context + interval.load_after.context) / 2
    return batch / sum(weights), context / sum(weights)


def decode_step_sample(window: Sequence[Interval]) -> Sample | None:
    """Take the mean decode step from a server that times its steps."""
    steps = total_timings(window, "decode_step")
    if steps.count < _FEWEST_STEPS or steps.sum <= 0:
        return None
    batch, context = _mean_step_load(window, [interval.added_timings("decode_step").count for interval in window])
    if window[-1].after.live:  # The tokens of each step give its batch exactly. Each prefill has made one of them.
        batch = (total(window, "output_tokens") - sum(interval.started for interval in window)) / steps.count
    return Sample(window[-1].end, step_features(batch, context), steps.sum / steps.count)


def _prompt_sample(window: Sequence[Interval], timings: Histogram) -> Sample | None:
    tokens, weighted = _total_prefill(window)
    if timings.count < 1 or timings.sum <= 0 or tokens <= 0:
        return None
    features = (1.0, tokens / timings.count / 1000, max(weighted, 0.0) / timings.count / 1000)
    return Sample(window[-1].end, features, timings.sum / timings.count)


def prefill_sample(window: Sequence[Interval]) -> Sample | None:
    """Take the mean prefill from a server that times its prefills."""
    if "prefill_seconds" in window[-1].after.counters:
        # This counter adds up each request's own time, which includes the work for all others in the batch.
        alone = [each for each in window if max(each.load_before.running, each.load_after.running) <= 1]
        prefills = sum(interval.added("prefill_tokens") > 0 for interval in alone)
        return _prompt_sample(alone, Histogram(prefills, total(alone, "prefill_seconds"))) if prefills else None
    return _prompt_sample(window, total_timings(window, "prefill_step"))


def first_token_sample(window: Sequence[Interval]) -> Sample | None:
    """Take the mean first token of all traffic from a server that times it, if its queue is no large part of that."""
    sample = _prompt_sample(window, total_timings(window, "time_to_first_token"))
    queue = total_timings(window, "queue")
    if sample is None or not queue.count or any(interval.load_after.waiting for interval in window):
        return None
    return sample if queue.sum / queue.count < 0.25 * sample.seconds else None


def _stream_seconds_and_tokens(window: Sequence[Interval]) -> tuple[float, float]:
    """Return the time that streams spent running, added up, and the tokens that they got in it."""
    latest = window[-1].after
    if "inter_token" in latest.histograms and latest.live:
        return total_timings(window, "inter_token").sum, total(window, "output_tokens")
    finished_tokens = total(window, "finished_output_tokens" if latest.live else "output_tokens")
    if "finished_decode_seconds" in latest.counters:
        return total(window, "finished_decode_seconds"), finished_tokens
    # Finished requests are timed exactly, but long ones ran mostly before the window.
    finished = total_timings(window, "inference")
    if finished.sum < _SHORT_REQUEST_SECONDS * finished.count or not latest.live:
        return finished.sum, finished_tokens
    return 0.0, 0.0


def stream_time_sample(window: Sequence[Interval]) -> Sample | None:
    """Take the mean time for a token of all traffic. This suits a server that is often idle, and has short prefills."""
    seconds, tokens = _stream_seconds_and_tokens(window)
    if tokens < _FEWEST_TOKENS or seconds <= 0:
        return None
    # In bursts, a prefill holds up far more streams than run on average. Bursts show as time in the queue.
    # A server that is never idle has no such bursts, and if it counts only at finish, this is all that it tells.
    has_queue = total_timings(window, "queue").sum > _CALM_QUEUE_SHARE * seconds
    is_never_idle = all(interval.after.open_requests >= _BUSY_REQUESTS for interval in window)
    if has_queue and (window[-1].after.live or not is_never_idle):
        return None
    batch, context = _mean_step_load(window, [interval.added("output_tokens") for interval in window])
    # A prefill holds up the streams that are running, and its own request if that is timed from its admission.
    streams = seconds / (window[-1].end - window[0].start) + ("inter_token" not in window[-1].after.histograms)
    noise = _NOISE_OF_THE_PAST if has_queue else 0.0
    prefill = (max(streams * amount, 0.0) / tokens for amount in _total_prefill(window))
    return Sample(window[-1].end, (*step_features(batch, context), *prefill), seconds / tokens, noise)


def burstiness(window: Sequence[Interval]) -> float:
    """Return 0 if requests started as evenly as chance allows, rising to 1 if they came all at once."""
    starts = [interval.started for interval in window]
    count = sum(starts)
    if count < 2 or len(starts) < 2:
        return 0.0
    pairs_together = sum(each * (each - 1) for each in starts) / (count * (count - 1))
    by_chance = 1 / len(starts)
    return min(max(pairs_together / by_chance - 1, 0.0), 1.0)


def is_busy(interval: Interval) -> bool:
    """Tell whether the server is likely to have had work throughout an interval."""
    can_count_steps = interval.after.live or "steps" in interval.after.counters
    return can_count_steps and min(interval.before.open_requests, interval.after.open_requests) >= _BUSY_REQUESTS


def _steps(interval: Interval) -> float:
    if not interval.after.live:
        return interval.added("steps")
    return max(interval.added("output_tokens") - interval.started, 0) / max(_mean_running(interval), 1.0)


def busy_time_sample(window: Sequence[Interval]) -> Sample | None:
    """Take the time for each decode step, prefills included, from intervals in which the server was always busy."""
    steps_each = [_steps(interval) for interval in window]
    steps = sum(steps_each)
    # If one long prefill has filled the window, or the server hangs, there is no speed. Several prefills give one.
    if steps < 1 and total(window, "output_tokens") < _FEWEST_STEPS:
        return None
    steps = max(steps, 1.0)
    batch, context = _mean_step_load(window, steps_each)
    prefill = (max(amount, 0.0) / steps for amount in _total_prefill(window))
    seconds = sum(interval.seconds for interval in window)
    noise = _GAUGE_NOISE / max(batch, 1.0) ** 0.5  # The steps are worked out from a gauge that is only sampled.
    return Sample(window[-1].end, (*step_features(batch, context), *prefill), seconds / steps, noise)
