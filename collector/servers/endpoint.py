"""Choose the API and route for a server, and turn prompts into calls."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from collector.base.errors import ConfigError
from collector.config.address import Address
from collector.config.settings import RequestSettings
from collector.config.template import Template
from collector.data.prompt import Prompt
from collector.protocols import bodies
from collector.protocols.decoder import Decoder
from collector.protocols.native import SglangDecoder, TgiDecoder
from collector.protocols.openai import OpenAIDecoder
from collector.protocols.paths import PathDecoder, TritonDecoder, compile_paths
from collector.protocols.phasemap import parse_rules
from collector.servers import PROFILES
from collector.servers.profile import Server

MODES = ("stream", "plain")
DEFAULT_OUTPUT_TOKENS = 128
_API_OF_ROUTE = {
    "chat/completions": "chat",
    "completions": "completions",
    "generate": "generate",
    "generate_stream": "generate",
    "infer": "infer",
}
_API_OF_BODY = {"messages": "chat", "prompt": "completions", "inputs": "generate", "text": "generate"}


class Call(NamedTuple):
    url: str
    body: bytes
    mode: str
    decoder: Decoder


def _choose_api(address: Address, server: Server, ask: RequestSettings, needs_chat: bool) -> str:
    named = _API_OF_ROUTE.get(address.route or "")
    if ask.api == "custom" or (ask.api == "auto" and ask.body):
        return "custom"
    if ask.body:
        raise ConfigError(f"--body is for --api custom, not --api {ask.api}; to add fields use --extra-body")
    if named and ask.api not in ("auto", named):
        raise ConfigError(f"--api {ask.api} does not fit a URL that ends in /{address.route}; give the server's root")
    if named or ask.api != "auto":
        return named or ask.api
    if server.behind_gateway:
        return "chat"
    if server.kind == "triton":
        return "generate"
    return "chat" if needs_chat or address.base != address.root else PROFILES[server.kind].default_api


def _limit_field(address: Address, ask: RequestSettings) -> str:
    """OpenAI's reasoning models refuse `max_tokens`, and many other servers know nothing else."""
    if ask.max_tokens_field != "auto":
        return ask.max_tokens_field
    if "max_completion_tokens" in (ask.extra_body or {}):
        return "max_completion_tokens"
    version = re.search(r"api-version=(\d{4}-\d\d)", address.query)
    azure = address.azure and "/openai/" in address.path and (not version or version[1] >= "2024-09")
    newer = azure or address.host.endswith("api.openai.com")
    return "max_completion_tokens" if newer and "max_tokens" not in (ask.extra_body or {}) else "max_tokens"


