"""Request bodies for the OpenAI-style APIs and for a user's template."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from collector.base.mappings import drop_none
from collector.config.template import BodyTemplate
from collector.data.prompt import Message, transcript

Body = dict[str, Any]


class GenerationParams(Struct):
    """What one request asks for, in terms that belong to no API."""

    text: str
    messages: list[Message]
    model: str | None
    max_tokens: int
    stream: bool
    force_length: bool
    temperature: float | None
    top_p: float | None
    inputs: list[str] = []  # An encoder is sent these texts.


def sampling_fields(params: GenerationParams) -> Body:
    ignore_eos = True if params.force_length else None
    return drop_none({"temperature": params.temperature, "top_p": params.top_p, "ignore_eos": ignore_eos})


def streaming_fields(stream: bool) -> Body:
    if stream:
        return {"stream": True, "stream_options": {"include_usage": True}}
    return {"stream": False}


def chat(params: GenerationParams, max_tokens_field: str) -> Body:
    body = drop_none({"model": params.model, "messages": params.messages, max_tokens_field: params.max_tokens})
    return body | sampling_fields(params) | streaming_fields(params.stream)


def completions(params: GenerationParams) -> Body:
    body = drop_none({"model": params.model, "prompt": params.text, "max_tokens": params.max_tokens})
    return body | sampling_fields(params) | streaming_fields(params.stream)


def from_template(params: GenerationParams, template: BodyTemplate) -> Any:
    """The system messages are part of `{{prompt}}`, unless the template has a place of their own for them."""
    system = [message for message in params.messages if message["role"] == "system"]
    others = [message for message in params.messages if message["role"] != "system"]
    values = {
        "prompt": transcript(others) if "system_prompt" in template.placeholders else params.text,
        "system_prompt": transcript(system),
        "messages": params.messages,
        "max_tokens": params.max_tokens,
        "model": params.model or "",
        "stream": params.stream,
    }
    return template.fill(values)


def merge(body: Any, extra: Mapping[str, Any]) -> Body:
    """Apply a JSON merge patch (RFC 7396): objects merge, null removes, and anything else replaces."""
    merged = dict(body) if isinstance(body, dict) else {}
    for key, value in extra.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = merge(merged.get(key), value)
        else:
            merged[key] = value
    return merged
