"""Ollama. It has no metrics endpoint, and only its own APIs report timings. A request loads the model that it names."""

import re
import time
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from collector.base.mappings import drop_none
from collector.data.lineup import ServerTiming
from collector.protocols.bodies import Body, GenerationParams
from collector.protocols.decoder import Decoder, unrecognised
from collector.protocols.encoders import EmbeddingsDecoder, embeddings_body
from collector.protocols.failures import ReplyError
from collector.protocols.forms import Forms, chat_tools, with_first_user_turn
from collector.protocols.json_values import UNREADABLE, dig, parse_json, to_seconds, token_count
from collector.protocols.typed_events import objects_in
from collector.servers.profile import Extras, Headers, NativeApi, Profile
from collector.servers.routes import Route
from collector.servers.server_info import Lookup, ServerInfo, SleepState, entries_with, label_text

_NANOSECOND = 1e-9
_YEAR = 365 * 86400  # A model that is to stay loaded for ever expires in a few centuries.
_DURATIONS = ("total_duration", "load_duration", "prompt_eval_duration", "eval_duration")


class _Details(NamedTuple):
    prefix: str  # Ollama's own routes hang under this path, below the target's root.
    context_size: int | None  # A request has to ask for this size to leave the loaded model as it is.
    shown_size: Any  # This is the context size that Ollama showed, or None if the model was not loaded.


def _find_prefix(get: Lookup) -> str | None:
    """A URL that ends in /api or /api/generate has the /api in its root. Other servers have a /version too."""
    for prefix in ("/api", ""):
        if isinstance(dig(get(f"{prefix}/version"), "version"), str) and _lists_models(get(f"{prefix}/tags")):
            return prefix
    return None


def _lists_models(reply: Any) -> bool:
    return isinstance(reply, dict) and "models" in reply


def _short_name(name: str) -> str:
    return name.removesuffix(":latest")


def _models_at(get: Lookup, path: str) -> dict[str, dict[str, Any]]:
    return {_short_name(entry["name"]): entry for entry in entries_with("name", dig(get(path), "models"))}


def _generates_text(description: Any) -> bool:
    """Releases that list no capabilities mark an embedding model by its pooling type."""
    capabilities = dig(description, "capabilities")
    if isinstance(capabilities, list):
        return "completion" in capabilities
    return _model_fact(description, "pooling_type") is None


def _model_fact(description: Any, name: str) -> Any:
    architecture = dig(description, "model_info", "general.architecture")
    return dig(description, "model_info", f"{architecture}.{name}")


def _context_size(loaded: dict[str, Any], description: Any) -> int | None:
    """Ollama reloads a model for a request whose context size, or the default, differs from the one last asked for.

    It shows that size cut down to the model's greatest. What was asked for is then unknown, and the default is likely.
    """
    size = token_count(loaded.get("context_length"))
    greatest = token_count(_model_fact(description, "context_length"))
    return size if size and size != greatest else None


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    prefix = _find_prefix(get)
    if prefix is None:
        return None

    def describe(name: str) -> Any:
        return get(f"{prefix}/show", {"model": name})  # This reads the model's file, and loads nothing.

    loaded, offered = _models_at(get, f"{prefix}/ps"), tuple(sorted(_models_at(get, f"{prefix}/tags")))
    if model:
        model = _short_name(model)
        candidates = [name for name in loaded if name.lower() == model.lower()]
    else:
        candidates = [name for name in loaded if _generates_text(describe(name))]
        # A target must not switch to the embedding model whenever the chat model is unloaded.
        if loaded and not candidates and not any(_generates_text(describe(name)) for name in offered):
            candidates = list(loaded)
    chosen = candidates[0] if len(candidates) == 1 else None
    context_size = _context_size(loaded[chosen], describe(chosen)) if chosen else None
    return ServerInfo(
        kind="ollama",
        model=model or chosen,
        version=label_text(get(f"{prefix}/version")["version"]),
        offered_models=offered,
        task="embeddings" if (name := model or chosen) and not _generates_text(describe(name)) else "generation",
        has_metrics=False,
        loads_on_demand=True,
        details=_Details(prefix, context_size, loaded[chosen].get("context_length") if chosen else None),
    )


