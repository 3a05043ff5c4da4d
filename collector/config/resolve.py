"""Combine the sources of settings: a flag beats a `TOKENPULSE_*` variable, which beats the config file.

Credentials are the exception: a target's own beat those that are given to all targets.
"""

import contextlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from collector.base import limits
from collector.base.errors import ConfigError, suggest
from collector.config import options
from collector.config.credentials import Recipient, has_credentials, require_no_leak, secrets_in, yielding_to
from collector.config.file import read_config
from collector.config.fleet import is_fleet, make_fleet, with_implied_url
from collector.config.layer import Layer, Section, Setting, merge
from collector.config.option import Option
from collector.config.origins import Origin, command_line_origin
from collector.config.public_hosts import Host
from collector.config.service import replica_name, with_services
from collector.config.settings import ProbeConfig, TargetConfig
from collector.config.shard import Shard, too_many_targets
from collector.config.target import make_probe, make_target, target_name, target_url


@dataclass(frozen=True)
class Config:
    targets: tuple[TargetConfig, ...]  # These are the targets of this shard, and every fleet.
    layer: Layer  # This holds the settings that are not about a target, merged with those of the first probe.
    unused: tuple[Origin, ...]  # The file has these keys for another command.
    file: Path | None = None
    is_narrowed: bool = False  # The command line has picked one of the file's targets, or has named another.

    def setting(self, key: str) -> Any:
        """Return the value that was given, or else the default."""
        return self.layer.get(key) if key in self.layer else options.default(key)


class _Entry(NamedTuple):
    """A target or a fleet, with the shared settings that apply to it."""

    section: Section  # This includes what it inherits from the top of the file.
    overrides: Layer
    recipient: Recipient


def resolve(command: str, flags: Mapping[str, Any]) -> Config:
    """Work out a command's settings. `flags` holds the command line's text by option key, and `config`."""
    known = options.BY_COMMAND[command]
    variables, given = _from_variables(known), _from_flags(known, flags)
    overrides = merge(variables, given)
    path = flags.get("config") or os.environ.get("TOKENPULSE_CONFIG")
    top = read_config(Path(path), command) if path else Section()

    used, passed_over = _entries(top, variables, given)
    shard = merge(top.layer, overrides).get("shard") or options.default("shard")
    entries = [_target_config(each.section, each.overrides, command, shard) for each in used]
    entries = with_services(entries, str(path))
    require_no_leak([each.recipient for each in used], passed_over)
    _require_unique([each.target.name for each in entries], f"{path}: two targets")
    targets = tuple(each for each in entries if each.fleet or shard.owns(each.target.name))
    fixed = sum(each.fleet is None for each in targets)
    if command == "run" and fixed > limits.TARGETS:
        raise ConfigError(f"{path}: {too_many_targets(fixed, shard)}")
    first = used[0]
    first_probe = _probe_sections(first.section)[0]
    layer = merge(first.section.layer, first_probe.layer, first.overrides)
    is_narrowed = any(key in overrides for key in ("url", "file_sd", "name"))
    return Config(targets, layer, top.unused, Path(path) if path else None, is_narrowed)


def _parse(option: Option, texts: Iterable[str], origin: Origin) -> Setting:
    try:
        parsed = tuple(option.parse(text) for text in texts)
    except ValueError as error:
        raise origin.error(error) from None
    return Setting(parsed if option.repeatable else parsed[0], origin)


def _from_variables(known: Iterable[Option]) -> Layer:
    """A variable for a repeatable setting has one value a line."""
    settings = {}
    for option in known:
        if text := os.environ.get(option.variable):
            texts = text.splitlines() if option.repeatable else [text]
            settings[option.key] = _parse(option, texts, Origin("variable", option.variable))
    return Layer(settings)


def _from_flags(known: Iterable[Option], flags: Mapping[str, Any]) -> Layer:
    """click gives None for an absent flag, an empty tuple for a repeatable one, and False for a switch."""
    settings = {}
    for option in known:
        given = flags.get(option.key)
        if given is not None and given is not False and given != ():
            texts = given if option.repeatable else [str(given)]
            settings[option.key] = _parse(option, texts, command_line_origin(option.key))
    return Layer(settings)