class Endpoint:
    """Making one checks everything in `ask` that can be checked without sending."""

    def __init__(
        self,
        address: Address,
        server: Server,
        ask: RequestSettings,
        *,
        needs_chat: bool = False,
        whole_bodies: bool = False,
        force_length: bool = True,
    ) -> None:
        self.server = server
        self._address = address
        self._ask = ask
        self.timeout = ask.timeout
        self._paths = compile_paths(ask)
        self.phase_rules = parse_rules(ask.phase)
        self.api = _choose_api(address, server, ask, needs_chat or ask.system_prompt is not None)
        self._template = Template(ask.body) if ask.body else None
        if self.api == "custom" and not self._template and not whole_bodies:
            raise ConfigError("--api custom needs --body FILE: JSON holding {{prompt}}")
        if any(self._paths) and not self._paths.text and self.api != "custom" and server.kind != "triton":
            raise ConfigError("the other --*-path flags replace the built-in reader, so they need --text-path too")
        can_force = PROFILES[server.kind].forces_length and self.api != "custom" and not server.behind_gateway
        self.forces_length = can_force and force_length and not ask.natural_stop
        self._limit_field = _limit_field(address, ask)
        self._urls: dict[tuple[str, str], str] = {}
        self.mode_is_fixed = self.api == "custom" and not (self._template and "stream" in self._template.names)
        self.modes = self._choose_modes()

    def require_model(self) -> None:
        """Raise if the server needs to be told a model and we cannot know which."""
        if self.server.model is None and self.api != "custom" and (self.server.models or self.server.kind == "triton"):
            offered = ", ".join(self.server.models[:8]) + (", ..." if len(self.server.models) > 8 else "")
            raise ConfigError("choose a model with --model" + (f"; the server offers {offered}" if offered else ""))

    def _choose_modes(self) -> tuple[str, ...]:
        mode = self._ask.mode
        if self.mode_is_fixed:
            document = self._template.document if self._template else None
            streams = "stream" in self._address.path or (isinstance(document, dict) and document.get("stream") is True)
            return (mode,) if mode in MODES else ("stream" if streams else "plain",)
        possible = ("plain",) if self.api == "infer" else ("stream",) if self.server.decoupled else MODES
        if mode in MODES and mode not in possible:
            raise ConfigError(f"--mode {mode} is not possible on this endpoint; use --mode {possible[0]}")
        return (mode,) if mode in MODES else possible

    def path(self, mode: str, api: str | None = None) -> str:
        address, api = self._address, api or self.api
        suffix = "_stream" if mode == "stream" else ""
        if address.sagemaker:
            return f"{address.base}/invocations" + ("-response-stream" if mode == "stream" else "")
        if api == "custom" or api == "infer" or address.route == "invocations":
            return address.path
        if self.server.kind == "triton" and api == "generate":
            model = address.base if address.model else f"{address.root}/v2/models/{quote(self.server.model or '')}"
            return f"{model}/generate{suffix}"
        if api == "generate":
            return f"{address.root}/generate" + ("" if self.server.kind == "sglang" else suffix)
        below_v1 = address.route or address.base != address.root or "/deployments/" in address.base
        bare = below_v1 or "api-version=" in address.query or re.search(r"/v\d[^/]*/openai$", address.base)
        return (address.base if bare else f"{address.root}/v1") + ("/chat" if api == "chat" else "") + "/completions"

    def call(self, prompt: Prompt, mode: str) -> Call:
        if prompt.body is None:
            api, body = self.api, self._body(prompt, mode == "stream")
        else:
            api, mode, body = self._given_body(prompt.body, mode)
        if api == "generate" and (self._address.route or "").startswith("invocations"):
            body["stream"] = mode == "stream"  # one route serves both
        if self._ask.extra_body:
            body = bodies.merge(body, self._ask.extra_body)
        if (api, mode) not in self._urls:
            self._urls[api, mode] = self._address.url(self.path(mode, api))
        return Call(self._urls[api, mode], msgspec.json.encode(body), mode, self._decoder(api))

    def _body(self, prompt: Prompt, stream: bool) -> Any:
        ask, kind = self._ask, self.server.kind
        wish = bodies.GenerationParams(
            prompt.text if prompt.messages is None or self.api == "chat" else transcript(prompt.messages),
            prompt.messages or [{"role": "user", "content": prompt.text}],
            self.server.model or ("tgi" if kind == "tgi" else None),
            prompt.output_tokens or DEFAULT_OUTPUT_TOKENS,
            stream,
            self.forces_length,
            ask.temperature,
            ask.top_p,
        )
        if self.api == "chat":
            return bodies.chat(wish, kind, self._limit_field)
        if self.api == "completions":
            return bodies.completions(wish, kind)
        if self._template:
            return self._template.fill(_placeholders(wish, "system_prompt" in self._template.names))
        if kind == "triton":
            return (bodies.triton_infer if self.api == "infer" else bodies.triton_generate)(wish, self.server.inputs)
        return bodies.sglang(wish) if kind == "sglang" else bodies.tgi(wish)

    def _given_body(self, given: dict[str, Any], mode: str) -> tuple[str, str, dict[str, Any]]:
        """A dataset's whole body says which API it is for and, unless --mode is given, whether it streams."""
        api, body = self.api, dict(given)
        if api == "custom" or self.server.kind == "triton":
            return api, mode, body
        if self._ask.api == "auto" and self._address.route not in _API_OF_ROUTE:
            api = next((api for key, api in _API_OF_BODY.items() if key in body), api)
        route_decides = api == "generate" and self.server.kind != "sglang"
        if self._ask.mode is None and ("stream" in body or not route_decides):
            mode = "stream" if body.get("stream") else "plain"
        elif not route_decides and bool(body.get("stream")) != (mode == "stream"):
            body.pop("stream_options", None)
            body |= {"stream": mode == "stream"} if api == "generate" else bodies.streaming(mode == "stream")
        if api != "generate" and self.server.model:
            body.setdefault("model", self.server.model)
        return api, mode, body

    def _decoder(self, api: str) -> Decoder:
        kind = self.server.kind
        if kind == "triton" and api not in ("chat", "completions"):
            return TritonDecoder(self._paths)
        if api == "custom" or self._paths.text:
            return PathDecoder(self._paths)
        if api == "generate":
            return SglangDecoder() if kind == "sglang" else TgiDecoder()
        return OpenAIDecoder("openai" if self.server.behind_gateway else kind)  # a gateway makes its own chunks


def _placeholders(wish: bodies.GenerationParams, system_apart: bool) -> dict[str, Any]:
    system = [message for message in wish.messages if message["role"] == "system"]
    return {
        "prompt": transcript([m for m in wish.messages if m not in system]) if system_apart else wish.text,
        "system_prompt": transcript(system),
        "messages": wish.messages,
        "max_tokens": wish.max_tokens,
        "model": wish.model or "",
        "stream": wish.stream,
    }


def transcript(messages: list[dict[str, Any]]) -> str:
    """Messages as one text, for an API that has no roles."""
    return "\n\n".join(str(message.get("content") or "") for message in messages)
