"""OpenAI-style chat and completions."""

from typing import Any

import msgspec
from msgspec import Struct

from collector.protocols.decoder import DONE, UNREADABLE, Decoder, count, field, unrecognised
from collector.protocols.failures import ReplyError


class _Delta(Struct, gc=False):
    content: str | list[Any] | None = None
    role: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: Any = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    text: str | None = None
    finish_reason: str | None = None
    index: int | None = 0
    meta_info: Any = None


class _Reply(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None
    timings: Any = None
    metrics: Any = None


_decode = msgspec.json.Decoder(_Reply).decode


def _answer(delta: _Delta) -> str | None:
    if isinstance(delta.content, list):
        return "".join(text for part in delta.content if isinstance(text := field(part, "text"), str))
    return delta.content or delta.refusal or delta.content


class OpenAIDecoder(Decoder):
    """`kind` is the server kind, because servers disagree on what a chunk with empty text means."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self._kind = kind
        self._done = False
        self._blank_openers: list[float] = []
        self._silent_finish: float | None = None
        self._usage_by_choice: dict[int | None, Any] = {}
        self._open_choices: set[int | None] = set()

    def event(self, data: bytes, now: float) -> None:
        try:
            reply = _decode(data)
        except UNREADABLE:
            if data != DONE:
                raise unrecognised(data) from None
            self._done = True
            return
        choices = reply.choices
        if choices and reply.usage is None and reply.error is None:
            # The common case, kept short because it runs for every token: more answer text, and nothing else.
            choice = choices[0]
            delta = choice.delta
            text = choice.text if delta is None else delta.content
            if text and type(text) is str and self.texts and not (choice.finish_reason or choice.index or self.several):
                self.texts.append(text)
                self.times.append(now)
                return
        if reply.error or (choices is None and reply.usage is None):
            raise unrecognised(data)
        for choice in choices or ():
            self._streamed(choice, now)
        self._read_figures(reply)

    def _streamed(self, choice: _Choice, now: float) -> None:
        delta = choice.delta or choice.message or _Delta(choice.text)
        text, thought = _answer(delta), delta.reasoning or delta.reasoning_content
        if thought:
            self.reasoning.append(thought)
        if text:
            if self.reasoning and not self.texts:
                self.first_answer = now
            self.texts.append(text)
        if delta.tool_calls:
            self.countable = False
        if text or thought or delta.tool_calls:
            self.times.append(now)
        elif text == "" and self._kind == "tgi":  # a special token or part of a character
            (self.times if self.times else self._blank_openers).append(now)
        elif text == "" and self._kind == "vllm" and not delta.role and not choice.finish_reason:
            self.times.append(now)
        elif choice.finish_reason:
            self._silent_finish = now
        if choice.finish_reason:
            self._open_choices.discard(choice.index or 0)
            self.stopped(choice.finish_reason)
        elif text or thought:
            self._open_choices.add(choice.index or 0)

    def whole(self, data: bytes) -> None:
        try:
            reply = _decode(data)
        except UNREADABLE:
            raise unrecognised(data) from None
        if reply.error or not reply.choices or any(c.message is None and c.text is None for c in reply.choices):
            raise unrecognised(data)
        for choice in sorted(reply.choices, key=lambda choice: choice.index or 0):
            message = choice.message or _Delta(choice.text)
            self.texts.append(_answer(message) or "")
            if thought := message.reasoning or message.reasoning_content:
                self.reasoning.append(thought)
            self.countable = self.countable and not message.tool_calls
            self.stopped(choice.finish_reason)
        self._read_figures(reply)

    def _read_figures(self, reply: _Reply) -> None:
        choices = reply.choices or []
        self.several = self.several or any(choice.index for choice in choices)
        if (meta_info := choices and choices[0].meta_info) or reply.timings or reply.metrics:
            reports = {"timings": reply.timings, "metrics": reply.metrics, "meta_info": meta_info}
            self.report |= {name: report for name, report in reports.items() if isinstance(report, dict)}
        if not isinstance(usage := reply.usage, dict):
            return
        self.counted("usage", usage.get("completion_tokens"), usage.get("prompt_tokens"))
        self.cached_tokens = count(field(usage, "prompt_tokens_details", "cached_tokens"))
        thought = field(usage, "completion_tokens_details", "reasoning_tokens")
        self.reasoning_tokens = count(usage.get("reasoning_tokens") if thought is None else thought)
        if self._kind == "tgi" and len(choices) == 1:  # each prompt of a streamed batch ends with its own usage
            self._usage_by_choice[choices[0].index] = (self.output_tokens or 0, self.input_tokens or 0)
            self.counted("usage", *map(sum, zip(*self._usage_by_choice.values(), strict=True)))

    def finish(self) -> None:
        # Some gateways never give a finish reason. The servers that we know always do, unless they failed.
        self.ended = self.ended or (self._done and self._kind == "openai" and bool(self.times))
        super().finish()
        if self.several and self._open_choices and not self._done:
            raise ReplyError("truncated", "the stream ended before every choice had a finish reason")
        if self.output_tokens is None and isinstance(timings := self.report.get("timings"), dict):
            prompt, cached = count(timings.get("prompt_n")), count(timings.get("cache_n"))
            whole_prompt = None if prompt is None or cached is None else prompt + cached
            self.counted("timings", timings.get("predicted_n"), whole_prompt)
            self.cached_tokens = cached
        if self._kind == "tgi":
            self._settle_tgi_chunks()
        elif self._silent_finish and self.finish_reason == "stop" and self.output_tokens == len(self.times) + 1:
            self.times.append(self._silent_finish)  # the end-of-text token is counted but has no text

    def _settle_tgi_chunks(self) -> None:
        """TGI sends one chunk for each token, blank ones included. Its count, if any, exposes a chunk that is not."""
        chunks = len(self._blank_openers) + len(self.times)
        if self.output_tokens is None and self.countable:
            self.counted("events", chunks)
        if (self.output_tokens or 0) >= chunks:
            self.times[:0] = self._blank_openers
