"""Describe a JSON reply that we could not read, and suggest paths to its text. Values are never shown."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from collector.base import limits

_TEXT_WORDS = re.compile(r"text|content|response|output|answer|completion|result|message|token", re.IGNORECASE)
_BOOKKEEPING = {"id", "name", "datatype", "model", "model_name", "model_version", "object", "role", "type"}
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def inner_json(text: str) -> Any:
    """The object or array that a string holds, or None."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return None if limits.too_deep(value) else value


def shape(value: Any, depth: int = 5) -> str:
    if isinstance(value, dict | list) and not depth:
        return "..."
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {shape(item, depth - 1)}" for key, item in islice(value.items(), 8)) + "}"
    if isinstance(value, list):
        return f"[{shape(value[0], depth - 1)}]" if value else "[]"
    if isinstance(value, str):
        return "string" if inner_json(value) is None else "JSON string"
    return "null" if value is None else "boolean" if isinstance(value, bool) else "number"


def _leaves(value: Any, kind: type, chain: tuple[str, ...], path: str = "$") -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in _BOOKKEEPING:
                step = f".{key}" if _WORD.fullmatch(key) else f"[{json.dumps(key)}]"
                yield from _leaves(item, kind, chain, path + step)
    elif isinstance(value, list):
        for index, item in enumerate(value[:4]):
            name = item.get("name") if isinstance(item, dict) else None
            step = f"[?(@.name=='{name}')]" if isinstance(name, str) and _WORD.fullmatch(name) else f"[{index}]"
            yield from _leaves(item, kind, chain, path + step)
    elif isinstance(value, str) and len(chain) < 3 and (inner := inner_json(value)) is not None:
        yield from _leaves(inner, kind, (*chain, path))
    elif type(value) is kind:
        yield (*chain, path)


def _quoted(path: str) -> str:
    return f'"{path}"' if "'" in path else f"'{path}'"


def suggestions(document: Any, flag: str = "--text-path", kind: type = str) -> list[str]:
    """Ready-made flags that select a value of this kind, the likeliest first."""
    chains = sorted(islice(_leaves(document, kind, ()), 50), key=lambda chain: not _TEXT_WORDS.search("".join(chain)))
    return [" ".join(f"{flag} {_quoted(path)}" for path in chain) for chain in chains[:2]]


def describe(document: Any, flag: str = "--text-path", kind: type = str) -> str:
    found = suggestions(document, flag, kind)
    outline = shape(document)
    outline = outline if len(outline) <= 250 else outline[:247] + "..."
    return f"its shape is {outline}" + (f"; try {' or '.join(found)}" if found else "")