def sleep_state(get: Lookup, server: ServerInfo) -> SleepState | None:
    """A name that is unknown, or is a cloud model's, loads nothing."""
    prefix = server.details.prefix if isinstance(server.details, _Details) else "/api"
    if get(f"{prefix}/ps") is None:
        return None

    def entry_at(route: str) -> dict[str, Any] | None:
        models = _models_at(get, f"{prefix}/{route}")
        return next((entry for name, entry in models.items() if name.lower() == str(server.model).lower()), None)

    loaded = entry_at("ps")
    if loaded is None:
        on_disk = entry_at("tags")
        return SleepState(asleep=on_disk is not None and not on_disk.get("remote_host"))
    if isinstance(server.details, _Details) and server.details.shown_size != loaded.get("context_length"):
        return SleepState(asleep=True)  # It was loaded after detection, so our request would reload it in another size.
    try:
        unloads_at = datetime.fromisoformat(loaded["expires_at"]).timestamp()
    except (KeyError, TypeError, ValueError):
        return SleepState(asleep=False)
    return SleepState(asleep=False, unloads_at=unloads_at if unloads_at < time.time() + _YEAR else None)


def parse_route(path: str) -> Route | None:
    """/api/generate is left to the common rule, because it may also be the /generate of a server under /api."""
    for api in ("api/chat", "api/embed"):
        if (root := path.removesuffix(f"/{api}")) != path:
            return Route(root, root, api)
    return None


def _path(route: Route, server: ServerInfo, name: str) -> str:
    if isinstance(server.details, _Details):
        return f"{route.root}{server.details.prefix}/{name}"
    return f"{route.root.removesuffix('/api')}/api/{name}"


def _body(params: GenerationParams, server: ServerInfo, **prompt: Any) -> Body:
    """`keep_alive` is left out, because it would replace the time that the model's users have chosen."""
    options = {
        "num_predict": params.max_tokens,
        "num_ctx": server.details.context_size if isinstance(server.details, _Details) else None,
        "temperature": params.temperature,
        "top_p": params.top_p,
    }
    return drop_none({"model": params.model, **prompt, "stream": params.stream, "options": drop_none(options)})


class _Message(Struct, gc=False):
    content: str | None = None
    thinking: str | None = None
    tool_calls: Any = None


class _Reply(Struct, gc=False):
    """A whole reply, or one line of a stream. /api/chat fills `message`, and /api/generate the next three fields."""

    done: bool
    message: _Message | None = None
    response: str | None = None
    thinking: str | None = None
    tool_calls: Any = None
    created_at: Any = None
    error: Any = None


_decode = msgspec.json.Decoder(_Reply).decode


class NativeDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self._first_created_at: Any = None

    def read_event(self, data: bytes, now: float) -> None:
        reply = self._parse(data)
        self._first_created_at = self._first_created_at or reply.created_at
        had_answer = bool(self.texts)
        has_tokens = self._read_tokens(reply)
        if has_tokens:
            self.token_times.append(now)
        if self.texts and self.reasoning and not had_answer:
            self.first_answer_time = now
        if reply.done:
            self._read_ending(data)
            # The end-of-text token is counted, but its line has no text.
            one_token_unseen = self.output_tokens == len(self.token_times) + 1
            if self.finish_reason == "stop" and one_token_unseen and not has_tokens:
                self.token_times.append(now)

    def read_whole(self, data: bytes) -> None:
        reply = self._parse(data)
        if not reply.done:  # Ollama gives up on a model that repeats one token, and still answers 200.
            raise ReplyError("truncated", "the server gave up before the reply was done")
        self._read_tokens(reply)
        self._read_ending(data)

    def _parse(self, data: bytes) -> _Reply:
        try:
            reply = _decode(data)
        except UNREADABLE:
            raise unrecognised(data) from None
        if reply.error:
            raise unrecognised(data)
        return reply

    def _read_tokens(self, reply: _Reply) -> bool:
        """Return whether there were any."""
        message = reply.message or _Message(reply.response, reply.thinking, reply.tool_calls)
        if message.thinking:
            self.reasoning.append(message.thinking)
        if message.content:
            self.texts.append(message.content)
        if message.tool_calls:
            self.tool_calls.add(None, {})  # Ollama gives arguments only as objects.
            for call in objects_in(message.tool_calls):
                self.tool_calls.name(object(), dig(call, "function", "name"), dig(call, "function", "arguments"))
            self.countable = False
        return bool(message.thinking or message.content or message.tool_calls)

    def _read_ending(self, data: bytes) -> None:
        ending = parse_json(data)
        reason = ending.get("done_reason")
        if reason in ("load", "unload"):
            self.is_generation = False
            raise ReplyError("invalid", f"the request has no prompt, so Ollama took it as an order to {reason} a model")
        self.set_finish_reason(reason)
        self.set_counts("usage", ending.get("eval_count"), ending.get("prompt_eval_count"))
        self.extras["ollama"] = {
            **{name: ending.get(name) for name in _DURATIONS},
            "streamed_seconds": _seconds_between(self._first_created_at, ending.get("created_at")),
        }


