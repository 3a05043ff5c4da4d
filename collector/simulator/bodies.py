"""These are the request bodies, and their conversion to native parameters. Like TGI, they ignore unknown fields."""

from typing import Annotated

import msgspec
from msgspec import UNSET, UnsetType

from collector.simulator.dialect import TgiDialect

Unsigned = Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)]
Seed = Annotated[int, msgspec.Meta(ge=0)]


class NativeParameters(msgspec.Struct, frozen=True):
    """These are the `parameters` of TGI's own API. The engine knows no others."""

    max_new_tokens: Unsigned | None = None
    best_of: Unsigned | None = None
    truncate: Unsigned | None = None
    temperature: float | None = None
    repetition_penalty: float | None = None
    frequency_penalty: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    typical_p: float | None = None
    seed: Seed | None = None
    stop: tuple[str, ...] = ()
    do_sample: bool = False
    details: bool = False
    decoder_input_details: bool = False
    return_full_text: bool | None = None

    @property
    def sampling(self) -> bool:
        """TGI samples if it is asked to, or if any sampling parameter is given."""
        sampling_parameters = (self.temperature, self.top_k, self.top_p, self.typical_p)
        return self.do_sample or any(value is not None for value in sampling_parameters)


class GenerateBody(msgspec.Struct):
    """This is the body of `/`, `/generate`, `/generate_stream` and `/tokenize`."""

    inputs: str
    parameters: NativeParameters = NativeParameters(do_sample=True)
    stream: bool = False


class ContentPart(msgspec.Struct):
    type: str
    text: str = ""


class ChatMessage(msgspec.Struct):
    role: str
    content: str | list[ContentPart] | None = None


class StreamOptions(msgspec.Struct):
    include_usage: bool = False


class _OpenAIBody(msgspec.Struct, kw_only=True):
    model: str | None = None
    max_tokens: Unsigned | UnsetType | None = UNSET
    temperature: float | None = None
    top_p: float | None = None
    frequency_penalty: float | None = None
    seed: Seed | None = None
    stop: tuple[str, ...] | None = None
    stream: bool = False


class ChatBody(_OpenAIBody):
    messages: list[ChatMessage]
    max_completion_tokens: Unsigned | UnsetType | None = UNSET
    presence_penalty: float | None = None
    stream_options: StreamOptions | UnsetType | None = UNSET


class CompletionsBody(_OpenAIBody):
    prompt: str | Annotated[list[str], msgspec.Meta(min_length=1)]
    repetition_penalty: float | None = None


def parser_error(body: object, dialect: TgiDialect) -> str | None:
    """Return why this version's parser refuses a body that fits the types above, or None if it accepts it."""
    if isinstance(body, ChatBody):
        if dialect.usage_chunk and body.stream_options is None:
            return "stream_options: invalid type: null, expected struct StreamOptions"
        has_both_limits = body.max_tokens is not UNSET and body.max_completion_tokens is not UNSET
        if dialect.completion_tokens_alias and has_both_limits:
            return "duplicate field `max_tokens`"
    if isinstance(body, CompletionsBody) and isinstance(body.prompt, list) and not dialect.prompt_lists:
        return "prompt: invalid type: sequence, expected a string"
    return None


def chat_prompt(chat: ChatBody) -> str:
    """Apply the chat template, which adds two tokens for each message and two more at the end."""
    lines = []
    for message in chat.messages:
        content = message.content or ""
        text = content if isinstance(content, str) else " ".join(part.text for part in content)
        lines.append(f"{message.role}: {text}\n")
    return "".join(lines) + "assistant:"


def native_parameters(body: ChatBody | CompletionsBody, dialect: TgiDialect) -> NativeParameters:
    """Convert an OpenAI-style body to native parameters, as this version of TGI does."""
    limit = body.max_tokens
    if isinstance(body, ChatBody):
        greedy = body.temperature == 0 and dialect.greedy_chat
        penalty = None if body.presence_penalty is None else body.presence_penalty + 2
        if limit is UNSET and dialect.completion_tokens_alias:
            limit = body.max_completion_tokens
    else:
        greedy = body.temperature == 0 and dialect.greedy_completions
        penalty = body.repetition_penalty
    return NativeParameters(
        max_new_tokens=None if limit is UNSET else limit,
        temperature=None if greedy else body.temperature,
        repetition_penalty=penalty,
        frequency_penalty=body.frequency_penalty,
        top_p=body.top_p,
        seed=body.seed,
        stop=body.stop or (),
        do_sample=not greedy,
        decoder_input_details=isinstance(body, CompletionsBody) and not body.stream,
    )
