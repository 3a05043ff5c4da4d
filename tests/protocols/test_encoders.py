"""Replies to embeddings and reranking, of which only an excerpt is read."""

import base64
import json
import struct

import pytest

from collector.base import limits
from collector.protocols.encoders import EmbeddingsDecoder, RerankDecoder, cut_to_excerpt
from collector.protocols.failures import ReplyError
from tests.support.encoding import VECTOR, embeddings

NAN = float("nan")


def decoded(body, decoder=EmbeddingsDecoder, **style):
    data, decoder = bytearray(json.dumps(body, **style).encode()), decoder()
    cut_to_excerpt(data, decoder.excerpt_bytes)
    decoder.read_whole(bytes(data))
    return decoder


def packed(*values):
    return base64.b64encode(struct.pack(f"{len(values)}f", *values)).decode()


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"separators": (",", ":")}])
@pytest.mark.parametrize(
    ("vectors", "is_bad"),
    [
        ([VECTOR, [1e-9, 0, 0]], False),
        ([packed(*VECTOR)] * 2, False),
        ([], True),
        ([VECTOR, []], True),
        ([VECTOR, [0.0, -0.0, 0]], True),
        ([VECTOR, [0.1, NAN, 0.2]], True),
        ([VECTOR, [0.1, None, 0.2]], True),
        ([VECTOR, [0.1, float("-inf"), 0.2]], True),
        ([VECTOR, [0.1, 0.2]], True),
        ([packed(NAN, NAN, NAN)], True),
        ([packed(0, 0, 0)], True),
    ],
)
def test_a_vector_that_no_index_can_use_is_found(vectors, is_bad, style):
    decoder = decoded(embeddings(vectors), **style)
    assert (decoder.bad_vector, decoder.inputs, decoder.input_tokens) == (is_bad, len(vectors), 40)


@pytest.mark.parametrize("vector", [VECTOR, packed(*VECTOR)])
def test_the_first_vector_is_read_in_either_encoding(vector):
    assert decoded(embeddings([vector, [1, 1, 1]])).first_vector() == pytest.approx(VECTOR)


def test_of_2048_vectors_only_an_excerpt_is_held_and_the_usage_is_still_read():
    decoder = decoded(embeddings([[0.123456] * 384] * 2048, tokens=70_000))
    assert (decoder.bad_vector, decoder.input_tokens, decoder.inputs) == (False, 70_000, None)
    assert len(decoder._start) == limits.EXCERPT_START_BYTES


@pytest.mark.parametrize(
    ("body", "is_bad", "tokens"),
    [
        ({"results": [{"index": 0, "relevance_score": -3.5}], "usage": {"total_tokens": 9}}, False, 9),
        ([{"index": 0, "score": 0}], False, None),
        ([{"score": 1e-5, "meta_info": {"prompt_tokens": count}} for count in (4, 5)], False, 9),
        ({"results": [{"index": 0, "relevance_score": None}]}, True, None),
        ({"results": [{"index": 0, "relevance_score": NAN}]}, True, None),
        ({"results": []}, True, None),
    ],
)
def test_scores(body, is_bad, tokens):
    decoder = decoded(body, RerankDecoder)
    assert (decoder.bad_vector, decoder.input_tokens) == (is_bad, tokens)


def test_a_document_that_is_sent_back_is_not_taken_for_a_score_or_a_count():
    document = {"text": '{"score": null, "prompt_tokens": 7}'}
    decoder = decoded({"results": [{"document": document, "relevance_score": 0.5}]}, RerankDecoder)
    assert (decoder.bad_vector, decoder.inputs, decoder.input_tokens) == (False, None, None)


@pytest.mark.parametrize("vectors", [[VECTOR], {"float": [VECTOR], "binary": [[7]]}])
def test_coheres_forms_with_the_texts_sent_back(vectors):
    decoder = decoded({"texts": ['see [1], "[]" and \\'], "images": [], "embeddings": vectors})
    assert (decoder.bad_vector, decoder.first_vector()) == (False, VECTOR)


@pytest.mark.parametrize("data", [b'{"error": "no"}', b"<html>", b'{"data": [{"embedding": [0.1, 0.'])
def test_another_or_a_cut_reply_is_a_failure(data):
    with pytest.raises(ReplyError):
        EmbeddingsDecoder().read_whole(data)
