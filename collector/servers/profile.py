"""The Profile: everything that tokenpulse knows about one server kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from collector.data.lineup import ServerTiming
from collector.data.record import MODES
from collector.data.snapshot import Booking
from collector.data.spans import TracedRequest
from collector.data.task import Task
from collector.protocols.bodies import Body, GenerationParams
from collector.protocols.chat_completions import ChatCompletionsDecoder
from collector.protocols.decoder import Decoder
from collector.protocols.forms import Forms
from collector.protocols.paths import PathDecoder, ReplyPaths
from collector.protocols.span import Span
from collector.servers.metrics_mapping import MetricsMapping
from collector.servers.routes import Route
from collector.servers.server_info import Lookup, ServerInfo, SleepState

Headers = Mapping[str, str]
Extras = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class NativeApi:
    """An API of the server's own, beside the OpenAI-style ones."""

    path: Callable[[Route, ServerInfo, bool], str]  # The last argument says whether the request streams.
    body: Callable[[GenerationParams, ServerInfo], Body]
    decoder: Callable[[ReplyPaths], Decoder]
    streams_by_path: bool = True  # If this is false, the body's `stream` field decides.
    modes: tuple[str, ...] = MODES
    takes_messages: bool = False  # It can carry a system prompt and a conversation, as the chat API does.
    adapter_fields: Callable[[ServerInfo], Body] = lambda server: {}  # These ask for a model that is a LoRA adapter.


@dataclass(frozen=True, kw_only=True)
class TokenizeApi:
    """How to have the server count a text's tokens at /tokenize."""

    body: Callable[[str, str | None], Body]  # The arguments are the text and the model.
    tokens_key: str | None  # The list of tokens is under this key, or is the whole reply.


@dataclass(frozen=True, kw_only=True)
class SpanMapping:
    """How to read the server's trace spans. A name, an attribute or an event that is not listed is never read."""

    names: str  # This regular expression matches the whole name of each span that is needed.
    spare_names: str = ""  # This one matches those that the server also sends, which do not count as unknown.
    attributes: tuple[str, ...]
    events: tuple[str, ...] = ()
    is_request: Callable[[Span], bool]  # Such a span stands for a request.
    # Spans with the same identity stand for the same request. The later ones count as details of the first.
    identity: Callable[[Span], bytes] = lambda span: span.key
    is_detail: Callable[[Span], bool] = lambda span: False  # Such a span says more about the request above it.
    # These two are given a request's span and the details below it that have arrived.
    read: Callable[[Span, Sequence[Span]], TracedRequest | None]
    awaits_details: Callable[[Span, Sequence[Span]], bool] = lambda span, details: False
    batch_size_variable: str | None = None  # The server sizes its exports by this, and not by OpenTelemetry's own.


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The defaults describe a server that has the OpenAI-style APIs and no quirks."""

    title: str

    # Detection. `identify` is also given the model that the user named, and returns None for another kind.
    identify: Callable[[Lookup, str | None], ServerInfo | None]
    detection_order: int = 50  # Kinds are tried from the lowest number.
    parse_route: Callable[[str], Route | None] | None = None  # This reads paths that only this kind has.
    guessed_from_endpoints: tuple[str, ...] = ()  # Until a server answers, a URL with one of these means this kind.

    # Probes. `sleep_state` is asked before each of the sidecar's requests, and returns None if the server does not say.
    sleep_state: Callable[[Lookup, ServerInfo], SleepState | None] | None = None
    batches: bool = False  # The server runs several requests at once, unless it is told otherwise.

    checks_host: bool = False  # While it listens on loopback, it refuses a `Host` that is not local.

    # This sends a few tiny requests. It returns the cause if the server would answer with another model, unasked.
    check_model: Callable[[Lookup, ServerInfo], str | None] | None = None

    # Requests.
    default_api: str = "chat"
    native_apis: Mapping[str, NativeApi] = field(default_factory=dict)
    api_of_task: Mapping[Task, str] = field(default_factory=dict)  # Otherwise an encoder's API is named as its task.
    has_chat: bool = True
    forms: Mapping[str, Forms] = field(default_factory=dict)  # These APIs take images, tools or schemas their own way.
    needs_model: bool = False
    placeholder_model: str | None = None  # This is sent where the model is unknown and the field is required.
    forces_length: bool = False  # The server obeys `ignore_eos`.
    forces_length_of_responses: bool = False  # It does so on the Responses API too. None does on the Messages API.
    adjust_body: Callable[[Body], Body] = lambda body: body  # This is applied to our chat and completions bodies.
    request_headers: Headers = field(default_factory=dict)  # These go with each of our requests, in lower case.
    adapter_fields: Callable[[ServerInfo], Body] = lambda server: {}  # As in NativeApi, where `model` is not enough.
    has_free_form_bodies: bool = False  # A dataset's whole bodies then say nothing about the API or the mode.
    tokenize: TokenizeApi | None = None

    # Replies.
    chat_decoder: type[ChatCompletionsDecoder] = ChatCompletionsDecoder
    path_decoder: type[PathDecoder] = PathDecoder
    output_tokens_header: str = "x-generated-tokens"  # TGI began these headers, and gateways have copied them.
    input_tokens_header: str = "x-prompt-tokens"
    read_timing: Callable[[Headers, Extras], ServerTiming | None] = lambda headers, extras: None
    booking: Callable[[ServerInfo], Booking | None] = lambda server: None
    plausible_share: Callable[[ServerInfo], float] = lambda server: 0.0  # `lineup.split` explains this.

    metrics: MetricsMapping | None = None
    spans: SpanMapping | None = None

    # What to tell a user who lacks something.
    metrics_advice: str = "give --metrics-url if the endpoint is somewhere else"
    phases_advice: str
    phase_percentiles_advice: str = ""