def _seconds_between(earlier: Any, later: Any) -> float | None:
    try:
        return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()
    except (TypeError, ValueError):
        return None


def read_timing(headers: Headers, extras: Extras) -> ServerTiming | None:
    """A request waits for its model to load, then for a slot, and then runs. Loading belongs to no phase of ours."""
    total, load, prefill, decode = (to_seconds(dig(extras, "ollama", name), _NANOSECOND) for name in _DURATIONS)
    if total is None:
        return None
    if prefill is None and decode is None:  # A cloud model gives only its total.
        return ServerTiming(source="body", total=total)

    load, prefill, decode = load or 0.0, prefill or 0.0, decode or 0.0  # Ollama leaves out a field that is 0.
    rest = round(total - load - prefill - decode, 9)
    # The rest is the queue and the sampling of tokens. Only a stream's own timestamps tell the two apart.
    streamed = dig(extras, "ollama", "streamed_seconds")
    queue = None if streamed is None else max(rest - max(streamed - decode, 0.0), 0.0)
    if rest < 0:
        queue = rest  # The line-up refuses this.
    return ServerTiming(
        source="body", total=total, queue=queue, inference=prefill + decode, prefill=prefill, decode=decode
    )


class _EmbedDecoder(EmbeddingsDecoder):
    def read_whole(self, data: bytes) -> None:
        super().read_whole(data)
        if total := re.search(rb'"total_duration"\s*:\s*([0-9]{1,19})', data):
            self.extras["ollama"] = {"total_duration": int(total[1])}


def _embed_body(params: GenerationParams, server: ServerInfo) -> Body:
    size = server.details.context_size if isinstance(server.details, _Details) else None
    return embeddings_body(params) | ({"options": {"num_ctx": size}} if size else {})


_EMBED = NativeApi(
    path=lambda route, server, stream: _path(route, server, "embed"),
    body=_embed_body,
    decoder=lambda paths: _EmbedDecoder(),
    modes=("plain",),
)
_CHAT = NativeApi(
    path=lambda route, server, stream: _path(route, server, "chat"),
    body=lambda params, server: _body(params, server, messages=params.messages),
    decoder=lambda paths: NativeDecoder(),
    streams_by_path=False,
    takes_messages=True,
)
_GENERATE = NativeApi(
    path=lambda route, server, stream: _path(route, server, "generate"),
    body=lambda params, server: _body(params, server, prompt=params.text),
    decoder=lambda paths: NativeDecoder(),
    streams_by_path=False,
)
APIS = {"api/chat": _CHAT, "api/generate": _GENERATE, "api/embed": _EMBED}
_GENERATE_FORMS = Forms(images=lambda body, images: {"images": images}, json_schema=lambda schema: {"format": schema})
_CHAT_FORMS = _GENERATE_FORMS._replace(
    images=lambda body, images: {"messages": with_first_user_turn(body["messages"], lambda turn: {"images": images})},
    tool=chat_tools,  # Ollama cannot be told that it must call one.
)

PROFILE = Profile(
    title="Ollama",
    identify=identify,
    detection_order=60,
    checks_host=True,
    parse_route=parse_route,
    sleep_state=sleep_state,
    default_api="api/chat",
    api_of_task={"embeddings": "api/embed"},
    native_apis={**APIS, "generate": _GENERATE},
    forms={"api/chat": _CHAT_FORMS, "api/generate": _GENERATE_FORMS, "generate": _GENERATE_FORMS},
    needs_model=True,
    read_timing=read_timing,
    metrics_advice="Ollama has none; 'tokenpulse run --tap HOST:PORT' gives the tokens and phases of users' requests",
    phases_advice="Ollama's /v1 routes carry no timings; give the server's root as the URL, and leave out --api",
)
