"""Checks on JSON that comes from a user or a server."""

import json
from typing import Any

from collector.base import limits


def inner_json(text: str) -> Any:
    """Return the object or array that a string holds, or None if it holds anything else."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return None if limits.too_deep(value) else value


def require_sendable(document: Any) -> None:
    """Raise ValueError for what Python's parser accepts and JSON does not allow."""
    try:
        json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise ValueError("holds NaN, an infinity or half of a surrogate pair, which JSON cannot carry") from None
