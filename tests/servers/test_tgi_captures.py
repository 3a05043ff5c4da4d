"""Real TGI output that others published."""

import json

import pytest
from pytest import approx

from collector.servers.registry import read_snapshot
from collector.servers.server_info import ServerInfo
from tests.support.programs import shared
from tests.support.replay import replay, replay_plain


def read(name):
    return shared(f"captures/tgi/{name}").read_bytes()


def head(name):
    status, *lines = read(f"{name}.headers").decode().strip().splitlines()
    return int(status.split()[1]), {key.lower(): value for key, value in (line.split(": ", 1) for line in lines)}


def url_for(name):
    return "localhost/v1" if name.startswith(("chat", "parsed")) else "localhost"


@pytest.mark.parametrize(
    ("name", "tokens", "finish", "queue", "inference", "per_token", "total"),
    [
        ("chat-1.4.3", (47, 20), "length", 0.003, 0.707, 0.035, 0.71081148),
        ("chat-3.0.1", (46, 614), "stop", 0.007, 17.278, 0.028, 17.286564231),
        ("chat-3.2.1", (46, 579), "stop", 0, 11.876, 0.020, 11.876588403),
        ("root-generate-2024-06", (2, 1), "length", 0, 0.064, 0.064, 0.064899795),
        ("generate-direct-2024-05", (7, 3), None, 0, 0.110, 0.036, 0.111191439),
    ],
)
def test_plain_replies(name, tokens, finish, queue, inference, per_token, total):
    body = read(f"{name}.json") if finish else {"generated_text": "only the headers were published"}
    record = replay_plain(body, head(name)[1], total + 0.05, kind="tgi", url=url_for(name)).record
    assert ((record.input_tokens, record.output_tokens), record.finish_reason) == (tokens, finish)
    rest = total - queue - inference
    assert record.phases == approx(
        {"validation": 0, "queue": queue, "inference": inference, "outside": 0.05, "unexplained": rest}
    )
    assert (record.phase_source, record.reported_time_per_token_seconds) == ("headers", approx(per_token))
    assert (record.ttft_seconds, record.tpot_seconds) == (None, None)


@pytest.mark.parametrize(
    ("name", "tokens", "start"),
    [
        ("chat-stream-1.4.3", 20, "Deep learning"),  # its 21st chunk has an empty delta, and is no token
        ("chat-stream-2.0.4-cached", 10, "Deep learning"),
        ("chat-stream-3.2.1", 20, "Deep learning"),
        ("root-stream-2023-06-cached", 1, " "),
        ("root-stream-2024-06", 1, " "),
    ],
)
def test_streams(name, tokens, start):
    events = [data + b"\n\n" for data in read(f"{name}.sse").split(b"\n\n") if data]
    pieces = [(0.1 + 0.02 * index, data) for index, data in enumerate(events)]
    exchange = replay(pieces, head(name)[1], kind="tgi", url=url_for(name))
    record = exchange.record
    assert (record.outcome, record.finish_reason, record.output_tokens, record.phases) == ("ok", "length", tokens, None)
    assert (record.ttft_seconds, record.tpot_seconds) == (0.1, approx(0.02) if tokens > 1 else None)
    assert exchange.text.startswith(start)


@pytest.mark.parametrize(
    ("name", "words"),
    [("error-422-validation.json", "must be <= 1512"), ("error-422-bad-shape.txt", "expected a sequence")],
)
def test_errors(name, words):
    status, headers = head(name.rpartition(".")[0])
    record = replay_plain(read(name), headers, status=status, kind="tgi").record
    assert record.outcome == "invalid"
    assert words in record.error


@pytest.mark.parametrize(
    ("name", "tokens", "tpot"),
    [("parsed-chat-stream-usage", (39, 3), 1), ("parsed-completions-multi-stream", (22, 40), None)],
)
def test_streams_with_usage(name, tokens, tpot):
    record = replay(list(enumerate(json.loads(read(f"{name}.json")), start=1)), kind="tgi").record
    assert (record.input_tokens, record.output_tokens, record.token_source, record.tpot_seconds) == (
        *tokens,
        "usage",
        tpot,
    )


def test_summed_headers_of_several_prompts_are_not_phases():
    summed = {"x-total-time": "900", "x-queue-time": "0", "x-inference-time": "900"}
    exchange = replay_plain(read("parsed-completions-multi.json"), summed, kind="tgi")
    assert (exchange.record.input_tokens, exchange.record.output_tokens, exchange.record.phases) == (22, 40, None)
    assert exchange.text.startswith(" A Beginner")


def test_metrics_page():
    snapshot = read_snapshot(read("metrics-datadog.txt").decode(), ServerInfo(kind="tgi"))
    assert snapshot.live
    assert snapshot.counters == {"output_tokens": 3423, "finished_output_tokens": 3423, "input_tokens": 662}
    assert snapshot.requests == {"ok": 109, "invalid": 2, "overloaded": 0, "server_error": 0, "cancelled": 0}
    assert snapshot.gauges == {"requests_waiting": 0, "requests_running": 0, "batch_tokens": 0}
    sums = {"validation": 0.020649584, "queue": 295.275961956, "inference": 245.917438391}
    sums |= {"request_duration": 541.214031616, "reported_time_per_token": 8.643160945}
    sums |= {"decode_step": 90.326304, "prefill_step": 1.389293}
    assert {name: histogram.sum for name, histogram in snapshot.histograms.items()} == approx(sums)
    shapes = {(histogram.count, len(histogram.buckets)) for histogram in snapshot.histograms.values()}
    assert shapes == {(109, 35), (1509, 0), (16, 0)}  # The steps have no buckets.
