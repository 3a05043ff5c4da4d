"""vLLM's metrics under their current and older names, and as its router, Ray Serve and NIM give them."""

import re

from collector.base.mappings import drop_none
from collector.data.snapshot import Engine, Snapshot
from collector.protocols.exposition import Exposition
from collector.servers.metrics_mapping import OTHER_MODELS, MetricsMapping, numbered_engines

NIM_PATH = "/v1/metrics"
_HISTOGRAMS = {
    "queue": ("request_queue_time_seconds", "time_in_queue_requests"),
    "inference": ("request_inference_time_seconds",),
    "prefill": ("request_prefill_time_seconds",),
    "decode": ("request_decode_time_seconds",),
    "request_duration": ("e2e_request_latency_seconds",),
    "time_to_first_token": ("time_to_first_token_seconds",),
    "inter_token": ("inter_token_latency_seconds", "time_per_output_token_seconds"),
}
_COUNTERS = {
    "output_tokens": ("generation_tokens",),
    "finished_output_tokens": ("request_generation_tokens_sum",),
    "input_tokens": ("prompt_tokens",),
    "corrupted_requests": ("corrupted_requests",),  # It has this only with VLLM_COMPUTE_NANS_IN_LOGITS.
    "speculative_steps": ("spec_decode_num_drafts",),
    "speculative_accepted_tokens": ("spec_decode_num_accepted_tokens",),
    "preemptions": ("num_preemptions",),
    "kv_transfer_failures": ("nixl_num_failed_transfers",),
}
_CACHE_COUNTERS = {
    "cache_lookup_tokens": ("prefix_cache_queries", "gpu_prefix_cache_queries"),
    "cache_hit_tokens": ("prefix_cache_hits", "gpu_prefix_cache_hits"),
}
_REQUEST_GAUGES = {"requests_waiting": "num_requests_waiting", "requests_running": "num_requests_running"}
_KV_CACHE = ("kv_cache_usage_perc", "gpu_cache_usage_perc")
_SETTINGS = ("enable_prefix_caching", "cache_dtype", "block_size", "num_gpu_blocks", "gpu_memory_utilization")
_ROUTER_FAMILIES = ("healthy_pods", "num_incoming_requests", "input_tokens", "output_tokens")  # Only labels are read.
_OUTCOME_OF_FINISH_REASON = {"abort": "cancelled", "cancelled": "cancelled", "error": "server_error"}

_ROUTER = "these are a router's metrics, so watch each engine behind it, or give one engine's as --metrics-url"
_NO_BLOCK_SIZE = "the server counts the prefix cache in blocks and gives no block size, so cached tokens are unknown"


def _block_size(exposition: Exposition) -> int | None:
    sizes = exposition.label_values("block_size")
    size = sizes.pop() if len(sizes) == 1 else ""
    return int(size) if re.fullmatch(r"[1-9][0-9]{0,8}", size) else None


def _settings(exposition: Exposition) -> dict[str, str]:
    """These are labels of `cache_config_info`. Only a short word or number is kept, for it gets into alerts."""
    values = {name: min(exposition.label_values(name), default="") for name in _SETTINGS}
    return {name: value for name, value in values.items() if re.fullmatch(r"[A-Za-z0-9_.]{1,20}", value)}


def _cache_tokens(exposition: Exposition) -> dict[str, float | None]:
    """Early releases count blocks under the same names, and only the help text says so. Their count may be unknown."""
    described = " ".join(exposition.help_text(name) for names in _CACHE_COUNTERS.values() for name in names).lower()
    tokens_each = _block_size(exposition) if "block" in described and "token" not in described else 1
    counts = drop_none({ours: exposition.total(*theirs) for ours, theirs in _CACHE_COUNTERS.items()})
    return {name: None if tokens_each is None else count * tokens_each for name, count in counts.items()}


def _requests_by_outcome(exposition: Exposition) -> dict[str, float]:
    requests = exposition.grouped("request_success", "finished_reason", _OUTCOME_OF_FINISH_REASON, "ok")
    failed = exposition.total("request_failure")  # NIM counts these apart, with the cancelled among them.
    if failed is not None:
        finished = exposition.grouped("request_finish", "finished_reason", _OUTCOME_OF_FINISH_REASON, "ok")
        cancelled = finished.get("cancelled")
        requests |= drop_none({"cancelled": cancelled, "server_error": max(failed - (cancelled or 0), 0)})
    return requests | drop_none({"overloaded": exposition.total("admission_rejections")})


