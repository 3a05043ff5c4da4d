"""SGLang. Its fields change between releases, so every one is optional."""

from typing import Any

from collector.base import limits
from collector.base.mappings import drop_none
from collector.data.lineup import ServerTiming
from collector.data.snapshot import Engine, Snapshot
from collector.data.task import Task
from collector.protocols.bodies import Body, GenerationParams, sampling_fields
from collector.protocols.decoder import DONE, Decoder, unrecognised
from collector.protocols.exposition import Exposition
from collector.protocols.failures import error_inside_reply
from collector.protocols.json_values import dig, parse_json, to_seconds, token_count
from collector.servers.metrics_mapping import OTHER_MODELS, MetricsMapping, numbered_engines
from collector.servers.profile import Extras, Headers, NativeApi, Profile, TokenizeApi
from collector.servers.server_info import Lookup, ServerInfo, label_text, listed_models, positive_count
from collector.servers.spans.sglang import SPANS

_ANY_MODEL = "default"  # SGLang's manual gives this name for the base model.
_HISTOGRAMS = {
    "queue": ("queue_time_seconds",),
    "request_duration": ("e2e_request_latency_seconds",),
    "time_to_first_token": ("time_to_first_token_seconds",),
    "inter_token": ("inter_token_latency_seconds", "time_per_output_token_seconds"),
}
_REPEATING_RANKS = ("tp_rank", "pp_rank", "moe_ep_rank", "attn_cp_rank")  # Only data-parallel ranks add up.
# A worker that only prefills or only decodes holds requests here while their KV cache is set up and moved.
_HANDOVER_QUEUES = (
    "num_prefill_bootstrap_queue_reqs",
    "num_prefill_prealloc_queue_reqs",  # This is the bootstrap queue's older name.
    "num_prefill_inflight_queue_reqs",
    "num_decode_prealloc_queue_reqs",
    "num_decode_transfer_queue_reqs",
)
_GAUGES = ("num_queue_reqs", "num_running_reqs", "token_usage", "spec_accept_length", *_HANDOVER_QUEUES)
_TRANSFER_FAILURES = ("num_transfer_failed_reqs", "num_bootstrap_failed_reqs")


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    models = listed_models(get, "sglang")
    own_model = models[0] if models else dig(get("/model_info") or get("/get_model_info"), "model_path")
    if not isinstance(own_model, str):
        return None
    info = get("/server_info") or get("/get_server_info")
    return ServerInfo(
        kind="sglang",
        model=model or own_model,
        version=label_text(dig(info, "version")),
        has_metrics=dig(info, "enable_metrics") is not False,
        batch_limit=_batch_limit(info),
        details=(own_model, dig(info, "model_path")),
        task=_task(get("/model_info") or get("/get_model_info")),
    )


def _task(model_info: Any) -> Task:
    if dig(model_info, "is_generation") is not False:
        return "generation"
    return "rerank" if "ForSequenceClassification" in str(dig(model_info, "architectures")) else "embeddings"


def _batch_limit(info: Any) -> int | None:
    """Each data-parallel rank reports the limit that it has worked out. The launch flag is only a wish."""
    ranks = dig(info, "internal_states")
    if not isinstance(ranks, list):
        return None
    of_ranks = [positive_count(dig(rank, "effective_max_running_requests_per_dp")) for rank in ranks]
    return sum(filter(None, of_ranks)) if of_ranks and all(of_ranks) else None


def _adapter_fields(server: ServerInfo) -> Body:
    """SGLang answers any `model` but BASE:ADAPTER with its base model. `details` has the base model's names."""
    base_names = server.details
    if not base_names or server.model in (None, _ANY_MODEL, *base_names):
        return {}
    adapter = str(server.model)
    for name in base_names:
        adapter = adapter.removeprefix(f"{name}:")
    return {"lora_path": adapter}


def _generate_body(params: GenerationParams, server: ServerInfo) -> Body:
    sampling = {"max_new_tokens": params.max_tokens, **sampling_fields(params)}
    return {"text": params.text, "sampling_params": sampling, "stream": params.stream}


def _ask_for_timings(body: Body) -> Body:
    """Only a non-streaming chat reply can carry SGLang's timings."""
    if "messages" in body and not body["stream"]:
        body["return_meta_info"] = True
    return body


class _GenerateDecoder(Decoder):
    """By default each event of /generate repeats all the text so far. A server flag makes it send only what is new."""

    byte_limit = 16 * limits.REPLY_BYTES

    def __init__(self) -> None:
        super().__init__()
        self._cumulative = True

    def read_event(self, data: bytes, now: float) -> None:
        if data == DONE:
            return
        tokens_before = self.output_tokens or 0
        self._read(data)
        has_tokens = bool(self.texts[-1]) if self.output_tokens is None else self.output_tokens > tokens_before
        if has_tokens:
            self.token_times.append(now)
            if self.output_tokens is not None:
                self.chunk_tokens.append(self.output_tokens - tokens_before)

    def read_whole(self, data: bytes) -> None:
        self._read(data)
        self.ended = True

    def _read(self, data: bytes) -> None:
        document = parse_json(data)
        text, meta = dig(document, "text"), dig(document, "meta_info")
        if not isinstance(text, str) or not isinstance(meta, dict) or document.get("error"):
            raise unrecognised(data)
        self._cumulative = self._cumulative and text.startswith("".join(self.texts))
        if self._cumulative:
            self.texts.clear()
        else:
            self.byte_limit = limits.REPLY_BYTES
        self.texts.append(text)
        self.set_counts("details", meta.get("completion_tokens"), meta.get("prompt_tokens"))
        self.cached_tokens = token_count(meta.get("cached_tokens"))
        if reason := meta.get("finish_reason"):
            if dig(reason, "type") == "abort" and dig(reason, "message"):  # A stream's refusal has its cause here.
                raise error_inside_reply({"message": reason["message"], "code": reason.get("status_code")})
            self.set_finish_reason(dig(reason, "type") or reason)
            self.extras["meta_info"] = meta


