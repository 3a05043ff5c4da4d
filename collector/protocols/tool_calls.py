"""Gather the names and arguments of a reply's tool calls, in bounded memory, so that they can be checked."""

from collections import defaultdict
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
        self._arguments: dict[Hashable, StringIO] = defaultdict(StringIO)
        self._named: dict[Hashable, tuple[str, Any]] = {}  # Each name comes with any arguments that were an object.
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
        else:
            self._arguments[call].write(arguments)

    def name(self, call: Hashable, name: Any, arguments: Any = None) -> None:
        """Take a call's name, which a stream may repeat or send in pieces, and its arguments unless they are text."""
        if len(self._named) > _MOST_CALLS:
            return
        known, parsed = self._named.get(call, ("", None))
        if isinstance(name, str) and name != known:
            known = (known + name)[: limits.LABEL_CHARS]
        self._named[call] = known, parsed if arguments is None or isinstance(arguments, str) else arguments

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
            key, arguments = (place, self._ids.get(place)), function.get("arguments")
            self.add(key, arguments)
            if function.get("name") or not isinstance(arguments, str | None):
                self.name(key, function.get("name"), arguments)

    def whole(self) -> list[tuple[str, str]] | None:
        """Return each call's name and the text of its arguments, or None if there was too much to keep."""
        if self._room < 0 or len(self._named) > _MOST_CALLS:
            return None
        texts = {call: text for call, pieces in self._arguments.items() if (text := pieces.getvalue().strip())}
        named = dict.fromkeys(texts, ("", None)) | self._named
        return [
            (name, texts.get(call) or msgspec.json.encode({} if parsed is None else parsed).decode())
            for call, (name, parsed) in named.items()
        ]

    def are_broken(self) -> bool | None:
        """Return None if no call had arguments that could be checked."""
        if self._room < 0 or not (self._arguments or self._has_parsed):
            return None
        return any(is_json(arguments.getvalue()) is False for arguments in self._arguments.values())
