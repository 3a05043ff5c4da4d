"""Turn what a server says about a failure into an outcome and a message."""

import email.utils
import json
import math
import re
import time
from collections.abc import Mapping
from typing import Any

from collector.data.record import Outcome

_OVERLOAD = re.compile(r"overloaded|queue is full|rate.?limit|too many requests|maximum queue size", re.IGNORECASE)
_REFUSAL = re.compile(r"validation|template|tool.error|invalid_request|BadRequest|exceed_context", re.IGNORECASE)
_LONGEST_RETRY = 3600.0


class ReplyError(Exception):
    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome: Outcome = outcome


def _message(document: Any) -> str:
    for _ in range(4):
        if not isinstance(document, dict):
            break
        keys = ("error", "OriginalMessage", "message", "Message", "detail")
        inner = next((document[key] for key in keys if document.get(key)), None)
        if inner is None:
            break
        document = inner
    return document if isinstance(document, str) else json.dumps(document)


def _by_status(status: int, message: str) -> Outcome:
    if status in (401, 403):
        return "unauthorized"
    if status == 429 or (status >= 500 and _OVERLOAD.search(message)):
        return "overloaded"
    return "invalid" if 400 <= status < 500 and status not in (408, 424) else "server_error"


def inside_reply(document: Mapping[str, Any]) -> ReplyError:
    """An error that came with status 200. TGI's `http_status_code` is always 422, so it is not consulted."""
    message = _message(document)
    nested = document["error"] if isinstance(document.get("error"), dict) else document
    kind = f"{document.get('error_type', '')} {nested.get('type', '')}"
    if _OVERLOAD.search(f"{kind} {message}"):
        return ReplyError("overloaded", message)
    if isinstance(code := nested.get("code"), int) and 400 <= code < 600:
        return ReplyError(_by_status(code, message), message)
    refused = _REFUSAL.search(kind) or message.startswith(("Input validation error", "Template error"))
    return ReplyError("invalid" if refused else "server_error", message)


def _advice(status: int, message: str) -> str:
    if status in (401, 403):
        return "give a valid key with --api-key-file or TOKENPULSE_API_KEY"
    if status in (404, 405):
        return "check the URL, --model and --api"
    if "max_completion_tokens" in message:
        return "try the other --max-tokens-field"
    return ""


def from_status(status: int, headers: Mapping[str, str], body: bytes) -> ReplyError:
    if 300 <= status < 400:
        location = headers.get("location", "nowhere").partition("?")[0]
        return ReplyError("bad_reply", f"HTTP {status} redirects to {location}; give that URL if you trust it")
    text = body.decode(errors="replace").strip()
    try:
        document = json.loads(text.removeprefix("data:"))
        message = _message(document)
    except (ValueError, RecursionError):
        title = re.search(r"<title>([^<]*)</title>", text, re.IGNORECASE)
        document, message = None, title[1] if title else text
    wrapped = document.get("OriginalStatusCode") if isinstance(document, dict) else None  # SageMaker's container
    outcome = _by_status(wrapped if isinstance(wrapped, int) else status, message)
    said = f"HTTP {status}: {message}" if message else f"HTTP {status}"
    advice = _advice(status, message)
    return ReplyError(outcome, f"{said}; {advice}" if advice else said)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """How long the server asks us to stay away, in seconds, up to an hour."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if name not in headers:
            continue
        try:
            seconds = float(headers[name]) * unit
        except ValueError:
            try:
                seconds = email.utils.parsedate_to_datetime(headers[name]).timestamp() - time.time()
            except (ValueError, OverflowError):
                continue
        if math.isfinite(seconds):
            return min(max(seconds, 0.0), _LONGEST_RETRY)
    return None
