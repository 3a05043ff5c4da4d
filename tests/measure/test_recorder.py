"""The Recorder gives one finished record for any reply, and never raises into a transport."""

import pytest
from pytest import approx

from collector.config.address import parse_address
from collector.config.settings import RequestSettings
from collector.measure.recorder import Recorder
from collector.measure.request_facts import Placement, RequestFacts
from collector.protocols.failures import ReplyError
from collector.servers.endpoint import Endpoint
from collector.servers.server_info import ServerInfo
from tests.support.mock import delta, event
from tests.support.replay import SSE

FACTS = RequestFacts(start=10.0, started_at=5000.0)


def recorder_after(*pieces, headers=SSE):
    endpoint = Endpoint(parse_address("localhost"), ServerInfo(kind="openai"), RequestSettings())
    recorder = Recorder(endpoint.reply_format("chat", "stream"))
    recorder.on_head(200, headers)
    for recorder.arrived_at, data in pieces:
        recorder.on_body(data)
    return recorder


def test_a_whole_reply_ends_with_its_last_byte_and_not_when_we_get_round_to_it():
    recorder = recorder_after((10.2, event(delta("a"))), (10.5, event(delta("b", "length"))))
    recorder.end(99.0)
    record = recorder.record(FACTS)
    assert record.outcome == "ok"
    assert record.ttft_seconds == approx(0.2)
    assert record.duration_seconds == approx(0.5)
    with pytest.raises(AttributeError):
        record.outcome = "timeout"


def test_the_first_failure_is_kept_and_later_bytes_are_ignored():
    recorder = recorder_after((10.1, event({"error": "boom"})), (10.2, event(delta("a", "stop"))))
    recorder.fail(ReplyError("truncated", "cut"), 11.0)
    record = recorder.record(FACTS)
    assert (record.outcome, record.error) == ("server_error", "boom")
    assert recorder.text == ""


def test_a_head_that_cannot_be_read_is_a_failure_and_not_an_exception():
    recorder = recorder_after((10.1, b"anything"), headers={"content-encoding": "br"})
    assert recorder.failure.outcome == "bad_reply"


def test_a_bug_in_a_decoder_is_a_bad_reply(monkeypatch):
    recorder = recorder_after((10.1, event(delta("a", "stop"))))
    monkeypatch.setattr(recorder.decoder, "end_stream", lambda: 1 / 0)
    recorder.end(10.2)
    record = recorder.record(FACTS)
    assert record.outcome == "bad_reply"
    assert "ZeroDivisionError" in record.error


def test_a_load_tests_record_is_placed_on_the_coordinators_clock():
    recorder = recorder_after((10.1, event(delta("a", "stop"))))
    recorder.end(10.1)
    placement = Placement(step=2, worker=1, step_start=7.0, step_start_wall=900.0, due=9.5, stored_prompt="hi")
    record = recorder.record(RequestFacts(start=10.0, started_at=5000.0, placement=placement))
    assert (record.started_at, record.offset_seconds, record.schedule_lag_seconds) == (903.0, 3.0, 0.5)
    assert (record.step, record.worker, record.prompt, record.reply) == (2, 1, "hi", "a")


@pytest.mark.parametrize(("stall", "trusted"), [(0.09, True), (0.11, False)])
def test_the_record_says_whether_its_timings_can_be_trusted(stall, trusted):
    recorder = recorder_after((10.2, event(delta("a"))), (30.0, event(delta("b", "length"))))
    recorder.end(30.0)
    record = recorder.record(RequestFacts(start=10.0, started_at=0.0, client_stall_seconds=stall))
    assert record.timings_trusted is trusted
