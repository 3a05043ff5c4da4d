"""NVIDIA NIM. Its metrics have vLLM's names, without a prefix, at /v1/metrics."""

from dataclasses import replace

from collector.data.snapshot import Booking
from collector.protocols.json_values import dig
from collector.servers import vllm_metrics
from collector.servers.kinds import vllm
from collector.servers.profile import Profile
from collector.servers.server_info import Lookup, ServerInfo, label_text, listed_models


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    """The base model is listed before its adapters. A release without /v1/version is found by its metrics endpoint."""
    models = listed_models(get)
    about = get("/v1/version") if models else None
    release = label_text(dig(about, "release"))
    if release is None or dig(about, "api") is None:
        return None
    return ServerInfo(kind="nim", model=model or models[0], version=release)


PROFILE = Profile(
    title="NIM",
    identify=identify,
    detection_order=60,
    batches=True,
    needs_model=True,
    read_timing=vllm.read_timing,
    booking=lambda server: Booking(total_omits_tokenizing=True),
    metrics=replace(vllm_metrics.METRICS, prefix="", other_prefixes=("vllm_",), path=vllm_metrics.NIM_PATH),
    metrics_advice="NIM serves them at /v1/metrics; give --metrics-url if the endpoint is somewhere else",
    phases_advice="NIM's replies hold no timings",
)
