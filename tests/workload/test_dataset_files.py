"""Dataset files as people save them, and past the limits."""

import json
import os
import tracemalloc

import pytest

from collector.base import limits
from collector.workload.datasets import json_rows
from tests.workload.support import build, jsonl, refusal, texts
from tests.workload.test_dataset_formats import FILES, PROMPTS, traced

SAVES = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n\n  \n")).encode(),
}


@pytest.mark.parametrize("way", SAVES)
def test_the_way_a_file_is_saved_does_not_matter(save, way):
    for name, content in FILES.items():
        assert texts(build(dataset=save(name, SAVES[way](content)))) == PROMPTS, name


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ('ID;PROMPT\n1;a, b\n2;"c\nd"\n;\n', None),
        ('id, Prompt ,,\n1, "a, b",,\n2, "c\nd"\n', None),
        ('sep=;\nid;prompt\n1;a, b\n2;"c\nd"\n', "the header is at line 2"),
        ('Prompt\n\nid,prompt\n1,"a, b"\n2,"c\nd"\n', "the header is at line 3"),
        ('id,prompt\n1,"a, b"\n\ufeffid,prompt\n2,"c\nd"\n', "1 with a repeat of the header (first at line 3)"),
        ('id,prompt\n1,"a, b"\n2,"c\nd"\n3,\n', "1 with an empty prompt (first at line 5)"),
        ('```csv\nprompt\na, b\n"c\nd"\n```\n', "1 with only a Markdown fence"),
    ],
)
def test_spreadsheet_habits_give_the_clean_prompts(save, content, note):
    workload = build(dataset=save("PROMPTS.CSV", content))
    assert texts(workload) == ["a, b", "c\nd"]
    assert note in workload.notes[-1] if note else workload.notes == ()


def test_a_trace_that_went_through_a_data_frame(save):
    rows = [{"Timestamp": "1500", "Input_Length": 20.0, "Output_Length": "5", "Hash_IDs": [1.0]}, traced(2000, 20, [1])]
    workload = build(dataset=save("trace.jsonl", jsonl(*rows)))
    assert (workload.due_seconds, len(set(texts(workload)))) == ([0, 0.5], 1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", ": has no rows"),
        ("a.txt", b"tea\ncaf\xe9\n", ":2: is not valid UTF-8"),
        ("a.txt", "tea\nca\0ke\n", ":2: holds a NUL"),
        ("a.parquet", b"PAR1", ": a .parquet file cannot be read"),
        ("a.csv", "id,words\n1,a\n", ":1: no header with a column named 'prompt'"),
        ("a.csv", "prompt,Prompt\na,b\n", ":1: two columns are named 'prompt'"),
        ("a.csv", "id,prompt\n1,a\n2,b, c\n", ":3: the header has 2 columns and this row has 3"),
        ("a.csv", 'id,prompt\n1,"a\n2,b\n', ":2: a quoted cell does not end"),
        ("a.csv", "prompt;output_tokens\na;1.000\n", ":2: output_tokens must be a whole number"),
        ("a.jsonl", b'"tea"\n"caf\xe9"\n', ":2: is not valid UTF-8"),
        ("a.jsonl", '# mine\n"a"\n', ":1: invalid JSON: Expecting value at '# mine'"),
        ("a.jsonl", '"a"\n\n{"prompt": "cut', ":3: invalid JSON: Unterminated string"),
        ("a.jsonl", '{"prompt": "a"}\n{"text": "b"}\n', ":2: no field is named 'prompt'; the row has 'text'"),
        ("a.jsonl", '{"words": "a"}\n', ":1: no field is named 'prompt'; choose one with --dataset-field from 'words'"),
        ("a.jsonl", '{"prompt": 5}\n', ":1: the prompt must be text"),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}\n', ":1: the field 'prompt' appears twice"),
        ("a.jsonl", '{"prompt": "a", "top_p": NaN}\n', ":1: 'NaN' is not a finite number"),
        ("a.jsonl", '{"messages": [{"role": "user"}]}\n', ":1: message 1 needs 'role' and 'content'"),
        ("a.jsonl", jsonl(traced(0, 64, [1, 2, 3, 4])), ":1: 4 hash_ids are too many for 64 tokens"),
        ("a.jsonl", jsonl(traced("noon", 64, [1])), ":1: timestamp must be a number"),
        ("a.jsonl", jsonl(traced(0, 10**12, [])), ":1: input_length must be a whole number up to"),
        ("a.json", '[\n"a",\n"b"\n', ":4: invalid JSON: the file ends inside the array"),
        ("a.json", '[\n"a"\n"b"]', ":3: invalid JSON: expected ','"),
    ],
)
def test_a_bad_file_gives_its_line_and_the_cause(save, name, content, message):
    path = save(name, content)
    assert refusal(dataset=path).startswith(path + message)


def test_a_row_cut_inside_an_emoji_is_dropped(save):
    workload = build(dataset=save("a.jsonl", '"\\ud83d\\ude00"\n"\\ud83d"\n'))
    assert texts(workload) == ["😀"]
    assert "1 with half of a surrogate pair (first at line 2)" in workload.notes[0]


def test_a_missing_file_and_a_pipe_are_refused(tmp_path):
    assert "no such file" in refusal(dataset=str(tmp_path / "absent.txt"))
    os.mkfifo(tmp_path / "pipe")
    assert "not a pipe" in refusal(dataset=str(tmp_path / "pipe"))


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 50])
def test_json_reads_alike_wherever_a_chunk_ends(save, monkeypatch, chunk):
    monkeypatch.setattr(json_rows, "_CHUNK", chunk)
    rows = [{"prompt": f'{"é😀" * size}\\"', "x": [None, True, -1.5e-7]} for size in range(20)]
    for content in (json.dumps(rows), json.dumps(rows, indent=1), jsonl(*rows)):
        assert texts(build(dataset=save("rows.json", content))) == [row["prompt"] for row in rows]


def test_an_array_on_one_line_may_be_larger_than_a_row(save):
    rows = ["a" * limits.MIB] * 17
    assert build(dataset=save("big.json", json.dumps(rows))).rows == 17


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [("a.txt", "ok\n", "a"), ("a.jsonl", '"ok"\n{"prompt": "', "a"), ("a.csv", 'prompt\n"', "a" * 1023 + "\n")],
    ids=["text", "json", "csv"],
)
def test_a_huge_row_is_refused_without_being_held(tmp_path, monkeypatch, name, start, filler):
    monkeypatch.setattr(limits, "DATASET_ROW_BYTES", limits.MIB // 4)
    path = tmp_path / name
    path.write_text(start + filler * (16 * limits.MIB // len(filler)))
    tracemalloc.start()
    try:
        message = refusal(dataset=str(path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert message.startswith(f"{path}:2: ")
    assert "over the limit" in message
    assert peak < 4 * limits.MIB


@pytest.mark.parametrize("depth", [limits.NESTING, 200_000])
def test_deep_nesting_is_refused(save, depth):
    path = save("deep.jsonl", '"ok"\n{"prompt": "a", "x": ' + "[" * depth + "]" * depth + "}")
    assert refusal(dataset=path) == f"{path}:2: the row nests deeper than the limit of 64 levels"
