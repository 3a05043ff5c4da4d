"""Decide which keys and secret headers a target inherits, and refuse one that would reach the wrong host."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from collector.base.errors import ConfigError
from collector.base.keylike import is_secret
from collector.base.textfile import read_text
from collector.base.threads import Threads
from collector.config.address import Address, parse_address
from collector.config.layer import Layer
from collector.config.origins import Origin
from collector.config.public_hosts import Host, hosted_providers, if_it_is_your_own
from collector.config.secrets import carried_secrets
from collector.config.target import read_template

_KEY_SETTINGS = ("api_key", "api_key_file", "api_key_env")
_CARRIES_THE_KEY = re.compile(r"authorization|(.*-)?api[-_]?key", re.IGNORECASE)
_KEY_BYTES = 64 * 1024
_LONGEST_READ = 30.0
_DISK = Threads("key comparison", 4)


def _headers(layer: Layer) -> tuple[tuple[str, str], ...]:
    return layer.get("headers") or ()


def has_credentials(own: Layer, url: Address, auth: str | None) -> bool:
    """Tell whether a target's own settings say how it signs in. SigV4 takes its credentials from AWS's settings."""
    if ("url" in own and url.userinfo is not None) or url.is_signed(auth or "auto"):
        return True
    return any(key in own for key in _KEY_SETTINGS) or any(_CARRIES_THE_KEY.fullmatch(n) for n, _ in _headers(own))


def yielding_to(own: Layer, signs_in: bool, shared: Layer) -> Layer:
    """Return `shared` without the credentials that a target's `own` settings take the place of."""
    own_names = {name.lower() for name, _ in _headers(own)}

    def yields(name: str, value: str) -> bool:
        if signs_in and _CARRIES_THE_KEY.fullmatch(name):
            return True
        return name.lower() in own_names and is_secret(name.lower(), value)

    settings = {key: each for key, each in shared.settings.items() if not (signs_in and key in _KEY_SETTINGS)}
    if "headers" in settings:
        kept = tuple(header for header in _headers(shared) if not yields(*header))
        settings["headers"] = settings["headers"]._replace(value=kept)
    return Layer(settings)


class Secret(NamedTuple):
    what: str
    origin: Origin


def secrets_in(*layers: Layer) -> dict[str, Secret]:
    """Return the secrets by their values, so that one is known under any setting."""
    found = {}
    for layer in layers:
        for secret in carried_secrets(_typed(layer)):
            setting, value = secret.setting, secret.value
            if setting == "api_key_file":
                value = _key_in_file(value, layer.origins[setting])
            if secret.can_leak and value and is_secret("key", value):
                origin = layer.origins[setting if setting in layer else "api_key_env"]
                found[_bare(value)] = Secret(secret.what, origin)
    return found


def _typed(layer: Layer) -> dict[str, Any]:
    """A value that is not valid is left out. If it is used, the error comes when its target is made."""
    settings = {key: layer.get(key) for key in ("api_key", "api_key_file", "headers", "extra_body", "auth")}
    if "api_key_env" in layer:
        settings["api_key"] = os.environ.get(layer.get("api_key_env"), "").strip()
    with suppress(ConfigError):
        settings["url"] = layer.convert("url", parse_address)
    if "body" in layer and not _can_be_read_only_once(layer.get("body")):
        with suppress(ConfigError):
            settings["body"] = layer.convert("body", read_template)
    return settings


def _can_be_read_only_once(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113


def _key_in_file(path: str, origin: Origin) -> str:
    """A pipe, and a file that cannot be read, go by their paths."""

    def read() -> str:
        with suppress(ConfigError, OSError, ValueError):
            if Path(path).is_file():
                return read_text(Path(path), _KEY_BYTES).strip()
        return os.path.realpath(path)

    try:
        return _DISK.wait_for(read, key=path, timeout=_LONGEST_READ)
    except TimeoutError:
        raise origin.error(f"{path}: the file does not answer, as on a hung disk") from None


def _bare(value: str) -> str:
    return re.sub(r"(?i)^bearer +", "", value)


class Recipient(NamedTuple):
    """An entry of the config, and the secrets that it would be sent."""

    host: Host
    has_many_hosts: bool  # Its hosts come from files, so that of its URL is not one of them.
    secrets: frozenset[str]
    inherited: dict[str, Secret]

    @property
    def where(self) -> str:
        return "the hosts in the file_sd files" if self.has_many_hosts else self.host.url.host.removesuffix(".")


def require_no_leak(used: Sequence[Recipient], passed_over: Iterable[Recipient]) -> None:
    """Refuse an inherited secret that both a hosted provider and another host would get.

    The entries that a command passes over count too, because they show whom a secret may be meant for.
    """
    inherited = {value: secret for each in used for value, secret in each.inherited.items()}
    holders: dict[str, list[Recipient]] = defaultdict(list)
    for each in (*used, *passed_over):
        for value in each.secrets & inherited.keys():
            holders[value].append(each)
    shared = {value: group for value, group in holders.items() if len({each.where for each in group}) > 1}
    providers = hosted_providers({each.host for group in shared.values() for each in group if not each.has_many_hosts})
    for value, group in shared.items():
        for provider in (each for each in group if each.host in providers):
            other = next(each for each in group if each.where != provider.where)
            what, origin = inherited[value]
            raise ConfigError(
                f"{what} from {origin.mention()} would go both to {provider.where} and to {other.where}, "
                f"and {providers[provider.host]}; remove it there, and give each target that needs one its own "
                f"'api_key_file', 'api_key_env' or 'headers'{if_it_is_your_own(provider.host)}"
            )
