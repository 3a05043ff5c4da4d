"""Read a config file into sections of parsed settings. Every error names the file and the line."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from collector.base import limits
from collector.base.errors import ConfigError, suggest
from collector.base.textfile import read_text
from collector.config import options, recipes
from collector.config.labels import checked_label
from collector.config.layer import Layer, Section, Setting
from collector.config.option import Option
from collector.config.origins import Origin
from collector.config.yaml_nodes import compose, entries, normal_key, place_of, with_likely_cause, written_text

_PROBE_KEYS = {
    option.key: option for option in (options.ALL["name"], options.INTERVAL, *options.CHECKS, *options.REQUEST)
}
_TARGET_KEYS = _PROBE_KEYS | {
    option.key: option
    for option in (*options.TARGET, *options.GPU, options.REFRESH_INTERVAL, *options.DETECTOR, *options.USERS)
}


def read_config(path: Path, command: str) -> Section:
    """Commands may share a file, so the values of top-level keys that belong to another command are not looked at."""
    text = read_text(path, limits.CONFIG_BYTES)
    parameters = recipes.find_parameters(path, text)
    if parameters is not None:
        return recipes.translate(path, text, parameters)
    known = _TARGET_KEYS | {option.key: option for option in options.BY_COMMAND[command]}
    try:
        return _section(path, compose(path, text), known, lists=("targets", "probes"))
    except ConfigError as error:
        raise with_likely_cause(error, path, text) from None


def _section(path: Path, node: yaml.Node, known: Mapping[str, Option], lists: tuple[str, ...]) -> Section:
    settings = {}
    subsections = {}
    unused = []
    is_top_level = "targets" in lists
    for key_node, value in entries(path, node):
        key = normal_key(key_node.value)
        place = place_of(path, key_node)
        if key in lists:
            subsections[key] = _list(path, key, value)
        elif key in known:
            settings[key] = _setting(path, known[key], value, Origin("file", key, place))
        elif key in options.ALL and is_top_level:
            unused.append(Origin("file", key, place))
        elif key in options.ALL:
            raise ConfigError(f"{place}: '{key}' does not belong here; move it up a level")
        else:
            choices = suggest(key, [*(options.ALL if is_top_level else known), *lists])
            raise ConfigError(f"{place}: unknown key '{key_node.value[:40]}'; {choices}")
    return Section(Layer(settings), place_of(path, node), unused=tuple(unused), **subsections)


def _list(path: Path, key: str, node: yaml.Node) -> list[Section]:
    if not isinstance(node, yaml.SequenceNode):
        raise ConfigError(f"{place_of(path, node)}: '{key}' must be a list, each item starting with '- '")
    if key == "probes":
        return [_section(path, item, _PROBE_KEYS, lists=()) for item in node.value]
    return [_target(path, item) for item in node.value]


def _target(path: Path, node: yaml.Node) -> Section:
    """A target is a mapping, or just its URL."""
    if not isinstance(node, yaml.ScalarNode):
        return _section(path, node, _TARGET_KEYS, lists=("probes",))
    place = place_of(path, node)
    return Section(Layer({"url": Setting(node.value, Origin("file", "url", place))}), place)


def _setting(path: Path, option: Option, node: yaml.Node, origin: Origin) -> Setting:
    try:
        return Setting(_value(path, option, node), origin)
    except ValueError as error:
        raise origin.error(error) from None


def _value(path: Path, option: Option, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode) and option.key == "headers":
        return tuple(option.parse(f"{name.value}: {written_text(value)}") for name, value in entries(path, node))
    if isinstance(node, yaml.MappingNode) and option.key == "labels":
        return tuple(checked_label(name.value, written_text(value)) for name, value in entries(path, node))
    if isinstance(node, yaml.MappingNode) and option.key == "gpu":
        pairs = [(name.value, item) for name, value in entries(path, node) for item in _items(value)]
        return tuple(option.parse(f"{name}={written_text(item)}") for name, item in pairs)
    if isinstance(node, yaml.MappingNode) and option.metavar == "JSON":
        return option.parse(_as_json(node))

    items = _items(node)
    if option.repeatable:
        return tuple(_one_value(path, option, item) for item in items)
    if option.comma_separated:
        return option.parse(",".join(map(written_text, items)))
    return _one_value(path, option, node)


def _items(node: yaml.Node) -> list[yaml.Node]:
    return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]


def _one_value(path: Path, option: Option, node: yaml.Node) -> Any:
    value = option.parse(written_text(node))
    if option.is_path:
        return str(path.parent / os.path.expanduser(value))  # noqa: PTH111 - Path.expanduser raises for an unknown user.
    if option.key == "tokenizer" and (path.parent / value).is_dir():
        return str(path.parent / value)
    return value


def _as_json(node: yaml.MappingNode) -> str:
    try:
        return json.dumps(yaml.SafeLoader("").construct_document(node), default=str)
    except (TypeError, yaml.YAMLError):
        raise ValueError("cannot be written as JSON") from None
