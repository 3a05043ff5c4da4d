"""Traces in the forms in which they are published."""

import csv
import gzip

import pytest

from collector.config.workload import WorkloadSpec
from collector.workload.build import build_workload
from tests.support.bench import bench
from tests.support.cases import CASES
from tests.support.mock import Mock
from tests.support.programs import shared
from tests.workload.support import build, common_prefix, first, jsonl, refusal, texts
from tests.workload.test_dataset_formats import traced

AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
BURST = "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
OWN = "offset_ms,input_tokens,output_tokens\n"
CACHED = "offset_ms,input_tokens,output_tokens,cached_tokens\n"


def lengths(workload):
    prompts = [first(workload, index) for index in range(workload.rows)]
    return [(len(prompt.text.split()), prompt.output_tokens) for prompt in prompts]


def noted(workload, words):
    return any(words in note for note in workload.notes)


def longest_repeats(workload, count):
    """Return how many words of each prompt's start an earlier prompt had."""
    words = [first(workload, index).text.split() for index in range(count)]
    return [max((common_prefix(own, other) for other in words[:at]), default=0) for at, own in enumerate(words)]


@pytest.mark.parametrize(("name", "gap"), [("azure.csv", 1.5), ("burst.csv", 2)])
def test_a_table_of_times_and_lengths_is_replayed(name, gap):
    path = str(CASES / "trace-as-csv" / name)
    workload = build(dataset=path)
    assert (list(workload.due_seconds), lengths(workload)) == ([0, gap], [(300, 40), (90, 10)])
    assert "has no use" in refusal(dataset=path, dataset_field="timestamp")


@pytest.mark.parametrize(
    "text",
    [
        AZURE + "2023-11-16 23:59:59.6805900,30,4\n2023-11-17 00:00:00.9305900,9,1\n",
        AZURE + "2024-05-10 00:00:00+00:00,30,4\n2024-05-10 02:00:01.250000+02:00,9,1\n",
        BURST + "10.125,a,43,GPT-4,30,4,34,API log\n11,,0,GPT-4,7,0,7,API log\n11.375,,2,GPT-4,9,1,10,API log\n",
        OWN + "1250,9,1\n0,30,4\n",
        "My trace\n\nTime;Prompt tokens;Completion tokens\r\n1700000000;30;4\r\n1700000001.25;9;1\r\n",
        jsonl(
            {"timestamp": 1700000000000000000, "input_length": 30, "output_length": 4},
            {"timestamp": 1700000001250000000, "input_length": 9, "output_length": 1},
        ),
    ],
)
@pytest.mark.parametrize("name", ["trace", "trace.gz"])
def test_each_form_gives_the_same_requests(save, text, name):
    workload = build(dataset=save(name, gzip.compress(text.encode("utf-16")) if name.endswith("gz") else text))
    assert (list(workload.due_seconds), lengths(workload)) == ([0, 1.25], [(30, 4), (9, 1)])
    assert noted(workload, "dropped 1 of 3 rows: 1 with a length of 0") == text.startswith(BURST)


def test_blocks_of_16_tokens_and_seconds_are_inferred_and_noted():
    workload = build(dataset=str(CASES / "trace-with-16-token-blocks/trace.jsonl"))
    assert (list(workload.due_seconds), longest_repeats(workload, 3)) == ([0, 1.5, 3], [0, 32, 32])
    assert noted(workload, "read as 16 tokens")
    without_ids = build(dataset=str(CASES / "trace-with-16-token-blocks/seconds.jsonl"))
    assert list(without_ids.due_seconds) == [0, 1.5, 3]
    assert noted(without_ids, "read as seconds")


def test_flags_state_what_the_data_leaves_open(save):
    path = save("trace.jsonl", jsonl(traced(0, 40, [1, 2]), traced(2, 40, [1, 3])))
    assert "see --trace-block-tokens" in refusal(dataset=path)
    assert noted(build(dataset=path, trace_block_tokens=16), "2 requests span 0.002 s")
    workload = build(dataset=path, trace_block_tokens=20, trace_time_unit="s")
    assert (list(workload.due_seconds), longest_repeats(workload, 2)) == ([0, 2], [0, 20])


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        (AZURE + "45246.76,3,4\n", {}, "nothing shows the unit of 'timestamp'; give --trace-time-unit"),
        (AZURE + "01/02/2024 10:00,3,4\n", {}, ":2: timestamp must be a number such as"),
        (AZURE + "2024-01-01 10:00Z,3,4\n2024-01-01 10:01,3,4\n", {}, ":3: timestamp is a date with no zone"),
        (AZURE + "2024-01-01 10:00,3,4\n", {"trace_time_unit": "s"}, "whose times are dates"),
        (AZURE, {}, "has no rows"),
        (OWN + "0,3,4\n", {"trace_block_tokens": 16}, "has no hash_ids"),
        (CACHED + "0,3,4,5\n", {}, ":2: cached_tokens is 5"),
        ("input_tokens,output_tokens\n3,4\n", {}, "a trace needs one of the fields 'timestamp'"),
        ("prompt\nhi\n", {"trace_time_unit": "s"}, "is for a trace"),
    ],
)
def test_what_cannot_be_replayed_truly_is_refused(save, text, settings, words):
    assert words in refusal(dataset=save("trace.csv", text), **settings)


