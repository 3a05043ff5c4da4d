"""The counters and histograms that probes, load tests and users' requests have in common."""

from collector.data.record import Record
from exporters.prometheus.series import Family
from exporters.prometheus.tally import Tally

# Bucket boundaries are part of the contract: add none and move none, or users' quantiles jump.
DURATION_BUCKETS = (
    *(0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5),
    *(7.5, 10, 15, 20, 30, 45, 60, 120, 300, 600),
)
PER_TOKEN_BUCKETS = (
    *(0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05, 0.06, 0.075, 0.1),
    *(0.15, 0.2, 0.3, 0.5, 1, 2.5),
)
PHASE_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class RequestInstruments:
    """`whose` names the requests in help texts, as in "our"."""

    def __init__(self, prefix: str, whose: str) -> None:
        self.requests = Family(f"{prefix}requests", "counter", f"{whose.capitalize()} requests, by outcome.")
        self._input_tokens = Family(
            f"{prefix}input_tokens", "counter", f"Prompt tokens of {whose} requests that got an answer."
        )
        self._output_tokens = Family(
            f"{prefix}output_tokens", "counter", f"Generated tokens that {whose} requests got."
        )
        self._busy_seconds = Family(
            f"{prefix}request_busy_seconds", "counter", f"Time that {whose} requests were in flight."
        )
        self._duration = Family(
            f"{prefix}request_duration_seconds", "histogram", "Send to last byte, as the client saw it."
        )
        self._ttft = Family(
            f"{prefix}time_to_first_token_seconds", "histogram", "Send to first token, as the client saw it."
        )
        self._tpot = Family(
            f"{prefix}time_per_output_token_seconds", "histogram", "Mean time between tokens after the first."
        )
        self._phase = Family(
            f"{prefix}request_phase_seconds", "histogram", f"Parts of {whose} requests' duration; they add up to it."
        )
        self._lined_up = Family(
            f"{prefix}lined_up_duration_seconds",
            "summary",
            "Duration of the requests that have phases. Use its count to stack them.",
        )

    def count(self, tally: Tally, record: Record) -> None:
        """Count a request with its tokens. This comes last, so a scrape that shows the request shows all about it."""
        tally.add(self._busy_seconds, record.duration_seconds)
        for family, tokens in ((self._input_tokens, record.input_tokens), (self._output_tokens, record.output_tokens)):
            if tokens is not None:
                tally.add(family, tokens)
        tally.add(self.requests, outcome=record.outcome)

    def observe_first_token(self, tally: Tally, record: Record) -> None:
        if record.ttft_seconds is not None:
            tally.observe(self._ttft, DURATION_BUCKETS, record.ttft_seconds, record.trace_id)

    def observe_timings(self, tally: Tally, record: Record) -> None:
        tally.observe(self._duration, DURATION_BUCKETS, record.duration_seconds, record.trace_id)
        self.observe_first_token(tally, record)
        if record.tpot_seconds is not None:
            tally.observe(self._tpot, PER_TOKEN_BUCKETS, record.tpot_seconds, record.trace_id)
        if record.phases:
            tally.observe(self._lined_up, (), record.duration_seconds)
            source = str(record.phase_source)
            for phase, seconds in record.phases.items():
                tally.observe(self._phase, PHASE_BUCKETS, seconds, record.trace_id, phase=phase, source=source)
