"""Read rows that hold a conversation, as OpenAI messages or in ShareGPT's form."""

from collections.abc import Iterable, Iterator
from typing import Any

from collector.config.workload import WorkloadSpec
from collector.data.prompt import Message
from collector.workload.datasets.prompts import own_length
from collector.workload.datasets.rows import PROMPT_FIELDS, Report, Row, fields_of, listed, plain_name, shown
from collector.workload.messages import message
from collector.workload.scripted import SYSTEM_ROLES, Script, Turn

CHAT_FIELDS = ("messages", "conversations", "conversation")
# Other datasets use these names for other things, so they count only where they hold turns and there is no prompt.
_OTHER_CHAT_FIELDS = ("turns", "prompt", "data", "dialog", "dialogue")
# Turns with no speaker are all the user's under these names, as in MT-Bench. Elsewhere they alternate, as in UltraChat.
_USER_TURN_FIELDS = ("turns", "prompt", "prompts", "questions")

# Each speaker's name in a dataset maps to its role in the OpenAI API.
_ROLES = {
    **{role: role for role in (*SYSTEM_ROLES, "function")},
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "observation"), "tool"),
}
_MESSAGE_EXTRAS = ("name", "tool_calls", "tool_call_id", "function_call", "reasoning_content")


class _UnusableError(Exception):
    """The row is well formed but cannot be sent. The argument completes "dropped 3 with ..."."""


def _is_bare_turn(item: object) -> bool:
    return isinstance(item, str) or fields_of(item).keys() == {"content"}


def _holds_turns(value: object) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return _is_bare_turn(value[0]) or not fields_of(value[0]).keys().isdisjoint(("role", "from"))


def _chat_field(fields: dict[str, Any], field: str | None) -> str | None:
    if field:
        return plain_name(field)
    names = [name for name in CHAT_FIELDS if name in fields]
    if not any(isinstance(fields.get(name), str) for name in PROMPT_FIELDS):
        names += [name for name in _OTHER_CHAT_FIELDS if _holds_turns(fields.get(name))]
    return names[0] if names else None


def chat_items(row: Row, field: str | None) -> Any:
    """Return what the row holds where its list of messages belongs, or None."""
    if isinstance(row.value, list):
        return row.value
    fields = fields_of(row.value)
    return fields.get(_chat_field(fields, field) or "")


def _with_speakers(items: list[Any], name: str | None, report: Report) -> list[Message]:
    """Make messages of turns that do not say who speaks."""
    roles = ("user",) if name in _USER_TURN_FIELDS else ("user", "assistant")
    reading = "the user's turns" if len(roles) == 1 else "the user's and the assistant's turns in alternation"
    report.note(
        f"the texts in {shown(name) if name else 'a row'} are read as {reading}; --turns says how many are sent"
    )
    texts = [item if isinstance(item, str) else fields_of(item)["content"] for item in items]
    return [message(roles[place % len(roles)], text) for place, text in enumerate(texts)]


def _message(row: Row, number: int, item: object) -> Message:
    fields = fields_of(item)
    speaker = fields.get("role", fields.get("from"))
    content = fields.get("content", fields.get("value"))
    extras = {name: fields[name] for name in _MESSAGE_EXTRAS if fields.get(name) is not None}
    has_content = "content" in fields or "value" in fields
    if not isinstance(speaker, str) or not (has_content or extras):
        raise row.error(f"message {number} needs 'role' and 'content', or 'from' and 'value'; it is {shown(item)}")
    if not isinstance(content, str | list | None):
        raise row.error(f"message {number} must hold text or a list of parts, not {shown(content)}")
    role = _ROLES.get(plain_name(speaker))
    if role is None:
        raise _UnusableError("an unknown role")
    if extras:
        # A message that calls a tool may have null for its content, and is sent that way.
        return message(role, content) | extras
    return message(role, content or "")


def _messages(row: Row, field: str | None, report: Report) -> list[Message]:
    items = chat_items(row, field)
    if not isinstance(items, list):
        raise row.error(
            f"expected a list of messages in {shown(field or 'messages')}; the row has {listed(fields_of(row.value))}"
        )
    if items and all(map(_is_bare_turn, items)):
        items = _with_speakers(items, _chat_field(fields_of(row.value), field), report)
    messages = [_message(row, number, item) for number, item in enumerate(items, start=1)]
    system = fields_of(row.value).get("system")
    if system and isinstance(system, str) and not any(item["role"] in SYSTEM_ROLES for item in messages):
        return [message("system", system), *messages]
    return messages


def _user_places(messages: list[Message], turns: int) -> list[int]:
    """Return the indexes of the user's messages, of which there must be at least `turns`."""
    places = [place for place, item in enumerate(messages) if item["role"] == "user"]
    if len(places) < turns:
        raise _UnusableError(f"fewer than {turns} user turns" if places else "no user turn")
    return places


def _check_content(user: Message) -> None:
    content = user["content"]
    if isinstance(content, str):
        content = content.strip()
    if not content:
        raise _UnusableError("an empty user turn")


def _whole_history(messages: list[Message], output_tokens: int | None) -> Script:
    """Make one request with everything but the recorded final answer."""
    last_user_place = _user_places(messages, 1)[-1]
    _check_content(messages[last_user_place])
    while messages[-1]["role"] == "assistant":
        messages.pop()
    return Script([Turn(messages, output_tokens)])


def _recorded_reply(messages: list[Message], user_place: int) -> str | None:
    """Return the text with which the assistant answered the user's message, if the row has it."""
    if user_place + 1 == len(messages):
        return None
    reply = messages[user_place + 1]
    content = reply["content"]
    if reply["role"] == "assistant" and isinstance(content, str):
        return content
    return None


def _user_turns(messages: list[Message], count: int, output_tokens: int | None, references: bool) -> Script:
    """Make a request of each of the first user turns, with the system messages that came before it."""
    turns = []
    start = 0
    for place in _user_places(messages, count)[:count]:
        user = messages[place]
        _check_content(user)
        system = [item for item in messages[start:place] if item["role"] in SYSTEM_ROLES]
        reference = _recorded_reply(messages, place) if references else None
        if isinstance(user["content"], str) and not system:
            turns.append(Turn(user["content"], output_tokens, reference))
        else:
            turns.append(Turn([*system, user], output_tokens, reference))
        start = place
    return Script(turns)


def chat_scripts(rows: Iterable[Row], spec: WorkloadSpec, report: Report, *, sharegpt: bool) -> Iterator[Script]:
    """Yield a script for each row that can be sent, and report the other rows as dropped."""
    for row in rows:
        output_tokens = own_length(row, fields_of(row.value))
        try:
            messages = _messages(row, spec.dataset_field, report)
            if spec.system_prompt and any(item["role"] in SYSTEM_ROLES for item in messages):
                report.note("--system-prompt replaces the rows' own system messages")
            if sharegpt or spec.turns > 1:
                yield _user_turns(messages, spec.turns, output_tokens, references=sharegpt)
            else:
                yield _whole_history(messages, output_tokens)
        except _UnusableError as reason:
            report.drop(row, str(reason))
