"""Gather the arguments of a reply's tool calls, in bounded memory, to tell whether they are JSON."""

from collections.abc import Hashable
from io import StringIO
from typing import Any

import msgspec

from collector.base import limits

_MOST_CALLS = 256
_skip_over = msgspec.json.Decoder(msgspec.Raw).decode


def is_json(text: str) -> bool | None:
    """Return None if it nests too deeply to tell."""
    try:
        _skip_over(text.encode(errors="replace"))
    except msgspec.DecodeError:
        return False
    except RecursionError:
        return None
    return True


class ToolCalls:
    def __init__(self) -> None:
        self.seen = False
        self._has_parsed = False  # The server gave some call's arguments as an object, which is JSON already.
        self._arguments: dict[Hashable, StringIO] = {}
        self._ids: dict[Hashable, str] = {}
        self._room = limits.CHECKED_JSON_CHARS

    def add(self, call: Hashable, arguments: Any) -> None:
        """Take all of a call's arguments, or their next piece."""
        self.seen = True
        if not isinstance(arguments, str):
            self._has_parsed |= arguments is not None
            return
        self._room -= len(arguments)
        if self._room < 0 or len(self._arguments) > _MOST_CALLS:
            self._room = -1
            self._arguments.clear()
        elif call in self._arguments:
            self._arguments[call].write(arguments)
        else:
            self._arguments[call] = StringIO()
            self._arguments[call].write(arguments)

    def add_chat_calls(self, choice: int, calls: Any, is_whole: bool) -> None:
        """Take `tool_calls` or `function_call`. Some servers give all calls one index, and each its own id and name."""
        self.seen = True
        for position, call in enumerate(calls if isinstance(calls, list) else [calls]):
            if not isinstance(call, dict) or not isinstance(function := call.get("function", call), dict):
                continue
            index = call.get("index")
            place = (choice, index if type(index) is int and not is_whole else position)
            if function.get("name") and call.get("id") and len(self._ids) <= _MOST_CALLS:
                self._ids[place] = str(call["id"])[: limits.LABEL_CHARS]
            self.add((place, self._ids.get(place)), function.get("arguments"))

    def are_broken(self) -> bool | None:
        """Return None if no call had arguments that could be checked."""
        if self._room < 0 or not (self._arguments or self._has_parsed):
            return None
        return any(is_json(arguments.getvalue()) is False for arguments in self._arguments.values())
