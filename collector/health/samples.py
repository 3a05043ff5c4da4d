"""The kinds of time that are learned: what each depends on, and how a sample of it is taken."""

from collections.abc import Sequence

from collector.data.snapshot import Histogram
from collector.health.check import Standard
from collector.health.load import Interval
from collector.health.regression import Prior, Sample

_LONG_PROMPT = 50_000  # At about this length, attention doubles what a prompt token costs.
_SHORT_REQUEST_SECONDS = 8.0
_FEWEST_TOKENS = 20

# A decode step costs a constant, plus something for each further request, for sharing at all, and for the context.
_STEP_PRIOR = Prior(means=(0.8, 0.005, 0.0, 1.0), deviations=(1.0, 0.3, 0.3, 3.0))
STEP = Standard(_STEP_PRIOR, tolerance=0.1)
# Where the load is unknown, it can explain nothing, and so more has to be tolerated.
STEP_WITHOUT_LOAD = Standard(Prior(means=(1.0,), deviations=(1.0,)), tolerance=0.29)
# The time for a token of all traffic is a step, plus the prefills that hold its stream up.
TRAFFIC = Standard(
    Prior(means=(*_STEP_PRIOR.means, 0.005, 0.005), deviations=(*_STEP_PRIOR.deviations, 0.1, 0.02)), tolerance=0.1
)
# A prefill costs a constant, plus something for each token, and for the attention among them.
PREFILL = Standard(Prior(means=(0.2, 0.5, 0.5), deviations=(1.0, 10.0, 10.0)), tolerance=0.35)
FIRST_TOKEN = Standard(_STEP_PRIOR, tolerance=0.7, least_excess=0.15)
FIRST_TOKEN_OF_ALL = Standard(PREFILL.prior, tolerance=0.7, least_excess=0.15)
STEP_FEATURES = len(_STEP_PRIOR.means)


def step_features(batch: float, context: float) -> tuple[float, ...]:
    batch = max(batch, 1.0)
    return 1.0, batch - 1, 1 - 1 / batch, context


def prefill_features(interval: Interval) -> tuple[float, float]:
    """Return the prompt tokens that were computed, and the same weighted by the length of their prompts."""
    length = abs(interval.prefill_tokens) / max(interval.started, 1.0)
    return interval.prefill_tokens, interval.prefill_tokens * length / _LONG_PROMPT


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
    if steps.count < _FEWEST_TOKENS or steps.sum <= 0:
        return None
    batch, context = _mean_step_load(window, [interval.added_timings("decode_step").count for interval in window])
    if window[-1].after.live:  # The tokens of each step give its batch exactly. Each prefill has made one of them.
        batch = (total(window, "output_tokens") - sum(interval.started for interval in window)) / steps.count
    return Sample(window[-1].end, step_features(batch, context), steps.sum / steps.count)


def _prompt_sample(window: Sequence[Interval], timings: Histogram) -> Sample | None:
    tokens, weighted = map(sum, zip(*map(prefill_features, window), strict=True))
    if timings.count < 1 or timings.sum <= 0 or tokens <= 0:
        return None
    features = (1.0, tokens / timings.count / 1000, max(weighted, 0.0) / timings.count / 1000)
    return Sample(window[-1].end, features, timings.sum / timings.count)


def prefill_sample(window: Sequence[Interval]) -> Sample | None:
    """Take the mean prefill from a server that times its prefills."""
    if "prefill_seconds" in window[-1].after.counters:
        prefills = sum(interval.added("prefill_tokens") > 0 for interval in window)
        return _prompt_sample(window, Histogram(prefills, total(window, "prefill_seconds")))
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
    # The gauge of running requests is up to date, but misses short ones.
    finished = total_timings(window, "inference")
    if (
        finished_tokens
        and finished.count
        and (finished.sum < _SHORT_REQUEST_SECONDS * finished.count or not latest.live)
    ):
        return finished.sum, finished_tokens
    sampled = sum(interval.seconds * _mean_running(interval) for interval in window)
    is_reliable = latest.live and sampled >= 1.5 * (window[-1].end - window[0].start)
    return (sampled, total(window, "output_tokens")) if is_reliable else (0.0, 0.0)


def traffic_sample(window: Sequence[Interval]) -> Sample | None:
    """Take the mean time for a token of all traffic, prefills included."""
    seconds, tokens = _stream_seconds_and_tokens(window)
    if tokens < _FEWEST_TOKENS or seconds <= 0 or "requests_running" not in window[-1].after.gauges:
        return None
    batch, context = _mean_step_load(window, [interval.added("output_tokens") for interval in window])
    # A prefill holds up every running stream, and its own request.
    mean_batch = seconds / (window[-1].end - window[0].start)
    held_up = held_up_weighted = 0.0
    for interval in window:
        streams = 1 + (_mean_running(interval) + mean_batch) / 2
        prefill_tokens, weighted = prefill_features(interval)
        held_up += streams * prefill_tokens
        held_up_weighted += streams * weighted
    features = (*step_features(batch, context), max(held_up, 0.0) / tokens, max(held_up_weighted, 0.0) / tokens)
    return Sample(window[-1].end, features, seconds / tokens)
