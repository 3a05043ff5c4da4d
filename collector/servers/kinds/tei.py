"""Hugging Face Text Embeddings Inference, which embeds or reranks. Its phases are means over a request's inputs."""

from collector.base.mappings import drop_none
from collector.data.lineup import ServerTiming
from collector.data.snapshot import Snapshot
from collector.protocols.encoders import QUERY, EmbeddingsDecoder, RerankDecoder
from collector.protocols.exposition import Exposition
from collector.protocols.json_values import dig, to_seconds
from collector.servers.metrics_mapping import MetricsMapping
from collector.servers.profile import Extras, Headers, NativeApi, Profile, TokenizeApi
from collector.servers.server_info import Lookup, ServerInfo, label_text

_HISTOGRAMS = {
    "validation": "request_tokenization_duration",
    "queue": "request_queue_duration",
    "inference": "request_inference_duration",
    "request_duration": "request_duration",
}


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    info = get("/info")
    if not (isinstance(dig(info, "model_id"), str) and isinstance(dig(info, "model_type"), dict)):
        return None
    is_sparse = dig(info, "model_type", "embedding", "pooling") == "splade"
    return ServerInfo(
        kind="tei",
        model=model or label_text(info.get("served_model_name")) or info["model_id"],
        version=label_text(info.get("version")),
        task="embeddings" if "embedding" in info["model_type"] else "rerank",
        unsupported="a classifier" if "classifier" in info["model_type"] else "a SPLADE model" if is_sparse else None,
    )


def read_timing(headers: Headers, extras: Extras) -> ServerTiming | None:
    if "x-tokenization-time" not in headers:
        return None
    total, validation, queue, inference = (
        to_seconds(headers.get(f"x-{name}-time"), 0.001) for name in ("total", "tokenization", "queue", "inference")
    )
    return ServerTiming(source="headers", total=total, validation=validation, queue=queue, inference=inference)


def snapshot(exposition: Exposition, model: str | None) -> Snapshot:
    """The queue is one of inputs. TEI counts failures by input and successes by request, so only those are read."""
    return Snapshot(
        gauges=drop_none({"requests_waiting": exposition.total("queue_size")}),
        counters=drop_none({"input_tokens": exposition.total("request_input_length_sum")}),
        requests=drop_none({"ok": exposition.total("request_success")}),
        histograms=drop_none({ours: exposition.histogram(theirs) for ours, theirs in _HISTOGRAMS.items()}),
    )


EMBED = NativeApi(
    path=lambda route, server, stream: f"{route.root}/embed",
    body=lambda params, server: {"inputs": params.inputs},
    decoder=lambda paths: EmbeddingsDecoder(),
    modes=("plain",),
)
_RERANK = NativeApi(
    path=lambda route, server, stream: f"{route.root}/rerank",
    body=lambda params, server: {"query": QUERY, "texts": params.inputs},
    decoder=lambda paths: RerankDecoder(),
    modes=("plain",),
)

PROFILE = Profile(
    title="TEI",
    identify=identify,
    detection_order=5,  # TGI would take its /info for its own.
    batches=True,
    guessed_from_endpoints=("embed",),
    default_api="embeddings",
    native_apis={"embed": EMBED, "rerank": _RERANK},
    has_chat=False,
    tokenize=TokenizeApi(body=lambda text, model: {"inputs": text, "add_special_tokens": False}, tokens_key=None),
    input_tokens_header="x-compute-tokens",
    read_timing=read_timing,
    metrics=MetricsMapping(
        prefix="te_",
        families=(
            *_HISTOGRAMS.values(),
            "request_success",
            "queue_size",
            "request_input_length_sum",
        ),
        snapshot=snapshot,
        times_requests=True,
        prompts_counted_on_arrival=True,
        main_figures=(),
    ),
    phases_advice="TEI sends timing headers with each reply, and a gateway may strip them",
)
