"""Dataset files as people save them, and past the limits."""

import base64
import gzip
import json
import os
import random
import tempfile
import tracemalloc

import pytest

from collector.base import limits
from collector.workload.datasets import json_rows
from tests.support.bench import bench
from tests.support.mock import Mock
from tests.workload.support import build, first, jsonl, refusal, texts
from tests.workload.test_dataset_formats import FILES, PROMPTS, traced

# Stored runs are compared by fingerprint, so the one for PROMPTS must never change.
RELEASED_FINGERPRINT = "6a69e8471d9233ef"
SAVES = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-16-le without a mark": lambda text: text.encode("utf-16-le"),
    "two marks": lambda text: ("\ufeff" + text).encode("utf-8-sig"),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n\n  \n")).encode(),
}


@pytest.mark.parametrize("way", SAVES)
def test_the_way_a_file_is_saved_does_not_matter(save, way):
    for name, content in FILES.items():
        workload = build(dataset=save(name, SAVES[way](content)))
        assert texts(workload) == PROMPTS, name
        assert workload.fingerprint == RELEASED_FINGERPRINT, name


@pytest.mark.parametrize("name", ["prompts.txt", "PROMPTS.TXT", "prompts", "prompts.md"])
@pytest.mark.parametrize(
    "opening", ["Question, what is a GPU?", "Input; then say it back", "Fix this, text, if you can"]
)
def test_sentences_keep_their_commas(save, name, opening):
    lines = [opening, "Hello, explain attention in detail", "Briefly, why is the sky blue?"]
    assert texts(build(dataset=save(name, "\n".join(lines)))) == lines


@pytest.mark.parametrize(
    "opening", ["prompt", "Question,answer", "Text\tto speech", "query|plan", '["b", "a"] sorted?']
)
def test_a_txt_file_that_may_be_something_else_is_not_guessed_at(save, opening):
    path = save("prompts.txt", f"{opening}\na, b\n")
    assert refusal(dataset=path).startswith((f"{path}:1: ", f"{path}:2: "))
    assert texts(build(dataset=path, dataset_format="text")) == [opening, "a, b"]


def test_a_sentence_that_names_a_column_is_no_header(save):
    lines = ["Hello", "Explain these to me, input tokens, text, and the rest"]
    assert texts(build(dataset=save("a.txt", "\n".join(lines)))) == lines
    assert texts(build(dataset=save("a.csv", "\n".join(["prompt", *lines])))) == lines


def test_excels_unicode_text_is_a_table(save):
    path = save("export.txt", 'id\tPrompt\r\n1\t"a, b"\r\n2\t"c\nd"\r\n'.encode("utf-16"))
    assert texts(build(dataset=path)) == ["a, b", "c\nd"]
    assert texts(build(dataset=path, dataset_format="csv")) == ["a, b", "c\nd"]
    assert texts(build(dataset=path, dataset_format="tsv")) == ["a, b", "c\nd"]
    assert texts(build(dataset=path, dataset_field="prompt")) == ["a, b", "c\nd"]


def test_json_saved_as_txt_is_still_json(save):
    assert texts(build(dataset=save("rows.txt", FILES["objects.jsonl"]))) == PROMPTS
    lines = FILES["objects.jsonl"].splitlines()
    assert texts(build(dataset=save("rows.txt", FILES["objects.jsonl"]), dataset_format="text")) == lines


def test_a_table_with_no_suffix_is_recognised(save):
    workload = build(dataset=save("table", FILES["table.csv"]))
    assert texts(workload) == PROMPTS
    assert "line 1 is read as a table's header" in workload.notes[0]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ('ID;PROMPT\n1;a, b\n2;"c\nd"\n;\n', None),
        ('id, Prompt ,,\n1, "a, b",,\n2, "c\nd"\n', None),
        ('id|prompt\n1|a, b\n2|"c\nd"\n', None),
        ('sep=;\nid;prompt\n1;a, b\n2;"c\nd"\n', None),
        ('Prompt\n\nid,prompt\n1,"a, b"\n2,"c\nd"\n', "the header is at line 3"),
        ('id,prompt\n1,"a, b"\n\ufeffid,prompt\n2,"c\nd"\n', "1 with a repeat of the header (first at line 3)"),
        ('id,prompt\n1,"a, b"\n2,"c\nd"\n3,\n', "1 with an empty prompt (first at line 5)"),
    ],
)
def test_spreadsheet_habits_give_the_clean_prompts(save, content, note):
    workload = build(dataset=save("PROMPTS.CSV", content))
    assert texts(workload) == ["a, b", "c\nd"]
    if note:
        assert note in workload.notes[-1]
    else:
        assert workload.notes == ()


