"""The verdict on a target, and the numbers behind it."""

from collections.abc import Iterator

from collector.data.verdict import LEVEL_NUMBERS, Readings, Verdict
from exporters.prometheus.series import Series, gauge

# Each row has a field of Readings, the metric's name and its help.
_READINGS = (
    (
        "speed",
        "speed_tokens_per_second",
        "Tokens a second that one stream gets now. For embeddings and reranking, input tokens.",
    ),
    ("expected_speed", "expected_speed_tokens_per_second", "The speed that is usual at the present load."),
    ("speed_ratio", "speed_ratio", "The speed over the one that is usual at the present load."),
    ("lowest_speed_ratio", "lowest_speed_ratio", "The lowest speed ratio since the condition 'slow' opened."),
    (
        "unloaded_speed",
        "unloaded_speed_tokens_per_second",
        "One stream's present speed with the load's effect taken out, to compare replicas.",
    ),
    ("peer_speed_ratio", "peer_speed_ratio", "The speed over that of this sidecar's other replicas at a like load."),
    ("learning_seconds_left", "learning_seconds_left", "About how long it takes until the usual speed is learned."),
    ("first_token_seconds", "first_token_seconds", "Time to a first token now, without the queue."),
    ("expected_first_token_seconds", "expected_first_token_seconds", "The time to a first token that is usual."),
    ("queue_seconds", "queue_wait_seconds", "How long requests wait in the server's queue now."),
    ("outside_seconds", "outside_seconds", "How long probes spend outside the server now."),
    ("prompt_tokens", "prompt_size_tokens", "The mean size of recent prompts."),
    ("load_ratio", "load_ratio", "The present load as a share of what the server can carry."),
)
_LEVELS = ", ".join(f"{number} {level}" for level, number in LEVEL_NUMBERS.items())


def health_series(verdict: Verdict, target: dict[str, str]) -> Iterator[Series]:
    yield gauge("level", f"The level of the verdict: {_LEVELS}.", LEVEL_NUMBERS[verdict.level], target)
    yield gauge(
        "ok",
        "1 if it is observed and no condition holds. Speed may be unjudged, so prefer level.",
        verdict.status == "ok",
        target,
    )
    yield gauge("server_starting", "1 while the server may still be loading its model.", verdict.starting, target)
    yield from _condition_series(verdict, target)
    yield from _reading_series(verdict.readings, target)


def _condition_series(verdict: Verdict, target: dict[str, str]) -> Iterator[Series]:
    for name, condition in verdict.conditions.items():
        labels = {**target, "condition": name}
        yield gauge("condition", "1 if it holds, 0 if not, absent if it cannot be judged.", condition.holds, labels)
        yield gauge("condition_level", "The level of one condition.", LEVEL_NUMBERS[condition.level], labels)
        yield gauge("condition_start_timestamp_seconds", "When the fault began.", condition.since, labels)
        recovering = condition.recovering_since
        yield gauge(
            "condition_recovering_timestamp_seconds", "Since when nothing wrong has been seen.", recovering, labels
        )
        if name == verdict.status:
            yield gauge("first_condition", "1 for the first condition that holds, in the verdict's order.", 1, labels)
        if condition.alert and condition.severity:
            grading = {"alert": condition.alert, "severity": condition.severity, "cause": condition.cause or ""}
            yield gauge("alert", "1 for each condition that holds and raises an alert.", 1, labels | grading)
        if condition.cause or condition.cause_evidence:
            words = {"cause": condition.cause, "evidence": condition.cause_evidence, "advice": condition.advice}
            told = labels | {label: text or "" for label, text in words.items()}
            yield gauge("cause_info", "The cause of a condition that holds, or what was ruled out.", 1, told)


def _reading_series(readings: Readings, target: dict[str, str]) -> Iterator[Series]:
    for field, name, help_text in _READINGS:
        yield gauge(name, help_text, getattr(readings, field), target)
    for name, whose, ratio, outcome in (
        ("probe_failure_ratio", "the worst probe's", readings.probe_failure_ratio, readings.probe_failure_outcome),
        ("user_failure_ratio", "users'", readings.user_failure_ratio, readings.user_failure_outcome),
    ):
        help_text = f"The share of {whose} recent requests that failed, with the commonest outcome."
        yield gauge(name, help_text, ratio, {**target, "outcome": outcome or ""})
