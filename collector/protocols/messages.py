"""Anthropic's Messages API: its request body and its decoder."""

from typing import Any

from collector.base.mappings import drop_none
from collector.data.prompt import Message
from collector.protocols.bodies import Body, GenerationParams, sampling_fields
from collector.protocols.decoder import unrecognised
from collector.protocols.json_values import dig, token_count
from collector.protocols.typed_events import (
    Document,
    TypedEventsDecoder,
    objects_in,
    parse_object,
    texts_under,
)

ANTHROPIC_HOST = "api.anthropic.com"
HEADERS = {"anthropic-version": "2023-06-01"}

_SYSTEM_ROLES = ("system", "developer")
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def request_body(params: GenerationParams) -> Body:
    """The API refuses an empty turn, which a conversation has where an earlier reply was all thinking."""
    messages = [message for message in params.messages if message.get("content")]
    body = {
        "model": params.model,
        "system": _system_field([message for message in messages if message["role"] in _SYSTEM_ROLES]),
        "messages": [message for message in messages if message["role"] not in _SYSTEM_ROLES],
        "max_tokens": params.max_tokens,
        "stream": params.stream,
    }
    return drop_none(body) | sampling_fields(params)


def _system_field(messages: list[Message]) -> str | list[Any] | None:
    contents = [message["content"] for message in messages]
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents) or None
    as_blocks = [content if isinstance(content, list) else [{"type": "text", "text": content}] for content in contents]
    return [block for blocks in as_blocks for block in blocks]


class MessagesDecoder(TypedEventsDecoder):
    natural_end = "end_turn"

    def __init__(self) -> None:
        super().__init__()
        self._input_counts: dict[str, int] = {}
        self._has_thinking_block = False

    def read_typed_event(self, kind: str, event: Document, now: float) -> None:
        if kind == "content_block_delta":
            if arguments := dig(event, "delta", "partial_json"):
                self.tool_calls.add(str(event.get("index")), arguments)
            self._read_content(event.get("delta"), now)
        elif kind == "content_block_start":
            self._note_block(str(event.get("index")), event.get("content_block"))
            self._read_content(event.get("content_block"), now)
        elif kind == "message_start":  # Its count of output tokens is only the count so far.
            self._read_input_counts(dig(event, "message", "usage"))
        elif kind == "message_delta":
            self._read_usage(event.get("usage"))
            self.keep_extras(event)
            if reason := dig(event, "delta", "stop_reason"):
                self.finished_at = now
                self.set_finish_reason(reason)
        elif kind == "message_stop":
            self.keep_extras(event)
            self.ended = True

    def _read_content(self, content: Any, now: float) -> None:
        if not isinstance(content, dict):
            return
        if content.get("partial_json") is not None:
            self.add_tool_input(content["partial_json"], now)
        elif content.get("thinking"):
            self.add_thought(content["thinking"], now, self.reasoning)
        else:
            self.add_answer(content.get("text"), now)

    def _note_block(self, index: str, block: Any) -> None:
        kind = dig(block, "type")
        if kind in ("thinking", "redacted_thinking"):
            self._has_thinking_block = True
        if kind == "tool_use":  # Its input is an object, unless a stream's pieces replace that.
            self.tool_calls.add(None, {})
            self.tool_calls.name(index, block.get("name"), block.get("input"))
        if kind not in ("text", "thinking"):
            self.countable = False

    def read_whole(self, data: bytes) -> None:
        message = parse_object(data)
        if message.get("error") or not isinstance(message.get("content"), list):
            raise unrecognised(data)
        blocks = objects_in(message["content"])
        for index, block in enumerate(blocks):
            self._note_block(str(index), block)
        self.texts += texts_under("text", blocks)
        self.reasoning += texts_under("thinking", blocks)
        self.set_finish_reason(message.get("stop_reason"))
        self._read_usage(message.get("usage"))
        self.keep_extras(message)
        self._note_withheld_thinking()

    def _read_usage(self, usage: Any) -> None:
        """The counts are cumulative, so a later one replaces an earlier one."""
        self._read_input_counts(usage)
        self.set_counts("usage", dig(usage, "output_tokens"))
        thinking_tokens = token_count(dig(usage, "output_tokens_details", "thinking_tokens"))
        if thinking_tokens is not None:
            self.reasoning_tokens = thinking_tokens

    def _read_input_counts(self, usage: Any) -> None:
        """`input_tokens` leaves out what was read from the cache or written to it. All zeros are no count."""
        counts = drop_none({name: token_count(dig(usage, name)) for name in _INPUT_COUNTS})
        if any(counts.values()):
            self._input_counts |= counts
            self.input_tokens = token_count(sum(self._input_counts.values()))
            self.cached_tokens = self._input_counts.get("cache_read_input_tokens")

    def _note_withheld_thinking(self) -> None:
        if self.hides_reasoning or (self._has_thinking_block and not self.reasoning):
            self.withheld_reasoning = True
            self.countable = False
        # Nothing marks a summary of thinking, so without a count of its tokens any thinking may be one.
        self.may_withhold_reasoning = self._has_thinking_block and self.reasoning_tokens is None

    def end_stream(self) -> None:
        super().end_stream()
        self._note_withheld_thinking()
