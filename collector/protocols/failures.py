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

from collector.data.record import CancelReason, Outcome

_OVERLOAD = re.compile(r"overloaded|queue is full|rate.?limit|too many requests|maximum queue size", re.IGNORECASE)
_REFUSAL_TYPES = re.compile(r"validation|template|tool.error|invalid_request|BadRequest|exceed_context", re.IGNORECASE)
_REFUSAL_OPENINGS = ("Input validation error", "Template error")
_MESSAGE_KEYS = ("error", "OriginalMessage", "message", "Message", "detail")
_HTML_TITLE = re.compile(r"<title>([^<]*)</title>", re.IGNORECASE)
_LONGEST_RETRY = 3600.0


class ReplyError(Exception):
    """A request has failed with this outcome."""

    def __init__(self, outcome: Outcome, message: str, cancelled_by: CancelReason | None = None) -> None:
        super().__init__(message)
        self.outcome: Outcome = outcome
        self.cancelled_by: CancelReason | None = cancelled_by


def _message_in(document: Any, depth: int = 4) -> str:
    """Gateways wrap a server's error in errors of their own, so the message may lie several objects deep."""
    if isinstance(document, dict) and depth:
        for key in _MESSAGE_KEYS:
            if document.get(key):
                return _message_in(document[key], depth - 1)
    return document if isinstance(document, str) else json.dumps(document)


def _outcome_of_status(status: int, message: str) -> Outcome:
    if status in (401, 403):
        return "unauthorized"
    if status == 429 or (status >= 500 and _OVERLOAD.search(message)):
        return "overloaded"
    if 400 <= status < 500 and status not in (408, 424):
        return "invalid"
    return "server_error"


def error_inside_reply(document: Mapping[str, Any]) -> ReplyError:
    """Read an error that came with status 200. `http_status_code` is ignored, because its sender always says 422."""
    message = _message_in(document)
    details = document["error"] if isinstance(document.get("error"), dict) else document
    error_type = f"{document.get('error_type', '')} {details.get('type', '')}"
    if _OVERLOAD.search(f"{error_type} {message}"):
        return ReplyError("overloaded", message)
    code = details.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        return ReplyError(_outcome_of_status(code, message), message)
    refused = _REFUSAL_TYPES.search(error_type) or message.startswith(_REFUSAL_OPENINGS)
    return ReplyError("invalid" if refused else "server_error", message)


def _advice(status: int, message: str) -> str:
    if status in (401, 403):
        return "give a valid key with --api-key-file or TOKENPULSE_API_KEY"
    if status in (404, 405):
        return "check the URL, --model and --api"
    if "max_completion_tokens" in message:
        return "try the other --max-tokens-field"
    return ""


def error_of_status(status: int, headers: Mapping[str, str], body: bytes) -> ReplyError:
    """Read a reply whose status is not a success."""
    if 300 <= status < 400:
        location = headers.get("location", "nowhere").partition("?")[0]
        return ReplyError("bad_reply", f"HTTP {status} redirects to {location}; give that URL if you trust it")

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
    outcome = _outcome_of_status(inner_status if isinstance(inner_status, int) else status, message)
    description = f"HTTP {status}: {message}" if message else f"HTTP {status}"
    advice = _advice(status, message)
    return ReplyError(outcome, f"{description}; {advice}" if advice else description)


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
