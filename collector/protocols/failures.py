"""Turn what a server says about a failure into an outcome and a message.

Many servers mark overload or a refusal only in the words of their reply, so those words are part of their protocol.
"""

import email.utils
import json
import math
import re
import time
from collections.abc import Mapping
from typing import Any

from collector.base.echo import without_middle
from collector.data.record import CancelReason, Outcome

# A gateway passes on the words of whatever is behind it, so every phrase counts on every kind of server.
_SHEDDING = (
    r"overloaded|rate.?limit|too.?many.?(\w+ )?requests|(at|over|out of) capacity|capacity.exceeded",
    r"load.?shed|sheddable|(system|pool|server) (is )?saturated",
    r"queue (is )?full|maximum queue size|(currently|too|(server|engine|service|model)( is)?|(workers|slots) are) busy",
    r"backlog limit|maximum pending requests|no slot available",
    r"higher priority request|waiting timeout|Request timeout expired",  # These end a request that was queued.
    r"dropped due to backpressure",  # Ray Serve
    r"throttl|rate exceeded|resource.?exhausted",  # AWS and Google
    r"reset reason: overflow",  # Envoy's circuit breaker
)
_OVERLOAD = re.compile("|".join(_SHEDDING), re.IGNORECASE)
# A 4xx may quote the request, so its words count only as a whole. Some servers send these with status 400.
_FULL_QUEUE = re.compile(
    r"(in ensemble '[^']*', )*(\[request id: [^\]]*\] )?(Exceeds maximum queue size|Request timeout expired)"
)
_OVERLOAD_STATUSES = (429, 529)
_NO_CREDIT = "insufficient_quota"  # OpenAI sends this with status 429, but no waiting cures it.
_ONE_WORD = re.compile(r"[\w.-]{1,60}")  # `--end-path` can point at any text, which is no finish reason.
_SHORT_OF_RESOURCES = re.compile(r"insufficient|resource|overload|capacity|busy|rate.?limit|throttl", re.IGNORECASE)
_GAVE_UP = re.compile(
    r"abort|error|fail|exception|time.?out|timed.?out|cancel|interrupt|preempt|unavailable|shutdown|memory|^oom$",
    re.IGNORECASE,
)
_REFUSAL_TYPES = re.compile(r"validation|template|tool.error|invalid_request|BadRequest|exceed_context", re.IGNORECASE)
_REFUSAL_OPENINGS = ("Input validation error", "Template error")
_ABOUT_A_SIZE = re.compile(r"too (large|long|small)|context (length|window)|at (most|least)|exceed", re.IGNORECASE)
_MESSAGE_KEYS = ("error", "OriginalMessage", "message", "Message", "detail")
_HTML_TITLE = re.compile(r"<title>([^<]*)</title>", re.IGNORECASE)
_LONGEST_RETRY = 3600.0


class ReplyError(Exception):
    """A request has failed with this outcome.

    `message` may quote the request, so the recorder masks it. `opening` and `advice` are our own words around it.
    `address_hint` is shown only if the address has never answered.
    """

    def __init__(
        self,
        outcome: Outcome,
        message: str,
        cancelled_by: CancelReason | None = None,
        *,
        opening: str = "",
        advice: str = "",
        address_hint: str = "",
    ) -> None:
        super().__init__()  # `args` must not keep the message unmasked.
        self.outcome: Outcome = outcome
        self.cancelled_by: CancelReason | None = cancelled_by
        self.opening, self.message, self.advice, self.address_hint = opening, message, advice, address_hint

    def __str__(self) -> str:
        return self.opening + self.message + (f"; {self.advice}" if self.advice else "")


def _message_in(document: Any, depth: int = 4) -> str:
    """Gateways wrap a server's error in errors of their own, so the message may lie several objects deep."""
    if isinstance(document, dict) and depth:
        for key in _MESSAGE_KEYS:
            if document.get(key):
                return _message_in(document[key], depth - 1)
    return document if isinstance(document, str) else json.dumps(document)


