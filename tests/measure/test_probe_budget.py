"""Probes take a tenth of a server at most, except while they show an outage."""

import pytest
from pytest import approx

from collector.data.record import Record
from collector.data.snapshot import Snapshot
from collector.measure.probe_budget import BatchRoom, ProbeBudget


def request(seconds, outcome="ok", mode="stream", **fields):
    return Record(started_at=0, mode=mode, outcome=outcome, duration_seconds=seconds, **fields)


def periods(rounds, slots=1, had_tokens=True):
    """The time from each round's start to the next one's, at an interval of 10 s."""
    budget, start, found = ProbeBudget(10), 0.0, []
    for records in rounds:
        end = start + sum(record.duration_seconds for record in records)
        budget.add_round(start, end, records, had_tokens, slots)
        found.append(max(start + 10, end, budget.paid_at) - start)
        start += found[-1]
    return found


@pytest.mark.parametrize(
    ("seconds", "slots", "period"), [(5, 4, 25), (5, 1, 100), (0.4, 1, 10), (2, 4, 10), (5, 64, 10)]
)
def test_rounds_hold_a_tenth_of_the_slots(seconds, slots, period):
    assert periods([[request(seconds)] * 2] * 3, slots) == approx([period] * 3)


def test_waiting_is_not_charged():
    assert periods([[request(9, phases={"queue": 8.5, "inference": 0.5})]]) == [10]
    quick, late = request(0.4, ttft_seconds=0.1), request(4.4, ttft_seconds=4.1)
    assert periods([[quick, request(0.4)], [late, request(4.4)]]) == approx([10, 10])


def test_an_outage_and_the_minute_after_it_are_probed_at_the_interval():
    good, bad = [request(5)], [request(1, "server_error")]
    assert periods([good, bad, *[good] * 7]) == approx([50, 10, 10, 10, 10, 10, 10, 50, 50])


def test_neither_a_server_that_is_starting_nor_a_refusal_lifts_the_limit():
    good = [request(5)]
    assert periods([[request(0, "unreachable")], good, [request(0, "invalid")], good]) == approx([10, 50, 10, 50])


def test_a_server_too_slow_for_the_deadline_is_spared_once_that_is_reported_and_a_hung_one_is_not():
    timeouts = [[request(30, "timeout")]] * 6
    assert periods(timeouts) == approx([30, 30, 30, 30, 300, 300])
    assert periods([[request(1)], *timeouts], had_tokens=False) == approx([10, *[30] * 6])


def test_checks_are_paid_for_and_leave_half_the_share_to_rounds():
    budget = ProbeBudget(10)
    budget.add_round(0, 10, [request(10)], True, 1)
    assert budget.seconds_between_checks(1) == 20
    budget.add_check(request(3), 1)
    assert (budget.paid_at, budget.seconds_between_checks(1)) == approx((130, 60))


@pytest.mark.parametrize(
    ("loads", "limit", "batches", "slots"),
    [
        ([], None, False, 1),
        ([], None, True, 4),
        ([], 2, True, 2),
        ([], 128, True, 4),
        ([(40, 0, 1), (3, 0, 2)], 128, True, 40),
        ([(2, 5, 1), (2, 5, 2), (2, 5, 3)], None, True, 2),
        ([(1, 1, 1), (1, 0, 2), (1, 1, 3)], None, True, 4),
        ([(1, 5, 1)] * 5, None, True, 4),
    ],
)
def test_the_room_in_the_batch_is_what_the_server_has_shown(loads, limit, batches, slots):
    room = BatchRoom()
    for running, waiting, tokens in loads:
        gauges = {"requests_running": running, "requests_waiting": waiting}
        room.add(Snapshot(gauges=gauges, counters={"output_tokens": tokens}))
    assert room.slots(limit, batches) == slots


@pytest.mark.parametrize(
    ("cycle", "slots", "had_tokens"),
    [
        ([[request(28), request(29, mode="plain")], [request(28), request(30, "timeout", "plain")]], 4, True),
        ([[request(4), request(0, "server_error", "plain")]], 1, True),
        ([[request(8)], [request(0, "server_error")]], 1, True),
        ([[request(30, "timeout", "plain")]], 1, False),
    ],
)
def test_no_pattern_of_failures_lifts_the_limit_for_good(cycle, slots, had_tokens):
    rounds = cycle * 200
    held = sum(record.duration_seconds for records in rounds for record in records)
    assert held / slots / sum(periods(rounds, slots, had_tokens)) < 0.11


def test_a_check_without_a_reply_shows_that_plain_timeouts_were_a_hang():
    budget, timeout = ProbeBudget(10), [request(30, "timeout", "plain")]
    for start in range(0, 150, 30):
        budget.add_round(start, start + 30, timeout, False, 1)
    assert budget.paid_at == approx(420)
    budget.note_silence()
    budget.add_round(200, 230, timeout, False, 1)
    assert budget.paid_at < 230
