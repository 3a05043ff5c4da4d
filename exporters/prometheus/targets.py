"""Export a target's state and its server's metrics. They are built anew at each scrape, so no stale series stays."""

from collections.abc import Iterator

from collector import __version__
from collector.data.snapshot import ServerView, Snapshot
from collector.data.status import Identity, TargetStatus
from exporters.prometheus.gpus import gpu_series
from exporters.prometheus.health import health_series
from exporters.prometheus.series import Series, counter, gauge, histogram
from exporters.prometheus.sources import objective_series, span_series, tap_series

_GAUGES = {
    "requests_waiting": "Requests in the server's queue, by its own count.",
    "requests_running": "Requests that the server is generating for, by its own count.",
    "kv_cache_usage_ratio": "Share of the KV cache in use, as the server reports it.",
    "speculative_tokens_per_step": "Tokens that a speculative step gives, by the server's own mean.",
}
_COUNTERS = {
    "output_tokens": "Tokens generated for all traffic, as the server reports it.",
    "input_tokens": "Prompt tokens of all traffic, cached ones included, as the server reports it.",
    "cache_lookup_tokens": "Prompt tokens looked up in the prefix cache, as the server reports it.",
    "cache_hit_tokens": "Prompt tokens found in the prefix cache, as the server reports it.",
    "preemptions": "Times that a request lost its place in the KV cache, as the server reports it.",
    "speculative_steps": "Drafts that were verified, as the server reports it.",
    "speculative_accepted_tokens": "Drafted tokens that were accepted, as the server reports it.",
    "kv_transfer_failures": "KV caches that failed to move between workers, as the server reports it.",
}
_HISTOGRAMS = {
    "validation": "Time before queueing",
    "queue": "Time in the queue",
    "inference": "Prefill and decode time",
    "request_duration": "Whole request time",
    "time_to_first_token": "Time to first token",
    "inter_token": "Gaps between tokens",
    "reported_time_per_token": "Mean time per token, prefill included,",
}


def target_series(status: TargetStatus, target: dict[str, str]) -> Iterator[Series]:
    """Yield every metric of one target that does not come from the records of its requests. `target` has its labels."""
    yield gauge("build_info", "The version of tokenpulse.", 1, {**target, "version": __version__})
    yield gauge("start_time_seconds", "When watching this target began.", status.started_at, target)
    yield gauge(
        "loop_lag_seconds", "Longest stall of the timestamping loop in the last minute.", status.loop_lag, target
    )
    identity = status.identity
    if identity:
        yield gauge("target_info", "What the target was found to be.", 1, _info_labels(identity, target))
    for probe in status.probes:
        labels = {**target, "probe": probe.name}
        yield gauge("probe_interval_seconds", "Present time between probe rounds.", probe.interval, labels)
        yield gauge("probe_backoff_seconds", "Extra wait before the next round, after overload.", probe.backoff, labels)
    if status.server:
        yield from _scrape_series(status.server, target)
        if status.server.snapshot:
            yield from _server_series(status.server.snapshot, target)
    if status.verdict:
        yield from health_series(status.verdict, target)
    yield gauge("accepted_timestamp_seconds", "When a person accepted the speed.", status.accepted_at, target)
    yield gauge("hourly_cost", "What the replica costs an hour, by the setting.", status.hourly_cost, target)
    if status.gpu:
        yield from gpu_series(status.gpu, target)
    if status.tap:
        yield from tap_series(status.tap, target)
    if status.spans:
        yield from span_series(status.spans, target)
    for objective in status.objectives:
        yield from objective_series(objective, target)
    step = status.step
    if step:
        labels = {**target, "probe": "bench", "step": str(step.index)}
        yield gauge("bench_concurrency", "Clients in the current step.", step.concurrency, labels)
        yield gauge("bench_rate", "Requests a second that the current step asks for.", step.rate, labels)
        yield gauge("bench_requests_in_flight", "Requests open now.", step.in_flight, labels)


def _info_labels(identity: Identity, target: dict[str, str]) -> dict[str, str]:
    """Here the rules take `exported_model` for our own label, renamed by Prometheus. So a user's is left off."""
    found = {"server": identity.server, "model": identity.model or "", "version": identity.version or ""}
    return {name: value for name, value in target.items() if name.removeprefix("exported_") not in found} | found


def _scrape_series(view: ServerView, target: dict[str, str]) -> Iterator[Series]:
    if view.last is None:
        return
    # The view has no snapshot if the last one is too old, or if the scrapes reach several processes.
    is_recent = view.snapshot is not None or view.several_processes
    succeeded = view.last.snapshot is not None and is_recent
    yield gauge("server_scrape_success", "1 if the last scrape worked and is recent.", succeeded, target)
    yield gauge("server_scrape_duration_seconds", "How long the last scrape took.", view.last.seconds, target)
    yield gauge("server_scrape_age_seconds", "Time since the last good scrape.", view.age, target)
    yield gauge("server_multiple_processes", "1 if the metrics URL leads to several.", view.several_processes, target)
    yield counter("server_restarts", "Times that the server's counters started over.", view.restarts, target)
    yield counter("server_running_seconds", "Running requests integrated over scrapes.", view.running_seconds, target)


def _server_series(snapshot: Snapshot, target: dict[str, str]) -> Iterator[Series]:
    for name, help_text in _GAUGES.items():
        yield gauge(f"server_{name}", help_text, snapshot.gauges.get(name), target)
    for name, help_text in _COUNTERS.items():
        yield counter(f"server_{name}", help_text, snapshot.counters.get(name), target)
    live = snapshot.live if "output_tokens" in snapshot.counters else None
    yield gauge("server_output_tokens_live", "1 if the token counter moves during generation.", live, target)
    for outcome, count in snapshot.requests.items():
        help_text = "Finished requests of all traffic, as the server reports it."
        yield counter("server_requests", help_text, count, {**target, "outcome": outcome})
    for name, subject in _HISTOGRAMS.items():
        found = snapshot.histograms.get(name)
        if found:
            yield histogram(
                f"server_{name}_seconds", f"{subject} of all traffic, in the server's buckets.", found, target
            )