def test_a_trace_that_went_through_a_data_frame(save):
    rows = [{"Timestamp": "1500", "Input_Length": 20.0, "Output_Length": "5", "Hash_IDs": [1.0]}, traced(2000, 20, [1])]
    workload = build(dataset=save("trace.jsonl", jsonl(*rows)))
    assert (list(workload.due_seconds), len(set(texts(workload)))) == ([0, 0.5], 1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", ": has no rows"),
        ("a.txt", b"tea\ncaf\xe9\n", ":2: is not valid UTF-8"),
        ("a.txt", "tea\nca\0ke\n", ":2: holds a NUL"),
        ("a.csv", "id,words\n1,a\n", ":1: no header with a column named 'prompt'"),
        ("a.txt", "tea\n\x1a", ":2: holds a NUL or Ctrl-Z"),
        ("a.txt", b"tea\r\n" * 9000 + b"caf\xe9", ":9001: is not valid UTF-8"),
        ("a.csv", "```csv\nprompt\na\n```\n", ":1: no header with a column named 'prompt'"),
        ("a.csv", "prompt,Prompt\na,b\n", ":1: two columns are named 'prompt'"),
        ("a.csv", "id,prompt\n1,a\n2,b, c\n", ":3: the header has 2 columns and this row has 3"),
        ("a.csv", 'id,prompt\n1,"a\n2,b\n', ":2: a quoted cell does not end"),
        ("a.csv", "prompt;output_tokens\na;1.000\n", ":2: output_tokens must be a whole number"),
        ("a.jsonl", b'"tea"\n"caf\xe9"\n', ":2: is not valid UTF-8"),
        ("a.jsonl", '# mine\n"a"\n', ":1: invalid JSON: lexical error: invalid char"),
        ("a.jsonl", '"a"\n\n{"prompt": "cut', ":3: invalid JSON"),
        ("a.jsonl", '{"prompt": "a"}\n{"text": "b"}\n', ":2: no field is named 'prompt'; the row has 'text'"),
        ("a.jsonl", '{"words": "a"}\n', ":1: no field is named 'prompt'; choose one with --dataset-field from 'words'"),
        ("a.jsonl", '{"prompt": 5}\n', ":1: the prompt must be text"),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}\n', ":1: the field 'prompt' appears twice"),
        ("a.jsonl", '{"prompt": "a", "top_p": NaN}\n', ":1: invalid JSON"),
        ("a.jsonl", '{"prompt": "a", "top_p": 1e999}\n', ":1: a number is too large"),
        ("a.jsonl", '{"prompt": "a", "top_p": 1e' + "9" * 30 + "}", ":1: a number is too large"),
        ("a.jsonl", " \n\n", ": has no rows"),
        ("a.jsonl", '"a"\nabc', ":2: invalid JSON"),
        ("a.json", '[\n"a",\n"b",\n]\n', ":4: invalid JSON"),
        ("a.jsonl", '{"messages": [{"role": "user"}]}\n', ":1: message 1 needs 'role' and 'content'"),
        ("a.jsonl", jsonl(traced(0, 64, [1, 2, 3])), ":1: 3 hash_ids are too many for 64 tokens"),
        ("a.jsonl", jsonl(traced("noon", 64, [1])), ":1: timestamp must be a number"),
        ("a.jsonl", jsonl(traced(0, 10**12, [])), ":1: input_length must be a whole number up to"),
        ("a.json", '[\n"a",\n"b"\n', ":3: invalid JSON: parse error: premature EOF"),
        ("a.json", '[\n"a"\n"b"]', ":3: invalid JSON: parse error: after array element, I expect ','"),
    ],
)
def test_a_bad_file_gives_its_line_and_the_cause(save, name, content, message):
    path = save(name, content)
    assert refusal(dataset=path).startswith(path + message)


def test_a_binary_format_is_refused_by_its_suffix(save):
    path = save("a.parquet", b"PAR1")
    assert refusal(dataset=path).startswith(f"--dataset: {path}: a .parquet file cannot be read")


