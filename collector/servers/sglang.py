"""SGLang. Its fields change between releases, so every one is optional."""

from collections.abc import Mapping
from typing import Any

from collector.data.lineup import Timing
from collector.data.snapshot import Snapshot, known
from collector.protocols.decoder import field
from collector.protocols.phasemap import seconds
from collector.protocols.prometheus_text import Page
from collector.servers.profile import Lookup, Profile, Server, Tokenize, listed_models, text

_HISTOGRAMS = {
    "queue": ("queue_time_seconds",),
    "request_duration": ("e2e_request_latency_seconds",),
    "time_to_first_token": ("time_to_first_token_seconds",),
    "inter_token": ("inter_token_latency_seconds", "time_per_output_token_seconds"),
}
_REPEATING_RANKS = ("tp_rank", "pp_rank", "moe_ep_rank", "attn_cp_rank")  # only data-parallel ranks add up


def identify(get: Lookup, model: str | None) -> Server | None:
    models = listed_models(get, "sglang")
    path = None if models else field(get("/model_info") or get("/get_model_info"), "model_path")
    if not models and not isinstance(path, str):
        return None
    info = get("/server_info") or get("/get_server_info")
    return Server(
        kind="sglang",
        model=model or (models[0] if models else path),
        version=text(field(info, "version")),
        has_metrics=field(info, "enable_metrics") is not False,
    )


def timing(headers: Mapping[str, str], report: Mapping[str, Any]) -> Timing | None:
    def read(name: str) -> float | None:
        return seconds(field(report, "meta_info", name), 1)

    def span(start: str, end: str) -> float | None:
        first, last = read(start), read(end)
        return last - first if first and last else None

    if (total := read("e2e_latency")) is None:
        return None
    return Timing(
        source="body",
        total=total,
        queue=read("queue_time"),
        inference=span("forward_entry_time", "request_finished_ts"),
        prefill=span("forward_entry_time", "prefill_finished_time"),
        decode=span("prefill_finished_time", "request_finished_ts"),
    )


def snapshot(page: Page, model: str | None) -> Snapshot:
    """`gen_throughput` is not read: it keeps its last value when the server goes idle."""
    page = page.of_model("model_name", model).without_repeats(*_REPEATING_RANKS)
    live, finished = page.total("realtime_tokens", mode="decode"), page.total("generation_tokens")
    prompt, cached = page.total("prompt_tokens"), page.total("cached_tokens")
    gauges = {
        "requests_waiting": page.total("num_queue_reqs"),
        "requests_running": page.total("num_running_reqs"),
        "kv_cache_usage_ratio": page.mean("token_usage"),
    }
    counters = {
        "output_tokens": finished if live is None else live,
        "finished_output_tokens": finished,
        "input_tokens": prompt,
        "cache_lookup_tokens": None if cached is None else prompt,
        "cache_hit_tokens": cached,
    }
    return Snapshot(
        gauges=known(gauges),
        counters=known(counters),
        requests=known({"ok": page.total("num_requests"), "cancelled": page.total("num_aborted_requests")}),
        histograms=known({ours: page.histogram(*theirs) for ours, theirs in _HISTOGRAMS.items()}),
        live=live is not None,
    )


PROFILE = Profile(
    title="SGLang",
    identify=identify,
    timing=timing,
    snapshot=snapshot,
    prefix="sglang_",
    series=(
        *(name for names in _HISTOGRAMS.values() for name in names),
        *("realtime_tokens", "generation_tokens", "prompt_tokens", "cached_tokens", "token_usage"),
        *("num_queue_reqs", "num_running_reqs", "num_requests", "num_aborted_requests"),
    ),
    default_api="generate",
    forces_length=True,
    tokenize=Tokenize(body=lambda prompt, model: {"model": model, "prompt": prompt}, tokens_key="tokens"),
    scrape_lineup=True,
    metrics_advice="start SGLang with --enable-metrics",
    phases_advice="start SGLang with --enable-metrics, and use --api generate",
)
