"""The time for a token of all traffic, with the prefills that hold streams up, from the server's counters."""

import math
from collections.abc import Sequence

from msgspec import structs

from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Sample
from collector.health.seen.features import TRAFFIC_PRIOR, mean_step_load, prefill_features
from collector.health.seen.load import Interval, speculates, timed_gaps, total, total_timings
from collector.health.seen.target import Event, Seen
from collector.health.seen.windows import FEWEST_TOKENS, LONGEST_WINDOW_MINUTES, Window, length_of_prompts

SIGNAL = Signal("traffic", "speed", 30, TRAFFIC_PRIOR, tolerance=0.1)

_SHORT_REQUEST_SECONDS = 8.0  # A longer request that has finished ran mostly before the window.
_BUSY_REQUESTS = 2
_CALM_QUEUE_SHARE = 0.15
_MISPLACED_PART = 0.08  # If more of a stream's time may be prefill that was counted in another window, it is not used.
_MOST_UNCOUNTED = 0.97
_GAUGE_NOISE = 0.2
_BURST_NOISE = 0.6
_LONG_PROMPT_NOISE = 0.08
_NOISE_OF_THE_PAST = 0.5  # Requests that have finished met an earlier load than the one that the gauges show.


def measure(window: Event, seen: Seen) -> Measure | None:
    if not isinstance(window, Window) or "requests_running" not in window.intervals[-1].after.gauges:
        return None
    found = _from_streams(window.intervals, seen) or _from_busy_time(window, seen)
    if found is None:
        return None
    sample = found.sample
    prompt_noise = seen.prompt_costs.highest_part(sample) * window.prompt_noise
    noise = math.hypot(sample.noise, prompt_noise, _LONG_PROMPT_NOISE * length_of_prompts(window.intervals))
    # A prompt that is still being computed may have taken much of the window, and will be counted only in a later one.
    unfinished = seen.prompt_costs.most_seconds_for(window.intervals[-1].unfinished_tokens, 1)
    uncounted = min(unfinished / sum(each.seconds for each in window.intervals), _MOST_UNCOUNTED)
    allowance = seen.cache_allowance(sample.at) - math.log1p(-uncounted)
    return Measure(structs.replace(sample, noise=noise), found.key, allowance)


def _stream_seconds_and_tokens(intervals: Sequence[Interval]) -> tuple[float, float]:
    """Return the time that streams spent running, added up, and the tokens that they got in it."""
    latest = intervals[-1].after
    if (gaps := timed_gaps(intervals)) is not None:
        return total_timings(intervals, "inter_token").sum, gaps
    finished_tokens = total(intervals, "finished_output_tokens" if latest.live else "output_tokens")
    if "finished_decode_seconds" in latest.counters:
        return total(intervals, "finished_decode_seconds"), finished_tokens
    finished = total_timings(intervals, "inference")
    if finished.sum < _SHORT_REQUEST_SECONDS * finished.count or not latest.live:
        return finished.sum, finished_tokens
    return 0.0, 0.0


