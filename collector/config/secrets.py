"""Tell which secrets a request carries, for the leak check, the check of a fleet and the probe gate."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus

from collector.base.body_values import body_values
from collector.base.keylike import is_secret, is_surely_a_key, looks_like_key
from collector.config.address import Address
from collector.config.settings import ProbeConfig, Target
from collector.config.template import NAMES

_BEFORE_A_KEY = re.compile(r"((api|access|auth)[-_]?)?(key|token|secret)s?")
_BEFORE_A_NAME = re.compile(r"(model|deployment|adapter|(serving-)?endpoint)s?")
_SHORTEST_IN_A_PATH = 8


class Carried(NamedTuple):
    setting: str
    value: str  # For a key file, this is its path.
    can_leak: bool = True  # This is false for a signature, which suits one host, and for what merely looks random.
    what: str = "the key"


def carried_secrets(settings: Mapping[str, Any]) -> Iterator[Carried]:
    """`settings` holds typed values under the names of their options. Any of them may be absent."""
    if (key := settings.get("api_key")) and is_secret("key", key):
        yield Carried("api_key", key)
    if path := settings.get("api_key_file"):
        yield Carried("api_key_file", path)
    for name, value in settings.get("headers") or ():
        if value and is_secret(name.lower(), value):
            yield Carried("headers", value, is_surely_a_key(name.lower(), value), f"the header {name}")
    if url := settings.get("url"):
        yield from secrets_in_url(url)
        if url.is_signed(settings.get("auth") or "auto"):
            yield Carried("auth", "", can_leak=False)
    template = settings.get("body")
    bodies = {"extra_body": settings.get("extra_body"), "body": template and template.fill(dict.fromkeys(NAMES, ""))}
    for setting, body in bodies.items():
        for found in body_values(body):
            if found.text and found.is_key and is_secret("key", found.text):
                yield Carried(setting, found.text)


def carried_by(target: Target, probes: Iterable[ProbeConfig]) -> list[Carried]:
    return [secret for probe in probes for secret in carried_secrets(vars(target) | vars(probe.request))]


def _secrets_in_path(path: str) -> Iterator[tuple[str, bool]]:
    """A part of a path is named by the part before it, as in /token/VALUE and /models/NAME."""
    for before, part in pairwise(re.split(r"[/;=]", path)):
        is_named_key = _BEFORE_A_KEY.fullmatch(before.lower()) and len(part) >= _SHORTEST_IN_A_PATH
        is_plain_word = part.isalpha() and part.islower()
        is_name = _BEFORE_A_NAME.fullmatch(before.lower())
        if (is_named_key and not is_plain_word) or (not is_name and looks_like_key(unquote(part))):
            yield part, is_surely_a_key(before.lower(), unquote(part))


def secrets_in_url(address: Address) -> Iterator[Carried]:
    """Each secret is given both as it is written and decoded."""
    for part, is_sure in _secrets_in_path(address.path):
        yield from (Carried("url", text, is_sure) for text in (part, unquote(part)))
    for pair in address.query.split("&"):
        name, _, value = pair.partition("=") if "=" in pair else ("", "", pair)
        decoded = unquote_plus(value)
        if value and is_secret(name.lower(), decoded):
            yield from (Carried("url", text, is_surely_a_key(name.lower(), decoded)) for text in (value, decoded))
    if address.userinfo is not None and address.basic_auth:
        user, _, password = address.userinfo.partition(":")
        for text in (unquote(password or user), password, address.basic_auth.removeprefix("Basic ")):
            yield Carried("url", text)
