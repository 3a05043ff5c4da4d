"""What a URL says: the server's root, the endpoint if one is named, and which parts are secret."""

import base64
import re
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from msgspec import Struct

from collector.base import redact
from collector.base.errors import ConfigError

_PAID_HOSTS = (
    "openai.com", "azure.com", "azure.us", "azure.cn", "azure-api.net", "api.cognitive.microsoft.com",
    "anthropic.com", "googleapis.com", "mistral.ai", "groq.com", "together.xyz", "together.ai", "fireworks.ai",
    "openrouter.ai", "deepseek.com", "deepinfra.com", "x.ai", "cohere.com", "cohere.ai", "perplexity.ai",
    "cerebras.ai", "sambanova.ai", "router.huggingface.co", "api-inference.huggingface.co",
)  # fmt: skip
_PAID_AWS = re.compile(r"(^|\.)(runtime(-fips)?\.sagemaker|bedrock[a-z-]*)\..*(amazonaws\.com(\.cn)?|api\.aws)$")
_TRITON = re.compile(
    r"(?P<root>.*)/v2/models/(?P<model>[^/]+)(/versions/[^/]+)?(/(?P<route>infer|generate|generate_stream))?"
)
_ROUTE = re.compile(
    r"(?P<base>.*?)/(?P<route>chat/completions|completions|generate|generate_stream|invocations(-response-stream)?)"
)
_PUBLIC_QUERY = ("api-version",)


class Address(Struct, frozen=True):
    scheme: str
    host: str
    port: int
    path: str  # as given
    query: str
    basic: str | None  # an Authorization value made from the URL's user and password
    root: str  # the path above the server's own routes
    base: str  # the path that `route` hangs under
    route: str | None  # the endpoint that the URL names, such as "chat/completions"
    model: str | None  # from a Triton path

    @property
    def label(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.label}"

    @property
    def shown(self) -> str:
        """The URL without its credentials and query."""
        return self.origin + self.path

    @property
    def paid(self) -> bool:
        return _is_paid(self.host)

    @property
    def sagemaker(self) -> bool:
        return bool(re.search(r"/endpoints/[^/]+$", self.base) and (self.route or "").startswith("invocations"))

    @property
    def azure(self) -> bool:
        return "api-version=" in self.query or "/openai/deployments/" in self.path or self.host.endswith(".azure.com")

    def is_origin_of(self, url: str) -> bool:
        usual = f":{443 if self.scheme == 'https' else 80}"
        return url.startswith((f"{self.origin}/", f"{self.origin.removesuffix(usual)}/"))

    def url(self, path: str) -> str:
        """Another path on this server, with the same query."""
        return self.origin + (path or "/") + (f"?{self.query}" if self.query else "")


def _is_paid(host: str) -> bool:
    return bool(_PAID_AWS.search(host)) or any(host == paid or host.endswith("." + paid) for paid in _PAID_HOSTS)


def _split(text: str, what: str) -> tuple[SplitResult, str, int | None]:
    """The messages never repeat the URL, which may hold a password."""
    example = "write it like http://localhost:8080"
    try:
        parts = urlsplit(text if re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", text) else f"//{text}")
        port = parts.port
        host = (parts.hostname or "").encode("idna").decode()
    except ValueError:
        raise ConfigError(f"{what} has a bad host or port; {example}") from None
    if parts.scheme not in ("", "http", "https"):
        raise ConfigError(f"{what} must start with http:// or https://; {example}")
    if not re.fullmatch(r"[\w.:%-]+", host) or host in ("http", "https") or port == 0:
        raise ConfigError(f"{what} has a bad host or port; {example}")
    if re.search(r"\s", text) or not text.isprintable():
        raise ConfigError(f"{what} holds a space or a control character; {example}")
    return parts, host, port


def _register_secrets(parts: SplitResult) -> str | None:
    for name, value in parse_qsl(parts.query):
        if name not in _PUBLIC_QUERY:
            redact.register(value)
    for pair in parts.query.split("&"):
        if pair.partition("=")[0] not in _PUBLIC_QUERY:
            redact.register(pair.split("=", 1)[-1])
    if parts.username is None:
        return None
    user, password = unquote(parts.username), unquote(parts.password or "")
    token = base64.b64encode(f"{user}:{password}".encode()).decode()
    for secret in (password or user, parts.password or "", token):
        redact.register(secret)
    return f"Basic {token}"


def parse_address(text: str, what: str = "the URL") -> Address:
    """Accepts a server's root, its /v1 or a full endpoint, with or without a scheme or a trailing slash."""
    parts, host, port = _split(text.strip(), what)
    scheme = parts.scheme or ("https" if port == 443 or _is_paid(host) else "http")
    given = quote(parts.path, safe="/%:@!$&'()*+,;=")
    base, route, model = given.rstrip("/"), None, None
    if match := _TRITON.fullmatch(base):
        root, route, model = match["root"], match["route"], unquote(match["model"])
        base = base.removesuffix(f"/{route}")
    else:
        if match := _ROUTE.fullmatch(base):
            base, route = match["base"], match["route"]
        root = base.removesuffix("/v1")
    port = port or (443 if scheme == "https" else 80)
    return Address(scheme, host, port, given, parts.query, _register_secrets(parts), root, base, route, model)
