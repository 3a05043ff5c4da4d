"""Several dashboards show these quantities. None of them needs the recording rules."""

from collections.abc import Callable

from collector.data.verdict import LEVEL_NUMBERS
from collector.health.symptoms.slow import Slow
from grafana.promql import (
    CHART_WINDOW,
    NOW_WINDOW,
    PROBE,
    TARGET,
    gauge,
    larger,
    present_rate,
    probe_rate_now,
    probes,
    rate,
    ratio,
    series,
    total,
    whole_rate,
    with_label_from,
    without_load_tests,
)

# Such a function turns a counter into a rate: `rate` for a chart, or `probe_rate_now` for a tile or a table.
Rate = Callable[[str], str]

FAILED = 'outcome!~"ok|cancelled"'

# Every sidecar exports this metric for each of its targets, and a load test does not.
SIDECAR_METRIC = "config_last_reload_successful"
TARGETS = series(SIDECAR_METRIC)
PROBING = probes("probe_interval_seconds")
METRICS_UNREADABLE = f"{gauge('server_scrape_success')} == 0"

# This is the rules' threshold for a page. Without them, it is the sidecar's own.
PAGES_BELOW = f"scalar(max(threshold:tokenpulse_slow:ratio) or vector({Slow.pages_below}))"


def condition_at(name: str, level: str) -> str:
    """Select the targets for which the verdict gives a condition this level."""
    levels = series("condition_level", f'condition="{name}"')
    return f"{levels} == {LEVEL_NUMBERS[level]}"


def reading(name: str) -> str:
    """Return one of the detector's numbers, with no labels but the target's. A load test has none of them."""
    return f"max by ({TARGET}) ({series(name)})"


def per_target(name: str) -> str:
    """Return a gauge with no labels but the target's."""
    return f"max by ({TARGET}) ({gauge(name)})"


def smoothed(name: str, window: str = CHART_WINDOW) -> str:
    """Return a gauge's mean over a window, for one that jumps too much to compare between targets."""
    return f"max by ({TARGET}) (avg_over_time({series(name)}[{window}]) and {gauge(name)})"


def releases(target_info: str) -> str:
    """Reduce a query of `target_info` to the target, with the server's kind, its version and its model.

    Prometheus renames our label to `exported_version` if the scrape target has a `version` of its own, and so on.
    """
    for label in ("server", "version", "model"):
        target_info = with_label_from(target_info, label, f"exported_{label}")
    return f"group by ({TARGET}, server, version, model) ({target_info})"


# The server's own metrics cover all its traffic.

_OUTPUT_TOKENS = series("server_output_tokens_total")
_IS_LIVE = series("server_output_tokens_live")
# A counter that moves only when a request finishes gets a long window, so that a jump is not drawn as a peak.
FINISHED_TOKENS = total(without_load_tests(f"{whole_rate(_OUTPUT_TOKENS, '5m')} and {_IS_LIVE} == 0"), TARGET)


def live_tokens(window: str = CHART_WINDOW) -> str:
    """Return the output tokens a second of servers whose counter moves during generation."""
    return total(without_load_tests(f"{whole_rate(_OUTPUT_TOKENS, window)} and {_IS_LIVE} == 1"), TARGET)


SERVER_TOKENS_NOW = f"({live_tokens(NOW_WINDOW)} or {FINISHED_TOKENS})"


def server_mean(histogram: str, window: str = CHART_WINDOW) -> str:
    seconds = rate(series(f"{histogram}_sum"), window)
    count = present_rate(series(f"{histogram}_count"), window)
    return without_load_tests(ratio(seconds, count, TARGET))


def user_failures_now() -> str:
    """Return the share of users' requests that the server fails or refuses.

    The detector's share leaves out our probes, but counts no refusals and is absent while failures are few. The
    server's counters fill those gaps.
    """

    def ended(outcomes: str) -> str:
        return present_rate(series("server_requests_total", f'outcome=~"{outcomes}"'), NOW_WINDOW)

    answered = ended("ok|server_error|overloaded")
    # A server may have no series for an outcome until it first occurs.
    failed = f"{ended('server_error|overloaded')} or 0 * {answered}"
    return larger(reading("user_failure_ratio"), without_load_tests(ratio(failed, answered, TARGET)))


# The rest comes from our probes.


def probe_mean(histogram: str, over: Rate = rate) -> str:
    return ratio(over(probes(f"{histogram}_sum")), over(probes(f"{histogram}_count")), TARGET)


def probe_failures_now() -> str:
    """Return the share of our probes that fail."""
    failed = probe_rate_now(probes("requests_total", FAILED))
    ended = probe_rate_now(probes("requests_total", 'outcome!="cancelled"'))
    return ratio(failed, ended, TARGET)


def lined_up(over: Rate = rate) -> str:
    """Return the rate of probes that have phases, in one mode for each probe: non-streaming if possible.

    A streamed probe may have phases only while the server is idle. Counting those would tilt a mean to quiet moments.
    """
    non_streaming = over(probes("lined_up_duration_seconds_count", 'mode="plain"'))
    streamed = over(probes("lined_up_duration_seconds_count", 'mode="stream"'))
    return f"({non_streaming} > 0 or on ({PROBE}) {streamed} > 0)"


def lined_up_mean(name: str, *matchers: str, by: str = "", over: Rate = rate) -> str:
    """Every phase is divided by the same count, so the means add up to the mean duration."""
    seconds = f"{over(probes(name, *matchers))} and on ({PROBE}, mode) {lined_up(over)}"
    return ratio(seconds, lined_up(over), by)


def phase_mean(phase: str, by: str = "", over: Rate = rate) -> str:
    return lined_up_mean("request_phase_seconds_sum", f'phase="{phase}"', by=by, over=over)