def test_a_row_cut_inside_an_emoji_is_dropped(save):
    workload = build(dataset=save("a.jsonl", '"\\ud83d\\ude00"\n"\\ud83d"\n'))
    assert texts(workload) == ["😀"]
    assert "1 with half of a surrogate pair (first at line 2)" in workload.notes[0]


def test_a_missing_file_and_a_pipe_are_refused(tmp_path):
    assert "no such file" in refusal(dataset=str(tmp_path / "absent.txt"))
    os.mkfifo(tmp_path / "pipe")
    assert "not a pipe" in refusal(dataset=str(tmp_path / "pipe"))


@pytest.mark.parametrize(
    "content",
    [
        '{\n "prompt": "a"\n}\n{\n "prompt": "b"\n}\n',
        '{"prompt": "a"}{"prompt": "b"}',
        '{"prompt": "a"}\n\ufeff{"prompt": "b"}\n',
        '["a"]\n[]\n\ufeff["b"]\n',
    ],
    ids=["pretty-printed", "no line break", "joined lines", "joined arrays"],
)
def test_json_values_may_follow_one_another(save, content):
    assert texts(build(dataset=save("rows.json", content))) == ["a", "b"]


def test_an_array_on_one_line_may_be_larger_than_a_row(save, monkeypatch):
    monkeypatch.setattr(limits, "DATASET_ROW_BYTES", limits.MIB + 2)
    assert build(dataset=save("big.json", json.dumps(["a" * limits.MIB] * 5))).rows == 5


LARGE = "a" * 300_000
LARGE_ROWS = {
    "a.txt": f"ok\n{LARGE}\n",
    "a.csv": f'prompt\n"{LARGE}"\n',
    "a.jsonl": jsonl("ok", {"prompt": LARGE}),
    "a.json": json.dumps([LARGE], indent=1),
    "chat.jsonl": jsonl("ok", [{"role": "user", "content": "a" * 1000}] * 300),
}


@pytest.mark.parametrize("name", LARGE_ROWS)
def test_a_row_over_the_limit_is_refused(save, monkeypatch, name):
    monkeypatch.setattr(limits, "DATASET_ROW_BYTES", limits.MIB // 4)
    path = save(name, LARGE_ROWS[name])
    assert refusal(dataset=path) == f"{path}:2: the row is over the limit of 256 KiB"


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.txt", "", "%s"),
        ("a.csv", "prompt\n", "%s"),
        ("a.jsonl", "", '{"prompt":"%s"}'),
        ("chat.jsonl", "", '[{"role":"system","content":"a"},{"role":"user","content":"%s"}]'),
    ],
)
def test_a_row_is_measured_in_bytes(save, monkeypatch, name, header, row):
    prompt = "é" * 50
    monkeypatch.setattr(limits, "DATASET_ROW_BYTES", len((row % prompt).encode()))
    assert prompt in repr(first(build(dataset=save(name, f"{header}{row % prompt}\n"))))
    assert "the row is over the limit" in refusal(dataset=save(name, f"{header}{row % (prompt + 'x')}\n"))


def test_a_cell_may_be_larger_than_the_csv_modules_default(save):
    assert texts(build(dataset=save("a.csv", LARGE_ROWS["a.csv"]))) == [LARGE]


@pytest.mark.parametrize("depth", [limits.NESTING, 200_000])
def test_deep_nesting_is_refused(save, depth):
    path = save("deep.jsonl", '"ok"\n{"prompt": "a", "x": ' + "[" * depth + "]" * depth + "}")
    assert refusal(dataset=path) == f"{path}:2: the row nests deeper than the limit of 64 levels"


def test_a_broken_row_is_named_and_not_quoted(save):
    message = refusal(dataset=save("a.jsonl", '{"prompt": "private"\n{"prompt": "private"}\n'))
    assert "a.jsonl:2: invalid JSON" in message
    assert "in the row that starts at line 1" in message
    assert "private" not in message


def test_a_number_of_thousands_of_digits_is_refused(save):
    assert "a.jsonl:1: " in refusal(dataset=save("a.jsonl", '{"prompt": "a", "n": ' + "9" * 5000 + "}\n"))


