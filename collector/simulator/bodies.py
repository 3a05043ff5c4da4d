"""The request bodies, and how the OpenAI ones become native parameters. Like TGI, they ignore unknown fields."""

from typing import Annotated

import msgspec
from msgspec import UNSET, UnsetType

from collector.simulator.dialect import Dialect

Unsigned = Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)]
Seed = Annotated[int, msgspec.Meta(ge=0)]


class Parameters(msgspec.Struct, frozen=True):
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
        knobs = (self.temperature, self.top_k, self.top_p, self.typical_p)
        return self.do_sample or any(knob is not None for knob in knobs)


class Generate(msgspec.Struct):
    inputs: str
    parameters: Parameters = Parameters(do_sample=True)
    stream: bool = False


class Part(msgspec.Struct):
    type: str
    text: str = ""


class Message(msgspec.Struct):
    role: str
    content: str | list[Part] | None = None


class StreamOptions(msgspec.Struct):
    include_usage: bool = False


class _OpenAI(msgspec.Struct, kw_only=True):
    model: str | None = None
    max_tokens: Unsigned | UnsetType | None = UNSET
    temperature: float | None = None
    top_p: float | None = None
    frequency_penalty: float | None = None
    seed: Seed | None = None
    stop: tuple[str, ...] | None = None
    stream: bool = False


class Chat(_OpenAI):
    messages: list[Message]
    max_completion_tokens: Unsigned | UnsetType | None = UNSET
    presence_penalty: float | None = None
    stream_options: StreamOptions | UnsetType | None = UNSET


class Completions(_OpenAI):
    prompt: str | Annotated[list[str], msgspec.Meta(min_length=1)]
    repetition_penalty: float | None = None


def shape_error(body: object, dialect: Dialect) -> str | None:
    """What this version's parser refuses beyond the types above."""
    if isinstance(body, Chat):
        if dialect.usage_chunk and body.stream_options is None:
            return "stream_options: invalid type: null, expected struct StreamOptions"
        if dialect.completion_tokens_alias and UNSET not in (body.max_tokens, body.max_completion_tokens):
            return "duplicate field `max_tokens`"
    if isinstance(body, Completions) and isinstance(body.prompt, list) and not dialect.prompt_lists:
        return "prompt: invalid type: sequence, expected a string"
    return None


def chat_prompt(chat: Chat) -> str:
    """The chat template. It adds two tokens for each message and two more at the end."""
    lines = []
    for message in chat.messages:
        content = message.content or ""
        text = content if isinstance(content, str) else " ".join(part.text for part in content)
        lines.append(f"{message.role}: {text}\n")
    return "".join(lines) + "assistant:"


def native_parameters(body: Chat | Completions, dialect: Dialect) -> Parameters:
    limit = body.max_tokens
    if isinstance(body, Chat):
        greedy = body.temperature == 0 and dialect.greedy_chat
        penalty = None if body.presence_penalty is None else body.presence_penalty + 2
        if limit is UNSET and dialect.completion_tokens_alias:
            limit = body.max_completion_tokens
    else:
        greedy = body.temperature == 0 and dialect.greedy_completions
        penalty = body.repetition_penalty
    return Parameters(
        max_new_tokens=None if limit is UNSET else limit,
        temperature=None if greedy else body.temperature,
        repetition_penalty=penalty,
        frequency_penalty=body.frequency_penalty,
        top_p=body.top_p,
        seed=body.seed,
        stop=body.stop or (),
        do_sample=not greedy,
        decoder_input_details=isinstance(body, Completions) and not body.stream,
    )
