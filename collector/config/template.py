"""The request body of `--api custom`: JSON with placeholders, which are filled in with correct escaping."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from collector.base import limits
from collector.base.errors import suggest
from collector.base.json_text import inner_json, require_sendable

NAMES = ("prompt", "system_prompt", "messages", "max_tokens", "model", "stream")
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_STRING_OR_BARE_PLACEHOLDER = re.compile(r'"(?:[^"\\]++|\\.)*+"|' + _PLACEHOLDER.pattern)
_TOO_DEEP = f"nests deeper than the limit of {limits.NESTING} levels"


@dataclass(frozen=True)
class BodyTemplate:
    text: str
    document: Any = field(compare=False)
    placeholders: frozenset[str] = field(compare=False)

    def fill(self, values: Mapping[str, Any]) -> Any:
        return _fill(self.document, values)


def parse_template(text: str) -> BodyTemplate:
    placeholders = frozenset(_PLACEHOLDER.findall(text))
    for name in sorted(placeholders.difference(NAMES)):
        raise ValueError(f"unknown placeholder {{{{{name}}}}}; {suggest(name, NAMES)}")
    try:
        document = json.loads(_quote_bare_placeholders(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if limits.too_deep(document):
        raise ValueError(_TOO_DEEP)
    template = BodyTemplate(text, document, placeholders)
    require_sendable(template.fill(dict.fromkeys(NAMES, "")))
    if placeholders.isdisjoint({"prompt", "messages"}):
        raise ValueError("the JSON has no {{prompt}}; put it where the prompt belongs")
    return template


def _quote_bare_placeholders(text: str) -> str:
    """Put quotes around each placeholder that stands outside a string, so that the text parses as JSON."""

    def quoted(match: re.Match[str]) -> str:
        return '"{{' + match[1] + '}}"' if match[1] else match[0]

    return _STRING_OR_BARE_PLACEHOLDER.sub(quoted, text)


def _fill(node: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(node, dict):
        return {key: _fill(item, values) for key, item in node.items()}
    if isinstance(node, list):
        return [_fill(item, values) for item in node]
    if not isinstance(node, str) or "{{" not in node:
        return node
    if alone := _PLACEHOLDER.fullmatch(node):
        return values[alone[1]]
    inner = inner_json(_quote_bare_placeholders(node))
    if inner is not None:  # JSON inside a string has to be escaped twice.
        return json.dumps(_fill(inner, values), ensure_ascii=False)
    return _PLACEHOLDER.sub(lambda match: _as_text(values[match[1]]), node)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
