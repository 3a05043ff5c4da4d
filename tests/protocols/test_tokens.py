"""Tokens wherever a server puts them, and no time per token where the count and the stream disagree."""

import gzip

import pytest
from pytest import approx

from collector.health.seen.streams import is_buffered
from tests.support.cases import replay_case
from tests.support.mock import completion, delta, event, usage
from tests.support.replay import SSE, replay, replay_plain


def timed(*chunks):
    return replay([(0.1 * (place + 1), chunk) for place, chunk in enumerate(chunks)]).record


def with_index(index, chunk):
    chunk["choices"][0]["index"] = index
    return chunk


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("thinking-in-content-list", "openai", {"ttft": 0.1, "first_answer": 0.9, "tpot": 0.1, "output_tokens": 10}),
        ("usage-inside-choice", "openai", {"input_tokens": 12, "output_tokens": 4, "cached_tokens": 8, "tpot": 0.05}),
        ("reasoning-outside-completion-tokens", "openai", {"output_tokens": 20, "reasoning_tokens": 16, "tpot": 0.05}),
        ("choice-index-counts-up", "tgi", {"outcome": "ok", "output_tokens": 4, "tpot": 0.05}),
        ("answer-held-then-two-chunks", "openai", {"ttft": 0.8, "tpot": None, "no_tpot_reason": "buffered"}),
        ("finish-reason-out-of-resources", "openai", {"outcome": "overloaded"}),
    ],
)
def test_reported_cases(name, kind, expected):
    record = replay_case(name, kind=kind).record
    found = {key: getattr(record, key if hasattr(record, key) else f"{key}_seconds") for key in expected}
    assert found == approx(expected)


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_text": "hm", "reasoning_opaque": "x"},
        {"thinking": "hm", "content": ""},
        {"thought": "hm"},
        {"reasoningContent": {"text": "hm"}},
        {"reasoning": {"content": "hm"}},
        {"reasoning": "hm", "reasoning_details": [{"type": "reasoning.text", "text": "hm"}]},
        {"reasoning": None, "reasoning_details": [{"type": "reasoning.summary", "summary": "hm"}]},
        {"thinking_blocks": [{"type": "thinking", "thinking": "hm", "signature": ""}]},
        {"content": [{"type": "thinking", "thinking": "hm"}]},
        {"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]}]},
        {"content": [{"text": "hm", "thought": True}]},
    ],
)
def test_reasoning_under_any_name(fields):
    pieces = [(0.1, delta(**fields)), (0.2, delta(**fields)), (0.3, delta([{"type": "text", "text": "yes"}], "stop"))]
    exchange = replay([*pieces, (0.3, usage(3))])
    record = exchange.record
    assert (record.ttft_seconds, record.first_answer_seconds, record.tpot_seconds) == approx((0.1, 0.3, 0.1))
    assert exchange.text == "yes"


@pytest.mark.parametrize(
    "fields",
    [{"thought_signature": "abc"}, {"reasoning_details": [{"type": "reasoning.encrypted", "data": "abc"}]}],
)
def test_sealed_reasoning_is_not_a_token(fields):
    assert timed(delta(**fields), delta("a", "stop")).ttft_seconds == 0.2


COUNTS = {"prompt_tokens": 7, "completion_tokens": 2}


@pytest.mark.parametrize(
    "fields",
    [
        {"x_groq": {"id": "r", "usage": COUNTS}},
        {"usage": {"input_tokens": 7, "output_tokens": 2}},
        {"usage": {"prompt_tokens": 0, "completion_tokens": 0, "input_tokens": 7, "output_tokens": 2}},
        {"usage": {"prompt_tokens": 7, "total_tokens": 9}},
        {"usage": {}, "usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 2, "totalTokenCount": 9}},
        {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 7, "outputTokenCount": 2}},
        {"choices": [{"delta": {"usage": COUNTS}, "message": {"usage": COUNTS}, "finish_reason": "length"}]},
    ],
)
def test_usage_in_any_place(fields):
    streamed = timed(delta("a"), delta("b"), delta(finish="length") | fields)
    plain = replay_plain(completion() | {"usage": None} | fields).record
    assert [(record.input_tokens, record.output_tokens) for record in (streamed, plain)] == [(7, 2), (7, 2)]


