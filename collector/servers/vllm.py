"""vLLM, under its current and its older metric names."""

from collections.abc import Mapping
from typing import Any

from collector.data.lineup import Timing
from collector.data.snapshot import Snapshot, known
from collector.protocols.decoder import field
from collector.protocols.phasemap import seconds
from collector.protocols.prometheus_text import Page
from collector.servers.profile import Lookup, Profile, Server, Tokenize, listed_models, text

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
    "cache_lookup_tokens": ("prefix_cache_queries", "gpu_prefix_cache_queries"),
    "cache_hit_tokens": ("prefix_cache_hits", "gpu_prefix_cache_hits"),
}
_KV_CACHE = ("kv_cache_usage_perc", "gpu_cache_usage_perc")
_ENDINGS = {"abort": "cancelled", "error": "server_error"}


def identify(get: Lookup, model: str | None) -> Server | None:
    if not (models := listed_models(get, "vllm")):
        return None
    return Server(kind="vllm", model=model or models[0], version=text(field(get("/version"), "version")))


def timing(headers: Mapping[str, str], report: Mapping[str, Any]) -> Timing | None:
    """The reply's `time_to_first_token_ms` leaves out the queue: it is the prefill."""
    names = ("queue_time_ms", "time_to_first_token_ms", "generation_time_ms")
    queue, prefill, decode = (seconds(field(report, "metrics", name), 0.001) for name in names)
    if prefill is None or decode is None:
        return None
    return Timing(source="body", queue=queue, inference=prefill + decode, prefill=prefill, decode=decode)


def snapshot(page: Page, model: str | None) -> Snapshot:
    page = page.of_model("model_name", model)
    gauges = {
        "requests_waiting": page.total("num_requests_waiting"),
        "requests_running": page.total("num_requests_running"),
        "kv_cache_usage_ratio": page.mean(*_KV_CACHE),
    }
    return Snapshot(
        gauges=known(gauges),
        counters=known({ours: page.total(*theirs) for ours, theirs in _COUNTERS.items()}),
        requests=page.grouped("request_success", "finished_reason", _ENDINGS, "ok"),
        histograms=known({ours: page.histogram(*theirs) for ours, theirs in _HISTOGRAMS.items()}),
        live=True,
    )


PROFILE = Profile(
    title="vLLM",
    identify=identify,
    timing=timing,
    snapshot=snapshot,
    prefix="vllm_",
    series=(
        *(name for names in (*_HISTOGRAMS.values(), *_COUNTERS.values(), _KV_CACHE) for name in names),
        *("num_requests_waiting", "num_requests_running", "request_success"),
    ),
    forces_length=True,
    tokenize=Tokenize(body=lambda prompt, model: {"model": model, "prompt": prompt}, tokens_key="tokens"),
    scrape_lineup=True,
    metrics_advice="start vLLM without --disable-log-stats",
    phases_advice="start vLLM with --enable-per-request-metrics",
)