def _router_snapshot(exposition: Exposition, model: str | None) -> Snapshot:
    """A router counts requests by engine, and only other families say which model an engine serves."""
    ours = exposition.where(lambda labels: "model" in labels and labels["model"] == model).label_values("server")
    others = exposition.where(lambda labels: labels.get("model", model) != model).label_values("server")
    on_ours = exposition.where(lambda labels: labels.get("server") in ours)
    known = ours | others
    on_unknown = exposition.where(lambda labels: labels.get("server") not in known)
    if ours & others or any(on_unknown.total(name) for name in _REQUEST_GAUGES.values()):
        return Snapshot(caveat=_ROUTER)
    gauges = {name: on_ours.total(family) for name, family in _REQUEST_GAUGES.items()}
    return Snapshot(gauges=drop_none(gauges), caveat=_ROUTER)


def _engines(exposition: Exposition) -> dict[str, Engine]:
    families = (*_REQUEST_GAUGES.values(), *_KV_CACHE, "generation_tokens", "prompt_tokens", "engine_sleep_state")
    engines = {}
    for number, own in exposition.split("engine", *families).items():
        running, tokens = own.total("num_requests_running"), own.total_with("generation_tokens", "prompt_tokens")
        if running is not None and tokens is not None and own.total("engine_sleep_state", sleep_state="awake") != 0:
            engines[number] = Engine(running, own.total("num_requests_waiting") or 0.0, tokens, own.mean(*_KV_CACHE))
    return numbered_engines("engine", engines)


def snapshot(exposition: Exposition, model: str | None) -> Snapshot:
    """A model's engines and replicas add up."""
    if exposition.label_values("server") and not exposition.label_values("model_name"):
        return _router_snapshot(exposition, model)
    if exposition.lacks_model("model_name", model):
        return Snapshot(caveat=OTHER_MODELS)
    exposition = exposition.of_model("model_name", model).without_parts()
    gauges = {ours: exposition.total(theirs) for ours, theirs in _REQUEST_GAUGES.items()}
    gauges["kv_cache_usage_ratio"] = exposition.mean(*_KV_CACHE)
    cache = _cache_tokens(exposition)
    counters = {ours: exposition.total(*theirs) for ours, theirs in _COUNTERS.items()} | cache
    # `prompt_tokens` also holds what came from a cache, or from another worker through a connector.
    counters["prefill_tokens"] = exposition.total("prompt_tokens_by_source", source="local_compute")
    # The old V0 engine also counts an iteration now and then while it is idle. Only V1 counts cache lookups.
    if "cache_lookup_tokens" in cache:
        counters["steps"] = exposition.total("iteration_tokens_total_count")
    awake = exposition.total("engine_sleep_state", sleep_state="awake")
    return Snapshot(
        gauges=drop_none(gauges),
        counters=drop_none(counters),
        requests=_requests_by_outcome(exposition),
        histograms=drop_none({ours: exposition.histogram(*theirs) for ours, theirs in _HISTOGRAMS.items()}),
        engines=_engines(exposition),
        settings=_settings(exposition),
        live=True,
        asleep=None if awake is None else not awake,
        caveat=_NO_BLOCK_SIZE if None in cache.values() else None,
    )


METRICS = MetricsMapping(
    prefix="vllm_",
    other_prefixes=("ray_vllm_", ""),
    telltale="num_requests_running",
    families=(
        *(name for table in (_HISTOGRAMS, _COUNTERS, _CACHE_COUNTERS) for names in table.values() for name in names),
        *(*_REQUEST_GAUGES.values(), *_KV_CACHE, *_ROUTER_FAMILIES),
        *("request_success", "request_failure", "request_finish", "admission_rejections"),
        *("iteration_tokens_total_count", "prompt_tokens_by_source", "cache_config_info", "engine_sleep_state"),
    ),
    snapshot=snapshot,
    times_requests=True,
    shows_sleep=True,
    complete_from_start=True,
)
