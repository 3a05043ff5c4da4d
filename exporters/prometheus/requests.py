"""Accumulate the records of our own requests in counters and histograms."""

from collections.abc import Iterator

from prometheus_client import Counter, Gauge, Histogram, Metric, Summary

from collector.data.record import OUTCOMES, Record

# Bucket boundaries are part of the contract: add none and move none, or users' quantiles jump.
_DURATION_BUCKETS = (
    *(0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5),
    *(7.5, 10, 15, 20, 30, 45, 60, 120, 300, 600),
)
_PER_TOKEN_BUCKETS = (
    *(0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05, 0.06, 0.075, 0.1),
    *(0.15, 0.2, 0.3, 0.5, 1, 2.5),
)
_PHASE_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class RequestMetrics:
    """An instance holds the series of one probe of one target. Every series has the labels in `label_names`."""

    def __init__(self, label_names: tuple[str, ...]) -> None:
        self._instruments: list[Counter | Gauge | Histogram | Summary] = []
        self._label_names = label_names
        self._started_labels: set[tuple[str, ...]] = set()
        self._requests = self._counter("requests", "Our requests, by outcome.", "outcome")
        self._input_tokens = self._counter("input_tokens", "Prompt tokens of our successful requests.")
        self._output_tokens = self._counter("output_tokens", "Generated tokens of our successful requests.")
        self._busy_seconds = self._counter("request_busy_seconds", "Time that our requests were in flight.")
        self._reconnects = self._counter("reconnects", "Requests sent again because an idle connection was closed.")
        self._discarded = self._counter("timings_discarded", "Timings left out because tokenpulse itself stalled.")
        self._inconsistencies = self._counter("inconsistencies", "Server timings that were refused, by reason.", "kind")
        self._duration = self._histogram(
            "request_duration_seconds", "Send to last byte, as the client saw it.", _DURATION_BUCKETS
        )
        self._ttft = self._histogram(
            "time_to_first_token_seconds", "Send to first token, as the client saw it.", _DURATION_BUCKETS
        )
        self._tpot = self._histogram(
            "time_per_output_token_seconds", "Mean time between tokens after the first.", _PER_TOKEN_BUCKETS
        )
        self._reported_time_per_token = self._histogram(
            "reported_time_per_token_seconds",
            "The server's x-time-per-token header, which includes prefill.",
            _PER_TOKEN_BUCKETS,
        )
        self._phase = self._histogram(
            "request_phase_seconds",
            "Parts of our requests' duration; they add up to it.",
            _PHASE_BUCKETS,
            "phase",
            "source",
        )
        self._schedule_lag = self._histogram(
            "schedule_lag_seconds", "How late a load test sent a request.", _PHASE_BUCKETS
        )
        self._lined_up_duration = Summary(
            "tokenpulse_lined_up_duration_seconds",
            "Duration of the requests that have phases.",
            label_names,
            registry=None,
        )
        self._last_success = Gauge(
            "tokenpulse_probe_last_success_timestamp_seconds",
            "When the last good request ended.",
            label_names,
            registry=None,
        )
        self._instruments += [self._lined_up_duration, self._last_success]

    def _counter(self, name: str, help_text: str, *extra_labels: str) -> Counter:
        counter = Counter(f"tokenpulse_{name}", help_text, self._label_names + extra_labels, registry=None)
        self._instruments.append(counter)
        return counter

    def _histogram(self, name: str, help_text: str, buckets: tuple[float, ...], *extra_labels: str) -> Histogram:
        histogram = Histogram(
            f"tokenpulse_{name}", help_text, self._label_names + extra_labels, registry=None, buckets=buckets
        )
        self._instruments.append(histogram)
        return histogram

    def _start_counters(self, labels: tuple[str, ...]) -> None:
        """Start the counters at 0, so that the first failure shows as an increase."""
        if labels not in self._started_labels:
            self._started_labels.add(labels)
            for outcome in OUTCOMES:
                self._requests.labels(*labels, outcome)
            self._reconnects.labels(*labels)
            self._discarded.labels(*labels)

    def observe(self, labels: tuple[str, ...], record: Record) -> None:
        """Count one request. `labels` holds a value for each of the label names."""
        self._start_counters(labels)
        self._busy_seconds.labels(*labels).inc(record.duration_seconds)
        self._reconnects.labels(*labels).inc(record.reconnects)
        if record.step is not None:
            self._schedule_lag.labels(*labels).observe(record.schedule_lag_seconds)
        if record.outcome == "ok":
            self._last_success.labels(*labels).set_to_current_time()
            if record.input_tokens is not None:
                self._input_tokens.labels(*labels).inc(record.input_tokens)
            if record.output_tokens is not None:
                self._output_tokens.labels(*labels).inc(record.output_tokens)
            # A load test keeps all its timings, and reports a stall as a limit of the client.
            if record.timings_trusted or record.step is not None:
                self._observe_timings(labels, record)
            else:
                self._discarded.labels(*labels).inc()
        self._requests.labels(*labels, record.outcome).inc()

    def _observe_timings(self, labels: tuple[str, ...], record: Record) -> None:
        exemplar = {"trace_id": record.trace_id} if record.trace_id else None
        for histogram, seconds in (
            (self._duration, record.duration_seconds),
            (self._ttft, record.ttft_seconds),
            (self._tpot, record.tpot_seconds),
            (self._reported_time_per_token, record.reported_time_per_token_seconds),
        ):
            if seconds is not None:
                histogram.labels(*labels).observe(seconds, exemplar)
        if record.inconsistency:
            self._inconsistencies.labels(*labels, record.inconsistency).inc()
        if record.phases:
            self._lined_up_duration.labels(*labels).observe(record.duration_seconds)
            for phase, seconds in record.phases.items():
                self._phase.labels(*labels, phase, record.phase_source).observe(seconds, exemplar)

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics without the `_created` series that prometheus-client adds to each."""
        for instrument in self._instruments:
            for family in instrument.collect():
                family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
                yield family
