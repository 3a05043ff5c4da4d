"""Accumulate the records of our own requests in counters and histograms."""

import time
from collections.abc import Iterator

from collector.data.record import OUTCOMES, Record
from exporters.prometheus.instruments import PER_TOKEN_BUCKETS, PHASE_BUCKETS, RequestInstruments
from exporters.prometheus.series import Family, Series
from exporters.prometheus.tally import Tally

_COMMON = RequestInstruments("", "our")
_RECONNECTS = Family("reconnects", "counter", "Requests sent again because an idle connection was closed.")
_DISCARDED = Family("timings_discarded", "counter", "Timings left out because tokenpulse itself stalled.")
_INCONSISTENCIES = Family("inconsistencies", "counter", "Server timings that were refused, by reason.")
_REPORTED_TIME_PER_TOKEN = Family(
    "reported_time_per_token_seconds", "histogram", "The server's x-time-per-token header, which includes prefill."
)
_SCHEDULE_LAG = Family("schedule_lag_seconds", "histogram", "How late a load test sent a request.")
_LAST_SUCCESS = Family("probe_last_success_timestamp_seconds", "gauge", "When the last good request ended.")


def _new_tally() -> Tally:
    """Start the counters at 0, so that the first failure shows as an increase."""
    tally = Tally()
    for outcome in OUTCOMES:
        tally.add(_COMMON.requests, 0, outcome=outcome)
    tally.add(_RECONNECTS, 0)
    tally.add(_DISCARDED, 0)
    return tally


def _observe(tally: Tally, record: Record) -> None:
    tally.add(_RECONNECTS, record.reconnects)
    if record.step is not None:
        tally.observe(_SCHEDULE_LAG, PHASE_BUCKETS, record.schedule_lag_seconds)
    if record.outcome == "ok":
        tally.set(_LAST_SUCCESS, time.time())
        # A load test keeps all its timings, and reports a stall as a limit of the client.
        if record.timings_trusted or record.step is not None:
            _observe_timings(tally, record)
        else:
            tally.add(_DISCARDED)
    _COMMON.count(tally, record)


def _observe_timings(tally: Tally, record: Record) -> None:
    _COMMON.observe_timings(tally, record)
    if (seconds := record.reported_time_per_token_seconds) is not None:
        tally.observe(_REPORTED_TIME_PER_TOKEN, PER_TOKEN_BUCKETS, seconds, record.trace_id)
    if record.inconsistency:
        tally.add(_INCONSISTENCIES, kind=record.inconsistency)


class RequestMetrics:
    """An instance holds the series of one target's probes."""

    def __init__(self) -> None:
        self._tallies: dict[tuple[str, str, int | None], Tally] = {}  # The key is a probe, a mode and a step.

    def observe(self, probe: str, record: Record) -> None:
        key = (probe, record.mode, record.step)
        if key not in self._tallies:
            self._tallies[key] = _new_tally()
        _observe(self._tallies[key], record)

    def keep_only(self, probes: set[str]) -> None:
        self._tallies = {key: tally for key, tally in self._tallies.items() if key[0] in probes}

    def series(self, target: dict[str, str]) -> Iterator[Series]:
        # Another thread may add a probe while the scrape is rendered, so the loop runs over a copy.
        for (probe, mode, step), tally in self._tallies.copy().items():
            labels = {**target, "probe": probe, "mode": mode}
            yield from tally.series(labels if step is None else {**labels, "step": str(step)})
