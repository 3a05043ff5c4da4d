"""LMDeploy. Its metrics began as a copy of vLLM's, and a few now mean something else."""

from dataclasses import replace

from msgspec import structs

from collector.base.mappings import drop_none
from collector.data.snapshot import Snapshot
from collector.protocols.exposition import Exposition
from collector.servers import vllm_metrics
from collector.servers.profile import Profile
from collector.servers.server_info import Lookup, ServerInfo, listed_models

_OWN_FAMILIES = ("num_api_requests_waiting", "iter_token_latency", "cached_tokens", "request_prompt_tokens_sum")


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    models = listed_models(get, "lmdeploy")
    return ServerInfo(kind="lmdeploy", model=model or models[0]) if models else None


def snapshot(exposition: Exposition, model: str | None) -> Snapshot:
    """The scrape lists a counter for each kind of failure but never adds to them, so only successes are known."""
    shared = vllm_metrics.snapshot(exposition, model)
    exposition = exposition.of_model("model_name", model).without_parts()
    # A request waits in the API server first, and then in the engine.
    waiting = exposition.total_with("num_requests_waiting", "num_api_requests_waiting")
    cached = exposition.total("cached_tokens")
    prompts = (
        None if cached is None else exposition.total("request_prompt_tokens_sum")
    )  # Both move when a request finishes.
    return structs.replace(
        shared,
        gauges=drop_none({**shared.gauges, "requests_waiting": waiting}),
        counters=shared.counters | drop_none({"cache_lookup_tokens": prompts, "cache_hit_tokens": cached}),
        requests=drop_none({"ok": exposition.total("request_success", finished_reason="ResponseType.FINISH")}),
        histograms=shared.histograms | drop_none({"inter_token": exposition.histogram("iter_token_latency")}),
    )


PROFILE = Profile(
    title="LMDeploy",
    identify=identify,
    detection_order=45,
    batches=True,
    needs_model=True,
    forces_length=True,
    metrics=replace(
        vllm_metrics.METRICS,
        prefix="lmdeploy_",
        other_prefixes=(),
        families=(*vllm_metrics.METRICS.families, *_OWN_FAMILIES),
        snapshot=snapshot,
    ),
    metrics_advice="start LMDeploy without --disable-metrics, or an older release with --enable-metrics",
    phases_advice="LMDeploy's replies hold no timings",
)
