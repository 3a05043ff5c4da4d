"""Real TGI 3.3.7 on each route. The right values are from its own log and metrics."""

import json

import pytest
from pytest import approx

from collector.data.lineup import timing_between
from tests.support.mock import CLOSE, Mock
from tests.support.programs import tokenpulse
from tests.support.replay import captured, captured_snapshot, replay_capture

NATIVE, CHAT, COMPLETIONS = "localhost", "localhost/v1", "localhost/v1/completions"
STORY, CHAT_STORY = " there lived a young girl named Lily.", "Once upon a time, there was a"
QUEUEING = "queueing_6_on_batch_2"


@pytest.mark.parametrize(
    ("name", "url", "tokens", "queue", "inference", "total"),
    [
        ("generate", NATIVE, (11, 8), 0.000099, 1.285949, 1.286788),
        ("chat", CHAT, (38, 8), 0.000140, 1.376656, 1.377639),
        ("completions", COMPLETIONS, (11, 8), 0.000092, 1.026807, 1.027374),
        ("invocations_chat", CHAT, (38, 4), 0.000310, 0.772551, 0.773554),
        (f"{QUEUEING}/3", NATIVE, (8, 16), 2.835443, 4.082723, 6.918470),
        (f"{QUEUEING}/5", CHAT, (38, 8), 5.474944, 2.492351, 7.967731),
    ],
)
def test_plain_replies_equal_the_log_to_a_millisecond(name, url, tokens, queue, inference, total):
    record = replay_capture("tgi", name, url=url).record
    assert (record.outcome, record.finish_reason, (record.input_tokens, record.output_tokens)) == (
        "ok",
        "length",
        tokens,
    )
    measured = (record.phases["queue"], record.phases["inference"], record.duration_seconds - record.phases["outside"])
    assert measured == approx((queue, inference, total), abs=0.001)
    assert sum(record.phases.values()) == approx(record.duration_seconds)


@pytest.mark.parametrize(
    ("name", "url", "text", "tokens", "first", "last"),
    [
        ("generate_stream", NATIVE, STORY, (11, 8), 0.26447, 1.14795),
        ("root_stream", NATIVE, " there lived a young", (11, 4), 0.2283, 0.61278),  # Its last event echoes the prompt.
        ("chat_stream", CHAT, CHAT_STORY, (38, 8), 0.34095, 1.36626),
        ("chat_stream_no_usage", CHAT, CHAT_STORY, (None, 8), 0.40308, 1.29557),
        ("completions_stream", COMPLETIONS, STORY, (11, 8), 0.20971, 1.09942),
    ],
)
def test_streams(name, url, text, tokens, first, last):
    exchange = replay_capture("tgi", name, url=url)
    record = exchange.record
    assert (record.outcome, exchange.text, (record.input_tokens, record.output_tokens)) == ("ok", text, tokens)
    assert (record.ttft_seconds, record.tpot_seconds) == approx((first, (last - first) / (tokens[1] - 1)))
    assert record.phases is None


def test_the_summed_headers_of_two_prompts_are_not_phases():
    record = replay_capture("tgi", "completions_two_prompts", url=COMPLETIONS).record
    assert (record.input_tokens, record.output_tokens, record.phases, record.inconsistency) == (9, 12, None, None)


@pytest.mark.parametrize(
    ("name", "url", "outcome", "words"),
    [
        ("error_top_p", NATIVE, "invalid", "`top_p` must be"),
        ("error_top_p_stream", NATIVE, "invalid", "`top_p` must be"),
        ("error_top_p_chat_stream", CHAT, "invalid", "`top_p` must be"),
        ("full_and_failing/overloaded", NATIVE, "overloaded", "Model is overloaded"),
        ("full_and_failing/overloaded_stream", NATIVE, "overloaded", "Model is overloaded"),
        ("full_and_failing/overloaded_chat_stream", CHAT, "overloaded", "Model is overloaded"),  # It claims a 422.
        ("full_and_failing/1_stream", NATIVE, "server_error", "Request failed during generation"),
        ("hang_up_after_3_events", NATIVE, "truncated", "after 3 chunks"),
    ],
)
def test_failures(name, url, outcome, words):
    record = replay_capture("tgi", name, url=url).record
    assert (record.outcome, record.phases) == (outcome, None)
    assert words in record.error


def test_six_queued_requests_add_up_to_the_metrics():
    urls = (NATIVE, CHAT, NATIVE, COMPLETIONS, CHAT, NATIVE)
    records = [replay_capture("tgi", f"{QUEUEING}/{n}", url=url).record for n, url in enumerate(urls, start=1)]
    empty, after = (
        captured_snapshot("tgi", "metrics_after_start"),
        captured_snapshot("tgi", f"{QUEUEING}/metrics_after"),
    )
    assert (empty.gauges, empty.counters, empty.requests) == ({}, {}, {})
    assert sum(record.output_tokens for record in records) == after.counters["output_tokens"] == 70
    assert sum(record.input_tokens for record in records) == after.counters["input_tokens"] == 111
    timing = timing_between(empty, after, 6, 70)
    assert (6 * timing.queue, 6 * timing.inference, 6 * timing.total) == approx((18.900982, 16.634400, 35.538919))


def test_each_failure_on_the_metrics_page_has_its_outcome():
    snapshot = captured_snapshot("tgi", "full_and_failing/metrics_after")
    assert snapshot.requests == {"ok": 14, "invalid": 3, "overloaded": 3, "server_error": 4, "cancelled": 1}


@pytest.mark.parametrize(
    ("path", "flags", "name", "tokens"),
    [
        ("", ("--mode", "stream"), "generate_stream", 8),
        ("/invocations", ("--mode", "plain", "--api", "chat"), "invocations_chat", 4),
    ],
)
def test_probe_on_real_bytes(path, flags, name, tokens):
    routes = {"/info": "info", "/metrics": "metrics_after_start"}
    pages = {route: [captured("tgi", metrics), CLOSE] for route, metrics in routes.items()}
    with Mock([captured("tgi", name), CLOSE], pages) as server:
        shown = tokenpulse("probe", server.url + path, *flags).stdout
    assert "TGI 3.3.6-dev0, model smollm2" in shown
    assert f"{tokens} out" in shown
    assert "adapter_id" not in json.dumps(server.posts[0].json)
