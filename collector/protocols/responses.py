"""OpenAI's Responses API: its request body and its decoder."""

from typing import Any

from collector.base.mappings import drop_none
from collector.data.prompt import Message
from collector.protocols.bodies import Body, GenerationParams, sampling_fields
from collector.protocols.decoder import REASONING_MARKERS, unrecognised
from collector.protocols.failures import ReplyError
from collector.protocols.json_values import dig
from collector.protocols.typed_events import (
    Document,
    TypedEventsDecoder,
    objects_in,
    parse_object,
    reported_error,
    texts_under,
)
from collector.protocols.usage import usage_of

LEAST_HOSTED_OUTPUT_TOKENS = 16  # OpenAI refuses a lower `max_output_tokens`, and so do those who resell its models.

_ANSWER_EVENTS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_EVENTS = ("response.reasoning_text.delta", "response.reasoning.delta")
_TOOL_EVENTS = (
    "response.function_call_arguments.delta",
    "response.custom_tool_call_input.delta",
    "response.mcp_call_arguments.delta",
    "response.shell_call_command.delta",
    "response.code_interpreter_call_code.delta",
)
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
# The request or a policy sets these limits, so the server has not given up. Some gateways name no reason.
_ORDINARY_REASONS = ("max_output_tokens", "max_tokens", "length", "max_messages", "content_filter", "steered", None)


def request_body(params: GenerationParams, least_output_tokens: int) -> Body:
    """Without `store: false`, the server would keep every probe and its answer."""
    is_bare_text = params.messages == [{"role": "user", "content": params.text}]
    body = {
        "model": params.model,
        "input": params.text if is_bare_text else [_input_item(message) for message in params.messages],
        "max_output_tokens": max(params.max_tokens, least_output_tokens),
        "store": False,
        "stream": params.stream,
    }
    return drop_none(body) | sampling_fields(params)


def _input_item(message: Message) -> Message:
    """This API has its own names for the parts of a chat message."""
    content = message.get("content")
    if isinstance(content, list):
        content = [_input_part(part, message["role"]) for part in content]
    return {"type": "message", **message, "content": content}


def _input_part(part: Any, role: str) -> Any:
    if dig(part, "type") == "text":
        return {**part, "type": "output_text" if role == "assistant" else "input_text"}
    if url := dig(part, "image_url", "url"):
        return {"type": "input_image", "image_url": url, "detail": part["image_url"].get("detail", "auto")}
    return part


class ResponsesDecoder(TypedEventsDecoder):
    natural_end = "completed"

    def __init__(self) -> None:
        super().__init__()
        self._summary: list[str] = []

    def read_typed_event(self, kind: str, event: Document, now: float) -> None:
        if kind in _ANSWER_EVENTS:
            self.add_answer(event.get("delta"), now)
        elif kind in _REASONING_EVENTS:
            self.add_thought(event.get("delta"), now, self.reasoning)
        elif kind == "response.reasoning_summary_text.delta":
            self.countable = False
            self.add_thought(event.get("delta"), now, self._summary)
        elif kind in _TOOL_EVENTS:
            self.add_tool_input(event.get("delta"), now)
        elif kind in _LAST_EVENTS:
            response = event.pop("response", None)
            self.finished_at = now
            self.keep_extras(event)
            self._read_end(response if isinstance(response, dict) else {}, kind.removeprefix("response."))

    def read_whole(self, data: bytes) -> None:
        response = parse_object(data)
        if not isinstance(response.get("output"), list) and response.get("status") != "failed":
            raise unrecognised(data)
        self._read_end(response, "completed")
        for item in objects_in(response["output"]):
            parts = objects_in(item.get("content"))
            if item.get("type") == "reasoning":
                self.reasoning += texts_under("text", parts)
            elif item.get("type") == "message":
                self.texts += texts_under("text", parts) + texts_under("refusal", parts)

    def _read_end(self, response: Document, status_of_event: str) -> None:
        """Some servers send `response.completed` whatever has happened, so the response's own status is read too."""
        status = (response.get("status") or "completed") if status_of_event == "completed" else status_of_event
        if response.get("error"):
            raise reported_error(response)
        if status in ("queued", "in_progress"):
            raise ReplyError("bad_reply", "the response is not finished; a background request cannot be timed")
        if status not in ("completed", "incomplete"):
            raise ReplyError("server_error", f"the server ended the response with status '{status}'")
        reason = dig(response, "incomplete_details", "reason") or None
        self.set_finish_reason(reason or status)
        if reason not in _ORDINARY_REASONS:
            raise ReplyError("server_error", f"the server left the response incomplete, with reason '{reason}'")

        if isinstance(response.get("usage"), dict):
            self.take_usage(usage_of(response["usage"]))
        self.keep_extras(response)
        for position, item in enumerate(objects_in(response.get("output"))):  # A stream's last event has them too.
            self.refused |= bool(texts_under("refusal", objects_in(item.get("content"))))
            if str(item.get("type")).endswith("_call"):
                self.tool_calls.add(position, item.get("arguments") if item["type"] == "function_call" else None)
                if item["type"] == "function_call":
                    self.tool_calls.name(position, item.get("name"), item.get("arguments"))
        not_text = [item.get("type") for item in objects_in(response.get("output")) if not _is_all_text(item)]
        if not_text:
            self.countable = False
        # A count of 0 is believed, unless a summary belies it.
        has_uncounted_item = "reasoning" in not_text and self.reasoning_tokens is None
        self.may_withhold_reasoning = has_uncounted_item or (bool(self._summary) and not self.reasoning_tokens)

    def end_stream(self) -> None:
        """A summary is not the reasoning that was counted, unless it has an event for each of those tokens."""
        super().end_stream()
        if self.reasoning_tokens and 0 <= self.reasoning_tokens - len(self._summary) <= REASONING_MARKERS:
            self.reasoning += self._summary


def _is_all_text(item: Document) -> bool:
    return item.get("type") == "message" or (item.get("type") == "reasoning" and bool(item.get("content")))
