"""The detector's conditions, and the numbers behind them."""

from collections.abc import Iterator

from collector.data.verdict import Verdict
from exporters.prometheus.series import Series, gauge

# Each row has a field of Readings, the metric's name and its help.
_READINGS = (
    ("speed", "speed_tokens_per_second", "Tokens a second that one stream gets now."),
    ("expected_speed", "expected_speed_tokens_per_second", "The speed that is usual at the present load."),
    ("speed_ratio", "speed_ratio", "The speed over the one that is usual at the present load."),
    ("lowest_speed_ratio", "lowest_speed_ratio", "The lowest speed ratio since the condition 'slow' opened."),
    (
        "unloaded_speed",
        "unloaded_speed_tokens_per_second",
        "One stream's present speed, with the load's effect taken out.",
    ),
    ("first_token_seconds", "first_token_seconds", "Time to a first token now, without the queue."),
    ("expected_first_token_seconds", "expected_first_token_seconds", "The time to a first token that is usual."),
    ("queue_seconds", "queue_wait_seconds", "How long requests wait in the server's queue now."),
    ("prompt_tokens", "prompt_size_tokens", "The mean size of recent prompts."),
    ("load_ratio", "load_ratio", "The present load as a share of what the server can carry."),
)


def health_series(verdict: Verdict, target: dict[str, str]) -> Iterator[Series]:
    yield gauge("ok", "1 if the target is being observed and no condition holds.", verdict.status == "ok", target)
    yield gauge("server_starting", "1 while the server may still be loading its model.", verdict.starting, target)
    for name, condition in verdict.conditions.items():
        labels = {**target, "condition": name}
        yield gauge("condition", "1 if it holds, 0 if not, absent if it cannot be judged.", condition.holds, labels)
        yield gauge("condition_start_timestamp_seconds", "When the fault began.", condition.since, labels)

    readings = verdict.readings
    for field, name, help_text in _READINGS:
        yield gauge(name, help_text, getattr(readings, field), target)
    for name, whose, ratio, outcome in (
        ("probe_failure_ratio", "the worst probe's", readings.probe_failure_ratio, readings.probe_failure_outcome),
        ("user_failure_ratio", "users'", readings.user_failure_ratio, readings.user_failure_outcome),
    ):
        help_text = f"The share of {whose} recent requests that failed, with the commonest outcome."
        yield gauge(name, help_text, ratio, {**target, "outcome": outcome or ""})
