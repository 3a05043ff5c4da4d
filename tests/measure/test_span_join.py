"""However spans and requests arrive, each request is settled once, and never with another's phases."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from collector.data.lineup import ServerTiming
from collector.data.record import Record
from collector.data.request import PROBE_TRACE_PREFIX, Request
from collector.data.spans import TracedRequest
from collector.measure.span_join import WAIT_FOR_SPAN, SpanJoin


def request(trace_id="t1", seconds=1.0, source="tap", **fields):
    fields = {"started_at": 100.0, "mode": "stream", "outcome": "ok", **fields}
    return Request(source, Record(trace_id=trace_id, duration_seconds=seconds, **fields))


def span(trace_id="t1", seconds=0.99, parent_id="p", **fields):
    timing = ServerTiming(
        source="spans", total=seconds, queue=seconds / 3, inference=2 * seconds / 3, decode=seconds / 2
    )
    fields = {"started_at": 100.0, "outcome": "ok", "timing": timing, **fields}
    return TracedRequest(trace_id=trace_id, parent_id=parent_id, duration_seconds=seconds, **fields)


@pytest.fixture
def settled():
    return []


@pytest.fixture
def join(settled):
    return SpanJoin("t", settled.append)


def passes_tap(join, tapped, parent_id=None, now=0.0, **options):
    join.expect(tapped.record.trace_id, parent_id)
    join.add_request(tapped, parent_id, now, **options)


def test_a_request_gains_phases_that_add_up(join, settled):
    passes_tap(join, request(seconds=1.5))
    assert settled == []
    join.add_span(span(seconds=0.9), 5.0)
    [record] = [each.record for each in settled]
    assert record.phase_source == "spans"
    assert record.phases == pytest.approx({"queue": 0.3, "inference": 0.6, "outside": 0.6, "unexplained": 0})


def test_a_stream_without_usage_gains_the_spans_counts(join, settled):
    passes_tap(join, request(chunk_gaps_us=[50_000] * 8))
    join.add_span(span(output_tokens=9, input_tokens=20), 1.0)
    record = settled[0].record
    assert (record.input_tokens, record.output_tokens, record.token_source) == (20, 9, "spans")
    assert record.tpot_seconds == pytest.approx(0.05)


def test_a_spans_count_that_the_chunks_do_not_bear_out_gives_no_time_per_token(join, settled):
    passes_tap(join, request(chunk_gaps_us=[100_000] * 4))
    join.add_span(span(output_tokens=90), 1.0)
    assert (settled[0].record.tpot_seconds, settled[0].record.no_tpot_reason) == (None, "unseen_tokens")


def test_a_span_alone_counts_and_has_no_outside(join, settled):
    join.add_span(span(seconds=0.9, output_tokens=10), 0.0)
    join.advance(2.0)
    [alone] = settled
    assert (alone.source, alone.route) == ("spans", "unknown")
    assert alone.record.phases.keys() == {"queue", "inference", "unexplained"}
    assert alone.record.tpot_seconds == pytest.approx(0.05)


def test_the_wait_is_bounded_and_a_late_span_does_not_count(join, settled):
    passes_tap(join, request())
    join.advance(WAIT_FOR_SPAN)
    assert settled[0].record.phases is None
    join.add_span(span(), 600.0)
    join.advance(700.0)
    assert len(settled) == 1
    assert join.results["missing"] == join.results["late"] == 1


def test_a_span_waits_for_a_user_who_is_still_reading(join, settled):
    join.expect("t1", None)
    join.add_span(span(), 0.0)
    for second in range(300):
        join.advance(second)
    join.add_request(request(seconds=300), None, 300.0)
    assert [each.record.phase_source for each in settled] == ["spans"]


def test_a_failure_is_settled_at_once_and_its_span_is_not_another_request(join, settled):
    passes_tap(join, request(outcome="cancelled"))
    assert len(settled) == 1
    join.add_span(span(outcome="unknown", timing=None), 5.0)
    join.advance(60.0)
    assert len(settled) == 1


def test_the_span_of_any_sidecars_probe_is_no_users_request(join, settled):
    join.add_span(span(PROBE_TRACE_PREFIX + "0" * 24), 0.0)
    join.advance(60.0)
    assert settled == []


def test_several_generations_in_one_reply_get_no_phases(join, settled):
    passes_tap(join, request(), joinable=False)
    join.add_span(span(), 1.0)
    join.advance(60.0)
    assert [each.record.phases for each in settled] == [None]


def test_a_span_longer_than_its_request_is_refused(join, settled):
    passes_tap(join, request(seconds=0.5))
    join.add_span(span(seconds=2.0), 1.0)
    assert settled[0].record.phases is None
    assert settled[0].record.inconsistency == "exceeds_client"


def test_a_server_that_drops_trace_ids_does_not_double_the_count(join, settled):
    for number in range(20):
        outcome = "ok" if number < 10 else "cancelled"
        passes_tap(join, request(f"ours{number}", started_at=10.0 * number, outcome=outcome), now=10.0 * number)
        join.add_span(span(f"theirs{number}", started_at=10.0 * number), 10.0 * number + 5)
        join.advance(10.0 * number + 7)
    assert [each.source for each in settled] == ["tap"] * 20
    assert join.loses_trace_ids


@given(st.permutations(range(8)), st.sampled_from(["own parents", "one parent", "a gateway's parents"]))
def test_requests_in_one_callers_trace_each_get_their_own_span(order, case):
    settled = []
    join = SpanJoin("t", settled.append)
    parents = ["p"] * 4 if case == "one parent" else [f"p{number}" for number in range(4)]
    for parent_id in parents:
        join.expect("t1", parent_id)
    for event in order:
        number = event % 4
        if event < 4:
            join.add_request(request(seconds=number + 1.01), parents[number], 0.0)
        else:
            traced = span(seconds=number + 1.0, parent_id=parents[number])
            join.add_span(structs.replace(traced, parent_id="g") if case == "a gateway's parents" else traced, 0.0)
    join.advance(60.0)
    assert [each.record.phases["outside"] for each in settled] == pytest.approx([0.01] * 4)


def test_requests_without_a_usable_trace_id_count_once(join, settled):
    passes_tap(join, request(None, outcome="invalid"))
    passes_tap(join, request(None))
    join.add_span(span("theirs", outcome="invalid", timing=None), 1.0)
    join.add_span(span("also theirs"), 1.0)
    join.advance(60.0)
    assert [(each.source, each.record.outcome) for each in settled] == [("tap", "invalid"), ("tap", "ok")]


def test_a_span_that_the_caller_did_not_ask_for_is_neither_awaited_nor_missing(join, settled):
    passes_tap(join, request(), "p", is_sampled=False)
    assert len(settled) == 1
    join.advance(60.0)
    assert +join.results == {"unsampled": 1}


def test_a_server_that_traces_everything_is_waited_for_until_it_stops(join, settled):
    passes_tap(join, request("t1"), "p", is_sampled=False)
    join.add_span(span("t1"), 1.0)
    passes_tap(join, request("t2"), "p", 2.0, is_sampled=False)
    join.add_span(span("t2"), 3.0)
    passes_tap(join, request("t3"), "p", 4.0, is_sampled=False)
    join.advance(60.0)
    passes_tap(join, request("t4"), "p", 61.0, is_sampled=False)
    assert [each.record.phase_source for each in settled] == [None, "spans", None, None]
    assert join.results["missing"] == 0
