"""Any other server: an OpenAI-compatible endpoint, or one that is read with `--api custom`.

A gateway can hide what a server is and still pass on its routes and timings, so these are all tried.
"""

from collector.data.lineup import ServerTiming
from collector.protocols.json_values import dig
from collector.servers.kinds import dynamo, llamacpp, ollama, sglang, tei, tgi, triton, trtllm, vllm
from collector.servers.profile import Extras, Headers, Profile
from collector.servers.server_info import Lookup, ServerInfo, entries_with, listed_models

_OWNERS_THAT_LOAD = ("library", "llama-swap")  # Ollama's own models belong to "library".


def _may_be_unloaded(get: Lookup) -> bool:
    """A server that loads models on demand lists those on its disk too. llama.cpp's router gives each a status."""
    entries = entries_with("id", dig(get("/v1/models"), "data"))
    return any(entry.get("owned_by") in _OWNERS_THAT_LOAD or dig(entry, "status", "value") for entry in entries)


def identify(get: Lookup, model: str | None) -> ServerInfo:
    models = listed_models(get)
    only_model = models[0] if len(models) == 1 and not _may_be_unloaded(get) else None
    return ServerInfo(kind="openai", model=model or only_model, offered_models=models, has_metrics=False)


class _ChatDecoder(trtllm.ChatDecoder, llamacpp.ChatDecoder):
    def end_stream(self) -> None:
        """Some gateways never give a finish reason. The servers that we know always do, unless they failed."""
        if self.saw_done and self.token_times:
            self.ended = True
        super().end_stream()


def read_timing(headers: Headers, extras: Extras) -> ServerTiming | None:
    for kind in (tei, tgi, vllm, llamacpp, sglang, trtllm, dynamo, ollama):
        timing: ServerTiming | None = kind.read_timing(headers, extras)
        if timing:
            return timing
    return None


PROFILE = Profile(
    title="OpenAI-compatible",
    identify=identify,
    detection_order=100,
    native_apis={
        "generate": tgi.PROFILE.native_apis["generate"],
        "infer": triton.PROFILE.native_apis["infer"],
        "embed": tei.EMBED,
        **ollama.APIS,
    },
    chat_decoder=_ChatDecoder,
    read_timing=read_timing,
    metrics_advice="if TGI, TEI, vLLM, SGLang, llama.cpp or Triton is behind it, give --metrics-url",
    phases_advice="if the server reports timings in a header or field, map them with --phase",
)
