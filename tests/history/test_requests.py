"""Requests and their sums come back from the history exactly, for any period."""

import random

import pytest
from msgspec import structs

from collector.data.observation import ObjectiveCount, ObjectivesCounted
from collector.data.record import Record
from collector.data.request import Request
from collector.history import series
from collector.history.requests import NEVER_KEPT, request_of, row_of
from tests.ui.stage import DAY, START, Stage

OUTCOMES = ["ok"] * 30 + ["server_error", "timeout", "cancelled", "invalid"]


@pytest.fixture(scope="module")
def week():
    """Return the stage, and each request as its end, tenant, outcome and duration."""
    stage, rng, sent = Stage(), random.Random(1), []
    for number in range(3000):
        stage.now = round(stage.now + rng.choice([0.001, 0.5, 3, 900]), 3)
        sent.append((stage.now, rng.choice("aaaaaaaaabbbc"), rng.choice(OUTCOMES), round(rng.lognormvariate(0, 1), 3)))
        _, tenant, outcome, seconds = sent[-1]
        stage.request(
            None, tenant, outcome=outcome, duration_seconds=seconds, trace_id=f"{number:032x}", output_tokens=7
        )
        stage.request(None, "a", target="another", duration_seconds=99)
    return stage, sent


@pytest.mark.parametrize("seed", range(8))
def test_a_period_has_the_requests_and_the_sums_that_a_full_scan_finds(week, seed):
    stage, sent = week
    rng = random.Random(seed)
    start = START + 10 * rng.randrange(20_000)
    end, tenant = start + 10 * rng.choice([500, 5000, 50_000]), rng.choice("abc")
    inside = [each for each in sent if start <= each[0] < end]
    own = [each for each in inside if each[1] == tenant]

    def found(kept_as):
        entries = stage.requests(target="t", tenant=tenant, kept_as=kept_as, from_=start, to=end, limit=7)
        return sorted(entry["duration_seconds"] for entry in entries)

    assert found("latest") == sorted(each[3] for each in own[-7:])
    assert found("slowest") == sorted(each[3] for each in own)[-7:]
    failed = [
        [each[3] for each in own if each[2] in kind][-7:]
        for kind in (("server_error", "timeout"), ("cancelled", "invalid"))
    ]
    assert found("failed") == sorted(failed[0] + failed[1])
    rows = stage.past(from_=start, to=end - 1)["tenants"]
    assert sum(row["requests"] for row in rows) == len(inside)
    assert sum(row["output_tokens"] for row in rows) == 7 * len(inside)
    assert sum(row["failed"] for row in rows) == sum(each[2] in ("server_error", "timeout") for each in inside)


@pytest.mark.parametrize("number", [0, 1234, 2999])
def test_a_request_is_found_by_its_trace_id(week, number):
    stage, sent = week
    [entry] = stage.requests(trace_id=f"{number:032X}")
    assert (entry["tenant"], entry["outcome"], entry["duration_seconds"]) == sent[number][1:]
    assert stage.requests(trace_id="f" * 32) == stage.requests(trace_id="' OR 1 --") == []


def test_every_field_but_the_text_comes_back():
    usual = {float: 1.5, int: 3, str: "x", bool: True}
    fields = {
        field.name: usual[(getattr(field.type, "__args__", None) or [field.type])[0]]
        for field in structs.fields(Record)
        if field.name not in ("outcome", "phases", "chunk_gaps_us", "cancelled_by", "task")
    }
    record = Record(
        **fields, outcome="ok", phases={"queue": 1.0}, chunk_gaps_us=[1], cancelled_by="stall", task="rerank"
    )
    request = Request(
        "tap", structs.replace(record, prompt="private", reply="private"), route="/", tenant="a", model="m"
    )
    row = row_of(1, "x", request)
    assert "private" not in str(row)
    assert request_of(row) == structs.replace(request, record=structs.replace(record, **dict.fromkeys(NEVER_KEPT)))


def test_the_slowest_and_the_failed_outlast_a_flood_and_a_user_who_gave_up_is_among_the_slowest():
    stage = Stage()
    stage.request(None, "gave up", outcome="timeout", duration_seconds=8.85)
    stage.request(None, "late", ttft_seconds=0.9)
    stage.request(None, "failed", outcome="server_error")
    stage.request(None, "slow reader", duration_seconds=60, client_stall_seconds=55)
    for _ in range(300):
        stage.now += 1
        stage.request(None, "flood", duration_seconds=2, ttft_seconds=0.1)
        stage.request(None, "flood", outcome="cancelled")
    entries = stage.requests()
    kept = {entry["tenant"]: entry["kept_as"] for entry in entries if entry["tenant"] != "flood"}
    assert kept == {"gave up": ["slowest", "failed"], "late": ["slowest"], "failed": ["failed"]}
    assert len(entries) < 250 and entries[0]["started_at"] > START + 299
    stage.now += DAY
    assert stage.requests(tenant="late", kept_as="slowest") == []
    assert len(stage.requests(tenant="late", kept_as="slowest", from_=START)) == 1


@pytest.mark.parametrize("query", [{"tennant": "a"}, {"kept_as": "best"}, {"limit": 2001}, {"to": START * 1000}])
def test_a_bad_query_is_an_error(query):
    with pytest.raises(ValueError, match=r"filters are|is one of|goes from|in seconds"):
        Stage().requests(**query)


def test_names_without_end_are_summed_as_other_and_their_requests_are_still_found(monkeypatch):
    monkeypatch.setattr(series, "_MOST_NAMES", 3)
    stage = Stage()
    for number in range(10):
        stage.request(tenant=f"t{number}")
    assert {row["tenant"]: row["requests"] for row in stage.past()["tenants"]} == {
        "t0": 1,
        "t1": 1,
        "t2": 1,
        "other": 7,
    }
    assert len(stage.requests(tenant="t9")) == 1


def test_objectives_are_given_for_all_and_by_tenant():
    stage = Stage()
    counts = [("users", "big", 995, 1000), ("users", "small", 0, 4), ("probes", None, 1, 1)]
    stage.history.observe(ObjectivesCounted("t", tuple(ObjectiveCount("errors<1%", 0.99, *each) for each in counts)))
    rows = [(row["tenant"], row["source"], row["events"], row["is_met"]) for row in stage.past()["attainments"]]
    assert rows == [(None, "users", 1005, True), ("small", "users", 4, False), ("big", "users", 1000, True)]