def _from_streams(intervals: Sequence[Interval], seen: Seen) -> Measure | None:
    """Take the time from the server's own timings. This suits a server that is often idle, and has short prefills."""
    latest, at = intervals[-1].after, intervals[-1].end
    seconds, tokens = _stream_seconds_and_tokens(intervals)
    # Counts of finished requests describe the past, so the engine's own count of steps is better where it is busy.
    if tokens < FEWEST_TOKENS or seconds <= 0 or (not latest.live and all(map(_is_busy, intervals))):
        return None
    # In bursts, a prefill holds up far more streams than run on average. Bursts show as time in the queue.
    # A server that is never idle has no such bursts, and if it counts only at finish, this is all that it tells.
    has_queue = total_timings(intervals, "queue").sum > _CALM_QUEUE_SHARE * seconds
    if has_queue and (latest.live or any(each.after.open_requests < _BUSY_REQUESTS for each in intervals)):
        return None
    batch, context = mean_step_load(intervals, [each.added("output_tokens") for each in intervals])
    # A prefill holds up the streams that are running, and its own request if that is timed from its admission.
    streams = seconds / (at - intervals[0].start) + ("inter_token" not in latest.histograms)
    prefill = (max(streams * amount, 0.0) / tokens for amount in prefill_features(intervals))
    sample = Sample(at, (*seen.step_features(at, batch, context), *prefill), seconds / tokens)
    prefill_part = seen.prompt_costs.highest_part(sample)
    if prefill_part * length_of_prompts(intervals) > _MISPLACED_PART:
        return None
    # Requests that come together hold one another up between two scrapes, where no gauge shows it.
    held_up = max(prefill_part, 1 - (seen.probes.step_seconds or sample.seconds) / sample.seconds)
    noise = max(_NOISE_OF_THE_PAST * has_queue, _BURST_NOISE * held_up * _burstiness(intervals))
    counts_steps = "inter_token" in latest.histograms and speculates(intervals)
    return Measure(structs.replace(sample, noise=noise), "steps" if counts_steps else "")


def _burstiness(intervals: Sequence[Interval]) -> float:
    """Return 0 if requests started as evenly as chance allows, rising to 1 if they came all at once."""
    starts = [interval.started for interval in intervals]
    count = sum(starts)
    if count < 2 or len(starts) < 2:
        return 0.0
    pairs_together = sum(each * (each - 1) for each in starts) / (count * (count - 1))
    return min(max(pairs_together * len(starts) - 1, 0.0), 1.0)


def _is_busy(interval: Interval) -> bool:
    """Tell whether the server is likely to have been at work throughout an interval, and to have counted it."""
    can_count_steps = interval.after.live or "steps" in interval.after.counters
    return can_count_steps and min(interval.before.open_requests, interval.after.open_requests) >= _BUSY_REQUESTS


def _from_busy_time(window: Window, seen: Seen) -> Measure | None:
    """Share the time in which the server was busy among its steps. Busy intervals add up from window to window."""
    now = window.intervals[-1].end
    oldest = max(now - LONGEST_WINDOW_MINUTES * seen.pace.minute, seen.traffic.at if seen.traffic else -math.inf)
    busy = [each for each in seen.load.between(oldest, now) if each.end > oldest and _is_busy(each)]
    seconds = sum(each.seconds for each in busy)
    if not busy or seconds < 0.66 * window.wanted_seconds:
        return None
    is_live = busy[-1].after.live
    by_engine = not is_live or ("steps" in busy[-1].after.counters and speculates(busy))
    steps_each = [each.added("steps") if by_engine else _steps_by_tokens(each) for each in busy]
    steps = sum(steps_each)
    # If one long prefill has filled the window, or the server hangs, there is no speed. Several prefills give one.
    if steps < 1 and total(busy, "output_tokens") < 5:
        return None
    # One long prompt may have taken this time, and been counted before or after it.
    if length_of_prompts(busy) == 1 and not any(each.prefill_tokens > 0 for each in busy):
        return None
    steps, at = max(steps, 1.0), busy[-1].end
    batch, context = mean_step_load(busy, steps_each)
    prefill = (max(amount, 0.0) / steps for amount in prefill_features(busy))
    sample = Sample(at, (*seen.step_features(at, batch, context), *prefill), seconds / steps)
    # The steps come from a gauge that is only sampled. That does not touch the time that prompts take.
    noise = _GAUGE_NOISE / max(batch, 1.0) ** 0.5 * (1 - seen.prompt_costs.highest_part(sample))
    return Measure(structs.replace(sample, noise=noise), "engine steps" if by_engine and is_live else "")


def _steps_by_tokens(interval: Interval) -> float:
    return max(interval.added("output_tokens") - interval.started, 0) / max(interval.mean_running, 1.0)
