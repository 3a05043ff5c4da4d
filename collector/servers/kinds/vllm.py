"""vLLM. Its metrics endpoint is read in `vllm_metrics.py`, because other kinds share it."""

from collector.data.lineup import ServerTiming
from collector.data.snapshot import Booking
from collector.data.task import Task
from collector.protocols.chat_completions import ChatCompletionsDecoder, Choice, Delta
from collector.protocols.json_values import dig, to_seconds
from collector.servers.profile import Extras, Headers, Profile, TokenizeApi
from collector.servers.server_info import (
    Lookup,
    ServerInfo,
    SleepState,
    is_at_least,
    label_text,
    listed_models,
    status_code,
)
from collector.servers.spans.vllm import SPANS
from collector.servers.vllm_metrics import METRICS, NIM_PATH


def _task(get: Lookup) -> Task:
    """Routes exist only for the model's tasks, and a GET of one that exists gets 405. An embedder reranks too."""
    if status_code(get, "/v1/completions") != 404:
        return "generation"
    served: list[Task] = ["embeddings", "rerank"]
    return next((task for task in served if status_code(get, f"/v1/{task}") == 405), "generation")


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    models = listed_models(get, "vllm")
    if not models:
        return None
    return ServerInfo(
        kind="vllm",
        model=model or models[0],
        version=label_text(dig(get("/version"), "version")),
        metrics_path=NIM_PATH if dig(get("/v1/version"), "release") else None,  # NIM 2 is vLLM behind a proxy.
        task=_task(get),
    )


def sleep_state(get: Lookup, server: ServerInfo) -> SleepState | None:
    """A server that can be put to sleep over HTTP also has this route."""
    asleep = dig(get("/is_sleeping"), "is_sleeping")
    return SleepState(asleep) if isinstance(asleep, bool) else None


class _ChatDecoder(ChatCompletionsDecoder):
    def read_textless_chunk(self, choice: Choice, delta: Delta, now: float) -> None:
        """A chunk with empty text is a token, such as part of a character, unless it opens or ends the stream."""
        if delta.answer == "" and not delta.role and not choice.finish_reason:
            self.token_times.append(now)
        else:
            super().read_textless_chunk(choice, delta, now)


def read_timing(headers: Headers, extras: Extras) -> ServerTiming | None:
    """The reply's `time_to_first_token_ms` leaves out the queue, so it is the prefill."""
    queue = to_seconds(dig(extras, "metrics", "queue_time_ms"), 0.001)
    prefill = to_seconds(dig(extras, "metrics", "time_to_first_token_ms"), 0.001)
    decode = to_seconds(dig(extras, "metrics", "generation_time_ms"), 0.001)
    if prefill is None or decode is None:
        return None
    return ServerTiming(source="body", queue=queue, inference=prefill + decode, prefill=prefill, decode=decode)


def booking(server: ServerInfo) -> Booking | None:
    """Earlier releases may start a request's clock after they have tokenized it."""
    return None if is_at_least(server, 0, 32) else Booking(total_omits_tokenizing=True)


PROFILE = Profile(
    title="vLLM",
    identify=identify,
    detection_order=20,
    sleep_state=sleep_state,
    batches=True,
    forces_length=True,
    forces_length_of_responses=True,
    tokenize=TokenizeApi(body=lambda text, model: {"model": model, "prompt": text}, tokens_key="tokens"),
    chat_decoder=_ChatDecoder,
    read_timing=read_timing,
    booking=booking,
    metrics=METRICS,
    spans=SPANS,
    metrics_advice="start vLLM without --disable-log-stats",
    phases_advice="start vLLM with --enable-per-request-metrics",
)
