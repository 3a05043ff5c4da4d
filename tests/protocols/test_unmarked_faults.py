"""Replies that look better than they are."""

import pytest

from collector.protocols.failures import ReplyError, error_of_status
from collector.protocols.paths import PathDecoder, reply_paths
from tests.support.replay import replay
from tests.support.settings import request_settings

CUSTOM = {"api": "custom", "body": '{"prompt": "{{prompt}}"}', "text_path": ["$.text"]}


@pytest.mark.parametrize(
    ("events", "outcome"),
    [
        ([{"done": False}, {"done": False}], "truncated"),
        ([{"choices": [{"finish_reason": None}]}], "truncated"),
        ([{"generated_text": None}], "truncated"),
        ([{"done": False}, {"done": True}], "ok"),
        ([{"generated_text": None}, {"generated_text": ""}], "ok"),
        ([{"finish_reason": None}, {"finish_reason": "stop"}, {"finish_reason": None}], "ok"),
        ([{"finish_reason": None}, "[DONE]"], "ok"),
        ([{}, {}], "ok"),
    ],
)
def test_a_custom_stream_that_promises_an_end_mark_needs_one(events, outcome):
    pieces = [(at, {"text": "a", **event} if isinstance(event, dict) else event) for at, event in enumerate(events, 1)]
    assert replay(pieces, **CUSTOM).record.outcome == outcome


def test_so_does_one_whose_endpoint_has_marked_an_end_before():
    paths = reply_paths(request_settings(**CUSTOM))
    whole, cut = PathDecoder(paths), PathDecoder(paths)
    for decoder in (whole, cut):
        decoder.read_event(b'{"text": "a"}', 1)
    whole.read_event(b"[DONE]", 2)
    whole.end_stream()
    with pytest.raises(ReplyError, match="before its usual end mark"):
        cut.end_stream()


@pytest.mark.parametrize(("tokens", "tpot", "reason"), [(20, 1, None), (60, None, "hidden_reasoning")])
def test_thinking_that_may_be_a_summary_gives_no_time_per_token(tokens, tpot, reason):
    def block(kind):
        delta = {"type": "content_block_delta", "delta": {kind: "several more words "}}
        return [{"type": "content_block_start", "content_block": {"type": kind}}, *[delta] * 10]

    end = {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": tokens}}
    events = [*block("thinking"), *block("text"), end, {"type": "message_stop"}]
    record = replay(list(enumerate(events, 1)), api="messages").record
    assert (record.tpot_seconds, record.no_tpot_reason) == (tpot and pytest.approx(20 / 19), reason)


@pytest.mark.parametrize(
    ("message", "outcome"),
    [
        ("Exceeds maximum queue size", "overloaded"),
        ("in ensemble 'chat', [request id: 7] Exceeds maximum queue size", "overloaded"),
        ("Request timeout expired", "overloaded"),
        ("bad input: Exceeds maximum queue size", "invalid"),
    ],
)
def test_an_older_tritons_full_queue_is_overload_despite_its_status(message, outcome):
    assert error_of_status(400, {}, b'{"error": "%b"}' % message.encode()).outcome == outcome
