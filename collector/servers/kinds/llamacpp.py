"""llama.cpp's llama-server. It reports prefill and decode, but no queue time and no total."""

from typing import Any

from collector.base.mappings import drop_none
from collector.data.lineup import ServerTiming
from collector.data.snapshot import Snapshot
from collector.data.task import Task
from collector.protocols.chat_completions import ChatCompletionsDecoder
from collector.protocols.exposition import Exposition
from collector.protocols.json_values import dig, to_seconds, token_count
from collector.servers.metrics_mapping import MetricsMapping
from collector.servers.profile import Extras, Headers, Profile, TokenizeApi
from collector.servers.server_info import (
    Lookup,
    ServerInfo,
    SleepState,
    StatusOf,
    entries_with,
    label_text,
    listed_models,
    positive_count,
    status_code,
)

_COUNTERS = {
    "output_tokens": "tokens_predicted",
    "steps": "n_decode",
    "prefill_tokens": "prompt_tokens",
    "prefill_seconds": "prompt_seconds",
    "finished_decode_seconds": "tokens_predicted_seconds",
    "speculative_steps": "spec_decode_num_drafts",
    "speculative_accepted_tokens": "spec_decode_num_accepted_tokens",
}


def _entries(get: Lookup) -> list[dict[str, Any]]:
    return entries_with("id", dig(get("/v1/models"), "data"))


def _status(entry: dict[str, Any]) -> Any:
    return dig(entry, "status", "value")


def _names(entry: dict[str, Any]) -> list[str]:
    aliases = entry.get("aliases")
    return [name for name in (entry["id"], *(aliases if isinstance(aliases, list) else ())) if isinstance(name, str)]


def _names_with_status(get: Lookup, status: str) -> tuple[str, ...]:
    return tuple(name for entry in _entries(get) if _status(entry) == status for name in _names(entry))


def _router(get: Lookup, model: str | None, version: str | None) -> ServerInfo:
    """A router loads whichever model a request names, so we never choose one that is not loaded."""
    loaded = [entry["id"] for entry in _entries(get) if _status(entry) == "loaded"]
    if model is None and len(loaded) == 1:
        model = loaded[0]
    return ServerInfo(
        kind="llamacpp",
        model=model,
        version=version,
        offered_models=() if model else listed_models(get),
        # A scrape would wake a sleeping model, even with autoload=false.
        has_metrics=model is not None and model not in _names_with_status(get, "sleeping"),
        loads_on_demand=True,
        routes_by_query=True,
    )


def _task(get: Lookup) -> Task:
    """No route says what the model is for. An empty body gets 400 where a task is served, and 501 where it is not."""
    code, text = get("/v1/embeddings", StatusOf({})) or (None, "")
    if code != 400 or "Pooling type 'none'" in text:  # A chat model says the second if it was given --embeddings.
        return "generation"
    return "rerank" if status_code(get, "/v1/rerank", {}) == 400 else "embeddings"


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    models = listed_models(get, "llamacpp")
    if not models:
        return None
    properties = get("/props")
    version = label_text(dig(properties, "build_info"))
    # A proxy may hide /props, but only a router gives each model's status.
    if dig(properties, "role") == "router" or any(_status(entry) for entry in _entries(get)):
        return _router(get, model, version)
    return ServerInfo(
        kind="llamacpp",
        model=model or models[0],
        version=version,
        has_metrics=dig(properties, "endpoint_metrics") is not False and not dig(properties, "is_sleeping"),
        batch_limit=positive_count(dig(properties, "total_slots")),
        task="generation" if dig(properties, "is_sleeping") else _task(get),
    )


def sleep_state(get: Lookup, server: ServerInfo) -> SleepState | None:
    """A router's model that has failed, or that it does not know, is probed, because that shows the fault."""
    if not server.routes_by_query:
        return SleepState(asleep=dig(get("/props"), "is_sleeping") is True)
    entry = next((entry for entry in _entries(get) if server.model in _names(entry)), {})
    is_away = _status(entry) in ("unloaded", "loading", "sleeping")
    return SleepState(asleep=is_away and not dig(entry, "status", "failed"))


class ChatDecoder(ChatCompletionsDecoder):
    def settle_tokens(self) -> None:
        """A stream without usage still has its counts in `timings`."""
        timings = self.extras.get("timings")
        if self.output_tokens is None and timings:
            computed = token_count(timings.get("prompt_n"))
            cached = token_count(timings.get("cache_n"))
            input_tokens = None if computed is None or cached is None else computed + cached
            self.set_counts("timings", timings.get("predicted_n"), input_tokens)
            self.cached_tokens = cached
        super().settle_tokens()


def read_timing(headers: Headers, extras: Extras) -> ServerTiming | None:
    prefill = to_seconds(dig(extras, "timings", "prompt_ms"), 0.001)
    decode = to_seconds(dig(extras, "timings", "predicted_ms"), 0.001)
    if prefill is None or decode is None:
        return None
    return ServerTiming(source="body", inference=prefill + decode, prefill=prefill, decode=decode)


def snapshot(exposition: Exposition, model: str | None) -> Snapshot:
    """`prompt_tokens_total` leaves out cached tokens, so `input_tokens` is known only where those are counted too."""
    gauges = {
        "requests_waiting": exposition.total("requests_deferred"),
        "requests_running": exposition.total("requests_processing"),
    }
    counters = {ours: exposition.total(theirs) for ours, theirs in _COUNTERS.items()}
    computed, cached = counters["prefill_tokens"], exposition.total("prompt_tokens_cached")
    if computed is not None and cached is not None:
        prompt = computed + cached
        counters |= {"input_tokens": prompt, "cache_lookup_tokens": prompt, "cache_hit_tokens": cached}
    return Snapshot(gauges=drop_none(gauges), counters=drop_none(counters))


PROFILE = Profile(
    title="llama.cpp",
    identify=identify,
    detection_order=30,
    sleep_state=sleep_state,
    batches=True,
    forces_length=True,
    forces_length_of_responses=True,
    tokenize=TokenizeApi(body=lambda text, model: {"model": model, "content": text}, tokens_key="tokens"),
    chat_decoder=ChatDecoder,
    read_timing=read_timing,
    metrics=MetricsMapping(
        prefix="llamacpp_",
        families=("requests_deferred", "requests_processing", "prompt_tokens_cached", *_COUNTERS.values()),
        snapshot=snapshot,
        complete_from_start=True,
    ),
    metrics_advice=(
        "start llama-server with --metrics (a router has them at /metrics?model=NAME); "
        "a model that sleeps or is not loaded is not scraped"
    ),
    phases_advice="the reply had no 'timings' object; use --api chat, and check that no gateway strips it",
)
