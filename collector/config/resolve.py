"""Combine the sources of settings: a flag beats a `TOKENPULSE_*` variable, which beats the file."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from collector.base import limits
from collector.base.errors import ConfigError, suggest
from collector.base.textfile import read_text
from collector.config import options
from collector.config.address import parse_address
from collector.config.file import Values, read_config
from collector.config.options import Option
from collector.config.settings import ProbeConfig, RequestSettings, Target, TargetConfig, fill
from collector.config.template import Template
from collector.config.values import header_value


@dataclass(frozen=True)
class Config:
    watches: tuple[TargetConfig, ...]
    values: Values  # the first probe's settings, merged with all that is not about a target


def resolve(known: Iterable[Option], flags: Mapping[str, Any], defaults: Values | None = None) -> Config:
    """`flags` holds the command line's text by option key, and `config`."""
    known = tuple(known)
    variables = {option.key: os.environ.get(option.variable) or None for option in known}
    overrides = _merge(_parse(known, variables, "variable"), _parse(known, flags, "flag"))
    path = flags.get("config") or os.environ.get("TOKENPULSE_CONFIG")
    top = read_config(Path(path)) if path else {}
    targets = top.pop("targets", None)
    if "url" in overrides or targets is None:
        targets = [{}]
    elif "url" in top or not targets:
        raise ConfigError(f"{path}: give either 'url' or a 'targets' list with at least one item")
    elif "name" in overrides:
        targets = [_named(targets, overrides["name"])]
    below = _merge(defaults or {}, top)
    watches = tuple(_watch(_merge(below, target), overrides) for target in targets)
    _require_unique([watch.target.name for watch in watches], f"{path}: two targets")
    first = _merge(below, targets[0])
    return Config(watches, _merge(first, _probe_sections(first)[0], overrides))


def _parse(known: Iterable[Option], texts: Mapping[str, Any], source: str) -> Values:
    values: Values = {}
    for option in known:
        text = texts.get(option.key)
        if text is None or text == () or text is False:
            continue
        try:
            if option.repeatable:
                values[option.key] = tuple(map(option.parse, text.splitlines() if isinstance(text, str) else text))
            else:
                values[option.key] = option.parse(str(text))
        except ValueError as error:
            raise ConfigError(f"{getattr(option, source)}: {error}") from None
    return values


def _merge(*layers: Values) -> Values:
    """Later layers win. Headers add up by name."""
    merged: Values = {}
    for layer in layers:
        for group in options.ALTERNATIVES:
            if any(key in layer for key in group):
                merged = {key: value for key, value in merged.items() if key not in group}
        headers = {name.lower(): (name, value) for name, value in merged.get("headers", ()) + layer.get("headers", ())}
        merged = {**merged, **layer, "headers": tuple(headers.values())}
    return merged


def _named(targets: list[Values], name: str) -> Values:
    by_name = {target.get("name") or parse_address(target.get("url", "")).label: target for target in targets}
    if name not in by_name:
        raise ConfigError(f"--name: the config has no target '{name}'; {suggest(name, by_name)}")
    return by_name[name]


def _require_unique(names: list[str], what: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ConfigError(f"{what} are named '{name}'; give each its own 'name'")
        seen.add(name)


def at_most_one(values: Values, *keys: str, hint: str = "keep one") -> None:
    if len(given := [options.ALL[key].flag for key in keys if key in values]) > 1:
        raise ConfigError(f"{' and '.join(given)} cannot be used together; {hint}")


def _probe_sections(target: Values) -> list[Values]:
    """An empty list of probes is one probe that never runs."""
    return target.get("probes", [{}]) or [{"interval": 0.0}]


def _watch(section: Values, overrides: Values) -> TargetConfig:
    try:
        probes = tuple(
            _probe(probe.get("name", "default"), _merge(section, probe, overrides))
            for probe in _probe_sections(section)
        )
        _require_unique([probe.name for probe in probes], "two probes")
        return TargetConfig(_target(_merge(section, overrides)), probes)
    except ConfigError as error:
        if "where" in section and "url" not in overrides:
            raise ConfigError(f"{section['where']}: {error}") from None
        raise


def _target(values: Values) -> Target:
    if "url" not in values:
        raise ConfigError("no server was named; give its URL, such as http://localhost:8080")
    if values["url"].endswith((".yml", ".yaml", ".json")) and ":" not in values["url"]:
        raise ConfigError("that is a file's name, not a URL; give it as --config FILE")
    if values.get("api_key", "").startswith("${"):
        raise ConfigError("variables are not expanded in 'api_key'; name the variable in 'api_key_env'")
    at_most_one(values, "api_key", "api_key_file", "api_key_env")
    if variable := values.get("api_key_env"):
        try:
            values = {**values, "api_key": header_value(os.environ.get(variable, ""))}
        except ValueError as error:
            raise ConfigError(f"the variable that --api-key-env names {error}") from None
        if not values["api_key"]:
            raise ConfigError("the variable that --api-key-env names is not set; give the name, not the key")
    if "key_file" in values and "cert_file" not in values:
        raise ConfigError("--key-file needs --cert-file; for an API key use --api-key-file")
    return fill(Target, {"name": parse_address(values["url"]).label, **values})


def _probe(name: str, values: Values) -> ProbeConfig:
    if name == "bench":
        raise ConfigError("the probe name 'bench' is kept for load tests, which alerts ignore; choose another")
    at_most_one(values, "prompt", "prompt_file", "input_tokens")
    if "prompt_file" in values:
        values["prompt"] = read_text(Path(values["prompt_file"]), limits.PROMPT_FILE_BYTES).removesuffix("\n")
        if not values["prompt"].strip():
            raise ConfigError(f"{values['prompt_file']}: the prompt file is empty")
    if "body" in values:
        path, values["body"] = values["body"], read_text(Path(values["body"]), limits.PROMPT_FILE_BYTES)
        try:
            Template(values["body"])
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None
    return ProbeConfig(name, values.get("interval"), fill(RequestSettings, values))
