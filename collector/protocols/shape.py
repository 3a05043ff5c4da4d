"""Describe a JSON reply that we could not read, and suggest paths to its text. Values are never shown."""

import json
import re
import shlex
from collections.abc import Iterator
from itertools import islice
from typing import Any

from collector.base.json_text import inner_json

_TEXT_WORDS = re.compile(r"text|content|response|output|answer|completion|result|message|token", re.IGNORECASE)
_BOOKKEEPING_KEYS = {"id", "name", "datatype", "model", "model_name", "model_version", "object", "role", "type"}
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LONGEST_CHAIN = 3
_OUTLINE_CHARS = 250

Chain = tuple[str, ...]


def outline(value: Any, depth: int = 5) -> str:
    """Return a value's keys and types, such as `{choices: [{text: string}]}`."""
    if isinstance(value, dict | list) and not depth:
        return "..."
    if isinstance(value, dict):
        fields = [f"{key}: {outline(item, depth - 1)}" for key, item in islice(value.items(), 8)]
        return "{" + ", ".join(fields) + "}"
    if isinstance(value, list):
        return f"[{outline(value[0], depth - 1)}]" if value else "[]"
    if isinstance(value, str):
        return "string" if inner_json(value) is None else "JSON string"
    if isinstance(value, bool):
        return "boolean"
    return "null" if value is None else "number"


def _chains_to(wanted: type, value: Any, outer: Chain, path: str = "$") -> Iterator[Chain]:
    """Yield the paths to each value of a type. `outer` leads to the JSON string that `value` was found in, if any."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in _BOOKKEEPING_KEYS:
                step = f".{key}" if _IDENTIFIER.fullmatch(key) else f"[{json.dumps(key)}]"
                yield from _chains_to(wanted, item, outer, path + step)
    elif isinstance(value, list):
        for index, item in enumerate(value[:4]):
            yield from _chains_to(wanted, item, outer, path + _step_to_item(index, item))
    elif isinstance(value, str) and len(outer) < _LONGEST_CHAIN and inner_json(value) is not None:
        yield from _chains_to(wanted, inner_json(value), (*outer, path))
    elif type(value) is wanted:
        yield (*outer, path)


def _step_to_item(index: int, item: Any) -> str:
    """An item that has a name is selected by it, because its position may vary."""
    name = item.get("name") if isinstance(item, dict) else None
    return f'[?(@.name=="{name}")]' if isinstance(name, str) and _IDENTIFIER.fullmatch(name) else f"[{index}]"


def suggestions(document: Any, flag: str = "--text-path", wanted: type = str) -> list[str]:
    """Return ready-made flags that select a value of the wanted type, the likeliest first."""
    chains = list(islice(_chains_to(wanted, document, ()), 50))
    chains.sort(key=lambda chain: not _TEXT_WORDS.search("".join(chain)))
    return [" ".join(f"{flag} {shlex.quote(path)}" for path in chain) for chain in chains[:2]]


def describe(document: Any, flag: str = "--text-path", wanted: type = str) -> str:
    shown = outline(document)
    if len(shown) > _OUTLINE_CHARS:
        shown = shown[: _OUTLINE_CHARS - 3] + "..."
    flags = suggestions(document, flag, wanted)
    advice = f"; try {' or '.join(flags)}" if flags else ""
    return f"its shape is {shown}{advice}"
