"""Embeddings and reranking, in the forms of OpenAI, Cohere and the servers' own.

A reply may hold thousands of vectors, so it is never parsed as JSON. Only an excerpt is kept: its start, whose vectors
are checked, and its end, which may have the usage.
"""

import base64
import math
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress

from collector.base import limits
from collector.base.mappings import drop_none
from collector.protocols.bodies import Body, GenerationParams
from collector.protocols.decoder import Decoder, unrecognised
from collector.protocols.failures import ReplyError
from collector.protocols.json_values import token_count

QUERY = "Who kept the light burning during the storm?"
INPUT_FIELDS = ("input", "inputs", "documents", "texts")
_NUMBER = rb'"\s*:\s*"?(-?[0-9][-+.0-9eE]{0,40}|null|NaN|-?Infinity)'
# The last two alternatives pass over what is no vector: another field's empty list, and any text that is sent back.
_VECTOR = re.compile(
    rb'\[([^][{}":]*+)\]|"embedding"\s*:\s*"([^"]*+)"|"(?!embedding)\w+"\s*:\s*\[\s*\]|"(?:[^"\\]|\\.)*+"'
)
_BY_TYPE = re.compile(rb'"embeddings"\s*:\s*\{')  # Cohere gives the vectors in several types, of several lengths.
_SCORE = re.compile(rb'"(?:relevance_)?score' + _NUMBER)
_INPUT_TOKENS = re.compile(rb'"(?:prompt_tokens|prompt_eval_count)' + _NUMBER)
_ALL_TOKENS = re.compile(rb'"total_tokens' + _NUMBER)
_HOLDS_RESULTS = re.compile(rb'\s*\[|.*?"(data|results|embeddings?)"\s*:\s*[\[{]', re.DOTALL)


def embeddings_body(params: GenerationParams) -> Body:
    return drop_none({"model": params.model, "input": params.inputs})


def rerank_body(params: GenerationParams) -> Body:
    return drop_none({"model": params.model, "query": QUERY, "documents": params.inputs})


def cut_to_excerpt(body: bytearray, start_bytes: int) -> None:
    del body[start_bytes : -limits.EXCERPT_END_BYTES]


def _floats(encoded: bytes) -> "array[float]":
    data = base64.b64decode(encoded.replace(b"\\", b""))
    return array("f", data[: len(data) // 4 * 4])


def _vectors_in(start: bytes) -> Iterator[re.Match[bytes]]:
    return (found for found in _VECTOR.finditer(start) if found.lastindex)


def _lengths_of_vectors(start: bytes) -> Iterator[int]:
    """Yield 0 for a vector that is of no use. Numbers are judged as they are written, which is far quicker."""
    for found in _vectors_in(start):
        if (written := found[1]) is not None:
            is_finite = not any(letter in written for letter in (b"n", b"N", b"I"))
            yield written.count(b",") + 1 if is_finite and written.strip(b"-0., \r\n\t") else 0
        else:  # Such bytes may be numbers of another width, so only a vector that is wholly bad can be told.
            values = _floats(found[2])
            yield len(values) if any(value and math.isfinite(value) for value in values) else 0


class _EncoderDecoder(Decoder):
    def read_event(self, data: bytes, now: float) -> None:
        raise ReplyError("bad_reply", "the reply is a stream, which neither embeddings nor reranking have")

    def read_whole(self, data: bytes) -> None:
        start, is_whole = data[: self.excerpt_bytes], len(data) <= self.excerpt_bytes
        if not (_HOLDS_RESULTS.match(start) and data.rstrip().endswith((b"]", b"}"))):
            raise unrecognised(data)
        self._check(start, is_whole)
        self.countable, self.ended = False, True
        self.set_counts("usage", 0, self._input_tokens(data, is_whole))

    def _check(self, start: bytes, is_whole: bool) -> None:
        """Set `bad_vector`, and `inputs` if the reply shows their number."""
        raise NotImplementedError

    def _input_tokens(self, data: bytes, is_whole: bool) -> int | None:
        """Without a usage, each result may have its own count."""
        counts = _INPUT_TOKENS.findall(data) or _ALL_TOKENS.findall(data)
        if not counts or not all(map(bytes.isdigit, counts)):
            return None
        if len(counts) == 1 or b'"usage"' in data:
            return token_count(int(counts[-1]))
        return token_count(sum(map(int, counts))) if is_whole else None


class EmbeddingsDecoder(_EncoderDecoder):
    task = "embeddings"
    _start = b""

    def _check(self, start: bytes, is_whole: bool) -> None:
        self._start = start
        lengths, is_of_one_type = list(_lengths_of_vectors(start)), not _BY_TYPE.search(start)
        if lengths or is_whole:
            self.bad_vector = not lengths or 0 in lengths or (is_of_one_type and len(set(lengths)) > 1)
        self.inputs = len(lengths) if is_whole and is_of_one_type else None

    def first_vector(self) -> list[float]:
        if found := next(_vectors_in(self._start), None):
            with suppress(ValueError):
                return list(_floats(found[2]) if found[1] is None else map(float, found[1].split(b",")))
        return []


class RerankDecoder(_EncoderDecoder):
    task = "rerank"

    def _check(self, start: bytes, is_whole: bool) -> None:
        """A request may ask for only the best few, so the scores do not show the number of inputs."""
        scores = _SCORE.findall(start)
        if scores or is_whole:
            self.bad_vector = not scores or not all(score[-1:].isdigit() for score in scores)
