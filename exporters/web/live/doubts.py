"""What looks wrong before a condition has opened. That takes a minute or two, in which green would mislead."""

from collector.data.status import TargetStatus
from collector.data.verdict import Readings
from collector.results.backtest import DROP_RATIO
from exporters.formatting import percent, seconds
from exporters.web.live.history import TargetHistory
from exporters.web.live.path import SLOW_PATH, SLOW_PATH_SECONDS

_FAILING_SHARE = 0.05
_QUEUE_SECONDS = 1.0  # This is the default threshold of the alert QueueTimeHigh.
_LATE_FACTOR = 3.0
_LATE_SECONDS = 0.5


def doubts_about(target: TargetStatus, readings: Readings, history: TargetHistory, now: float) -> dict[str, str]:
    """Return a sentence for each thing that looks wrong, by the check that it belongs to."""
    doubts = {}
    if history.stands_still:
        doubts["stalled"] = f"Requests are open, and nothing has been generated for {history.still_seconds:.0f} s."
    elif wait := target.overdue_probe_seconds:
        doubts["stalled"] = f"A probe has been open for {wait:.0f} s, far longer than the last one took."
    elif history.scrape_error and not history.probe_errors:
        doubts["stalled"] = f"The last scrape failed: {history.scrape_error}."
    if history.probe_errors:
        *_, latest = history.probe_errors.values()
        doubts["probes_failing"] = f"The last probe failed: {latest}."
    path = history.path.latest(now)
    if path and path.outside_seconds > SLOW_PATH_SECONDS:
        doubts[SLOW_PATH] = f"The last probe spent {seconds(path.outside_seconds)} outside the server."
    return doubts | _about_readings(readings)


def _about_readings(readings: Readings) -> dict[str, str]:
    doubts = {}
    if readings.user_failure_ratio and readings.user_failure_ratio >= _FAILING_SHARE:
        share, outcome = percent(readings.user_failure_ratio), readings.user_failure_outcome
        doubts["errors"] = f"{share} of users' recent requests failed, mostly as {outcome}."
    if readings.speed_ratio and readings.speed_ratio < DROP_RATIO:
        doubts["slow"] = f"Streams get {percent(readings.speed_ratio)} of the speed that is usual at this load."
    first, usual = readings.first_token_seconds, readings.expected_first_token_seconds
    if first and usual and first > max(_LATE_FACTOR * usual, usual + _LATE_SECONDS):
        doubts["first_token_slow"] = f"First tokens take {seconds(first)} where {seconds(usual)} is usual."
    if readings.queue_seconds and readings.queue_seconds >= _QUEUE_SECONDS:
        doubts["overloaded"] = f"Requests wait {seconds(readings.queue_seconds)} in the queue."
    return doubts
