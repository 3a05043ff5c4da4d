"""A URL, split into its parts."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from collector.base.keylike import looks_like_key
from collector.config import hosted

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_HOST = re.compile(r"[\w.:%-]+")
DEFAULT_PORTS = {"http": 80, "https": 443}
_EXAMPLE = "write it like http://localhost:8080"
BAD_HOST = f"has a bad host or port; {_EXAMPLE}"


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str
    query: str = field(default="", repr=False)
    userinfo: str | None = field(default=None, repr=False)  # This is `user:password`, still percent-encoded.

    @property
    def label(self) -> str:
        """The host and port, which name a target unless the user names it."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.label}"

    @property
    def origin_with_credentials(self) -> str:
        return self.origin if self.userinfo is None else f"{self.scheme}://{self.userinfo}@{self.label}"

    @property
    def shown(self) -> str:
        """The URL without its credentials and query."""
        return self.origin + self.path

    @property
    def paid(self) -> bool:
        return hosted.is_paid(self.host, self.path)

    @property
    def sagemaker(self) -> bool:
        return hosted.is_sagemaker(self.path)

    @property
    def azure(self) -> bool:
        return hosted.is_azure(self.host, self.path, self.query)

    def is_signed(self, auth: str) -> bool:
        """Tell whether requests are signed with SigV4, under this value of the setting `auth`."""
        return auth == "sigv4" or (auth == "auto" and self.sagemaker and self.paid)

    @property
    def basic_auth(self) -> str | None:
        """The value of an Authorization header made from the URL's user and password."""
        if self.userinfo is None:
            return None
        user, _, password = self.userinfo.partition(":")
        token = base64.b64encode(f"{unquote(user)}:{unquote(password)}".encode())
        return f"Basic {token.decode()}"

    def is_origin_of(self, url: str) -> bool:
        without_port = self.origin.removesuffix(f":{DEFAULT_PORTS[self.scheme]}")
        return url.startswith((f"{self.origin}/", f"{without_port}/"))

    def url(self, path: str) -> str:
        """Return the URL of another path on this server, with the same query."""
        query = f"?{self.query}" if self.query else ""
        return self.origin + (path or "/") + query


def parse_address(text: str) -> Address:
    """Parse a URL, with or without its scheme. An error never repeats the URL, which may hold a password."""
    text = text.strip()
    if not set(text) & set(".:/") and looks_like_key(text):  # It would be sent to a name server, and become a label.
        raise ValueError("looks like a key, not a URL; if it is a host's name, put http:// before it")
    try:
        parts = urlsplit(text if _SCHEME.match(text) else f"//{text}")
        port = parts.port
        host = (parts.hostname or "").encode("idna").decode()
    except ValueError:
        raise ValueError(BAD_HOST) from None
    if parts.scheme not in ("", *DEFAULT_PORTS):
        raise ValueError(f"must start with http:// or https://; {_EXAMPLE}")
    if not _HOST.fullmatch(host) or host in DEFAULT_PORTS or port == 0:
        raise ValueError(BAD_HOST)
    if re.search(r"\s", text) or not text.isprintable():
        raise ValueError(f"holds a space or a control character; {_EXAMPLE}")

    scheme = parts.scheme or ("https" if port == 443 or hosted.needs_https(host) else "http")
    userinfo, at_sign, _ = parts.netloc.rpartition("@")
    return Address(
        scheme=scheme,
        host=host,
        port=port or DEFAULT_PORTS[scheme],
        path=quote(parts.path, safe="/%:@!$&'()*+,;="),
        query=parts.query,
        userinfo=userinfo if at_sign else None,
    )
