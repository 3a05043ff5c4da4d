"""Keep what a request's body holds, its keys and its prompt, out of what the server says in return.

Nothing is registered, because each row of a dataset may have a key of its own. A body is looked at only when needed.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from collector.base import limits
from collector.base.echo import mask_echoes, without_middle
from collector.base.json_text import inner_json
from collector.base.keylike import KEY_OPENING, is_key_field
from collector.base.redact import redact

_TEXT_FIELD = re.compile(r"prompt|content|text|input|system|instruction|query|question")
_NAME_FIELD = re.compile(r"(model|deployment|adapter|lora)(_?(name|id|path))?$|^(role|type|name|datatype)$")
_SETTING_VALUE = re.compile(r"[a-z_]{1,20}")  # An error about a value such as `high` has to be able to name it.
_PLACEHOLDER_KEYS = ("empty", "none", "dummy")
_FEWEST_TOKEN_IDS = 4


class _Value(NamedTuple):
    field: str
    text: str

    @property
    def is_key(self) -> bool:
        if is_key_field(self.field):
            return self.text.lower() not in _PLACEHOLDER_KEYS
        is_other_text = _TEXT_FIELD.search(self.field) or _NAME_FIELD.search(self.field)
        return not is_other_text and KEY_OPENING.match(self.text) is not None and self.text.count(" ") <= 1

    @property
    def is_private(self) -> bool:
        if self.is_key:
            return True
        if _NAME_FIELD.search(self.field):
            return False
        return _TEXT_FIELD.search(self.field) is not None or not _SETTING_VALUE.fullmatch(self.text)


def _values(node: Any, field: str = "") -> Iterator[_Value]:
    if isinstance(node, dict):
        for name, item in node.items():
            yield from _values(item, name.lower())
    elif isinstance(node, list) and len(node) >= _FEWEST_TOKEN_IDS and all(type(item) is int for item in node):
        yield _Value(field, " ".join(map(str, node)))
    elif isinstance(node, list):
        for item in node:
            yield from _values(item, field)
    elif type(node) is int and is_key_field(field) and "token" not in field:  # `max_tokens` is no key.
        yield _Value(field, str(node))
    elif isinstance(node, str):
        inner = inner_json(node)
        if inner is None or _TEXT_FIELD.search(field):
            yield _Value(field, node)
        yield from _values(inner, field)


def _keys(values: list[_Value]) -> list[str]:
    keys = [value.text for value in values if value.is_key]
    return keys + [key.partition(" ")[2] for key in keys if key.lower().startswith(("bearer ", "basic "))]


def _values_of(body: bytes) -> list[_Value]:
    return list(_values(msgspec.json.decode(body))) if body else []


def holds_a_key(body: bytes) -> bool:
    return any(value.is_key for value in _values_of(body))


def without_keys(text: str, body: bytes) -> str:
    """Mask every known secret, and the keys in this body."""
    return redact(text, _keys(_values_of(body)))


def without_private_parts(message: str, body: bytes) -> str:
    """Mask every known secret, and the keys and texts in this body."""
    values = _values_of(body)
    keys = _keys(values)
    message = without_middle(redact(message, keys))
    private = [value.text for value in values if value.is_private]
    return mask_echoes(message, private + keys, limits.ERROR_CHARS) if private else message
