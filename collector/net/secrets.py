"""Tell which parts of a target's headers and URLs are secret, and have them masked.

Masking is by value, everywhere. So a value that is no secret, such as a model's name, must never be registered.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote, unquote_plus

from collector.base import redact
from collector.base.keylike import is_secret, looks_like_key
from collector.config.address import Address
from collector.config.credentials import has_secret
from collector.config.settings import Target

_LONG_WORD = re.compile(r"[^\s;,=\"]{12,}")  # This finds a secret inside a longer value, such as a cookie's.
_BEFORE_A_KEY = re.compile(r"((api|access|auth)[-_]?)?(key|token|secret)s?")
_BEFORE_A_NAME = re.compile(r"(model|deployment|adapter|(serving-)?endpoint)s?")
_SHORTEST_IN_A_PATH = 8


def register_header_secrets(owner: object, headers: dict[str, str]) -> None:
    """Header names are in lower case. The secrets are masked while `owner` lives."""
    secrets = []
    for name, value in headers.items():
        if is_secret(name, value):
            secrets += [value, *_LONG_WORD.findall(value)]
            if name.endswith("authorization"):
                secrets.append(value.partition(" ")[2])
    redact.register(owner, secrets)


def _secrets_in_path(path: str) -> Iterator[str]:
    """A part of a path is named by the part before it, as in /token/VALUE and /models/NAME."""
    for before, part in pairwise(re.split(r"[/;=]", path)):
        is_named_key = _BEFORE_A_KEY.fullmatch(before.lower()) and len(part) >= _SHORTEST_IN_A_PATH
        is_plain_word = part.isalpha() and part.islower()
        is_name = _BEFORE_A_NAME.fullmatch(before.lower())
        if (is_named_key and not is_plain_word) or (not is_name and looks_like_key(unquote(part))):
            yield part


def _url_secrets(address: Address) -> list[str]:
    """Each secret is masked both as it is written and decoded."""
    secrets = []
    for part in _secrets_in_path(address.path):
        secrets += [part, unquote(part)]
    for pair in address.query.split("&"):
        name, _, value = pair.partition("=") if "=" in pair else ("", "", pair)
        if value and is_secret(name.lower(), unquote_plus(value)):
            secrets += [value, unquote_plus(value)]
    if address.userinfo is not None and address.basic_auth:
        user, _, password = address.userinfo.partition(":")
        secrets += [unquote(password or user), password, address.basic_auth.removeprefix("Basic ")]
    return secrets


def register_url_secrets(address: Address) -> None:
    redact.register(address, _url_secrets(address))


def sends_a_secret(target: Target) -> bool:
    """Tell whether a target's requests are signed, or have a secret in their headers or their URL."""
    return has_secret(target) or target.url.is_signed(target.auth) or bool(_url_secrets(target.url))
