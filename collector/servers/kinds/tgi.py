"""Hugging Face Text Generation Inference, 1.4 to 3.x."""

from typing import Any

import msgspec
from msgspec import Struct

from collector.base.mappings import drop_none
from collector.data.lineup import ROUNDING, ServerTiming
from collector.data.snapshot import Booking, Snapshot
from collector.protocols.bodies import Body, GenerationParams, sampling_fields
from collector.protocols.chat_completions import ChatCompletionsDecoder, Choice, Completion, Delta
from collector.protocols.decoder import DONE, Decoder, unrecognised
from collector.protocols.exposition import Exposition
from collector.protocols.forms import CHAT
from collector.protocols.json_values import UNREADABLE, dig, parse_json, to_seconds
from collector.protocols.prometheus_text import has_family
from collector.servers.metrics_mapping import MetricsMapping
from collector.servers.profile import Extras, Headers, NativeApi, Profile, TokenizeApi
from collector.servers.routes import Route
from collector.servers.server_info import Lookup, ServerInfo, is_at_least, label_text, positive_count
from collector.servers.spans.tgi import SPANS

_ANY_MODEL = "tgi"  # TGI takes this name to mean its base model.
_TOKENS_OF_A_ROUND = 1024
_COMPARISONS = 3
_HISTOGRAMS = {
    "validation": "request_validation_duration",
    "queue": "request_queue_duration",
    "inference": "request_inference_duration",
    "request_duration": "request_duration",
    "reported_time_per_token": "request_mean_time_per_token_duration",
}
_OUTCOME_OF_FAILURE = {
    "validation": "invalid",
    "template": "invalid",
    "overloaded": "overloaded",
    "dropped": "cancelled",
}


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    info = get("/info")
    if not isinstance(dig(info, "model_id"), str):
        return None
    base_model = info["model_id"]
    limits = (positive_count(info.get(name)) for name in ("max_batch_size", "max_concurrent_requests"))
    return ServerInfo(
        kind="tgi",
        model=model or base_model,
        version=label_text(info.get("version")),
        backend="trtllm" if _runs_on_trtllm(get, info) else None,
        batch_limit=min(filter(None, limits), default=None),
        details=base_model,
    )


def _runs_on_trtllm(get: Lookup, info: dict[str, Any]) -> bool:
    """TGI does not name its backend. Only the trtllm and llamacpp ones have no image label and no queue gauge.

    Of those two, llamacpp allows no `best_of`.
    """
    if info.get("docker_label", "") is not None or not info.get("max_best_of"):
        return False
    exposition = get("/metrics")
    return (
        bool(exposition)
        and has_family(exposition, "tgi_request_success")
        and not has_family(exposition, "tgi_queue_size")
    )


def booking(server: ServerInfo) -> Booking:
    requeues_after = _TOKENS_OF_A_ROUND if is_at_least(server, 3, 0) else None
    return Booking(queue_holds_prefill=server.backend == "trtllm", requeues_after=requeues_after)


def check_model(get: Lookup, server: ServerInfo) -> str | None:
    """TGI answers an unknown adapter with the base model. Any real adapter changes the probability of a token.

    So can another batch, which is why several prompts are tried.
    """
    if not (_adapter_fields(server) and server.details and dig(get("/info"), "router")):
        return None

    def log_probabilities(text: str, adapter: str | None) -> list[float]:
        parameters = {"max_new_tokens": 1, "do_sample": False, "details": True, "decoder_input_details": True}
        reply = get("/generate", {"inputs": text, "parameters": drop_none({**parameters, "adapter_id": adapter})})
        parts = (dig(reply, "details", name) for name in ("prefill", "tokens"))
        values = (dig(token, "logprob") for part in parts if isinstance(part, list) for token in part)
        return [value for value in values if isinstance(value, float) and value < 0]

    for number in range(_COMPARISONS):
        text = f"Chapter {number}: the keeper had"
        if (of_base := log_probabilities(text, None)) and of_base == log_probabilities(text, server.model):
            return (
                f"TGI has no adapter '{label_text(server.model)}', and answers with its base model "
                f"{label_text(server.details)}; correct --model, or leave it out"
            )
    return None


