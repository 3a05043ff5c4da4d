"""Build chat messages in OpenAI's form."""

from collector.data.prompt import Message


def message(role: str, content: object) -> Message:
    return {"role": role, "content": content}


def system_messages(system_prompt: str | None) -> list[Message]:
    """Return what comes before the first user message, which is nothing if there is no system prompt."""
    return [message("system", system_prompt)] if system_prompt else []


def single_turn_chat(system_prompt: str | None, user_text: str) -> list[Message]:
    return [*system_messages(system_prompt), message("user", user_text)]