def _type_in(document: Any) -> str:
    """Return the words with which a server classes its error. Unlike the message, they never quote the request."""
    if not isinstance(document, dict):
        return ""
    details = document["error"] if isinstance(document.get("error"), dict) else document
    words = (document.get("error_type"), *map(details.get, ("type", "__type", "code", "status")))
    return " ".join(word for word in words if isinstance(word, str))


def outcome_of_status(status: int, message: str = "", error_type: str = "") -> Outcome:
    if status in (401, 403) or _NO_CREDIT in error_type:
        return "unauthorized"
    words = f"{error_type} {without_middle(message)}" if status >= 500 else error_type
    if status in _OVERLOAD_STATUSES or _OVERLOAD.search(words) or _FULL_QUEUE.fullmatch(message):
        return "overloaded"
    if 400 <= status < 500 and status not in (408, 424):
        return "invalid"
    return "server_error"


def error_inside_reply(document: Mapping[str, Any]) -> ReplyError:
    """Read an error that came with status 200. `http_status_code` is ignored, because its sender always says 422."""
    message = _message_in(document)
    details = document["error"] if isinstance(document.get("error"), dict) else document
    error_type = _type_in(document)
    if _NO_CREDIT in error_type:
        return ReplyError("unauthorized", message)
    if _OVERLOAD.search(f"{error_type} {without_middle(message)}"):
        return ReplyError("overloaded", message)
    code = details.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        return ReplyError(outcome_of_status(code, message, error_type), message)
    refused = _REFUSAL_TYPES.search(error_type) or message.startswith(_REFUSAL_OPENINGS)
    return ReplyError("invalid" if refused else "server_error", message)


def error_of_finish_reason(reason: str) -> ReplyError | None:
    """Return a failure if the reason says that the server gave up, and not that the model or a limit ended it."""
    if not _ONE_WORD.fullmatch(reason):
        return None
    message = f"the server ended the generation with finish reason '{reason}'"
    if _SHORT_OF_RESOURCES.search(reason):
        return ReplyError("overloaded", message)
    return ReplyError("server_error", message) if _GAVE_UP.search(reason) else None


def _advice(status: int, message: str) -> str:
    if status in (401, 403):
        return "give a valid key with --api-key-file or TOKENPULSE_API_KEY"
    if status in (404, 405):
        return "check the URL, --model and --api"
    if "max_completion_tokens" in message and not _ABOUT_A_SIZE.search(message):
        return "try the other --max-tokens-field"
    return ""


def error_of_status(status: int, headers: Mapping[str, str], body: bytes) -> ReplyError:
    """Read a reply whose status is not a success."""
    if 300 <= status < 400:
        location = headers.get("location", "nowhere").partition("?")[0]
        advice = "give that URL if you trust it"
        return ReplyError("bad_reply", location, opening=f"HTTP {status} redirects to ", advice=advice)

    text = body.decode(errors="replace").strip()
    try:
        document = json.loads(text.removeprefix("data:"))
        message = _message_in(document)
    except (ValueError, RecursionError):
        document = None
        title = _HTML_TITLE.search(text)
        message = title[1] if title else text

    # SageMaker answers with a status of its own, and puts the container's in the body.
    inner_status = document.get("OriginalStatusCode") if isinstance(document, dict) else None
    error_type = f"{_type_in(document)} {headers.get('x-amzn-errortype', '')}"
    outcome = outcome_of_status(inner_status if isinstance(inner_status, int) else status, message, error_type)
    opening = f"HTTP {status}: " if message else f"HTTP {status}"
    return ReplyError(outcome, message, opening=opening, advice=_advice(status, message))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return how long the server asks us to stay away, in seconds, up to an hour."""
    for name, unit_seconds in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        seconds = _delay(headers[name], unit_seconds) if name in headers else math.nan
        if math.isfinite(seconds):
            return min(max(seconds, 0.0), _LONGEST_RETRY)
    return None


def _delay(text: str, unit_seconds: float) -> float:
    """The header holds a number or a date. Anything else gives NaN."""
    try:
        return float(text) * unit_seconds
    except ValueError:
        pass
    try:
        return email.utils.parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return math.nan
