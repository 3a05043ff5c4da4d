"""How each API takes what a prompt has beside its text: images, a tool to call, or a schema for the reply."""

from collections.abc import Callable
from typing import Any, NamedTuple

from collector.base.schemas import Schema
from collector.data.prompt import Message, Prompt, Tool
from collector.protocols.bodies import Body

Images = tuple[str, ...]
_SCHEMA_NAME = "reply"


class Forms(NamedTuple):
    """Each field is named after its setting, and gives the fields for a body. None means that the API has no form."""

    images: Callable[[Body, Images], Body] | None = None
    tool: Callable[[Tool], Body] | None = None
    json_schema: Callable[[Schema], Body] | None = None

    def added_to(self, body: Body, prompt: Prompt) -> Body:
        if prompt.images and self.images:
            body = body | self.images(body, prompt.images)
        if prompt.tool and self.tool:
            body = body | self.tool(prompt.tool)
        if prompt.json_schema and self.json_schema:
            body = body | self.json_schema(prompt.json_schema)
        return body


def with_first_user_turn(messages: list[Message], fields: Callable[[Message], Message]) -> list[Message]:
    first = next((message for message in messages if message["role"] == "user"), None)
    return [message | fields(message) if message is first else message for message in messages]


def _with_parts(messages: list[Message], parts: list[Any], text_type: str = "text") -> list[Message]:
    """The images follow the text, so that prompts still share the prefix that they were meant to."""

    def content(message: Message) -> Message:
        own = message["content"]
        return {"content": [*(own if isinstance(own, list) else [{"type": text_type, "text": own}]), *parts]}

    return with_first_user_turn(messages, content)


def _url(image: str) -> str:
    return f"data:image/png;base64,{image}"


def _chat_images(body: Body, images: Images) -> Body:
    parts = [{"type": "image_url", "image_url": {"url": _url(image)}} for image in images]
    return {"messages": _with_parts(body["messages"], parts)}


def _responses_images(body: Body, images: Images) -> Body:
    given = body["input"]
    items = [{"type": "message", "role": "user", "content": given}] if isinstance(given, str) else given
    parts = [{"type": "input_image", "image_url": _url(image), "detail": "auto"} for image in images]
    return {"input": _with_parts(items, parts, "input_text")}


def _messages_images(body: Body, images: Images) -> Body:
    sources = ({"type": "base64", "media_type": "image/png", "data": image} for image in images)
    return {"messages": _with_parts(body["messages"], [{"type": "image", "source": source} for source in sources])}


def _function(tool: Tool, parameters_key: str = "parameters") -> Body:
    return {"name": tool.name, "description": tool.description or tool.name, parameters_key: tool.parameters}


def chat_tools(tool: Tool) -> Body:
    return {"tools": [{"type": "function", "function": _function(tool)}]}


# With one tool, `required` says as much as a choice by name, which some servers pass over.
CHAT = Forms(
    _chat_images,
    lambda tool: chat_tools(tool) | {"tool_choice": "required"},
    lambda schema: {
        "response_format": {"type": "json_schema", "json_schema": {"name": _SCHEMA_NAME, "schema": schema}}
    },
)
FORMS_OF_API = {
    "chat": CHAT,
    "responses": Forms(
        _responses_images,
        lambda tool: {"tools": [{"type": "function", **_function(tool), "strict": False}], "tool_choice": "required"},
        lambda schema: {"text": {"format": {"type": "json_schema", "name": _SCHEMA_NAME, "schema": schema}}},
    ),
    "messages": Forms(
        _messages_images,
        lambda tool: {"tools": [_function(tool, "input_schema")], "tool_choice": {"type": "any"}},
        lambda schema: {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
    ),
}
