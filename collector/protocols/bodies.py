"""Request bodies for each API."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from collector.data.snapshot import known

Body = dict[str, Any]


class GenerationParams(Struct):
    """One request, in no API's terms."""

    text: str
    messages: list[dict[str, Any]]
    model: str | None
    max_tokens: int
    stream: bool
    force_length: bool
    temperature: float | None
    top_p: float | None


def _sampling(wish: GenerationParams, kind: str) -> Body:
    top_p = None if kind == "tgi" and wish.top_p == 1 else wish.top_p  # TGI refuses 1.0, which means no limit anyway
    return known({"temperature": wish.temperature, "top_p": top_p, "ignore_eos": wish.force_length or None})


def streaming(stream: bool) -> Body:
    return {"stream": True, "stream_options": {"include_usage": True}} if stream else {"stream": False}


def chat(wish: GenerationParams, kind: str, limit_field: str) -> Body:
    body = known({"model": wish.model, "messages": wish.messages, limit_field: wish.max_tokens})
    timings = {"return_meta_info": True} if kind == "sglang" and not wish.stream else {}
    return {**body, **_sampling(wish, kind), **streaming(wish.stream), **timings}


def completions(wish: GenerationParams, kind: str) -> Body:
    body = known({"model": wish.model, "prompt": wish.text, "max_tokens": wish.max_tokens})
    return {**body, **_sampling(wish, kind), **streaming(wish.stream)}


def tgi(wish: GenerationParams) -> Body:
    """TGI refuses a temperature of 0 here; greedy decoding is asked for by sending no sampling field."""
    sampling = {} if wish.temperature == 0 else _sampling(wish, "tgi")
    parameters = {"max_new_tokens": wish.max_tokens, "details": True, "do_sample": bool(sampling), **sampling}
    return {"inputs": wish.text, "parameters": {**parameters, "return_full_text": False}}


def sglang(wish: GenerationParams) -> Body:
    parameters = {"max_new_tokens": wish.max_tokens, **_sampling(wish, "sglang")}
    return {"text": wish.text, "sampling_params": parameters, "stream": wish.stream}


def _triton_inputs(wish: GenerationParams, inputs: Mapping[str, tuple[str, int]]) -> Body:
    """The prompt, and those of our other figures that the model declares as inputs."""
    strings = [name for name, (datatype, _) in inputs.items() if datatype == "BYTES"]
    prompt = "text_input" if "text_input" in strings or not strings else strings[0]
    offered = {"max_tokens": wish.max_tokens, "stream": wish.stream, "exclude_input_in_output": True}
    offered |= _sampling(wish, "triton")
    return {prompt: wish.text, **{name: value for name, value in offered.items() if name in inputs}}


def triton_generate(wish: GenerationParams, inputs: Mapping[str, tuple[str, int]]) -> Body:
    declared = _triton_inputs(wish, inputs)
    rest = {"max_tokens": wish.max_tokens, **_sampling(wish, "triton")}
    return {**declared, "parameters": {name: value for name, value in rest.items() if name not in declared}}


def triton_infer(wish: GenerationParams, inputs: Mapping[str, tuple[str, int]]) -> Body:
    tensors = []
    for name, value in _triton_inputs(wish, inputs).items():
        datatype, rank = inputs.get(name, ("BYTES", 1))
        tensors.append({"name": name, "shape": [1] * rank, "datatype": datatype, "data": [value]})
    return {"inputs": tensors}


def merge(body: Any, extra: Mapping[str, Any]) -> Body:
    """JSON merge patch (RFC 7396): objects merge, null removes, anything else replaces."""
    merged = dict(body) if isinstance(body, dict) else {}
    for key, value in extra.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value) if isinstance(value, dict) else value
    return merged
