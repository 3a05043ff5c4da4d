"""What TGI's replies look like. No I/O."""

import time
from collections import Counter
from dataclasses import dataclass

import msgspec

from collector.simulator import tokens, validation
from collector.simulator.dialect import Dialect
from collector.simulator.failures import Failure
from collector.simulator.job import Job
from collector.simulator.settings import Settings
from collector.simulator.timings import timing_of

Json = dict[str, object]
COMPUTE_TYPE = "simulated"


def info(settings: Settings, dialect: Dialect) -> Json:
    body: Json = {
        "model_id": settings.model,
        "model_sha": None,
        "model_pipeline_tag": "text-generation",
        "max_concurrent_requests": settings.max_concurrent_requests,
        "max_best_of": validation.MAX_BEST_OF,
        "max_stop_sequences": validation.MAX_STOP_SEQUENCES,
        dialect.input_limit_name: settings.max_input_tokens,
        "max_total_tokens": settings.max_total_tokens,
        "validation_workers": 2,
        "max_client_batch_size": validation.MAX_CLIENT_BATCH_SIZE,
        "router": "text-generation-router",
        "version": settings.tgi_version,
        "sha": None,
        "docker_label": "simulated",
    }
    if not dialect.since_2_3:
        body |= {
            "model_dtype": "torch.float16",
            "model_device_type": "cpu",
            "max_batch_total_tokens": settings.max_batch_size * settings.max_total_tokens,
            "max_batch_size": settings.max_batch_size,
        }
    return body


def models(settings: Settings) -> Json:
    model = {"id": settings.model, "object": "model", "created": 0, "owned_by": settings.model}
    return {"object": "list", "data": [model]}


def error(failure: Failure) -> Json:
    return {"error": failure.message, "error_type": failure.kind}


def stream_headers(jobs: list[Job]) -> dict[str, str]:
    return {
        "content-type": "text/event-stream",
        "cache-control": "no-cache",
        "x-accel-buffering": "no",
        "x-compute-type": COMPUTE_TYPE,
        "x-compute-characters": str(sum(len(job.prompt) for job in jobs)),
    }


def timing_headers(jobs: list[Job], dialect: Dialect) -> dict[str, str]:
    """Milliseconds are floored, and then summed over the prompts of a completions request."""
    sums: Counter[str] = Counter()
    for job in jobs:
        timing = timing_of(job)
        total, inference = timing.total_seconds or 0, timing.inference_seconds or 0
        sums.update(
            {
                "x-compute-characters": len(job.prompt),
                "x-total-time": int(total * 1000),
                "x-validation-time": int((timing.validation_seconds or 0) * 1000),
                "x-queue-time": int((timing.queue_seconds or 0) * 1000),
                "x-inference-time": int(inference * 1000),
                "x-time-per-token": int(inference * 1000 / len(job.tokens)),
                "x-prompt-tokens": len(job.words),
                "x-generated-tokens": len(job.tokens),
            }
        )
    headers = {"x-compute-type": COMPUTE_TYPE} | {name: str(value) for name, value in sums.items()}
    if jobs[0].route != "/v1/completions":
        headers["x-compute-time"] = f"{total:.9f}" if dialect.float_compute_time else headers["x-total-time"]
    return headers


def _usage(jobs: list[Job]) -> Json:
    prompt, completion = sum(len(job.words) for job in jobs), sum(len(job.tokens) for job in jobs)
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def _is_last(job: Job, position: int) -> bool:
    return job.finish_reason is not None and position == len(job.tokens) - 1


def _event(dialect: Dialect, body: Json) -> bytes:
    return dialect.data_prefix + msgspec.json.encode(body) + b"\n\n"