def test_zeros_do_not_replace_a_count():
    assert timed(delta("a"), delta("b", "stop"), usage(2), usage(0, prompt=0)).output_tokens == 2


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"total_tokens": 30, "reasoning_tokens": 6}, (10, 20, 6)),
        ({"total_tokens": 36, "reasoning_tokens": 6}, (10, 26, 6)),
        ({"reasoning_tokens": 50}, (10, 70, 50)),
        ({"total_tokens": 70}, (10, 60, 40)),
        ({"total_tokens": 130, "cache_read_input_tokens": 100}, (110, 20, None)),
        ({"total_tokens": 0}, (10, 20, None)),
    ],
)
def test_a_total_shows_what_the_counts_leave_out(counts, expected):
    record = replay_plain(completion() | {"usage": {"prompt_tokens": 10, "completion_tokens": 20, **counts}}).record
    assert (record.input_tokens, record.output_tokens, record.reasoning_tokens) == expected


@pytest.mark.parametrize(("indices", "last"), [((0, 1, 2, 3), 4), ((1, 2, 3, 4), 0), ((0, 2, 4, 6), 6), ((1,) * 4, 1)])
def test_an_index_that_numbers_the_chunks_is_one_generation(indices, last):
    chunks = [with_index(index, delta("a")) for index in indices]
    record = timed(*chunks, with_index(last, delta(finish="length")), usage(4))
    assert (record.outcome, record.tpot_seconds) == ("ok", approx(0.1))


@pytest.mark.parametrize("indices", [(0, 1, 0, 1), (0, 0, 1, 1), (0, 1)])
def test_several_generations_say_so(indices):
    chunks = [with_index(index, delta("a")) for index in indices]
    record = timed(*chunks, delta(finish="stop"), with_index(1, delta(finish="stop")), usage(len(indices)))
    assert (record.outcome, record.tpot_seconds, record.no_tpot_reason) == ("ok", None, "several_choices")


def test_one_of_two_generations_cut_short_is_truncated():
    chunks = [with_index(index, delta("a")) for index in (0, 1, 0, 1)]
    assert timed(*chunks, delta(finish="stop")).outcome == "truncated"


@pytest.mark.parametrize(
    ("texts", "counted", "reason"),
    [
        ([" word"] * 20, 4, "undercounted"),
        ([" word"] * 20, 1, "undercounted"),
        ([" word"] * 8, 64, "unseen_tokens"),
        ([" word" * 24, *[" word"] * 8], 32, "buffered"),
        ([" word", " word" * 31], 32, "buffered"),
        ([" word" * 3] * 20, 60, None),
        ([" word", *[" word" * 10] * 4], 41, None),
        ([" internationalisation", *[" a"] * 15], 17, None),
        (["你好世界"] * 12, 36, None),
    ],
)
def test_a_count_that_disagrees_with_the_stream(texts, counted, reason):
    record = timed(*map(delta, texts), delta(finish="length"), usage(counted))
    assert record.no_tpot_reason == reason
    assert record.tpot_seconds == (None if reason else approx(0.1 * (len(texts) - 1) / (counted - 1)))


def test_unseen_tokens_are_not_blamed_on_a_proxy():
    assert not is_buffered(timed(*[delta(" word")] * 8, delta(finish="length"), usage(200)))


def test_a_stream_whose_events_are_compressed_one_by_one():
    members = [gzip.compress(event(chunk)) for chunk in (delta("a"), delta("b", "stop"), usage(2))]
    record = replay([(0.1, members[0]), (0.3, members[1] + members[2])], SSE | {"content-encoding": "gzip"}).record
    assert (record.outcome, record.output_tokens, record.tpot_seconds) == ("ok", 2, approx(0.2))


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"total_tokens": 2009, "cache_creation_input_tokens": 2000}, (2007, 2, None)),
        ({"total_tokens": 2109, "cacheWriteInputTokens": 2000, "cacheReadInputTokens": 100}, (2107, 2, None)),
        ({"total_tokens": 2009, "cache_creation_input_tokens": 2000, "cached_tokens": 5}, (2007, 2, None)),
        ({"total_tokens": 9, "cache_creation_input_tokens": 5}, (7, 2, None)),
        ({"total_tokens": 59, "prompt_tokens_details": {"cached_tokens": 4}}, (7, 52, 50)),
    ],
)
def test_what_only_the_total_holds_is_cache_or_else_reasoning(more, expected):
    record = replay_plain(completion() | {"usage": COUNTS | more}).record
    assert (record.input_tokens, record.output_tokens, record.reasoning_tokens) == expected


def test_a_summary_of_the_reasoning_leaves_the_speed_unknown_however_long_the_answer_is():
    counts = usage(300, completion_tokens_details={"reasoning_tokens": 200})
    record = timed(delta(reasoning="In short"), *[delta(" wonderful")] * 100, delta(finish="stop"), counts)
    assert (record.tpot_seconds, record.no_tpot_reason) == (None, "hidden_reasoning")
