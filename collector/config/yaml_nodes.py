"""Parse YAML into nodes, which keep each value's line and the text that was written for it."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import yaml

from collector.base import limits
from collector.base.errors import ConfigError

_MOST_NODES = 200_000
_MERGE_KEY = "<<"
# Without a space after its colon, an indented line only continues the value before it.
_SWALLOWED_KEY = re.compile(r"\sapi[-_]?key[:=]\S", re.IGNORECASE)
_QUOTED_NAME = re.compile(r"(?:(?<=alias)|(?<=handle)) .*")  # What YAML takes for such a name may be a key.
# Text copied from a web page or a chat has these in place of spaces, and YAML takes them for letters.
_FALSE_SPACE = re.compile(r"^[ -]*(?:[\w-]+:? *)??([\xa0\u2000-\u200b\u202f\u205f\u2060\u3000])", re.MULTILINE)


def compose(path: Path, text: str) -> yaml.Node:
    try:
        _check_size(path, text)
        root: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = _QUOTED_NAME.sub("", error.problem or "")
        advice = "; put quotes around a value that starts with *" if "alias" in problem else ""
        raise ConfigError(f"{path}{line}: is not valid YAML: {problem}{advice}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path}: is not valid YAML: it holds a control character") from None
    if root is None:
        raise ConfigError(f"{path}: the file holds no settings")
    return root


def with_likely_cause(error: ConfigError, path: Path, text: str) -> ConfigError:
    """Add the first character that only looks like a space, in an indent or around a key, to the file's error."""
    found = _FALSE_SPACE.search(text)
    if found is None:
        return error
    line = text.count("\n", 0, found.start()) + 1
    character = f"{unicodedata.name(found[1]).lower()} (U+{ord(found[1]):04X})"
    return ConfigError(f"{path}:{line}: holds a {character}; type an ordinary space in its place ({error})")


def _check_size(path: Path, text: str) -> None:
    """Refuse deep nesting, and aliases that multiply, before anything is built from them."""
    open_collections: list[tuple[str | None, int]] = []
    size_of_anchor: dict[str | None, int] = {}
    total = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, total))
            total += 1
            size_of_anchor[event.anchor] = _MOST_NODES  # An alias inside its own anchor would never end.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            size_of_anchor[anchor] = total - start
        elif isinstance(event, yaml.ScalarEvent):
            total += 1
            size_of_anchor[event.anchor] = 1 + len(event.value) // 100  # Repeating a long text costs memory too.
        elif isinstance(event, yaml.AliasEvent):
            total += size_of_anchor.get(event.anchor, 0)
        if len(open_collections) > limits.NESTING or total > _MOST_NODES:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ConfigError(f"{path}:{line}: is over the limit of {limits.NESTING} levels or {_MOST_NODES:,} values")


def place_of(path: Path, node: yaml.Node) -> str:
    return f"{path}:{node.start_mark.line + 1}"


def normal_key(key: str) -> str:
    """`API-Key-File` and `api_key_file` are the same key."""
    return key.strip().lower().replace("-", "_")


def entries(path: Path, node: yaml.Node) -> Iterator[tuple[yaml.ScalarNode, yaml.Node]]:
    """Yield a mapping's keys and values. Those merged in with `<<` come first, so that its own replace them."""
    if not isinstance(node, yaml.MappingNode):
        raise ConfigError(f"{place_of(path, node)}: expected lines of the form 'key: value'")
    for key, value in node.value:
        if key.value == _MERGE_KEY:
            merged = value.value if isinstance(value, yaml.SequenceNode) else [value]
            for mapping in reversed(merged):
                yield from entries(path, mapping)
    seen = set()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise ConfigError(f"{place_of(path, key)}: a key must be a plain word")
        if key.value == _MERGE_KEY:
            continue
        if normal_key(key.value) in seen:
            raise ConfigError(f"{place_of(path, key)}: '{key.value}' is given twice; keep one")
        seen.add(normal_key(key.value))
        yield key, value


def written_text(node: yaml.Node) -> str:
    """Return a scalar as it was written, so that YAML cannot turn `no` into false or `1:30` into 90."""
    if not isinstance(node, yaml.ScalarNode):
        raise ValueError("expected a single value")
    if node.tag.endswith(":null"):
        raise ValueError("has no value; give one or remove the line")
    if node.style is None and _SWALLOWED_KEY.search(node.value):
        raise ValueError("seems to hold a key; give api_key a line of its own, with a space after its colon")
    return str(node.value)
