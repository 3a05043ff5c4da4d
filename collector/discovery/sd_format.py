"""Parse one of Prometheus's file_sd files, which is a list of groups with `targets` and `labels`."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import yaml

from collector.base.errors import ConfigError, suggest
from collector.config import values
from collector.config.address import parse_address
from collector.config.labels import Labels, checked_label, parse_gpu_label
from collector.config.yaml_nodes import compose, entries, place_of, with_likely_cause
from collector.data.labels import RESERVED_LABELS
from collector.discovery.replica import Replica

_KEYS = ("targets", "labels")
_PARAMETER = "__param_"
_GPU_ENDPOINT, _GPU_LABEL = "__gpu_metrics_url__", "__gpu_label_"
_EXAMPLE = '[{"targets": ["10.0.0.7:8080"]}]'

_Note = Callable[[str], None]


@dataclass
class Listing:
    """What one file lists. A part that cannot be used is left out, and never takes the rest with it."""

    replicas: list[Replica] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Each is about a label that was renamed or left out.
    problems: list[str] = field(default_factory=list)  # Each is about a group or a target that was left out.
    words_left_out: set[str] = field(default_factory=set)  # The hosts of those parts are among these.

    def leave_out(self, part: Any, problem: str) -> None:
        self.problems.append(problem)
        self.words_left_out.update(re.findall(r"(?<=\[)[\w:]+(?=\])|[\w.-]+", repr(part).lower()))


def parse_groups(path: Path, text: str) -> Listing:
    """Raise ConfigError if nothing can be used. An empty file is wrong too, as a writer leaves one for a moment."""
    if not text.strip():
        raise ConfigError(f"{path}: the file is empty; write [] to say that there are no replicas")
    read = _json_groups if path.suffix.lower() == ".json" else _yaml_groups
    listing = Listing()
    try:
        for place, group in read(path, text):
            try:
                _add_group(listing, place, _as_written(path, group) if isinstance(group, yaml.Node) else group)
            except (ValueError, ConfigError) as error:
                listing.leave_out(group, str(error) if isinstance(error, ConfigError) else f"{place}: {error}")
        if listing.problems and not listing.replicas:
            raise ConfigError(listing.problems[0])
    except ConfigError as error:
        raise with_likely_cause(error, path, text) from None
    return listing


def _not_a_list(path: Path) -> ConfigError:
    return ConfigError(f"{path}: must hold a list of groups, such as {_EXAMPLE}")


def _json_groups(path: Path, text: str) -> list[tuple[str, Any]]:
    """Return each group with its place. Numbers stay as they were written, as they do in YAML."""
    try:
        document = json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}:{error.lineno}: is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise _not_a_list(path) from None
    if document is None:  # This is how a Go program writes an empty list.
        return []
    if not isinstance(document, list):
        raise _not_a_list(path)
    return [(f"{path}: group {number}", group) for number, group in enumerate(document, 1)]


def _yaml_groups(path: Path, text: str) -> list[tuple[str, Any]]:
    root = compose(path, text)
    if not isinstance(root, yaml.SequenceNode):
        raise _not_a_list(path)
    return [(place_of(path, node), node) for node in root.value]


def _as_written(path: Path, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return {key.value: _as_written(path, value) for key, value in entries(path, node)}
    if isinstance(node, yaml.SequenceNode):
        return [_as_written(path, item) for item in node.value]
    return None if node.tag.endswith(":null") else node.value


def _add_group(listing: Listing, place: str, group: Any) -> None:
    if not isinstance(group, dict):
        raise ValueError(f"a group must have 'targets' and may have 'labels', as in {_EXAMPLE}")
    group = {key.lower(): value for key, value in group.items()}  # Go's JSON reader ignores case too.
    for key in group.keys() - _KEYS:
        raise ValueError(f"unknown key '{key[:40]}'; {suggest(key, _KEYS)}")
    addresses = group.get("targets") or []
    if not isinstance(addresses, list):
        raise ValueError("'targets' must be a list of HOST:PORT")
    labels = _label_texts(group.get("labels") or {}, listing.notes.append)
    shared = (
        _steering_fields(labels)
        | _gpu_fields(labels, listing.notes.append)
        | {"labels": _own_labels(labels, listing.notes.append)}
    )
    # `instance` can name a replica only if the group has no other.
    instance = _instance(labels, listing.notes.append) if len(addresses) == 1 else None
    for address in addresses:
        try:
            listing.replicas.append(_replica(address, instance, shared))
        except ValueError as error:
            listing.leave_out(address, f"{place}: {error}")


def _label_texts(labels: Any, note: _Note) -> dict[str, str]:
    if not isinstance(labels, dict):
        raise ValueError("'labels' must be a mapping of names to values")
    texts = {}
    for name, value in labels.items():
        if isinstance(value, str | None):
            texts[name] = (value or "").strip()
            continue
        problem = f"the value of the label '{name[:40]}' must be text; put it in quotes"
        if name in ("__scheme__", "__metrics_path__") or name.startswith(_PARAMETER):
            raise ValueError(problem)  # Without it, the replica would be asked in the wrong way.
        note(f"{problem}. It is left out")
    return texts


def _steering_fields(labels: dict[str, str]) -> dict[str, Any]:
    scheme = labels.get("__scheme__", "").lower()
    if scheme not in ("", "http", "https"):
        raise ValueError("'__scheme__' must be http or https")
    path = labels.get("__metrics_path__")
    parameters = {name.removeprefix(_PARAMETER): value for name, value in labels.items() if name.startswith(_PARAMETER)}
    return {
        "scheme": scheme or None,
        "metrics_path": quote("/" + path.removeprefix("/"), safe="/:@") if path else None,
        "metrics_query": urlencode(sorted(parameters.items())),
    }


def _gpu_fields(labels: dict[str, str], note: _Note) -> dict[str, Any]:
    """A mistake here costs only the GPUs' figures, and not the replica."""
    picking = [f"{name.removeprefix(_GPU_LABEL)}={labels[name]}" for name in labels if name.startswith(_GPU_LABEL)]
    try:
        endpoint = parse_address(labels[_GPU_ENDPOINT]) if labels.get(_GPU_ENDPOINT) else None
        return {"gpu_metrics_url": endpoint, "gpu": tuple(map(parse_gpu_label, picking))}
    except ValueError as error:
        note(f"'{_GPU_ENDPOINT}' or a '{_GPU_LABEL}' label {error}. They are left out")
        return {}


