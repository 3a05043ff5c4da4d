"""Find the spans in a protobuf export without parsing it whole.

Two bytes on the wire can become a hundred in memory, so only a bounded piece is ever given to the parser.
"""

import itertools
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from collector.sources.otlp.refusal import too_large

_VARINT, _DELIMITED = 0, 2
_BYTES_OF_FIXED_TYPE = {1: 8, 5: 4}
_LONGEST_VARINT_BITS = 70
_PATH_TO_SPANS = (1, 2, 2)  # These are the numbers of the fields resource_spans, scope_spans and spans.
_LISTS_OF_A_SPAN = (9, 11, 13)  # These are its attributes, events and links.
_SPAN_BYTES = 256 * 1024
_MOST_FIELDS = 300_000  # A real span takes at most five of these, so this bounds the time and refuses no real batch.


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """Return a number, and where it ends."""
    value = 0
    for shift in range(0, _LONGEST_VARINT_BITS, 7):
        if at >= len(data):
            break
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise DecodeError


def _fields(message: memoryview, counter: Iterator[int]) -> Iterator[tuple[int, memoryview, memoryview | None]]:
    """Yield each field's number, all of its bytes, and its content if it has a length."""
    start = 0
    while start < len(message):
        if next(counter) >= _MOST_FIELDS:
            raise too_large(f"{_MOST_FIELDS:,} fields")
        tag, at = _varint(message, start)
        number, kind = divmod(tag, 8)
        if kind == _DELIMITED:
            length, at = _varint(message, at)
            end = at + length
        elif kind == _VARINT:
            end = _varint(message, at)[1]
        elif kind in _BYTES_OF_FIXED_TYPE:
            end = at + _BYTES_OF_FIXED_TYPE[kind]
        else:
            raise DecodeError
        if number == 0 or end > len(message):
            raise DecodeError
        yield number, message[start:end], message[at:end] if kind == _DELIMITED else None
        start = end


def _below(message: memoryview, path: tuple[int, ...], counter: Iterator[int]) -> Iterator[memoryview]:
    for number, _, content in _fields(message, counter):
        if number == path[0] and content is not None:
            yield from _below(content, path[1:], counter) if path[1:] else (content,)


def _bounded(span: memoryview, counter: Iterator[int]) -> bytes:
    """A huge span loses the items of its lists that do not fit. Such items hold text, which is never read."""
    if len(span) <= _SPAN_BYTES:
        return bytes(span)
    kept = bytearray()
    for number, field, _ in _fields(span, counter):
        if number not in _LISTS_OF_A_SPAN or len(kept) + len(field) <= _SPAN_BYTES:
            kept += field
    return bytes(kept)


def spans_in(export: bytes) -> Iterator[bytes]:
    """Yield each span as a message of its own. This may raise DecodeError or Refusal."""
    counter = itertools.count()
    return (_bounded(span, counter) for span in _below(memoryview(export), _PATH_TO_SPANS, counter))
