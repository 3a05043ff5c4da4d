"""Tell from the path of a user's request which API it called, and so how its reply is read."""

import re
from dataclasses import replace

from msgspec import structs

from collector.config.address import Address
from collector.config.settings import RequestSettings
from collector.servers.api_choice import API_OF_ENDPOINT, ENDPOINT_OF_COMMON_API
from collector.servers.endpoint import Endpoint
from collector.servers.registry import profile_of
from collector.servers.reply_format import ReplyFormat
from collector.servers.server_info import ServerInfo

_OWN_ROUTE = "custom"
_SHARED_ROUTES = ("/", "/invocations")  # These serve several APIs, so the reply has to show which.
_API_OF_ROUTE = {
    f"/v1/{endpoint}" if api in ENDPOINT_OF_COMMON_API else f"/{endpoint}": api
    for endpoint, api in API_OF_ENDPOINT.items()
}
_ALIASES = {"embedding": "embeddings", "reranking": "rerank"}
ENCODER_PATHS = ".*/(embeddings?|embed|rerank|reranking)/?"
_NOT_A_THREAD = "(?!.*/threads/[^/]+/messages)"  # OpenAI's Assistants API only stores what is posted there.
_ENDPOINT = re.compile(f"{_NOT_A_THREAD}.*?/({'|'.join(API_OF_ENDPOINT)}|embedding|reranking|invocations)/?")


class UserRoutes:
    """`settings` are those of the target's first probe, which say how a custom endpoint and its timings are read."""

    def __init__(self, address: Address, settings: RequestSettings) -> None:
        self._address = address
        self._settings = settings
        is_custom = settings.api == "custom" or settings.body is not None or bool(settings.text_path)
        self._own_path = (address.path or "/") if is_custom else None
        self._server: ServerInfo | None = None

    @property
    def measured_paths(self) -> str:
        """This regular expression matches the paths for which `route_of` has an answer."""
        root = self._address.path.rstrip("/")
        return f"{_ENDPOINT.pattern}|/|{re.escape(root)}/?"

    def route_of(self, path: str, server: ServerInfo) -> str:
        """Return one of a few fixed names, so that no caller can choose the value of a label."""
        if path == self._own_path:
            return _OWN_ROUTE
        for api in profile_of(server.kind).native_apis:
            if "/" in api and path.rstrip("/").endswith(f"/{api}"):  # Such an API is named after its path.
                return f"/{api}"
        match = _ENDPOINT.fullmatch(path)
        if match is None:
            return "/"
        endpoint = _ALIASES.get(match[1], match[1])
        return f"/v1/{endpoint}" if f"/v1/{endpoint}" in _API_OF_ROUTE else f"/{endpoint}"

    def reply_format(self, server: ServerInfo, route: str, mode: str, opening: bytes) -> ReplyFormat:
        """`opening` is the start of the reply's body. The reply decides the mode, and `mode` stands if it fails."""
        if server is not self._server:
            self._adapt_to(server)
        if route == _OWN_ROUTE:
            reply_format = self._own_endpoint.reply_format(self._own_endpoint.api, mode)
        elif route in _SHARED_ROUTES:
            reply_format = self._built_in.reply_format("chat" if b'"choices"' in opening else "generate", mode)
        else:
            reply_format = self._built_in.reply_format(_API_OF_ROUTE.get(route, route[1:]), mode)
        return structs.replace(reply_format, mode_is_a_guess=True)

    def _adapt_to(self, server: ServerInfo) -> None:
        only_timings = RequestSettings(phase=self._settings.phase)
        self._built_in = Endpoint(replace(self._address, path=""), server, only_timings)
        self._own_endpoint = Endpoint(self._address, server, self._settings) if self._own_path else self._built_in
        self._server = server
