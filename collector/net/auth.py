"""The headers that identify us to a server: the user's own, and the API key in the form that the server wants."""

import logging
import os
import re
import time
from pathlib import Path

from collector import __version__
from collector.base import redact
from collector.base.errors import ConfigError
from collector.base.textfile import read_text
from collector.config.address import Address
from collector.config.settings import Target
from collector.config.values import header_value

log = logging.getLogger(__name__)

USER_AGENT = f"tokenpulse/{__version__}"
_KEY_BYTES = 64 * 1024
_TOKEN = re.compile(r"[^\s;,=\"]{12,}")  # a secret inside a longer value, such as a cookie's
_PUBLIC_HEADERS = ("accept", "accept-encoding", "connection", "content-type", "host", "user-agent")


def auth_scheme(target: Target, address: Address) -> str:
    return "sigv4" if target.auth == "auto" and address.sagemaker and address.paid else target.auth


def _read_key(path: str) -> str:
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a name as long as some keys
        raise ConfigError("the file that --api-key-file names cannot be found; give its path, not the key")
    try:
        key = header_value(read_text(Path(path), _KEY_BYTES))
    except ValueError as error:
        raise ConfigError(f"{path}: the key {error}; the file must hold the key alone") from None
    if not key:
        raise ConfigError(f"{path}: the key file is empty")
    return key


def _key_headers(key: str, scheme: str, address: Address) -> dict[str, str]:
    bearer = {"authorization": key if key.lower().startswith("bearer ") else f"Bearer {key}"}
    if scheme == "bare":
        return {"authorization": key}
    if scheme == "api-key":
        return {"api-key": key}
    entra_token = key.startswith("eyJ")
    if scheme == "auto" and address.azure and not entra_token:
        # Azure OpenAI reads a Bearer value as an Entra token; Azure AI's own client sends both headers.
        return {"api-key": key} if "/openai/" in address.path else {"api-key": key, **bearer}
    return bearer


class Credentials:
    """A target's headers. A key file is looked at again at most once a second, so a rotated key is picked up."""

    def __init__(self, target: Target, address: Address) -> None:
        self._target = target
        self._address = address
        self._checked = time.monotonic()
        self._complaint = ""
        self._headers = self._build(_read_key(target.api_key_file) if target.api_key_file else target.api_key)

    def _build(self, key: str | None) -> dict[str, str]:
        headers = {"user-agent": USER_AGENT}
        if self._address.basic:
            headers["authorization"] = self._address.basic
        if key:
            headers |= _key_headers(key, self._target.auth, self._address)
        headers |= {name.lower(): value for name, value in self._target.headers}
        for name, value in headers.items():
            if name not in _PUBLIC_HEADERS:
                redact.register(value)
                redact.register(value.partition(" ")[2] if name.endswith("authorization") else "")
                for part in _TOKEN.findall(value):
                    redact.register(part)
        return headers

    def headers(self) -> dict[str, str]:
        path = self._target.api_key_file
        if path and time.monotonic() - self._checked > 1:
            self._checked = time.monotonic()
            try:
                self._headers, self._complaint = self._build(_read_key(path)), ""
            except ConfigError as error:
                if str(error) != self._complaint:
                    log.warning("%s; keeping the last key", error)
                self._complaint = str(error)
        return self._headers
