"""A request, ready to send. Building an `httpx.Request` for each would be a quarter of all that a request costs us."""

from functools import lru_cache

import httpx
from msgspec import Struct

from collector.base.errors import ConfigError


class HttpRequest(Struct, gc=False):
    url: httpx.URL
    target: str  # the path and query
    headers: dict[str, str]  # names are in lower case; values were checked when the settings were read
    body: bytes

    def as_bytes(self) -> bytes:
        headers = "".join([f"{name}: {value}\r\n" for name, value in self.headers.items()])
        return f"POST {self.target} HTTP/1.1\r\n{headers}\r\n".encode() + self.body

    def for_httpx(self) -> httpx.Request:
        return httpx.Request("POST", self.url, headers=self.headers, content=self.body)


@lru_cache(maxsize=4096)
def _template(url: str) -> HttpRequest:
    parsed = httpx.URL(url)
    headers = {"content-type": "application/json", "accept": "*/*", "accept-encoding": "identity"}
    return HttpRequest(parsed, parsed.raw_path.decode(), {"host": parsed.netloc.decode(), **headers}, b"")


def require_valid(url: str) -> None:
    try:
        httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError):
        raise ConfigError("the URL has a bad host or port; write it like http://localhost:8080") from None


def make_post(url: str, headers: dict[str, str], body: bytes) -> HttpRequest:
    template = _template(url)
    return HttpRequest(
        template.url, template.target, {**template.headers, **headers, "content-length": str(len(body))}, body
    )
