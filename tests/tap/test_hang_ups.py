"""Which users who hang up were failed by the server, and what they had been given."""

import time

import pytest

from collector.data.record import Record
from collector.measure.patience import Patience
from collector.measure.recorder import Recorder
from collector.measure.tapped import has_waited_in_vain
from collector.protocols.chat_completions import ChatCompletionsDecoder
from collector.servers.registry import profile_of
from collector.servers.reply_format import ReplyFormat
from tests.support.mock import Mock, completion, delta, event, reply, sse, stream_head, usage
from tests.support.programs import wait_for
from tests.tap.wire import CHAT, bytes_of, connect, exchange, post, read, tapped

SSE = {"content-type": "text/event-stream"}


def success(seconds, ttft=None, **fields):
    fields = {"mode": "stream" if ttft else "plain", "outcome": "ok", **fields}
    return Record(started_at=0, duration_seconds=seconds, ttft_seconds=ttft, **fields)


@pytest.mark.parametrize(
    ("history", "mode", "seconds"),
    [
        ([], "stream", 30),
        ([], "plain", 30),
        ([success(20, 0.1)] * 2, "stream", 2),
        ([success(20, 3)] * 2, "stream", 9),
        ([success(90, 50)] * 2, "stream", 30),
        ([success(20, 0.1)] * 19 + [success(40, 25)], "stream", 2),
        ([success(4)] * 2, "plain", 12),
        ([success(20)] * 2, "plain", 50),
        ([success(40)] * 2, "plain", 70),
        ([success(80)] * 2, "plain", 110),
        ([success(4, 0.1)] * 2, "plain", 12),
        ([success(60, 0.1)] * 20 + [success(1)], "plain", 3),
        ([success(1)] + [success(9, outcome="timeout")] * 20, "plain", 3),
        ([success(1), success(9, client_stall_seconds=8)], "plain", 3),
    ],
)
def test_the_wait_that_is_too_long(history, mode, seconds):
    patience = Patience()
    for record in history:
        patience.learn(CHAT, record)
    assert patience.seconds(CHAT, mode) == seconds


@pytest.mark.parametrize(
    ("headers", "body", "left_at", "is_failure"),
    [
        (None, b"", 4.9, False),
        (None, b"", 5, True),
        (SSE, b": keep-alive\n\n" + event({"choices": [{"delta": {"role": "assistant"}}]}), 5, True),
        ({}, b"\n\n", 5, True),
        ({}, b'{"choices": [', 60, False),
        (SSE | {"content-encoding": "br"}, b"\x8b\x03", 60, False),
        (SSE, event(delta("a")), 30.9, False),
        (SSE, event(delta("a")), 31, True),
    ],
)
def test_a_wait_is_in_vain_only_if_nothing_came(headers, body, left_at, is_failure):
    recorder = Recorder(ReplyFormat(ChatCompletionsDecoder(), "stream", True, profile_of("openai"), 0.0, ()))
    if headers is not None:
        recorder.on_head(200, headers)
    recorder.on_pieces([body] if body else [], [1.0] if body else [])
    assert has_waited_in_vain(recorder, 0, left_at, patience=5) == is_failure


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "plain"])
def test_a_hang_spends_the_error_budget_and_opens_errors(tmp_path, stream):
    flags = ("--slo", "errors<1%", "--learn-for", "5s")
    with Mock() as server, tapped(tmp_path, server.url, *flags) as running:
        server.post = script = sse(delta("a", "length"), usage(1), "[DONE]") if stream else reply(completion())
        for _ in range(2):
            exchange(running.tap, post(stream=stream), script)
        server.post = [stream_head(), 60] if stream else [60]
        users = [connect(running.tap, post(stream=stream)) for _ in range(9)]
        uploading = connect(running.tap, post(stream=stream)[:-5])
        wait_for(lambda: len(server.posts) == 11)
        users.pop().close()
        time.sleep(2)  # This is the least wait that can be too long.
        uploading.close()
        for user in users:
            time.sleep(0.3)
            user.close()
        metrics = running.until(
            lambda metrics: metrics("user_requests_total") == 12 and metrics("condition", condition="errors")
        )
    assert [metrics("user_requests_total", outcome=name) for name in ("ok", "timeout", "cancelled")] == [2, 8, 2]
    assert (metrics("objective_good_total"), metrics("objective_events_total")) == (2, 10)


def test_tokens_that_came_before_a_hang_up_count(tmp_path):
    with Mock() as server, tapped(tmp_path, server.url) as running:
        for stale_count in ([], [usage(1)]):
            server.post = script = [*sse(*stale_count, *[delta("a ")] * 120)[:-1], 60]
            with connect(running.tap, post()) as user:
                read(user, len(bytes_of(script)))
        metrics = running.until(lambda metrics: metrics("user_requests_total", outcome="cancelled") == 2)
        assert {record["token_source"] for record in running.requests()} == {"chunks"}
    assert metrics("user_output_tokens_total") == 240
    assert metrics("user_request_duration_seconds_count") is None
