"""Keep what a request's body holds, its keys and its prompt, out of what the server says in return.

Nothing is registered, because each row of a dataset may have a key of its own. A body is looked at only when needed.
"""

import msgspec

from collector.base import limits
from collector.base.body_values import BodyValue, body_values
from collector.base.echo import mask_echoes, without_middle
from collector.base.redact import redact


def _keys(values: list[BodyValue]) -> list[str]:
    keys = [value.text for value in values if value.is_key]
    return keys + [key.partition(" ")[2] for key in keys if key.lower().startswith(("bearer ", "basic "))]


def _values_of(body: bytes) -> list[BodyValue]:
    return list(body_values(msgspec.json.decode(body))) if body else []


def without_keys(text: str, body: bytes) -> str:
    """Mask every known secret, and the keys in this body."""
    return redact(text, _keys(_values_of(body)))


def without_private_parts(message: str, body: bytes) -> str:
    """Mask every known secret, and the keys and texts in this body."""
    values = _values_of(body)
    keys = _keys(values)
    message = without_middle(redact(message, keys))
    private = [value.text for value in values if value.is_private]
    return mask_echoes(message, private + keys, limits.ERROR_CHARS) if private else message
