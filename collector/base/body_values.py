"""Walk the values in a request's body, and tell its keys and its private texts from its settings."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from collector.base.json_text import inner_json
from collector.base.keylike import KEY_OPENING, is_key_field, is_secret

_TEXT_FIELD = re.compile(r"prompt|content|text|input|system|instruction|query|question")
_NAME_FIELD = re.compile(r"(model|deployment|adapter|lora)(_?(name|id|path))?$|^(role|type|name|datatype)$")
_SETTING_VALUE = re.compile(r"[a-z_]{1,20}")  # An error about a value such as `high` has to be able to name it.
_FEWEST_TOKEN_IDS = 4


class BodyValue(NamedTuple):
    field: str
    text: str

    @property
    def is_key(self) -> bool:
        if is_key_field(self.field):
            return is_secret("key", self.text)  # A placeholder such as EMPTY is not.
        is_other_text = _TEXT_FIELD.search(self.field) or _NAME_FIELD.search(self.field)
        return not is_other_text and KEY_OPENING.match(self.text) is not None and self.text.count(" ") <= 1

    @property
    def is_private(self) -> bool:
        if self.is_key:
            return True
        if _NAME_FIELD.search(self.field):
            return False
        return _TEXT_FIELD.search(self.field) is not None or not _SETTING_VALUE.fullmatch(self.text)


def body_values(node: Any, field: str = "") -> Iterator[BodyValue]:
    if isinstance(node, dict):
        for name, item in node.items():
            yield from body_values(item, name.lower())
    elif isinstance(node, list) and len(node) >= _FEWEST_TOKEN_IDS and all(type(item) is int for item in node):
        yield BodyValue(field, " ".join(map(str, node)))
    elif isinstance(node, list):
        for item in node:
            yield from body_values(item, field)
    elif type(node) is int and is_key_field(field) and "token" not in field:  # `max_tokens` is no key.
        yield BodyValue(field, str(node))
    elif isinstance(node, str):
        inner = inner_json(node)
        if inner is None or _TEXT_FIELD.search(field):
            yield BodyValue(field, node)
        yield from body_values(inner, field)
