"""Decide which keys and secret headers a target inherits, and refuse one that would reach the wrong host."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from collector.base.errors import ConfigError
from collector.base.keylike import is_key_field, is_secret
from collector.config.address import Address
from collector.config.layer import Layer
from collector.config.origins import Origin
from collector.config.public_hosts import Host, hosted_providers, if_it_is_your_own
from collector.config.settings import Target

_KEY_SETTINGS = ("api_key", "api_key_file", "api_key_env")
_CARRIES_THE_KEY = re.compile(r"authorization|(.*-)?api[-_]?key", re.IGNORECASE)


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
    """Return the secrets by their values, so that one is known under any setting. A file goes by its path."""
    return {value: secret for layer in layers for value, secret in _secrets_of(layer).items()}


def _secrets_of(layer: Layer) -> dict[str, Secret]:
    found = {}
    for key in _KEY_SETTINGS:
        if key in layer:
            value = layer.get(key)
            if key == "api_key_env":
                value = os.environ.get(value, "").strip()
            elif key == "api_key_file":
                value = os.path.realpath(value)
            if value and is_secret("key", value):
                found[_bare(value)] = Secret("the key", layer.origins[key])
    for name, value in _headers(layer):
        if is_secret(name.lower(), value):
            found[_bare(value)] = Secret(f"the header {name}", layer.origins["headers"])
    for value in _keys_in_body(layer.get("extra_body")):
        found[_bare(value)] = Secret("the key", layer.origins["extra_body"])
    return found


def _keys_in_body(fields: Any) -> Iterator[str]:
    for name, value in fields.items() if isinstance(fields, dict) else ():
        if isinstance(value, str) and value and is_key_field(name.lower()) and is_secret("key", value):
            yield value
        yield from _keys_in_body(value)


def _bare(value: str) -> str:
    return re.sub(r"(?i)^bearer +", "", value)


def has_secret(target: Target) -> bool:
    """Tell whether a target has a key, a secret header or a password."""
    if target.api_key_file or target.url.userinfo is not None:
        return True
    return any(value and is_secret(name.lower(), value) for name, value in (("key", target.api_key), *target.headers))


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