@dataclass(frozen=True, slots=True)
class Native:
    """`at_root` is `POST /`, which wraps a plain reply in a list and echoes the prompt unless told not to."""

    dialect: Dialect
    at_root: bool

    def _text(self, job: Job) -> str:
        echo = self.at_root if job.parameters.return_full_text is None else job.parameters.return_full_text
        return job.prompt + job.text if echo else job.text

    def _details(self, job: Job) -> Json:
        seed = (job.parameters.seed or 0) if job.parameters.sampling else None
        return {"finish_reason": job.finish_reason, "generated_tokens": len(job.tokens), "seed": seed}

    def whole(self, jobs: list[Job]) -> object:
        (job,) = jobs
        body: Json = {"generated_text": self._text(job)}
        if job.parameters.details or job.parameters.decoder_input_details:
            prefill = [
                {"id": tokens.token_id(word), "text": word, "logprob": -1.0 if position else None}
                for position, word in enumerate(job.words if job.parameters.decoder_input_details else ())
            ]
            body["details"] = self._details(job) | {"prefill": prefill, "tokens": job.tokens}
        return [body] if self.at_root else body

    def token(self, job: Job, position: int, choice: int) -> bytes:
        body: Json = {"index": position + 1, "token": job.tokens[position], "generated_text": None, "details": None}
        if _is_last(job, position):
            body["generated_text"] = self._text(job)
            if job.parameters.details:
                length = {"input_length": len(job.words)} if self.dialect.since_2_3 else {}
                body["details"] = self._details(job) | length
        return _event(self.dialect, body)

    def failure(self, failure: Failure) -> bytes:
        return _event(self.dialect, error(failure))

    def ending(self) -> bytes:
        return b""


@dataclass(frozen=True, slots=True)
class _OpenAI:
    dialect: Dialect
    settings: Settings

    def _envelope(self, kind: str, choices: list[Json], usage: Json | None) -> Json:
        body: Json = {
            "object": kind if self.dialect.chat_objects else "text_completion",
            "id": "",
            "created": int(time.time()),
            "model": self.settings.model,
            "system_fingerprint": f"{self.settings.tgi_version}-simulated",
            "choices": choices,
        }
        if usage or self.dialect.since_2_3:
            body["usage"] = usage
        return body

    def _reason(self, job: Job) -> str | None:
        return "stop" if job.finish_reason == "eos_token" and self.dialect.since_2_3 else job.finish_reason

    def failure(self, failure: Failure) -> bytes:
        nested: Json = {"error": {"message": failure.message, "http_status_code": 422}}
        return _event(self.dialect, nested if self.dialect.nested_errors else error(failure))

    def ending(self) -> bytes:
        return b"data: [DONE]\n\n" if self.dialect.done_marker else b""


@dataclass(frozen=True, slots=True)
class Chat(_OpenAI):
    include_usage: bool

    def whole(self, jobs: list[Job]) -> object:
        (job,) = jobs
        message = {"role": "assistant", "content": job.text}
        choice: Json = {"index": 0, "message": message, "logprobs": None, "finish_reason": self._reason(job)}
        return self._envelope("chat.completion", [choice], _usage(jobs))

    def _chunk(self, choices: list[Json], usage: Json | None = None) -> bytes:
        return _event(self.dialect, self._envelope("chat.completion.chunk", choices, usage))

    def token(self, job: Job, position: int, choice: int) -> bytes:
        token = job.tokens[position]
        delta = {"role": "assistant", "content": "" if token.special else token.text}
        body: Json = {"index": choice, "delta": delta, "logprobs": None, "finish_reason": None}
        if not _is_last(job, position):
            return self._chunk([body])
        if self.dialect.empty_last_delta:
            return self._chunk([body]) + self._chunk([body | {"delta": {}, "finish_reason": self._reason(job)}])
        body["finish_reason"] = self._reason(job)
        usage = _usage([job]) if self.include_usage and self.dialect.since_2_3 else None
        if usage and self.dialect.usage_chunk:
            return self._chunk([body]) + self._chunk([], usage)
        return self._chunk([body], usage)

    def failure(self, failure: Failure) -> bytes:
        return b"" if self.dialect.silent_chat_errors else _OpenAI.failure(self, failure)


@dataclass(frozen=True, slots=True)
class Completions(_OpenAI):
    def whole(self, jobs: list[Job]) -> object:
        choices: list[Json] = [
            {"index": index, "text": job.text, "logprobs": None, "finish_reason": self._reason(job)}
            for index, job in sorted(enumerate(jobs), key=lambda pair: pair[1].ended or 0)
        ]
        return self._envelope("text_completion", choices, _usage(jobs))

    def token(self, job: Job, position: int, choice: int) -> bytes:
        last = _is_last(job, position)
        reason = job.finish_reason if last else ""
        body: Json = {"index": choice, "text": job.tokens[position].text, "logprobs": None, "finish_reason": reason}
        usage = _usage([job]) if last and self.dialect.since_2_3 else None
        return _event(self.dialect, self._envelope("text_completion", [body], usage))


Shape = Native | Chat | Completions
