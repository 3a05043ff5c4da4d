"""Read values out of a server's JSON, which may have any shape."""

import math
from typing import Any

import msgspec

from collector.base import limits
from collector.protocols.failures import ReplyError

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_MOST_TOKENS = 10**9
# This is more than an error message keeps, so that a secret is masked whole before the message is cut.
_QUOTED_BYTES = 4096


def parse_json(data: bytes) -> Any:
    try:
        document = msgspec.json.decode(data)
    except RecursionError:
        raise _too_deep() from None
    except UNREADABLE:
        raise _not_json(data) from None
    if limits.too_deep(document):
        raise _too_deep()
    return document


def _too_deep() -> ReplyError:
    return ReplyError("bad_reply", f"the reply nests deeper than the limit of {limits.NESTING} levels")


def _not_json(data: bytes) -> ReplyError:
    start = data[:_QUOTED_BYTES].decode(errors="replace")
    if start.lstrip().startswith("<"):
        what = "an HTML page"
    else:
        what = "not JSON" if start else "empty"
    return ReplyError("bad_reply", f"the reply is {what}; check the URL. It starts: {start}")


def dig(document: Any, *keys: str) -> Any:
    """Return the value under these nested keys, or None if any of them is missing."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def token_count(value: Any) -> int | None:
    """Return the value if it is a believable number of tokens."""
    return value if type(value) is int and 0 <= value <= _MOST_TOKENS else None


def token_count_in_text(text: str) -> int | None:
    is_number = text.isascii() and text.isdigit() and len(text) < 12
    return token_count(int(text)) if is_number else None


def to_seconds(value: Any, unit_seconds: float) -> float | None:
    """Convert a reported time. One that is absent gives None, and one that is not a number gives NaN."""
    if value is None or value == "":
        return None
    if isinstance(value, bool):
        return math.nan
    try:
        return float(value) * unit_seconds
    except (TypeError, ValueError, OverflowError):
        return math.nan
