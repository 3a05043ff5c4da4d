"""What a request's body asks for, in any of the APIs. Its prompt is skipped unread."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from collector.base import limits
from collector.base.keylike import looks_like_key

_MODEL_NAME = re.compile(r"[\w./:@+-]{1,100}", re.ASCII)  # Anything else may be a user's text, and is not passed on.
_JSON_TYPES = ("json", "json_object", "json_schema")
_SMALL_LIST = 64  # A list of tools that is longer than this many bytes is not empty.


class Asks(Struct, frozen=True, array_like=True, gc=False):
    model: str | None = None
    tools: bool = False
    schema: bool = False  # A schema, a grammar or a pattern constrains the reply.
    json: bool = False  # The reply's text must be one JSON value.
    output_limit: int | None = None
    stops: bool = False  # A stop sequence or a suffix may rightly end the reply before its first word.


class _Body(Struct, gc=False):
    """Some APIs keep their settings in an object of their own, which has the same shape."""

    model: Any = None
    adapter_id: Any = None
    lora_path: Any = None
    tools: Raw = Raw()
    functions: Raw = Raw()
    response_format: Any = None
    output_format: Any = None
    format: Any = None
    grammar: Any = None
    json_schema: Any = None
    guided_json: Any = None
    json: Any = None
    json_object: Any = None
    regex: Any = None
    choice: Any = None
    ebnf: Any = None
    guided_regex: Any = None
    guided_choice: Any = None
    guided_grammar: Any = None
    stop: Any = None
    stop_sequences: Any = None
    suffix: Any = None
    echo: Any = None
    return_full_text: Any = None
    continue_final_message: Any = None
    max_completion_tokens: Any = None
    max_tokens: Any = None
    max_output_tokens: Any = None
    max_new_tokens: Any = None
    num_predict: Any = None
    parameters: Raw = Raw()
    sampling_params: Raw = Raw()
    options: Raw = Raw()
    structured_outputs: Raw = Raw()
    output_config: Raw = Raw()
    text: Raw = Raw()


_decode = msgspec.json.Decoder(_Body).decode


def _type_of(form: Any) -> Any:
    return form.get("type") if isinstance(form, dict) else None


def _wants_json(part: _Body) -> bool:
    """One API's `format` is the word or a bare schema. The Responses and Messages APIs give theirs a type."""
    if part.format == "json" or (part.format and isinstance(part.format, dict) and _type_of(part.format) != "text"):
        return True
    is_typed = any(_type_of(each) in _JSON_TYPES for each in (part.response_format, part.output_format, part.grammar))
    return is_typed or bool(part.json_schema or part.guided_json or part.json or part.json_object)


def _has_grammar(part: _Body) -> bool:
    guides = (part.grammar, part.regex, part.choice, part.ebnf, part.guided_regex, part.guided_choice)
    return any(guides) or bool(part.guided_grammar) or _type_of(part.response_format) not in (None, "text")


def _has_items(listing: Raw) -> bool:
    return len(listing) > _SMALL_LIST or b"{" in bytes(listing)


def asks_of(body: bytes | bytearray) -> Asks | None:
    """Return None if the body is too large, or is not a JSON object."""
    if len(body) > limits.ASKS_BODY_BYTES:
        return None
    try:
        top = _decode(body)
        inner = (top.parameters, top.sampling_params, top.options, top.structured_outputs, top.output_config, top.text)
        parts = [*(_decode(each) for each in inner if bytes(memoryview(each)[:1]) == b"{"), top]
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    model = next((name for part in parts for name in (part.adapter_id, part.lora_path, part.model) if name), None)
    is_name = isinstance(model, str) and _MODEL_NAME.fullmatch(model) and not looks_like_key(model)
    lengths = [
        length
        for p in parts
        for length in (p.max_completion_tokens, p.max_tokens, p.max_output_tokens, p.max_new_tokens, p.num_predict)
        if type(length) is int and 0 <= length < 10**9
    ]
    wants_json = any(map(_wants_json, parts))
    joins_prompt = any(part.echo or part.return_full_text or part.continue_final_message for part in parts)
    return Asks(
        model=model if is_name else None,
        tools=_has_items(top.tools) or _has_items(top.functions),
        schema=wants_json or any(map(_has_grammar, parts)),
        json=wants_json and not joins_prompt,
        output_limit=lengths[0] if lengths else None,
        stops=any(part.stop or part.stop_sequences or part.suffix for part in parts),
    )
