"""Chat messages in OpenAI's form."""

from typing import Any

Message = dict[str, Any]


def message(role: str, content: object) -> Message:
    return {"role": role, "content": content}


def opening(system_prompt: str | None) -> list[Message]:
    """What comes before the first user message."""
    return [message("system", system_prompt)] if system_prompt else []
