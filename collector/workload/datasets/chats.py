"""Rows that hold a conversation, as OpenAI messages or in ShareGPT's form."""

from collections.abc import Iterable, Iterator
from typing import Any

from collector.workload.datasets.prompts import own_length
from collector.workload.datasets.rows import Report, Row, fields_of, listed, plain_name, shown
from collector.workload.messages import Message, message
from collector.workload.scripted import SYSTEM_ROLES, Script, Turn
from collector.workload.spec import WorkloadSpec

CHAT_FIELDS = ("messages", "conversations", "conversation")

_ROLES = {
    **{role: role for role in (*SYSTEM_ROLES, "user", "assistant", "tool", "function")},
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "function_call"), "assistant"),
    "human": "user",
    "observation": "tool",
}
_MESSAGE_EXTRAS = ("name", "tool_calls", "tool_call_id", "function_call", "reasoning_content")


class _UnusableError(Exception):
    """A well-formed row that cannot be sent. The argument completes "dropped 3 with ..."."""


def chat_items(row: Row, field: str | None) -> Any:
    """What the row holds where its list of messages belongs, or None."""
    if isinstance(row.value, list):
        return row.value
    fields = fields_of(row.value)
    return next((fields[name] for name in ([plain_name(field)] if field else CHAT_FIELDS) if name in fields), None)


def _message(row: Row, number: int, item: object) -> Message:
    fields = fields_of(item)
    speaker = fields.get("role", fields.get("from"))
    content = fields.get("content", fields.get("value"))
    extras = {name: fields[name] for name in _MESSAGE_EXTRAS if fields.get(name) is not None}
    if not isinstance(speaker, str) or not (extras or "content" in fields or "value" in fields):
        raise row.error(f"message {number} needs 'role' and 'content', or 'from' and 'value'; it is {shown(item)}")
    if not isinstance(content, str | list | None):
        raise row.error(f"message {number} must hold text or a list of parts, not {shown(content)}")
    if plain_name(speaker) not in _ROLES:
        raise _UnusableError("an unknown role")
    return message(_ROLES[plain_name(speaker)], content if extras else content or "") | extras


def _messages(row: Row, field: str | None) -> list[Message]:
    items = chat_items(row, field)
    if not isinstance(items, list):
        raise row.error(
            f"expected a list of messages in {shown(field or 'messages')}; the row has {listed(fields_of(row.value))}"
        )
    messages = [_message(row, number, item) for number, item in enumerate(items, start=1)]
    system = fields_of(row.value).get("system")
    if system and isinstance(system, str) and not any(item["role"] in SYSTEM_ROLES for item in messages):
        return [message("system", system), *messages]
    return messages


def _user_places(messages: list[Message], turns: int) -> list[int]:
    places = [place for place, item in enumerate(messages) if item["role"] == "user"]
    if len(places) < turns:
        raise _UnusableError(f"fewer than {turns} user turns" if places else "no user turn")
    return places


def _check_content(user: Message) -> None:
    content = user["content"]
    if not (content.strip() if isinstance(content, str) else content):
        raise _UnusableError("an empty user turn")


def _whole_history(messages: list[Message], output_tokens: int | None) -> Script:
    """One request with everything but the recorded final answer."""
    _check_content(messages[_user_places(messages, 1)[-1]])
    while messages[-1]["role"] == "assistant":
        messages.pop()
    return Script([Turn(messages, output_tokens)])


def _user_turns(messages: list[Message], count: int, output_tokens: int | None, references: bool) -> Script:
    """The first user turns, each with the system messages that came before it."""
    turns = []
    start = 0
    for place in _user_places(messages, count)[:count]:
        user = messages[place]
        _check_content(user)
        system = [item for item in messages[start:place] if item["role"] in SYSTEM_ROLES]
        bare = not system and isinstance(user["content"], str)
        replies = [item["content"] for item in messages[place + 1 : place + 2] if item["role"] == "assistant"]
        reference = replies[0] if references and replies and isinstance(replies[0], str) else None
        turns.append(Turn(user["content"] if bare else [*system, user], output_tokens, reference))
        start = place
    return Script(turns)


def chat_scripts(rows: Iterable[Row], spec: WorkloadSpec, report: Report, *, sharegpt: bool) -> Iterator[Script]:
    for row in rows:
        output_tokens = own_length(row, fields_of(row.value))
        try:
            messages = _messages(row, spec.dataset_field)
            if spec.system_prompt and any(item["role"] in SYSTEM_ROLES for item in messages):
                report.note("--system-prompt replaces the rows' own system messages")
            if sharegpt or spec.turns > 1:
                yield _user_turns(messages, spec.turns, output_tokens, references=sharegpt)
            else:
                yield _whole_history(messages, output_tokens)
        except _UnusableError as reason:
            report.drop(row, str(reason))
