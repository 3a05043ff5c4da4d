"""NVIDIA Dynamo's front end. It hands requests to workers, and cannot tell a worker's queue from its prefill."""

from collector.base.mappings import drop_none
from collector.data.lineup import ServerTiming
from collector.data.snapshot import Snapshot
from collector.protocols.bodies import Body
from collector.protocols.exposition import Exposition
from collector.protocols.json_values import dig, to_seconds
from collector.servers.metrics_mapping import MetricsMapping
from collector.servers.profile import Extras, Headers, Profile
from collector.servers.server_info import Lookup, ServerInfo, listed_models

_HISTOGRAMS = {
    "request_duration": "request_duration_seconds",
    "time_to_first_token": "time_to_first_token_seconds",
    "inter_token": "inter_token_latency_seconds",
}
_COUNTERS = {
    "output_tokens": "output_tokens",
    "finished_output_tokens": "output_sequence_tokens_sum",
    "input_tokens": "input_sequence_tokens_sum",
}
_OPEN = ("active_requests", "inflight_requests")
_AWAITING_FIRST_TOKEN = ("awaiting_first_token_requests", "queued_requests")
_OUTCOME_OF_ERROR = {
    "validation": "invalid",
    "not_found": "invalid",
    "unsupported_modality": "invalid",
    "overload": "overloaded",
    "cancelled": "cancelled",
}


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    """Other servers list models that NVIDIA owns too. Only Dynamo lists its workers at /health."""
    models = listed_models(get, "nvidia")
    if not models or not any(isinstance(dig(get("/health"), key), list) for key in ("endpoints", "instances")):
        return None
    only_model = models[0] if len(models) == 1 else None
    return ServerInfo(kind="dynamo", model=model or only_model, offered_models=models)


def _ask_for_timings(body: Body) -> Body:
    return {**body, "nvext": {"extra_fields": ["timing"]}}


def read_timing(headers: Headers, extras: Extras) -> ServerTiming | None:
    """`prefill_wait_time_ms` ends before the worker's queue, and `prefill_time_ms` holds it, so neither is a phase."""
    total = to_seconds(dig(extras, "nvext", "timing", "total_time_ms"), 0.001)
    first_token = to_seconds(dig(extras, "nvext", "timing", "ttft_ms"), 0.001)
    if total is None:
        return None
    return ServerTiming(source="body", total=total, decode=None if first_token is None else total - first_token)


def _requests_running(exposition: Exposition) -> float | None:
    """A request with no token yet may be queued or in prefill, so it counts as neither waiting nor running."""
    open_requests, awaiting = exposition.total(*_OPEN), exposition.total(*_AWAITING_FIRST_TOKEN)
    return None if open_requests is None or awaiting is None else max(open_requests - awaiting, 0.0)


def _requests_by_outcome(exposition: Exposition) -> dict[str, float]:
    """A counter appears when it first counts. A rate would miss that first burst, so all start at 0."""
    failed = exposition.where(lambda labels: labels.get("status") != "success")
    failures = failed.grouped("requests", "error_type", _OUTCOME_OF_ERROR, "server_error")
    counted = drop_none({"ok": exposition.total("requests", status="success"), **failures})
    if not counted:
        return {}
    return dict.fromkeys(("ok", "server_error", *_OUTCOME_OF_ERROR.values()), 0.0) | counted


def snapshot(exposition: Exposition, model: str | None) -> Snapshot:
    """Each model has its own workers, so another's series never stand in. Some releases put names in lower case."""
    if model is not None:
        exposition = exposition.where(lambda labels: labels.get("model", model).lower() == model.lower())
    counters = drop_none({ours: exposition.total(theirs) for ours, theirs in _COUNTERS.items()})
    return Snapshot(
        gauges=drop_none({"requests_running": _requests_running(exposition)}),
        counters=counters,
        requests=_requests_by_outcome(exposition),
        histograms=drop_none({ours: exposition.histogram(theirs) for ours, theirs in _HISTOGRAMS.items()}),
        live="output_tokens" in counters,
    )


PROFILE = Profile(
    title="Dynamo",
    identify=identify,
    detection_order=26,
    batches=True,
    needs_model=True,
    forces_length=True,
    adjust_body=_ask_for_timings,
    read_timing=read_timing,
    metrics=MetricsMapping(
        prefix="dynamo_frontend_",
        families=(*_HISTOGRAMS.values(), *_COUNTERS.values(), *_OPEN, *_AWAITING_FIRST_TOKEN, "requests"),
        snapshot=snapshot,
        times_requests=True,
    ),
    phases_advice="Dynamo's front end gives only its total time; a worker's own metrics endpoint has the queue",
)
