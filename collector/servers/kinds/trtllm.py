"""NVIDIA TensorRT-LLM, as `trtllm-serve` runs it."""

from dataclasses import replace

from collector.base.mappings import drop_none
from collector.data.lineup import ServerTiming
from collector.data.snapshot import Snapshot
from collector.protocols import server_timing
from collector.protocols.chat_completions import ChatCompletionsDecoder
from collector.protocols.decoder import DONE, is_error
from collector.protocols.exposition import Exposition
from collector.protocols.failures import outcome_of_status
from collector.protocols.json_values import dig, parse_json
from collector.servers.metrics_mapping import MetricsMapping
from collector.servers.profile import Extras, Headers, Profile
from collector.servers.server_info import Lookup, ServerInfo, label_text, listed_models

_METRICS_EVENT = "trtllm.perf_metrics"
_HISTOGRAMS = {
    "queue": "request_queue_time_seconds",
    "inference": "request_inference_time_seconds",
    "prefill": "request_prefill_time_seconds",
    "decode": "request_decode_time_seconds",
    "request_duration": "e2e_request_latency_seconds",
    "time_to_first_token": "time_to_first_token_seconds",
    "reported_time_per_token": "time_per_output_token_seconds",  # This has one mean for each request.
}
_OUTCOME_OF_FINISH_REASON = {"cancelled": "cancelled", "timeout": "server_error", "not_finished": "server_error"}
_OUTCOME_OF_STATUS = {str(status): outcome_of_status(status) for status in range(400, 600)}


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    models = listed_models(get, "tensorrt_llm")
    if not models:
        return None
    return ServerInfo(kind="trtllm", model=model or models[0], version=label_text(dig(get("/version"), "version")))


class ChatDecoder(ChatCompletionsDecoder):
    """A stream's headers go out too early to time it, so they come as one more event, after [DONE]."""

    def read_event(self, data: bytes, now: float) -> None:
        if self.saw_done and data != DONE:
            document = parse_json(data)
            if isinstance(document, dict) and not is_error(document) and not document.keys() & {"choices", "usage"}:
                self.extras[_METRICS_EVENT] = {name.lower(): value for name, value in document.items()}
                return
        super().read_event(data, now)


def read_timing(headers: Headers, extras: Extras) -> ServerTiming | None:
    """This reads a stream's last event. A plain reply has the standard header, which is read on every server."""
    header = dig(extras, _METRICS_EVENT, server_timing.HEADER)
    return server_timing.engine_timing(header, "body") if isinstance(header, str) else None


def _requests_by_outcome(exposition: Exposition) -> dict[str, float]:
    """A request that gets an error status is in `request_error` alone."""
    requests = exposition.grouped("request_success", "finished_reason", _OUTCOME_OF_FINISH_REASON, "ok")
    for outcome, count in exposition.grouped("request_error", "http_code", _OUTCOME_OF_STATUS, "server_error").items():
        requests[outcome] = requests.get(outcome, 0) + count
    return requests


def snapshot(exposition: Exposition, model: str | None) -> Snapshot:
    """Tokens are counted when their request finishes. The server has one model, so no series is left out."""
    prompt, generated = exposition.total("prompt_tokens"), exposition.total("generation_tokens")
    cached = exposition.total("prompt_cached_tokens")
    gauges = {
        "requests_waiting": exposition.total("num_requests_waiting"),
        "requests_running": exposition.total("num_requests_running"),
        "kv_cache_usage_ratio": exposition.mean("kv_cache_utilization"),
    }
    counters = {
        "output_tokens": generated,
        "finished_output_tokens": generated,
        "input_tokens": prompt,
        "cache_lookup_tokens": None if cached is None else prompt,
        "cache_hit_tokens": cached,
    }
    return Snapshot(
        gauges=drop_none(gauges),
        counters=drop_none(counters),
        requests=_requests_by_outcome(exposition),
        histograms=drop_none({ours: exposition.histogram(theirs) for ours, theirs in _HISTOGRAMS.items()}),
    )


PROFILE = Profile(
    title="TensorRT-LLM",
    identify=identify,
    detection_order=25,
    batches=True,
    forces_length=True,
    request_headers={"x-trtllm-return-metrics": "1"},
    chat_decoder=ChatDecoder,
    read_timing=read_timing,
    metrics=MetricsMapping(
        prefix="trtllm_",
        families=(
            *_HISTOGRAMS.values(),
            *("prompt_tokens", "generation_tokens", "prompt_cached_tokens", "request_success", "request_error"),
            *("num_requests_waiting", "num_requests_running", "kv_cache_utilization"),
        ),
        snapshot=snapshot,
        times_requests=True,
        # Its /metrics gives JSON, and takes the statistics that it gives away from the server's other readers.
        address=lambda address, route: replace(address, path=f"{route.root}/prometheus/metrics"),
    ),
    metrics_advice="set return_perf_metrics and enable_iter_perf_stats to true in trtllm-serve's config file",
    phases_advice="set return_perf_metrics to true in trtllm-serve's config file",
)
