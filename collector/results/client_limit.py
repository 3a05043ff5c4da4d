"""Tell whether tokenpulse's own lag distorted a step, which would show our delay as the server's.

Stalls at P99 and the mean lateness of timestamps are held against the median TTFT, or the latency without streams.
The mean delay in sending is held against the median latency. A busy loop or a lack of file descriptors also counts.
"""

from collector.results.tally import Tally

# A delay counts only if it is over both a number of seconds and a share of the time that it distorts.
_STALL_SECONDS, _STALL_SHARE = 0.1, 0.1
_TIMESTAMP_LAG_SECONDS = 0.002
_DISPATCH_LAG_SECONDS = 0.005
_LAG_SHARE = 0.05
_BUSY_CPU_SHARE = 0.9


def held_load_back(cpu_share: float | None) -> bool:
    """A loop that is always busy sends less than it was asked to."""
    return cpu_share is not None and cpu_share > _BUSY_CPU_SHARE


def client_limit(tally: Tally, cpu_share: float | None, step_finished: bool) -> str | None:
    """Return a phrase that says how tokenpulse limited the step, or None if it did not."""
    if tally.cancellations.ran_out_of_descriptors(step_finished):
        return "it ran out of file descriptors"
    latency = tally.ok.series["latency"].statistic("p50")
    if latency is None:
        return None
    shortest = tally.ok.series["ttft"].statistic("p50") or latency  # Lag distorts the shortest time most.

    stall = tally.stalls.statistic("p99") or 0
    if stall > max(_STALL_SECONDS, _STALL_SHARE * shortest):
        longest_stall = tally.stalls.statistic("max") or stall
        return f"it stalled for {longest_stall * 1000:.0f} ms"
    timestamp_lag = tally.client_lag.statistic("mean") or 0
    if timestamp_lag > max(_TIMESTAMP_LAG_SECONDS, _LAG_SHARE * shortest):
        return f"its timestamps were {timestamp_lag * 1000:.1f} ms late on average"
    dispatch_lag = tally.dispatch_lag.statistic("mean") or 0
    if dispatch_lag > max(_DISPATCH_LAG_SECONDS, _LAG_SHARE * latency):
        return f"it sent requests {dispatch_lag * 1000:.1f} ms late on average"
    if held_load_back(cpu_share):
        return f"it used {cpu_share:.0%} of a core"
    return None
