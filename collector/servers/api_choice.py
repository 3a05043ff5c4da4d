"""Choose which of a server's APIs to call, from the settings, the URL and the server's kind."""

import re

from collector.base.errors import ConfigError
from collector.config.address import Address
from collector.config.settings import RequestSettings
from collector.data.task import Task
from collector.protocols.messages import ANTHROPIC_HOST
from collector.servers.registry import profile_of
from collector.servers.routes import Route, unsupported_endpoint
from collector.servers.server_info import ServerInfo

# Any server may have these APIs. They hang under its /v1, or under another base that the URL gives.
ENDPOINT_OF_COMMON_API = {
    "chat": "chat/completions",
    "completions": "completions",
    "responses": "responses",
    "messages": "messages",
    "embeddings": "embeddings",
    "rerank": "rerank",
}
TASK_OF_API: dict[str, Task] = {
    **dict.fromkeys(("embeddings", "embed", "api/embed"), "embeddings"),
    "rerank": "rerank",
}
APIS_WITH_ROLES = ("chat", "responses", "messages")
API_OF_ENDPOINT = {
    **{endpoint: api for api, endpoint in ENDPOINT_OF_COMMON_API.items()},
    "generate": "generate",
    "generate_stream": "generate",
    "infer": "infer",
    "api/chat": "api/chat",
    "api/embed": "api/embed",
    "embed": "embed",
}
_API_OF_BODY_KEY = {
    "messages": "chat",
    "input": "responses",  # A body of this API can have a `prompt` and a `text` too, so it comes before them.
    "prompt": "completions",
    "inputs": "generate",
    "text": "generate",
}
_ENDS_IN_VERSION = re.compile(r"/v\d+([.p]\d+)*(-?(alpha|beta|preview)\d*)?$", re.IGNORECASE)
_VERSIONED_OPENAI_PATH = re.compile(r"/v\d[^/]*/openai$")  # Google's is /v1beta/openai.


def choose_api(address: Address, route: Route, server: ServerInfo, settings: RequestSettings, needs_chat: bool) -> str:
    if settings.api == "custom" or (settings.api == "auto" and settings.body):
        return "custom"
    stated = settings.origins.mention("api", settings.api)
    if settings.body:
        body = settings.origins.mention("body")
        raise ConfigError(f"{body} is for --api custom, not {stated}; to add fields use --extra-body")
    if route.endpoint is None and route.kind is None and (other := unsupported_endpoint(address.path)):
        ways = "give the server's root or a route for generation, embeddings or reranking, or use --api custom"
        raise ConfigError(f"the route {other} is not supported; {ways}")
    named_by_url = API_OF_ENDPOINT.get(route.endpoint or "")
    if named_by_url and settings.api not in ("auto", named_by_url, TASK_OF_API.get(named_by_url)):
        raise ConfigError(f"{stated} does not fit a URL that ends in /{route.endpoint}; give the server's root")
    profile = profile_of(server.kind)
    if named_by_url == "embeddings" and route.base.endswith("/api"):  # Ollama's old route there takes one text only.
        return profile.api_of_task.get("embeddings", named_by_url)
    if named_by_url or settings.api != "auto":
        return named_by_url or settings.api

    if address.host == ANTHROPIC_HOST:
        return "messages"
    if server.unsupported:
        raise ConfigError(f"{server.unsupported} cannot be probed; give --interval 0 to only scrape, or --api custom")
    if server.task != "generation":
        return profile.api_of_task.get(server.task, server.task)
    if native := profile.native_apis.get(profile.default_api):
        needs_chat = needs_chat and not native.takes_messages
    url_means_chat = _is_versioned_base(route, server)
    if server.behind_gateway or (profile.has_chat and (needs_chat or url_means_chat)):
        return "chat"
    return profile.default_api


def api_of_body(body: dict[str, object], usual_api: str) -> str:
    """Return the API that a dataset's whole request body was written for."""
    if usual_api in TASK_OF_API:
        return usual_api
    if "messages" in body and usual_api in ("chat", "messages"):  # A simple body fits both.
        return usual_api
    for key, api in _API_OF_BODY_KEY.items():
        if key in body:
            return api
    return usual_api


def _is_versioned_base(route: Route, server: ServerInfo) -> bool:
    """A path that ends in a version, such as /v1 or /api/paas/v4, is a base, as it is for OpenAI's clients.

    The exception is a prefix such as /v2 in front of a whole server, whose own routes have answered below it.
    """
    if route.base != route.root:
        return True
    is_whole_server = bool(server.version or server.offered_models)
    return not is_whole_server and _ENDS_IN_VERSION.search(route.base) is not None


def openai_style_path(api: str, address: Address, route: Route, server: ServerInfo) -> str:
    """A bare root gets /v1. Any URL that already points below it is taken as the base."""
    is_base = (
        route.endpoint is not None
        or _is_versioned_base(route, server)
        or "/deployments/" in route.base
        or "api-version=" in address.query
        or _VERSIONED_OPENAI_PATH.search(route.base)
    )
    base = route.base if is_base else f"{route.root}/v1"
    return f"{base}/{ENDPOINT_OF_COMMON_API[api]}"


def max_tokens_field(address: Address, settings: RequestSettings) -> str:
    """OpenAI's reasoning models refuse `max_tokens`, and many other servers know nothing else."""
    if settings.max_tokens_field != "auto":
        return settings.max_tokens_field
    for name in ("max_completion_tokens", "max_tokens"):
        if name in (settings.extra_body or {}):
            return name
    version = re.search(r"api-version=(\d{4}-\d\d)", address.query)
    recent_azure = address.azure and "/openai/" in address.path and (not version or version[1] >= "2024-09")
    return "max_completion_tokens" if recent_azure or address.host.endswith("api.openai.com") else "max_tokens"