def read_timing(headers: Headers, extras: Extras) -> ServerTiming | None:
    def read(name: str) -> float | None:
        return to_seconds(dig(extras, "meta_info", name), 1)

    def elapsed(start: str, end: str) -> float | None:
        first, last = read(start), read(end)
        return last - first if first and last else None

    if read("e2e_latency") is None:
        return None
    return ServerTiming(
        source="body",
        total=read("e2e_latency"),
        queue=read("queue_time"),
        inference=elapsed("forward_entry_time", "request_finished_ts"),
        prefill=elapsed("forward_entry_time", "prefill_finished_time"),
        decode=elapsed("prefill_finished_time", "request_finished_ts"),
    )


def _ranks(exposition: Exposition) -> dict[str, Engine]:
    """Only `realtime_tokens` is counted by rank. A request in a handover waits for another worker, and is left out."""
    expositions = exposition.split("dp_rank", "num_running_reqs", "num_queue_reqs", "token_usage", "realtime_tokens")
    if not any(own.total("realtime_tokens") for own in expositions.values()):
        return {}
    ranks = {}
    for number, own in expositions.items():
        if (running := own.total("num_running_reqs")) is not None:
            waiting, tokens = own.total("num_queue_reqs") or 0.0, own.total("realtime_tokens") or 0.0
            ranks[number] = Engine(running, waiting, tokens, own.mean("token_usage"))
    return numbered_engines("rank", ranks)


def snapshot(exposition: Exposition, model: str | None) -> Snapshot:
    """`gen_throughput` is not read, because it keeps its last value when the server goes idle."""
    if exposition.lacks_model("model_name", model):
        return Snapshot(caveat=OTHER_MODELS)
    exposition = exposition.of_model("model_name", model).without_repeats(*_REPEATING_RANKS)
    # An empty `priority` marks a gauge's total. On a counter it marks the requests that had no priority.
    exposition = exposition.without_parts(*_GAUGES)
    live, finished = exposition.total("realtime_tokens", mode="decode"), exposition.total("generation_tokens")
    prompt, cached = exposition.total("prompt_tokens"), exposition.total("cached_tokens")
    computed = exposition.total("realtime_tokens", mode="prefill_compute")  # A worker that only decodes never has this.
    gauges = {
        "requests_waiting": exposition.total_with("num_queue_reqs", *_HANDOVER_QUEUES),
        "requests_running": exposition.total("num_running_reqs"),
        "kv_cache_usage_ratio": exposition.mean("token_usage"),
        "speculative_tokens_per_step": exposition.mean("spec_accept_length") or None,  # It is 0 without speculation.
    }
    failures = [count for count in map(exposition.total, _TRANSFER_FAILURES) if count is not None]
    counters = {
        "output_tokens": finished if live is None else live,
        "finished_output_tokens": finished,
        "input_tokens": prompt,
        "cache_lookup_tokens": None if cached is None else prompt,
        "cache_hit_tokens": cached,
        "prefill_tokens": 0.0 if computed is None and live is not None else computed,
        "speculative_steps": exposition.total("realtime_spec_verify_calls"),
        "preemptions": exposition.total("num_retracted_requests"),
        "kv_transfer_failures": sum(failures) if failures else None,
    }
    return Snapshot(
        gauges=drop_none(gauges),
        counters=drop_none(counters),
        requests=drop_none(
            {"ok": exposition.total("num_requests"), "cancelled": exposition.total("num_aborted_requests")}
        ),
        histograms=drop_none({ours: exposition.histogram(*theirs) for ours, theirs in _HISTOGRAMS.items()}),
        engines=_ranks(exposition),
        live=live is not None,
    )


PROFILE = Profile(
    title="SGLang",
    identify=identify,
    detection_order=40,
    batches=True,
    default_api="generate",
    native_apis={
        "generate": NativeApi(
            path=lambda route, server, stream: f"{route.root}/generate",
            body=_generate_body,
            decoder=lambda paths: _GenerateDecoder(),
            streams_by_path=False,
            adapter_fields=_adapter_fields,
        ),
    },
    forces_length=True,
    adjust_body=_ask_for_timings,
    adapter_fields=_adapter_fields,
    tokenize=TokenizeApi(body=lambda text, model: {"model": model, "prompt": text}, tokens_key="tokens"),
    read_timing=read_timing,
    metrics=MetricsMapping(
        prefix="sglang_",
        families=(
            *(name for names in _HISTOGRAMS.values() for name in names),
            *("realtime_tokens", "realtime_spec_verify_calls", "generation_tokens", "prompt_tokens", "cached_tokens"),
            *(*_GAUGES, "num_requests", "num_aborted_requests", "num_retracted_requests", *_TRANSFER_FAILURES),
        ),
        snapshot=snapshot,
        times_requests=True,
    ),
    spans=SPANS,
    metrics_advice="start SGLang with --enable-metrics",
    phases_advice="start SGLang with --enable-metrics, and use --api generate",
)
