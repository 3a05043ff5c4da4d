"""What the decoder of every API gathers from a reply."""

from typing import Any

from collector.base import limits
from collector.data.task import Task
from collector.protocols import shape
from collector.protocols.failures import ReplyError, error_inside_reply, error_of_finish_reason
from collector.protocols.json_values import parse_json, token_count
from collector.protocols.tool_calls import ToolCalls
from collector.protocols.usage import Usage

DONE = b"[DONE]"
REASONING_MARKERS = 3  # The tokens that open and close the reasoning are counted, but have no text.
TAIL_CHARS = 1024  # This much of a text's end shows whether it has fallen into a loop.


def is_error(document: Any) -> bool:
    return isinstance(document, dict) and bool(document.get("error") or document.get("object") == "error")


def unrecognised(data: bytes) -> ReplyError:
    """Say why this is not the reply that we expected: it is an error, or it has another shape."""
    document = parse_json(data)
    if is_error(document):
        return error_inside_reply(document)
    return ReplyError("bad_reply", f"the reply was not recognised: {shape.describe(document)}")


def _size(pieces: list[str]) -> int:
    return len("".join(pieces).encode(errors="replace"))


class Decoder:
    """A subclass fills these fields from a stream's events or from a whole reply, and raises ReplyError on failure."""

    byte_limit = limits.REPLY_BYTES
    task: Task | None = None  # An encoder's decoder has this, and is given only an excerpt of a long reply.
    excerpt_bytes = limits.EXCERPT_START_BYTES

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.reasoning: list[str] = []
        self.forgotten_characters = 0
        self._forgotten_reasoning_bytes = 0
        self.forgot_content = False  # Some of the text that was freed was not blank.
        self._kept_text = self._kept_thought = ""  # These are the ends of what was freed.
        self._lost_text = False
        self.tool_calls = ToolCalls()
        self.refused = False
        self.token_times: list[float] = []  # This has the arrival time of each event that held generated tokens.
        self.chunk_tokens: list[int] = []  # This has the tokens in each of those events, where the API tells them.
        self.first_answer_time: float | None = None  # This is set only where reasoning came first.
        self.finish_reason: str | None = None
        self.ended = False  # This is true once the API's own end marker has been seen.
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.token_source: str | None = None
        self.cached_tokens: int | None = None
        self.reasoning_tokens: int | None = None
        self.withheld_reasoning = False  # The reply shows that the model reasoned, but leaves that text out.
        self.may_withhold_reasoning = False  # It shows a summary or a sealed item, and does not count the reasoning.
        self.several_choices = False  # This is true if more than one generation shares the reply.
        self.is_generation = True  # This is false if the request only loaded or unloaded a model.
        self.countable = True  # This is true if `texts` holds the generated text and nothing else.
        self.inputs: int | None = None
        self.bad_vector: bool | None = None
        self.extras: dict[str, Any] = {}  # A server's own objects, such as its timings, are kept under their names.
        self.path_suggestions: list[str] = []  # These flags would find the text, where it is wrapped in more JSON.

    def read_event(self, data: bytes, now: float) -> None:
        """Read one event of a stream, which arrived at `now`."""
        raise NotImplementedError

    def read_whole(self, data: bytes) -> None:
        """Read a non-streaming reply."""
        raise NotImplementedError

    def first_vector(self) -> list[float]:
        return []

    def end_stream(self) -> None:
        """The stream has ended. Raise ReplyError if it should not have."""
        if not self.ended:
            chunks = len(self.token_times)
            raise ReplyError("truncated", f"the stream ended after {chunks} chunks with no finish reason")

    def forget_text(self, keeps: int = TAIL_CHARS) -> None:
        """Free the text so far, where nobody will count it. Its first piece stays, and up to `keeps` of the rest."""
        text = self._kept_text + "".join(self.texts[1:])
        self.forgot_content = self.forgot_content or bool(text.strip())
        self._lost_text |= len(text) > keeps
        self._kept_text = text[-TAIL_CHARS:] if self._lost_text else text
        self._kept_thought = (self._kept_thought + "".join(self.reasoning[1:]))[-TAIL_CHARS:]
        self.forgotten_characters += sum(map(len, self.texts[1:])) + sum(map(len, self.reasoning[1:]))
        self._forgotten_reasoning_bytes += _size(self.reasoning[1:])
        del self.texts[1:], self.reasoning[1:]

    def answer(self) -> tuple[str, bool]:
        """Return the text and True, or only its end and False."""
        start = [] if self._lost_text else self.texts[:1]
        return "".join([*start, self._kept_text, *self.texts[1:]]), not self._lost_text

    def thought_tail(self) -> str:
        start = [] if self._kept_thought else self.reasoning[:1]
        return "".join([*start, self._kept_thought, *self.reasoning[1:]])[-TAIL_CHARS:]

    @property
    def hides_reasoning(self) -> bool:
        """Reasoning may be left out or summarised. A text with fewer bytes than tokens is not all of it."""
        if self.withheld_reasoning or not self.reasoning_tokens:
            return self.withheld_reasoning
        shown = _size(self.reasoning) + self._forgotten_reasoning_bytes
        return not shown or shown < self.reasoning_tokens - REASONING_MARKERS

    def set_counts(self, source: str, output_tokens: Any, input_tokens: Any = None) -> None:
        """Take those of a server's token counts that are believable."""
        if token_count(output_tokens) is not None:
            self.output_tokens = output_tokens
            self.token_source = source
        if token_count(input_tokens):
            self.input_tokens = input_tokens

    def take_usage(self, usage: Usage) -> None:
        """Some gateways fill the usage of every other chunk with zeros, which do not replace a real count."""
        if usage.output_tokens or not self.output_tokens:
            self.set_counts("usage", usage.output_tokens, usage.input_tokens)
            self.cached_tokens, self.reasoning_tokens = usage.cached_tokens, usage.reasoning_tokens

    def set_finish_reason(self, reason: Any) -> None:
        if isinstance(reason, str) and (error := error_of_finish_reason(reason)):
            raise error
        self.ended = True
        self.finish_reason = reason[: limits.LABEL_CHARS] if isinstance(reason, str) else None
