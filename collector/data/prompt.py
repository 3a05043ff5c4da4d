"""The content of one request."""

from typing import Any

from msgspec import Struct

Message = dict[str, Any]


class Tool(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]  # This is a JSON schema.


class Prompt(Struct, frozen=True):
    """A prompt is bare `text`, chat `messages`, or a whole `body` that is sent as it is."""

    text: str = ""
    messages: list[Message] | None = None
    body: dict[str, Any] | None = None
    api: str | None = None  # A dataset may say which API a whole body is for.
    input_tokens: int | None = None  # This is the length that was aimed for.
    output_tokens: int | None = None  # This is the length to ask for. None leaves it to the body.
    mode: str | None = None  # A trace may say whether the request was streamed.
    others: tuple[str, ...] = ()  # An encoder gets these further inputs after `text`.
    images: tuple[str, ...] = ()  # These PNG files, in base64, go with the first user message.
    tool: Tool | None = None  # The model is to call this.
    json_schema: dict[str, Any] | None = None  # The reply is to fit this.

    def as_messages(self) -> list[Message]:
        return self.messages or [{"role": "user", "content": self.text}]


def _is_text(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def has_media(message: Message) -> bool:
    content = message.get("content")
    return isinstance(content, list) and not all(map(_is_text, content))


def _text_of(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] if _is_text(part) else str(part) for part in content)
    return str(content or "")


def transcript(messages: list[Message]) -> str:
    """Join messages into one text, for an API that has no roles."""
    return "\n\n".join(_text_of(message.get("content")) for message in messages)