def _own_labels(labels: dict[str, str], note: _Note) -> Labels:
    """Labels that start with `__` steer the scrape or are dropped, and `job` and `instance` are Prometheus's own."""
    own: dict[str, str] = {}
    for written in sorted(labels):
        if written.startswith("__") or written in ("job", "instance"):
            continue
        name = _usable_name(written, {*labels, *own} - {written})
        try:
            own.update([checked_label(name, labels[written])])
        except ValueError as error:
            note(f"{error}. It is left out")
            continue
        if name != written:
            reason = "means something else to tokenpulse" if written in RESERVED_LABELS else "is not a plain name"
            note(f"the label '{written}' {reason}, so it becomes '{name}'")
    return tuple(own.items())


def _usable_name(name: str, taken: set[str]) -> str:
    """The file may be Prometheus's too, so a name that we cannot use is changed as Prometheus would do it."""
    name = re.sub(r"^\d|[^A-Za-z0-9_]", "_", name)
    while name in taken or name in RESERVED_LABELS:
        name = f"exported_{name}"
    return name


def _instance(labels: dict[str, str], note: _Note) -> str | None:
    try:
        return values.label(labels["instance"]) if labels.get("instance") else None
    except ValueError as error:
        note(f"the label 'instance' {error}. The address names the replica instead")
        return None


def _replica(address: Any, instance: str | None, shared: dict[str, Any]) -> Replica:
    if not isinstance(address, str):
        raise ValueError("'targets' must be a list of HOST:PORT")
    address = address.strip()
    if re.search("[/@?#]", address):  # It may hold a password, so the message does not repeat it.
        raise ValueError("a target must be HOST:PORT, not a URL; use the labels __scheme__ and __metrics_path__")
    try:
        parsed, name = parse_address(address), instance or values.label(address.lower())
    except ValueError:
        raise ValueError(f"the target '{address[:80]}' is not HOST:PORT, such as 10.0.0.7:8080 or [::1]:8080") from None
    return Replica(name=name, host=parsed.host, port=urlsplit(f"//{address}").port, **shared)
