"""What a load test makes of hangs, lost requests, cut streams and a saturated trace, from written records."""

import pytest
from msgspec import structs
from pytest import approx

from collector.config.objectives import parse_objective
from collector.data.record import Record
from collector.data.status import Identity
from collector.results.cautions import cautions
from collector.results.steps import summarise_step
from collector.results.store import Manifest, StepLog
from collector.results.tally import Tally
from collector.results.verdicts.conclusion import conclude


def request(sent, seconds, outcome="ok", **fields):
    tokens = 10 if outcome == "ok" else None
    times = {"started_at": sent, "offset_seconds": sent, "duration_seconds": seconds}
    return Record(mode="plain", outcome=outcome, output_tokens=tokens, **times, **fields)


def healthy(clients, seconds):
    """Each client gets 100 tokens a second."""
    return [request(turn / 10, 0.1) for turn in range(10 * seconds) for _ in range(clients)]


def judge(*steps, slo=(), **config):
    """Each step is its entry in the manifest and its records. Return the summaries, the conclusion and the notes."""
    manifest = Manifest(started_at=0, versions={}, host={}, config=config, server=Identity("tgi", "TGI", "m", None))
    objectives, tallies = list(map(parse_objective, slo)), []
    for fields, records in steps:
        log = {"concurrency": None, "rate": None, "duration": None, "finished": True} | fields
        manifest.steps.append(StepLog(offset_seconds=0, records=len(records), **log))
        tallies.append(Tally(objectives, None, open_loop=not log["concurrency"]))
        for record in records:
            tallies[-1].add(record)
    summaries = [summarise_step(manifest, index, tally, []) for index, tally in enumerate(tallies)]
    notes = " ".join(note.text for note in cautions(manifest, summaries, tallies, objectives))
    return summaries, conclude(manifest, summaries, tallies), notes


@pytest.mark.parametrize(
    ("log", "hung"),
    [
        ({"duration": 20, "finished": False}, request(2, 12, "cancelled", cancelled_by="interruption")),
        ({}, request(2, 12, "timeout")),
    ],
    ids=["interrupted", "timed out"],
)
def test_time_spent_hung_is_in_the_rates(log, hung):
    [step], _, notes = judge(({"concurrency": 4, **log}, healthy(4, 2) + [hung] * 4), slo=["latency.p90<1s"])
    assert (step.output_tokens_per_second, step.silent_seconds) == approx((800 / 14, 12))
    assert (step.slos[0].met, step.slos[0].judged) == (False, False)
    assert "no request succeeded in the last 12 s" in notes


@pytest.mark.parametrize("clients", [1, 4])
def test_a_server_that_hangs_for_good_passes_no_objective(clients):
    records = healthy(clients, 4) + [request(4, 8, "timeout")] * clients
    [step], conclusion, _ = judge(({"concurrency": clients, "duration": 6}, records), slo=["errors<10%"])
    assert (conclusion.verdict, step.doubt, step.verdict) == ("failed", "outage", "inconclusive")
    assert "nothing succeeded for 8 s" in conclusion.text


def test_a_gateway_that_has_lost_its_server_passes_no_objective():
    records = healthy(4, 4) + [request(4, 0.01, "server_error")] * 4
    _, conclusion, _ = judge(({"concurrency": 4}, records), slo=["errors<10%"])
    assert conclusion.verdict == "failed"
    assert "the last 4 requests all failed" in conclusion.text


def test_one_lost_request_is_no_hang():
    records = [request(0, 120, "timeout"), *healthy(3, 4)]
    [step], conclusion, _ = judge(({"concurrency": 4}, records), slo=["errors<10%"])
    assert (conclusion.verdict, step.silent_seconds, step.output_tokens_per_second) == ("passed", None, approx(300))


def test_streams_that_are_cut_are_no_death():
    def step(clients):
        return {"concurrency": clients}, healthy(clients, 1) + [request(1, 0.1, "truncated")] * 10 * clients

    _, conclusion, _ = judge(step(1), step(4))
    assert conclusion.verdict == "failed"
    assert "died" not in conclusion.text
    assert "load may not be the cause" in conclusion.text


def test_a_saturated_trace_is_not_told_to_add_load():
    def replay(speed):
        """The server takes 30 ms for each request, one at a time."""
        records, free = [], 0
        for number in range(44):
            sent = 2.8 * number / speed
            free = max(free, sent) + 0.03
            records.append(request(sent, free - sent))
        return {"speed": speed}, records

    steps, conclusion, _ = judge(replay(64), replay(512))
    assert [step.backlog_grows for step in steps] == [False, False], "the second is squeezed into one burst"
    assert conclusion.text.startswith("The server saturates between 64 times the trace's pace and 512")
    steps, conclusion, _ = judge(replay(64), replay(160), slo=["errors<1%"])
    assert [step.backlog_grows for step in steps] == [False, True]
    assert "higher load" not in conclusion.text


@pytest.mark.parametrize(("limit", "doubt"), [(100, None), (540, "noise")])
def test_an_encoders_throughput_is_weighed_in_input_tokens(limit, doubt):
    """It reads 1,000 and 100 tokens a second by turns, and has no output tokens."""
    records = [
        structs.replace(request(turn / 10, 0.1), task="embeddings", output_tokens=None, input_tokens=tokens)
        for turn, tokens in enumerate(([100] * 10 + [10] * 10) * 5)
    ]
    [step], _, _ = judge(({"concurrency": 1, "duration": 10}, records), slo=[f"throughput>{limit}"])
    assert (step.slos[0].value, step.doubt) == (approx(550), doubt)


@pytest.mark.parametrize(("inputs", "repeats"), [(1, False), (5, True)])
def test_every_input_of_a_request_uses_up_a_row(inputs, repeats):
    _, _, notes = judge(({"concurrency": 1, "duration": 1}, healthy(1, 1)), dataset_rows=20, inputs=inputs)
    assert ("more than once" in notes) == repeats