@pytest.mark.parametrize("piece", [1, 5, 7, 64])
def test_json_reads_as_pythons_parser_does_wherever_the_pieces_end(save, monkeypatch, piece):
    rng = random.Random(piece)
    values = ["".join(rng.choices([*'\\"ud83é😀\n ', "\ud83d", "\ude00", "ud83d"], k=5)) for _ in range(300)]
    monkeypatch.setattr(json_rows, "_PIECE_CHARS", piece)
    monkeypatch.setattr(json_rows, "_PIECE_CHARS_IN_STRING", piece)
    text = json.dumps([{"a": value, "n": [1.5, -(2**70), None, True]} for value in ["ok", *values]])
    whole = [row for row in json.loads(text) if not any("\ud800" <= char <= "\udfff" for char in row["a"])]
    workload = build(dataset=save("a.json", text), dataset_format="bodies")
    assert [first(workload, index).body for index in range(workload.rows)] == whole


@pytest.mark.parametrize(("name", "start"), [("a.txt", ""), ("a.csv", 'prompt\n"'), ("a.json", '[{"prompt": "')])
def test_an_endless_row_is_refused_before_its_end_is_read(save, monkeypatch, name, start):
    monkeypatch.setattr(limits, "DATASET_ROW_BYTES", limits.MIB)
    cut_short = gzip.compress((start + "x" * 20 * limits.MIB).encode())[:-100]
    assert "the row is over the limit of 1 MiB" in refusal(dataset=save(name + ".gz", cut_short))


def test_a_row_of_too_many_values_is_refused(save, monkeypatch):
    monkeypatch.setattr(limits, "DATASET_ROW_VALUES", 1000)
    path = save("a.json", json.dumps({"prompt": "a", "x": [1] * 1001}, indent=1))
    assert refusal(dataset=path) == f"{path}:1: the row is over the limit of 1,000 names and values"


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl"])
def test_the_rows_are_not_kept_in_memory(save, name):
    path = save(name, "prompt\n" * name.endswith("csv") + jsonl("word " * 2000) * 1000)
    tracemalloc.start()
    workload = build(dataset=path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert workload.rows == 1000
    assert peak < os.stat(path).st_size / 4  # noqa: PTH116


def test_a_file_that_changes_during_the_run_does_not_change_the_run(save):
    workload = build(dataset=save("a.txt", "one\ntwo\n"))
    save("a.txt", "three\n")
    assert texts(workload) == ["one", "two"]


def test_a_temporary_folder_that_cannot_be_written_is_named(save, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert f"cannot be kept in {tmp_path / 'absent'}" in refusal(dataset=save("a.txt", "one\n"))


@pytest.mark.parametrize("settings", [{}, {"model": "m"}], ids=["messages", "bodies"])
def test_an_image_of_30_mb_reaches_the_server(save, tmp_path, settings):
    url = "data:image/png;base64," + base64.b64encode(os.urandom(30_000_000)).decode()
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    path = save("a.jsonl", jsonl({"messages": messages, **settings}))
    with Mock() as server:
        run = bench(tmp_path, server.url, "--model", "m", "--dataset", path, "--requests", "1", code=None)
    assert [record["outcome"] for record in run.records] == ["ok"]
    assert [post.json["messages"] == messages for post in server.posts] == [True]


def test_an_image_is_refused_by_an_api_that_cannot_carry_it(save, tmp_path):
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]}]
    path = save("a.jsonl", jsonl({"messages": messages}))
    with Mock() as server:
        run = bench(tmp_path, server.url, "--model", "m", "--api", "completions", "--dataset", path, code=2)
    assert "the completions API cannot carry" in run.result.stderr
    assert not server.posts


@pytest.mark.parametrize(("requests", "repeats"), [(7, False), (9, True)])
def test_steps_that_run_into_each_others_rows_are_told_of(save, tmp_path, requests, repeats):
    path = save("a.jsonl", jsonl(*({"prompt": f"row {row}"} for row in range(20))))
    with Mock() as server:
        load = ("--concurrency", "1,2", "--requests", str(requests))
        run = bench(tmp_path, server.url, "--model", "m", "--dataset", path, *load, code=None)
    assert (len({post.body for post in server.posts}) < 2 * requests) == repeats
    assert ("used more than once" in run.all_text) == repeats


def test_an_image_beside_a_prompt_is_said_to_be_left_out(save):
    workload = build(dataset=save("a.jsonl", jsonl({"question": "What is this?", "image": "cat.png"})))
    assert "'image' is not sent" in workload.notes[0]


def test_a_placeholder_late_in_a_prompt_does_not_hide_the_cache():
    assert "prefix cache will hit" in build(prompt="A long start {{unique}}").notes[0]
    assert build(prompt="{{unique}} A long end").notes == ()