def _entries(top: Section, variables: Layer, flags: Layer) -> tuple[list[_Entry], list[Recipient]]:
    """Return the entries to use, and those of the file that the command line has replaced or has not picked."""
    overrides = merge(variables, flags)
    if top.targets is None:  # The top of the file is then its one target.
        listed, shared = [top], Section()
    else:
        listed, shared = top.targets, top

    if "url" in overrides or "file_sd" in overrides:
        rest = replace(top, layer=top.layer.without("file_sd"))
        return [_entry(rest, Section(place=top.place), Layer(), Layer(), overrides)], _recipients(shared, listed)
    if top.targets is None:
        return [_entry(shared, listed[0], variables, Layer(), flags)], []
    picked = _picked_sections(top, overrides)
    if "name" not in overrides:
        return [_entry(top, section, variables, flags, Layer()) for section in picked], []
    others = [section for section in listed if not any(section is each for each in picked)]
    shared_flags, own_flags = (flags, Layer()) if len(picked) > 1 else (Layer(), flags)
    used = [_entry(top, section, variables, shared_flags, own_flags) for section in picked]
    return used, _recipients(top, others, variables)


def _entry(top: Section, target: Section, variables: Layer, shared_flags: Layer, own_flags: Layer) -> _Entry:
    """Flags are a target's own when the command is about that target alone."""
    merged = with_implied_url(merge(top.layer, target.layer, variables, shared_flags, own_flags))
    url = target_url(merged, target.place)
    signs_in = has_credentials(target.layer, url, merged.get("auth"))
    shared = [yielding_to(target.layer, signs_in, layer) for layer in (top.layer, variables, shared_flags)]
    probes = top.probes if target.probes is None else target.probes
    section = Section(merge(shared[0], target.layer), target.place, probes=probes)
    overrides = merge(*shared[1:], own_flags)

    sent = secrets_in(*(merge(section.layer, probe.layer, overrides) for probe in _probe_sections(section)))
    own = secrets_in(target.layer, own_flags, *(probe.layer for probe in target.probes or ()))
    offered = secrets_in(*shared, *(probe.layer for probe in top.probes or ()))
    inherited = {value: secret for value, secret in offered.items() if value in sent and value not in own}
    host = Host(url, merged.get("server") or options.default("server"), "proxy" in merged)
    return _Entry(section, overrides, Recipient(host, bool(merged.get("file_sd")), frozenset(sent), inherited))


def _recipients(top: Section, unused: Iterable[Section], variables: Layer | None = None) -> list[Recipient]:
    recipients = []
    for section in unused:
        with contextlib.suppress(ConfigError):  # Without a valid URL, it names no host.
            recipients.append(_entry(top, section, variables or Layer(), Layer(), Layer()).recipient)
    return recipients


def _picked_sections(top: Section, overrides: Layer) -> list[Section]:
    """A name picks one of the file's targets, or all that share it."""
    if "file_sd" in top.layer:
        raise top.layer.origins.error("file_sd", "cannot stand beside 'targets'; make it an item of that list")
    if "url" in top.layer or not top.targets:
        raise ConfigError(f"{top.place}: give either 'url' or a 'targets' list with at least one item")
    if "name" not in overrides:
        return top.targets
    name = overrides.get("name")
    by_name: dict[str, list[Section]] = {}
    for section in top.targets:
        layer = with_implied_url(merge(top.layer, section.layer))
        by_name.setdefault(target_name(layer, section.place), []).append(section)
    for service, sections in list(by_name.items()):
        for section in sections if len(sections) > 1 else ():
            address = target_url(with_implied_url(section.layer), section.place).label
            by_name.setdefault(replica_name(service, address), [section])
    fleets = by_name.get(name.partition("/")[0])
    if name not in by_name and fleets and is_fleet(merge(top.layer, fleets[0].layer, overrides)):
        return fleets
    if name not in by_name:
        raise overrides.origins.error("name", f"the config has no target '{name}'; {suggest(name, by_name)}")
    return by_name[name]


def _probe_sections(target: Section) -> list[Section]:
    """A target without a list has one default probe. An empty list is one probe that never runs."""
    if target.probes is None:
        return [Section()]
    never = Setting(0.0, Origin("file", "probes", target.place))
    return target.probes or [Section(Layer({"interval": never}))]


def _target_config(section: Section, overrides: Layer, command: str, shard: Shard) -> TargetConfig:
    probes: list[ProbeConfig] = []
    for probe in _probe_sections(section):
        layer = merge(section.layer, probe.layer, overrides)
        probes.append(make_probe(probe.layer.settings.get("name"), layer, command))
    _require_unique([probe.name for probe in probes], f"{section.place}: two probes")
    layer = with_implied_url(merge(section.layer, overrides))
    target = make_target(layer, section.place, command)
    if not is_fleet(layer):
        return TargetConfig(target, tuple(probes))
    picked = None
    if command != "run" and "name" in overrides and "/" in target.name:
        picked, target = target.name, replace(target, name=target.name.partition("/")[0])
    return TargetConfig(target, tuple(probes), make_fleet(layer, target, picked, shard))


def _require_unique(names: list[str], what: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ConfigError(f"{what} are named '{name}'; give each its own 'name'")
        seen.add(name)