def test_an_archive_that_is_cut_short_is_refused(save):
    assert "cannot be read" in refusal(dataset=save("trace.csv.gz", gzip.compress((OWN + "0,3,4\n").encode())[:-9]))


def test_prompts_with_their_lengths_are_no_trace(save):
    assert texts(build(dataset=save("log.csv", "timestamp,prompt,input_tokens,output_tokens\n0,hi,1,4\n"))) == ["hi"]


def test_cached_tokens_are_repeated_from_earlier_prompts(save):
    rows = [(100, 0), (150, 96), (60, 32), (200, 144), (144, 144), (400, 300)]
    workload = build(dataset=save("t.csv", CACHED + "".join(f"{at}00,{n},1,{c}\n" for at, (n, c) in enumerate(rows))))
    assert longest_repeats(workload, 6) == [0, 96, 32, 144, 144, 200]
    assert lengths(workload) == [(tokens, 1) for tokens, _ in rows]
    assert noted(workload, "1 of the prompts repeat less")
    assert first(workload, 6).text != first(workload, 0).text


def test_a_trace_is_read_to_its_end_however_few_requests_are_sent(save):
    """Two logs were joined, so some of the earliest requests come last."""
    rows = [f"{at}000,5,1\n" for at in range(200_001)] + ["0,6,2\n", "500,7,3\n"]
    workload = build(dataset=save("t.csv", OWN + "".join(rows)), requests=3)
    assert (workload.rows, workload.due_seconds[:4], workload.due_seconds[-1]) == (200_003, [0, 0, 0.5, 1], 200_000)
    assert [first(workload, index).output_tokens for index in range(4)] == [1, 2, 3, 1]


def test_large_hash_ids_stay_apart(save):
    rows = [traced(at, 512, [2**64 - 1 - at % 2]) for at in range(3)]
    assert [repeat > 9 for repeat in longest_repeats(build(dataset=save("t.jsonl", jsonl(*rows))), 3)] == [0, 0, 1]


def test_long_prompts_are_made_ahead(save):
    assert build(dataset=save("long.csv", OWN + "0,5,1\n900,100000,1\n")).slow
    assert build(input_tokens=100_000).slow
    assert not build(dataset=save("short.csv", OWN + "0,5,1\n")).slow


@pytest.mark.parametrize("name", ["chat", "code", "long"])
@pytest.mark.integration
def test_production_traces_keep_their_times_and_lengths(name):
    path = shared(f"traces/{name}.csv.gz")
    with gzip.open(path, "rt") as file:
        rows = [{key: int(value) for key, value in row.items()} for row in csv.DictReader(file)]
    workload = build(dataset=str(path))
    assert list(workload.due_seconds) == [row["offset_ms"] / 1000 for row in rows]
    for index in range(0, len(rows), 7):
        prompt, row = first(workload, index), rows[index]
        assert (prompt.text.count(" ") + 1, prompt.output_tokens) == (row["input_tokens"], row["output_tokens"])
    # Two texts can open with the same word by chance.
    assert longest_repeats(workload, 150) == pytest.approx([row.get("cached_tokens", 0) for row in rows[:150]], abs=2)


def test_a_replay_arrives_with_the_traces_lengths_at_its_times(save, tmp_path):
    rows = [("00.0000000", 300, 7), ("00.6000000", 100_000, 2), ("01.5000000", 40, 9), ("59.0000000", 5, 5)]
    text = AZURE + "".join(f"2023-11-16 18:15:{at},{tokens},{output}\n" for at, tokens, output in rows)
    path = save("trace.csv.gz", gzip.compress(text.encode()))
    with Mock() as server:
        bench(tmp_path, server.url, "--model", "m", "--dataset", path, "--requests", "3", code=None)
    sent = [(len(post.json["messages"][0]["content"].split()), post.json["max_tokens"]) for post in server.posts]
    assert sent == [(300, 7), (100_000, 2), (40, 9)]
    assert [post.at - server.posts[0].at for post in server.posts] == pytest.approx([0, 0.6, 1.5], abs=0.4)


def test_notes_call_a_temporary_trace_by_the_name_that_the_user_gave(tmp_path):
    path = tmp_path / "temporary.csv"
    path.write_text("offset_ms,input_tokens,output_tokens\n0,5,5\n0,5,5\n")
    notes = build_workload(WorkloadSpec(dataset=str(path)), dataset_name="state").notes
    assert notes[0] == "state: all 2 requests have the same time, so they are due at once."
