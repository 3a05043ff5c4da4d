"""Any other server: an OpenAI-compatible endpoint, or one read with `--api custom`."""

from collections.abc import Mapping
from typing import Any

from collector.data.lineup import Timing
from collector.data.snapshot import Snapshot
from collector.servers import llamacpp, sglang, tgi, vllm
from collector.servers.profile import Lookup, Profile, Server, listed_models


def identify(get: Lookup, model: str | None) -> Server:
    models = listed_models(get)
    only = models[0] if len(models) == 1 else None
    return Server(kind="openai", model=model or only, models=models, has_metrics=False)


def timing(headers: Mapping[str, str], report: Mapping[str, Any]) -> Timing | None:
    """A gateway can hide what the server is and still pass its timings on."""
    kinds = (tgi, vllm, llamacpp, sglang) if report else (tgi,)
    return next(filter(None, (kind.timing(headers, report) for kind in kinds)), None)


PROFILE = Profile(
    title="OpenAI-compatible",
    identify=identify,
    timing=timing,
    snapshot=lambda page, model: Snapshot(),
    prefix="",
    series=(),
    metrics_advice="if TGI, vLLM, SGLang, llama.cpp or Triton is behind it, give --metrics-url",
    phases_advice="if the server reports timings in a header or field, map them with --phase",
)
