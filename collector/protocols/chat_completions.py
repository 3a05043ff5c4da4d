"""The decoder of the OpenAI-style chat and completions APIs. A server with quirks subclasses it in its own file."""

from typing import Any

import msgspec
from msgspec import Struct

from collector.protocols.decoder import DONE, Decoder, unrecognised
from collector.protocols.failures import ReplyError
from collector.protocols.json_values import UNREADABLE, dig, token_count


class Delta(Struct, gc=False):
    content: str | list[Any] | None = None
    role: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: Any = None

    @property
    def answer(self) -> str | None:
        if isinstance(self.content, list):
            parts = [dig(part, "text") for part in self.content]
            return "".join(part for part in parts if isinstance(part, str))
        if self.refusal and not self.content:
            return self.refusal
        return self.content

    @property
    def thought(self) -> str | None:
        return self.reasoning or self.reasoning_content


class Choice(Struct, gc=False):
    delta: Delta | None = None
    message: Delta | None = None
    text: str | None = None
    finish_reason: str | None = None
    index: int | None = 0


class Completion(Struct, gc=False):
    """A whole reply, or one chunk of a stream."""

    choices: list[Choice] | None = None
    usage: Any = None
    error: Any = None


_decode = msgspec.json.Decoder(Completion).decode


class ChatCompletionsDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self.saw_done = False
        self._textless_finish_time: float | None = None
        self._open_choices: set[int] = set()
        self._finish_event = b""
        self._last_unusual_event = b""

    def read_event(self, data: bytes, now: float) -> None:
        try:
            chunk = _decode(data)
        except UNREADABLE:
            if data != DONE:
                raise unrecognised(data) from None
            self.saw_done = True
            return

        # Nearly every chunk has more answer text and nothing else. This path is short because it runs for each token.
        choices = chunk.choices
        if choices and chunk.usage is None and chunk.error is None:
            choice = choices[0]
            delta = choice.delta
            text = choice.text if delta is None else delta.content
            continues = self.texts and not (choice.finish_reason or choice.index or self.several_choices)
            if continues and text and type(text) is str:
                self.texts.append(text)
                self.token_times.append(now)
                return

        if chunk.error or (choices is None and chunk.usage is None):
            raise unrecognised(data)
        self._last_unusual_event = data
        for choice in choices or ():
            self._read_streamed_choice(choice, now)
            if choice.finish_reason:
                self._finish_event = data
        self.read_usage(chunk)

    def _read_streamed_choice(self, choice: Choice, now: float) -> None:
        delta = choice.delta or choice.message or Delta(choice.text)
        text, thought = delta.answer, delta.thought
        if thought:
            self.reasoning.append(thought)
        if text:
            if self.reasoning and not self.texts:
                self.first_answer_time = now
            self.texts.append(text)
        if delta.tool_calls:
            self.countable = False

        if text or thought or delta.tool_calls:
            self.token_times.append(now)
        else:
            self.read_textless_chunk(choice, delta, now)

        if choice.finish_reason:
            self._open_choices.discard(choice.index or 0)
            self.set_finish_reason(choice.finish_reason)
        elif text or thought:
            self._open_choices.add(choice.index or 0)

    def read_textless_chunk(self, choice: Choice, delta: Delta, now: float) -> None:
        """Servers disagree on whether a chunk with empty text is a token. By default it is not."""
        if choice.finish_reason:
            self._textless_finish_time = now

    def read_whole(self, data: bytes) -> None:
        try:
            reply = _decode(data)
        except UNREADABLE:
            raise unrecognised(data) from None
        choices = reply.choices or []
        if reply.error or not choices or any(choice.message is None and choice.text is None for choice in choices):
            raise unrecognised(data)
        for choice in sorted(choices, key=lambda choice: choice.index or 0):
            message = choice.message or Delta(choice.text)
            self.texts.append(message.answer or "")
            if message.thought:
                self.reasoning.append(message.thought)
            if message.tool_calls:
                self.countable = False
            self.set_finish_reason(choice.finish_reason)
        self.read_usage(reply)
        self._keep_extras(data)

    def read_usage(self, completion: Completion) -> None:
        if any(choice.index for choice in completion.choices or ()):
            self.several_choices = True
        usage = completion.usage
        if not isinstance(usage, dict):
            return
        self.set_counts("usage", usage.get("completion_tokens"), usage.get("prompt_tokens"))
        self.cached_tokens = token_count(dig(usage, "prompt_tokens_details", "cached_tokens"))
        reasoning_tokens = dig(usage, "completion_tokens_details", "reasoning_tokens")
        if reasoning_tokens is None:
            reasoning_tokens = usage.get("reasoning_tokens")
        self.reasoning_tokens = token_count(reasoning_tokens)

    def _keep_extras(self, data: bytes) -> None:
        """Servers put objects of their own, such as timings, at the top of a reply or in its first choice."""
        try:
            document = msgspec.json.decode(data)
        except UNREADABLE:  # The typed decoder skipped this part unread, and the reply is good without it.
            return
        for holder in (document, *(document.get("choices") or ())[:1]):
            for name, value in holder.items():
                if type(value) is dict:
                    self.extras[name] = value

    def end_stream(self) -> None:
        super().end_stream()
        if self.several_choices and self._open_choices and not self.saw_done:
            raise ReplyError("truncated", "the stream ended before every choice had a finish reason")
        if self._finish_event and self._finish_event is not self._last_unusual_event:
            self._keep_extras(self._finish_event)
        self._keep_extras(self._last_unusual_event)
        self.settle_tokens()

    def settle_tokens(self) -> None:
        """Make the token times agree with the count. The end-of-text token is counted, but its chunk has no text."""
        one_token_unseen = self.output_tokens == len(self.token_times) + 1
        if self._textless_finish_time and self.finish_reason == "stop" and one_token_unseen:
            self.token_times.append(self._textless_finish_time)