def _adapter_fields(server: ServerInfo) -> Body:
    """The native routes have no `model`. A name is also sent where the base model's is unknown, as on SageMaker."""
    is_base_model = server.model in (None, _ANY_MODEL, server.details) or server.offered_models == (server.model,)
    return {} if is_base_model else {"parameters": {"adapter_id": server.model}}


def _without_top_p_of_one(fields: Body) -> Body:
    """TGI refuses a top_p of 1.0, which means no limit anyway."""
    if fields.get("top_p") == 1:
        del fields["top_p"]
    return fields


def _generate_path(route: Route, server: ServerInfo, stream: bool) -> str:
    return f"{route.root}/generate_stream" if stream else f"{route.root}/generate"


def _generate_body(params: GenerationParams, server: ServerInfo) -> Body:
    """TGI refuses a temperature of 0 here. A request with no sampling field gets greedy decoding."""
    sampling = {} if params.temperature == 0 else _without_top_p_of_one(sampling_fields(params))
    parameters = {"max_new_tokens": params.max_tokens, "details": True, "do_sample": bool(sampling), **sampling}
    return {"inputs": params.text, "parameters": {**parameters, "return_full_text": False}}


class _Token(Struct, gc=False):
    text: str
    special: bool = False


class _GenerateEvent(Struct, gc=False):
    token: _Token
    generated_text: str | None = None
    details: Any = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_GenerateEvent).decode


class _GenerateDecoder(Decoder):
    """Each event of /generate_stream is one token."""

    def read_event(self, data: bytes, now: float) -> None:
        try:
            event = _decode_event(data)
        except UNREADABLE:
            if data == DONE:
                return
            raise unrecognised(data) from None
        if event.error:
            raise unrecognised(data)
        self.token_times.append(now)
        if not event.token.special:
            self.texts.append(event.token.text)
        if event.generated_text is not None or event.details is not None:
            self.set_counts("events", len(self.token_times))
            self._read_details(event.details)

    def read_whole(self, data: bytes) -> None:
        document = parse_json(data)
        if isinstance(document, list) and len(document) == 1:  # POST / wraps its reply in a list.
            document = document[0]
        text = dig(document, "generated_text")
        if not isinstance(text, str) or document.get("error"):
            raise unrecognised(data)
        self.texts.append(text)
        self._read_details(document.get("details"))

    def _read_details(self, details: Any) -> None:
        self.set_finish_reason(dig(details, "finish_reason"))
        self.set_counts("details", dig(details, "generated_tokens"), dig(details, "input_length"))


class _ChatDecoder(ChatCompletionsDecoder):
    """TGI sends one chunk for each token. The text is empty for a special token or a part of a character."""

    def __init__(self) -> None:
        super().__init__()
        self._leading_blank_times: list[float] = []
        self._usage_by_choice: dict[int | None, tuple[int, int]] = {}

    def read_textless_chunk(self, choice: Choice, delta: Delta, now: float) -> None:
        if delta.answer != "":
            return
        if self.token_times:
            self.token_times.append(now)
        else:
            self._leading_blank_times.append(now)

    def read_usage(self, completion: Completion) -> None:
        """Each prompt of a streamed batch ends with its own usage, so these are added up."""
        super().read_usage(completion)
        if isinstance(completion.usage, dict) and completion.choices and len(completion.choices) == 1:
            self._usage_by_choice[completion.choices[0].index] = (self.output_tokens or 0, self.input_tokens or 0)
            outputs, inputs = zip(*self._usage_by_choice.values(), strict=True)
            self.set_counts("usage", sum(outputs), sum(inputs))

    def settle_tokens(self) -> None:
        """Blank chunks before the first text are tokens, unless TGI's own count leaves no room for them."""
        chunks = len(self._leading_blank_times) + len(self.token_times)
        if self.output_tokens is None and self.countable:
            self.set_counts("events", chunks)
        if (self.output_tokens or 0) >= chunks:
            self.token_times[:0] = self._leading_blank_times


def read_timing(headers: Headers, extras: Extras) -> ServerTiming | None:
    if "x-total-time" not in headers and "x-inference-time" not in headers:
        return None
    return ServerTiming(
        source="headers",
        total=_total_time(headers),
        validation=to_seconds(headers.get("x-validation-time"), 0.001),
        queue=to_seconds(headers.get("x-queue-time"), 0.001),
        inference=to_seconds(headers.get("x-inference-time"), 0.001),
        per_token=to_seconds(headers.get("x-time-per-token"), 0.001),
    )


