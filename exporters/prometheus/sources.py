"""The state of a target's tap, span receiver and objectives."""

from collections.abc import Iterator

from collector.data.status import OBJECTIVE_SOURCES, ObjectiveStatus, SpansStatus, TapStatus
from exporters.prometheus.series import Series, counter, gauge


def tap_series(tap: TapStatus, target: dict[str, str]) -> Iterator[Series]:
    yield gauge("tap_open_requests", "Measured requests that are passing the tap.", tap.open_requests, target)
    yield counter("tap_unmeasured_requests", "Requests passed on without being followed.", tap.unmeasured, target)
    yield counter("tap_restarts", "Times that the tap's process was started again.", tap.restarts, target)
    yield counter("tap_turned_away_requests", "Requests that the tap lacked the means for.", tap.turned_away, target)


def span_series(spans: SpansStatus, target: dict[str, str]) -> Iterator[Series]:
    for result, count in spans.results.items():
        help_text = "Requests by what came of joining them to the server's spans."
        yield counter("traced_requests", help_text, count, {**target, "result": result})
    if spans.coverage is not None:
        yield gauge(
            "span_coverage_ratio", "Share of users' successes that the tap or spans saw.", spans.coverage, target
        )
    for reason, count in spans.refusals.items():
        help_text = "Exports of spans that were refused."
        yield counter("span_batches_refused", help_text, count, {**target, "reason": reason})
    for kind, count in spans.unknown.items():
        yield counter("unknown_spans", "Spans that were received and not understood.", count, {**target, "kind": kind})


def objective_series(objective: ObjectiveStatus, target: dict[str, str]) -> Iterator[Series]:
    for source in OBJECTIVE_SOURCES:
        labels = {**target, "objective": objective.rule, "source": source}
        yield counter("objective_good", "Events that met the objective.", objective.good[source], labels)
        yield counter(
            "objective_events", "Events that were judged. Add the sources up.", objective.events[source], labels
        )
        if source == objective.source:
            share = objective.target_ratio
            yield gauge("objective_target_ratio", "The share of events that must be good.", share, labels)
            yield gauge("objective_limit", "The limit that events are judged by.", objective.limit, labels)
