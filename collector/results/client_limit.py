"""Whether our own lag distorted a step. docs/load-tests.md states the rules."""

from collector.results.tally import Tally

_SHARE = 0.05
_BUSY = 0.9


def client_limit(tally: Tally, cpu_share: float | None, step_finished: bool) -> str | None:
    """How it did, or None."""
    # The first release stored no reason. In a step that ran to its end, it cancelled for no other cause.
    if "descriptor_limit" in tally.cancel_reasons or (step_finished and None in tally.cancel_reasons):
        return "it ran out of file descriptors"
    duration = tally.ok.series["latency"].statistic("p50")
    if duration is None:
        return None
    shortest = tally.ok.series["ttft"].statistic("p50") or duration  # the figure that lag distorts most
    if (stall := tally.stalls.statistic("p99") or 0) > max(0.1, 2 * _SHARE * shortest):
        return f"it stalled for {max(stall, tally.stalls.statistic('max') or 0) * 1000:.0f} ms"
    if (lag := tally.client_lag.statistic("mean") or 0) > max(0.002, _SHARE * shortest):
        return f"its timestamps were {lag * 1000:.1f} ms late on average"
    if (late := tally.dispatch_lag.statistic("mean") or 0) > max(0.005, _SHARE * duration):
        return f"it sent requests {late * 1000:.1f} ms late on average"
    if cpu_share is not None and cpu_share > _BUSY:
        return f"it used {cpu_share:.0%} of a core"
    return None