def _total_time(headers: Headers) -> float | None:
    """x-compute-time is the unrounded total, in seconds.

    Before 1.4.3 it was whole milliseconds, and gateways set it too, so it is used only where it is believable.
    """
    rounded = to_seconds(headers.get("x-total-time"), 0.001)
    exact = to_seconds(headers.get("x-compute-time"), 1)
    if exact is None:
        return rounded
    believable = "." in headers["x-compute-time"] if rounded is None else abs(exact - rounded) < ROUNDING
    return exact if believable else rounded


def _live_output_tokens(exposition: Exposition) -> float | None:
    """The skipped-tokens summary observes each request at each step, with the tokens that it emitted, minus one."""
    steps = exposition.total("request_skipped_tokens_count")
    extra_tokens = exposition.total("request_skipped_tokens_sum")
    return None if steps is None or extra_tokens is None else steps + extra_tokens


def _requests_by_outcome(exposition: Exposition) -> dict[str, float]:
    """TGI creates a counter when it first counts. A rate would miss that first burst, so all start at 0."""
    failures = exposition.grouped("request_failure", "err", _OUTCOME_OF_FAILURE, "server_error")
    counted = drop_none({"ok": exposition.total("request_success"), **failures})
    if not counted:
        return {}
    return dict.fromkeys(("ok", "server_error", *_OUTCOME_OF_FAILURE.values()), 0.0) | counted


def snapshot(exposition: Exposition, model: str | None) -> Snapshot:
    live = _live_output_tokens(exposition)
    finished = exposition.total("request_generated_tokens_sum")
    gauges = {
        "requests_waiting": exposition.total("queue_size"),
        "requests_running": exposition.total("batch_current_size"),
        "batch_tokens": exposition.total("batch_current_max_tokens"),
    }
    counters = {
        "output_tokens": finished if live is None else live,
        "finished_output_tokens": finished,
        "input_tokens": exposition.total("request_input_length_sum"),
    }
    if accepted := exposition.total("request_skipped_tokens_sum"):  # Only this shows that the server speculates.
        steps = exposition.total("request_skipped_tokens_count")
        counters |= {"speculative_steps": steps, "speculative_accepted_tokens": accepted}
    histograms = {ours: exposition.histogram(theirs) for ours, theirs in _HISTOGRAMS.items()}
    histograms["decode_step"] = exposition.count_and_sum("batch_inference_duration", method="decode")
    histograms["prefill_step"] = exposition.count_and_sum("batch_inference_duration", method="prefill")
    return Snapshot(
        gauges=drop_none(gauges),
        counters=drop_none(counters),
        requests=_requests_by_outcome(exposition),
        histograms=drop_none(histograms),
        live=live is not None,
    )


PROFILE = Profile(
    title="TGI",
    identify=identify,
    detection_order=10,
    batches=True,
    check_model=check_model,
    guessed_from_endpoints=("generate", "generate_stream"),
    default_api="generate",
    native_apis={
        "generate": NativeApi(
            path=_generate_path,
            body=_generate_body,
            decoder=lambda paths: _GenerateDecoder(),
            adapter_fields=_adapter_fields,
        ),
    },
    placeholder_model=_ANY_MODEL,
    forms={"chat": CHAT._replace(json_schema=lambda schema: {"response_format": {"type": "json", "value": schema}})},
    adjust_body=_without_top_p_of_one,
    tokenize=TokenizeApi(body=lambda text, model: {"inputs": text}, tokens_key=None),
    chat_decoder=_ChatDecoder,
    read_timing=read_timing,
    booking=booking,
    metrics=MetricsMapping(
        prefix="tgi_",
        families=(
            *_HISTOGRAMS.values(),
            *("request_skipped_tokens_count", "request_skipped_tokens_sum", "request_generated_tokens_sum"),
            *("request_input_length_sum", "request_success", "request_failure", "queue_size", "batch_current_size"),
            *("batch_current_max_tokens", "batch_inference_duration_count", "batch_inference_duration_sum"),
        ),
        snapshot=snapshot,
        times_requests=True,
        prompts_counted_on_arrival=True,
    ),
    spans=SPANS,
    phases_advice="TGI sends timing headers on plain replies only, and a gateway may strip them",
    phase_percentiles_advice="for their percentiles on TGI, use --mode plain",
)
