"""The decoder of the OpenAI-style chat and completions APIs. A server with quirks subclasses it in its own file."""

from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct

from collector.protocols.decoder import DONE, Decoder, unrecognised
from collector.protocols.failures import ReplyError
from collector.protocols.json_values import UNREADABLE, dig
from collector.protocols.reasoning import reasoning_in, split_parts
from collector.protocols.usage import misplaced_usage, usage_of


class Delta(Struct, gc=False):
    content: str | list[Any] | None = None
    role: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    refusal: str | None = None
    tool_calls: Any = None
    function_call: Any = None
    audio: Any = None
    images: Any = None

    @property
    def answer(self) -> str | None:
        if isinstance(self.content, list):
            return split_parts(self.content)[0]
        if self.refusal and not self.content:
            return self.refusal
        return self.content

    @property
    def thought(self) -> str | None:
        """This knows the usual places. `_unusual_thought` finds reasoning under any other name."""
        thought = self.reasoning or self.reasoning_content
        if isinstance(thought, str) and thought:
            return thought
        return split_parts(self.content)[1] if isinstance(self.content, list) else None

    @property
    def calls_a_tool(self) -> bool:
        return bool(self.tool_calls or self.function_call)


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


def _unusual_thought(data: bytes, position: int) -> str:
    """Look through all of a choice's message, which the typed decoder skips for the most part."""
    try:
        choice = msgspec.json.decode(data)["choices"][position]
    except UNREADABLE:
        return ""
    return reasoning_in(dig(choice, "delta") or dig(choice, "message") or {})


class ChatCompletionsDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self.saw_done = False
        self._textless_finish_time: float | None = None
        self._open_choices: set[int] = set()
        self._finished_choices: set[int] = set()
        self._chunks_of_choice: Counter[int] = Counter()  # This is kept from the first index that is not 0.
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
            if continues and text and type(text) is str and not (delta and (delta.tool_calls or delta.function_call)):
                self.texts.append(text)
                self.token_times.append(now)
                return

        if chunk.error or (choices is None and chunk.usage is None):
            raise unrecognised(data)
        self._last_unusual_event = data
        for position, choice in enumerate(choices or ()):
            delta = choice.delta or choice.message or Delta(choice.text)
            has_answer = delta.answer or delta.calls_a_tool
            thought = delta.thought or (None if has_answer else _unusual_thought(data, position))
            self._read_streamed_choice(choice, delta, thought, now)
            if choice.finish_reason:
                self._finish_event = data
        self.read_usage(chunk)

    def _read_streamed_choice(self, choice: Choice, delta: Delta, thought: str | None, now: float) -> None:
        index, text = choice.index or 0, delta.answer
        if index and not self.several_choices:
            self.several_choices = True
            self._chunks_of_choice[0] = len(self.token_times)
        if thought:
            self.reasoning.append(thought)
        if text:
            if self.reasoning and not self.texts:
                self.first_answer_time = now
            self.texts.append(text)
        self._read_beside_text(index, delta, is_whole=False)

        if text or thought or delta.calls_a_tool:
            self.token_times.append(now)
            self._chunks_of_choice[index] += 1
        else:
            self.read_textless_chunk(choice, delta, now)

        if choice.finish_reason:
            self._open_choices.discard(index)
            self._finished_choices.add(index)
            self.set_finish_reason(choice.finish_reason)
        elif text or thought:
            self._open_choices.add(index)

    def _read_beside_text(self, choice: int, delta: Delta, is_whole: bool) -> None:
        self.refused |= bool(delta.refusal)
        if delta.audio or delta.images:
            self.countable = False
        if delta.calls_a_tool:
            self.countable = False
            self.tool_calls.add_chat_calls(choice, delta.tool_calls or delta.function_call, is_whole)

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
        self.several_choices = len(choices) > 1
        for position, choice in sorted(enumerate(choices), key=lambda placed: placed[1].index or 0):
            message = choice.message or Delta(choice.text)
            self.texts.append(message.answer or "")
            if thought := message.thought or _unusual_thought(data, position):
                self.reasoning.append(thought)
            self._read_beside_text(position, message, is_whole=True)
            self.set_finish_reason(choice.finish_reason)
        self.read_usage(reply)
        self._keep_extras(data)
        self._find_misplaced_usage()

    def read_usage(self, completion: Completion) -> None:
        if isinstance(completion.usage, dict):
            self.take_usage(usage_of(completion.usage))

    def _find_misplaced_usage(self) -> None:
        if not self.output_tokens and (usage := misplaced_usage(self.extras)):
            self.take_usage(usage)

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
        self.several_choices = self.several_choices and self._index_means_a_choice()
        if self.several_choices and self._open_choices and not self.saw_done:
            raise ReplyError("truncated", "the stream ended before every choice had a finish reason")
        if self._finish_event and self._finish_event is not self._last_unusual_event:
            self._keep_extras(self._finish_event)
        self._keep_extras(self._last_unusual_event)
        self._find_misplaced_usage()
        self.settle_tokens()

    def _index_means_a_choice(self) -> bool:
        """Some servers number the chunks of one generation in `index`. Then no number comes twice, and one ends."""
        chunks = +self._chunks_of_choice
        return len(self._finished_choices) > 1 or (len(chunks) > 1 and max(chunks.values()) > 1)

    def settle_tokens(self) -> None:
        """Make the token times agree with the count. The end-of-text token is counted, but its chunk has no text."""
        one_token_unseen = self.output_tokens == len(self.token_times) + 1
        if self._textless_finish_time and self.finish_reason == "stop" and one_token_unseen:
            self.token_times.append(self._textless_finish_time)
