"""Read a config file. Every complaint names the file and line."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from collector.base import limits
from collector.base.errors import ConfigError, suggest
from collector.base.textfile import read_text
from collector.config import options, recipes
from collector.config.options import Option

Values = dict[str, Any]

_PROBE_KEYS = {option.key: option for option in (options.ALL["name"], options.INTERVAL, *options.ASK)}
_TARGET_KEYS = {**_PROBE_KEYS, **{option.key: option for option in options.TARGET}}
_MOST_NODES = 200_000


def read_config(path: Path) -> Values:
    """Parsed values by key. `targets` and `probes` are lists of the same, each with `where`: its file and line."""
    text = read_text(path, limits.CONFIG_BYTES)
    if (parameters := recipes.parameters(path, text)) is not None:
        return recipes.translate(path, parameters)
    try:
        _check_size(path, text)
        root = yaml.compose(text, yaml.SafeLoader)
        if root is None:
            raise ConfigError(f"{path}: the file holds no settings")
        return _section(path, root, options.ALL, ("targets", "probes"))
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path}: is not valid YAML: it holds a control character") from None


def _check_size(path: Path, text: str) -> None:
    """Refuse deep nesting, and aliases that multiply, before anything is built from them."""
    open_nodes: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    total = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        total += 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
            sizes[event.anchor] = _MOST_NODES  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) // 100
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 0)
        if len(open_nodes) > limits.NESTING or total > _MOST_NODES:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ConfigError(f"{path}:{line}: is over the limit of {limits.NESTING} levels or {_MOST_NODES:,} values")


def _where(path: Path, node: yaml.Node) -> str:
    return f"{path}:{node.start_mark.line + 1}"


def _pairs(path: Path, node: yaml.Node) -> Iterator[tuple[str, yaml.Node, yaml.Node]]:
    """A mapping's keys with their nodes, those merged in with `<<` first."""
    if not isinstance(node, yaml.MappingNode):
        raise ConfigError(f"{_where(path, node)}: expected lines of the form 'key: value'")
    seen = set()
    for key, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
        if not isinstance(key, yaml.ScalarNode):
            raise ConfigError(f"{_where(path, key)}: a key must be a plain word")
        if key.value == "<<":
            for merged in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                yield from _pairs(path, merged)
            continue
        if _spelling(key.value) in seen:
            raise ConfigError(f"{_where(path, key)}: '{key.value}' is given twice; keep one")
        seen.add(_spelling(key.value))
        yield key.value, key, value


def _spelling(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _section(path: Path, node: yaml.Node, known: Mapping[str, Option], lists: tuple[str, ...]) -> Values:
    values: Values = {"where": _where(path, node)}
    for written, key_node, value in _pairs(path, node):
        key, where = _spelling(written), _where(path, key_node)
        if key in lists:
            values[key] = _list(path, key, value)
        elif key in known:
            try:
                values[key] = _value(path, known[key], value)
            except ValueError as error:
                raise ConfigError(f"{where}: {key}: {error}") from None
        elif key in options.ALL:
            raise ConfigError(f"{where}: '{key}' does not belong here; move it up a level")
        else:
            raise ConfigError(f"{where}: unknown key '{written[:40]}'; {suggest(key, [*known, *lists])}")
    return values


def _list(path: Path, key: str, node: yaml.Node) -> list[Values]:
    if not isinstance(node, yaml.SequenceNode):
        raise ConfigError(f"{_where(path, node)}: '{key}' must be a list, each item starting with '- '")
    if key == "probes":
        return [_section(path, item, _PROBE_KEYS, ()) for item in node.value]
    return [
        {"url": item.value, "where": _where(path, item)}
        if isinstance(item, yaml.ScalarNode)
        else _section(path, item, _TARGET_KEYS, ("probes",))
        for item in node.value
    ]


def _text(node: yaml.Node) -> str:
    """A scalar as it was written, so that YAML cannot turn `no` into false or `1:30` into 90."""
    if not isinstance(node, yaml.ScalarNode):
        raise ValueError("expected a single value")
    if node.tag.endswith(":null"):
        raise ValueError("has no value; give one or remove the line")
    return str(node.value)


def _value(path: Path, option: Option, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode) and option.key == "headers":
        return tuple(option.parse(f"{name}: {_text(value)}") for name, _, value in _pairs(path, node))
    if isinstance(node, yaml.MappingNode) and option.key == "extra_body":
        try:
            return option.parse(json.dumps(yaml.SafeLoader("").construct_document(node), default=str))
        except TypeError:
            raise ValueError("cannot be written as JSON") from None
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if option.repeatable:
        return tuple(option.parse(_text(item)) for item in items)
    if option.metavar.endswith(",..."):
        return option.parse(",".join(map(_text, items)))
    value = option.parse(_text(node))
    if option.metavar == "FILE":
        return str(path.parent / Path(value).expanduser())
    return str(path.parent / value) if option.key == "tokenizer" and (path.parent / value).is_dir() else value
