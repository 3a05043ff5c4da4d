"""Have the secrets in a target's headers and URLs masked.

Masking is by value, everywhere. So a value that is no secret, such as a model's name, must never be registered.
"""

import re

from collector.base import redact
from collector.base.keylike import is_secret
from collector.config.address import Address
from collector.config.secrets import secrets_in_url

_LONG_WORD = re.compile(r"[^\s;,=\"]{12,}")  # This finds a secret inside a longer value, such as a cookie's.


def register_header_secrets(owner: object, headers: dict[str, str]) -> None:
    """Header names are in lower case. The secrets are masked while `owner` lives."""
    secrets = []
    for name, value in headers.items():
        if is_secret(name, value):
            secrets += [value, *_LONG_WORD.findall(value)]
            if name.endswith("authorization"):
                secrets.append(value.partition(" ")[2])
    redact.register(owner, secrets)


def register_url_secrets(address: Address) -> None:
    redact.register(address, [secret.value for secret in secrets_in_url(address)])
