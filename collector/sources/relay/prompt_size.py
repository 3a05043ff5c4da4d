"""Estimate how much of a request's body is text, without parsing it or keeping any of it."""

import re

_BLOCK_BYTES = 1024
_SAMPLE_BYTES = 128  # The start of a block stands for all of it, so that a large upload does not hold up streams.
_BASE64 = re.compile(rb"[A-Za-z0-9+/=_\\-]*")  # Some JSON writers escape a few of its characters.
_ESCAPE_BYTES = 6
_SAVED_BY_UTF8 = 3


def text_bytes(piece: bytes) -> float:
    """Images, sound and files come as base64, and count as nothing. A \\u escape counts as it would in UTF-8."""
    total = 0.0
    for start in range(0, len(piece), _BLOCK_BYTES):
        sample = piece[start : start + _SAMPLE_BYTES]
        escapes = sample.count(b"\\u")
        if escapes * _ESCAPE_BYTES > len(sample) / 2 or not _BASE64.fullmatch(sample):
            total += min(len(piece) - start, _BLOCK_BYTES) * max(1 - _SAVED_BY_UTF8 * escapes / len(sample), 0)
    return total
