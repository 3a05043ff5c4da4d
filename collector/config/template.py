"""The request body of `--api custom`: JSON with placeholders, filled in with correct escaping."""

import json
import re
from collections.abc import Mapping
from typing import Any

from collector.base import limits
from collector.base.errors import ConfigError, suggest
from collector.config.values import sendable
from collector.protocols.shape import inner_json

NAMES = ("prompt", "system_prompt", "messages", "max_tokens", "model", "stream")
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_STRING_OR_BARE = re.compile(r'"(?:[^"\\]++|\\.)*+"|' + _PLACEHOLDER.pattern)


def _quote_bare(text: str) -> str:
    return _STRING_OR_BARE.sub(lambda match: f'"{{{{{match[1]}}}}}"' if match[1] else match[0], text)


class Template:
    def __init__(self, text: str) -> None:
        self.names = set(_PLACEHOLDER.findall(text))
        for name in self.names - set(NAMES):
            raise ConfigError(f"--body: unknown placeholder {{{{{name}}}}}; {suggest(name, NAMES)}")
        try:
            self.document = json.loads(_quote_bare(text))
            deep = limits.too_deep(self.document)
        except json.JSONDecodeError as error:
            raise ConfigError(f"--body: line {error.lineno} is not valid JSON: {error.msg}") from None
        except RecursionError:
            deep = True
        if deep:
            raise ConfigError(f"--body: nests deeper than the limit of {limits.NESTING} levels")
        try:
            sendable(self.fill(dict.fromkeys(NAMES, "")))
        except ValueError as error:
            raise ConfigError(f"--body: {error}") from None
        if not self.names & {"prompt", "messages"}:
            raise ConfigError("--body: the JSON has no {{prompt}}; put it where the prompt belongs")

    def fill(self, values: Mapping[str, Any]) -> Any:
        return _fill(self.document, values)


def _fill(node: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(node, dict):
        return {key: _fill(item, values) for key, item in node.items()}
    if isinstance(node, list):
        return [_fill(item, values) for item in node]
    if not isinstance(node, str) or "{{" not in node:
        return node
    if alone := _PLACEHOLDER.fullmatch(node):
        return values[alone[1]]
    if (inner := inner_json(_quote_bare(node))) is not None:  # JSON inside a string needs escaping twice
        return json.dumps(_fill(inner, values), ensure_ascii=False)
    return _PLACEHOLDER.sub(lambda match: _as_text(values[match[1]]), node)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
