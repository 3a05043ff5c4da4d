"""What every API's decoder gathers from a reply."""

from typing import Any

import msgspec

from collector.base import limits
from collector.protocols import shape
from collector.protocols.failures import ReplyError, inside_reply

DONE = b"[DONE]"
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_MOST_TOKENS = 10**9


def parse(data: bytes) -> Any:
    try:
        document = msgspec.json.decode(data)
    except RecursionError:
        pass
    except UNREADABLE:
        start = data[:4096].decode(errors="replace")
        what = "an HTML page" if start.lstrip().startswith("<") else "not JSON" if start else "empty"
        # Past the part that an error message keeps, so that a secret is masked whole before the cut.
        raise ReplyError("bad_reply", f"the reply is {what}; check the URL. It starts: {start}") from None
    else:
        if not limits.too_deep(document):
            return document
    raise ReplyError("bad_reply", f"the reply nests deeper than the limit of {limits.NESTING} levels")


def is_error(document: Any) -> bool:
    return isinstance(document, dict) and bool(document.get("error") or document.get("object") == "error")


def unrecognised(data: bytes) -> ReplyError:
    """Why this is not the reply we expected: it is an error, or it has another shape."""
    document = parse(data)
    if is_error(document):
        return inside_reply(document)
    return ReplyError("bad_reply", f"the reply was not recognised: {shape.describe(document)}")


def count(value: Any) -> int | None:
    """A token count, if this is a believable one."""
    return value if type(value) is int and 0 <= value <= _MOST_TOKENS else None


def field(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


class Decoder:
    """Subclasses fill these fields from a stream's events, or from a whole reply, and raise ReplyError on failure."""

    byte_limit = limits.REPLY_BYTES

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.reasoning: list[str] = []
        self.times: list[float] = []  # when each event with generated tokens arrived
        self.first_answer: float | None = None  # set only where reasoning came first
        self.finish_reason: str | None = None
        self.ended = False  # the API's own end marker was seen
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.token_source: str | None = None
        self.cached_tokens: int | None = None
        self.reasoning_tokens: int | None = None
        self.several = False  # more than one generation shares the reply
        self.countable = True  # `texts` is the generated text and nothing else
        self.report: dict[str, Any] = {}  # the server's timing objects, under their own names

    def event(self, data: bytes, now: float) -> None:
        raise NotImplementedError

    def whole(self, data: bytes) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """The stream has ended. Raise if it should not have."""
        if not self.ended:
            raise ReplyError("truncated", f"the stream ended after {len(self.times)} chunks with no finish reason")

    def counted(self, source: str, output_tokens: Any, input_tokens: Any = None) -> None:
        if count(output_tokens) is not None:
            self.output_tokens, self.token_source = output_tokens, source
        if count(input_tokens):
            self.input_tokens = input_tokens

    def stopped(self, reason: Any) -> None:
        if reason in ("abort", "error"):
            raise ReplyError("server_error", f"the server ended the generation with finish reason '{reason}'")
        self.ended = True
        self.finish_reason = reason if isinstance(reason, str) else None
