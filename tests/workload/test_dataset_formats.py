import json

import pytest

from tests.workload.support import GPT2, T5, build, common_prefix, encode, first, jsonl, play, refusal, texts

PROMPTS = ["What is a café, really?", 'Say "hi"; then stop']
FILES = {
    "lines.txt": "\n".join(PROMPTS),
    "objects.jsonl": jsonl(*({"id": 1, "prompt": text} for text in PROMPTS)),
    "strings.jsonl": jsonl(*PROMPTS),
    "array.json": json.dumps([{"Question": text} for text in PROMPTS], indent=2),
    "no-suffix": json.dumps(PROMPTS),
    "table.csv": 'id,prompt\n1,"What is a café, really?"\n2,"Say ""hi""; then stop"\n',
    "column.csv": "prompt\n" + "\n".join(PROMPTS),
    "table.tsv": "text\tid\n" + "".join(f"{text}\t1\n" for text in PROMPTS),
}


def chat(*turns):
    return [{"role": role, "content": content} for role, content in turns]


def sharegpt(*turns):
    return {"id": "x", "conversations": [{"from": speaker, "value": value} for speaker, value in turns]}


def traced(timestamp, input_length, hash_ids):
    return {"timestamp": timestamp, "input_length": input_length, "output_length": 9, "hash_ids": hash_ids}


@pytest.mark.parametrize("name", FILES)
def test_prompt_files_are_detected_and_sent_as_they_are(save, name):
    workload = build(dataset=save(name, FILES[name]))
    assert texts(workload) == PROMPTS
    assert (first(workload).output_tokens, workload.notes, workload.needs_chat) == (128, (), False)
    assert first(workload, 2) == first(workload, 0)
    assert workload.fingerprint == build(dataset=save("same.txt", FILES["lines.txt"])).fingerprint
    assert workload.fingerprint != build(dataset=save("other.txt", PROMPTS[0])).fingerprint


def test_format_and_field_can_be_named(save):
    path = save("rows.jsonl", jsonl({"prompt": "a", "Ask Me": "b"}))
    assert texts(build(dataset=path, dataset_field="ask me")) == ["b"]
    assert texts(build(dataset=path, dataset_format="text")) == ['{"prompt": "a", "Ask Me": "b"}']
    assert texts(build(dataset=save("rows.dat", "id|ask\n1|b\n"), dataset_field="ask")) == ["b"]
    assert texts(build(dataset=save("tags.txt", "[INST] hi\n{name} is\n"))) == ["[INST] hi", "{name} is"]


def test_a_second_prompt_field_is_noted(save):
    workload = build(dataset=save("rows.jsonl", jsonl({"instruction": "Sum", "text": "1, 2"})))
    assert "prompts come from 'instruction', and 'text' is not sent" in workload.notes[0]


def test_a_rows_own_length_yields_to_the_flag(save):
    path = save("rows.csv", "prompt,output_tokens\na,7\nb,\nc,1.2E+03\n")
    assert [first(build(dataset=path), index).output_tokens for index in range(3)] == [7, 128, 1200]
    assert first(build(dataset=path, output_tokens="3")).output_tokens == 3


def test_later_batches_use_other_rows(save):
    workload = build(dataset=save("many.txt", "".join(f"row {number}\n" for number in range(1000))))
    assert len({first(workload, index, batch).text for batch in range(8) for index in range(80)}) == 640


@pytest.mark.parametrize("wrap", [lambda messages: {"messages": messages}, lambda messages: messages])
def test_messages_are_sent_up_to_the_recorded_answer(save, wrap):
    parts = [{"type": "text", "text": "u2"}]
    messages = chat(("system", "s"), ("user", "u1"), ("assistant", "a1"), ("user", parts), ("assistant", "a2"))
    path = save("chats.jsonl", jsonl(wrap(messages), wrap(messages)))
    workload = build(dataset=path)
    assert (workload.rows, workload.needs_chat, first(workload).messages) == (2, True, messages[:4])
    replayed = play(build(dataset=path, turns=2), reply=lambda prompt: "real")
    assert [prompt.messages for prompt in replayed] == [
        messages[:2],
        chat(("system", "s"), ("user", "u1"), ("assistant", "real"), ("user", parts)),
    ]
    replaced = build(dataset=path, system_prompt="mine")
    assert first(replaced).messages == chat(("system", "mine")) + messages[1:4]
    assert "replaces" in replaced.notes[0]


def test_sharegpt_asks_for_the_length_of_the_recorded_reply(save):
    row = sharegpt(("gpt", "left over"), ("human", "q1"), ("gpt", "one two three"), ("Human", "q2"), ("gpt", "one"))
    path = save("sharegpt.json", json.dumps([row, row]))
    assert (first(build(dataset=path)).text, first(build(dataset=path)).output_tokens) == ("q1", 128)
    assert "--tokenizer" in build(dataset=path).notes[0]
    workload = build(dataset=path, tokenizer=GPT2, turns=2)
    prompts = play(workload, reply=lambda prompt: "real")
    assert [prompt.output_tokens for prompt in prompts] == [3, 1]
    assert prompts[1].messages == chat(("user", "q1"), ("assistant", "real"), ("user", "q2"))
    assert workload.slow


def test_dropped_rows_are_counted_by_reason_and_none_left_is_an_error(save):
    unusable = jsonl(sharegpt(), sharegpt(("gpt", "a")), sharegpt(("human", " ")), sharegpt(("narrator", "a")))
    reasons = (
        "2 with no user turn (first at line 1); 1 with an empty user turn (first at line 3); "
        "1 with an unknown role (first at line 4)"
    )
    path = save("sharegpt.jsonl", unusable)
    assert refusal(dataset=path) == f"{path}: no usable rows; dropped 4 of 4: {reasons}"
    save("sharegpt.jsonl", unusable + jsonl(sharegpt(("human", "q"))))
    assert build(dataset=path).notes[0] == f"{path}: dropped 4 of 5 rows: {reasons}."
    assert "with fewer than 2 user turns" in refusal(dataset=path, turns=2)


@pytest.mark.parametrize(
    "body",
    [{"inputs": "Hi", "parameters": {"max_new_tokens": 5}}, {"model": "m", "messages": chat(("user", "Hi"))}],
)
def test_request_bodies_are_sent_whole(save, body):
    batch_line = {"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": body}
    workload = build(dataset=save("bodies.jsonl", jsonl(body, batch_line)))
    assert [(prompt.body, prompt.output_tokens) for prompt in play(workload) + play(workload, 1)] == [(body, None)] * 2
    assert workload.needs_chat == ("messages" in body)
    assert "whole request body" in workload.notes[0]


def test_a_prompt_called_input_is_not_taken_for_a_body_of_the_responses_api(save):
    workload = build(dataset=save("rows.jsonl", jsonl({"input": "Hi", "output": "Hello", "model": "m"})))
    assert [(prompt.text, prompt.body) for prompt in play(workload)] == [("Hi", None)]


def test_settings_that_are_left_behind_are_noted(save):
    rows = [{"prompt": "a"}] * 200 + [{"prompt": "b", "temperature": 0}]
    assert "'temperature' is not sent" in build(dataset=save("rows.jsonl", jsonl(*rows))).notes[0]


def test_a_folder_has_a_body_in_each_file(save, tmp_path):
    save("b.json", json.dumps({"any": 2}, indent=2))
    save("a.txt", '{"any": 1}'.encode("utf-16"))
    save(".DS_Store", b"\0\1")
    workload = build(dataset=str(tmp_path))
    assert [first(workload, index).body for index in range(workload.rows)] == [{"any": 1}, {"any": 2}]
    assert ".DS_Store" in workload.notes[0]
    path = save("c.json", jsonl({"any": 3}, {"any": 4}))
    assert refusal(dataset=str(tmp_path)).startswith(f"{path}: a file in a dataset folder holds one request body")


@pytest.mark.parametrize("name", [GPT2, T5])
def test_a_mooncake_trace_keeps_its_times_lengths_and_shared_blocks(save, name):
    rows = [traced(1000, 1300, [7, 8, 9]), traced(3500, 1100, [7, 8, 2**63]), traced(1250, 600, [7])]
    workload = build(dataset=save("trace.jsonl", jsonl(*rows)), tokenizer=name)
    assert list(workload.due_seconds) == [0, 0.25, 2.5]
    assert "not in time order" in workload.notes[0]
    sent = [encode(name, text) for text in texts(workload)]
    assert [len(tokens) for tokens in sent] == [1300, 600, 1100]
    assert [common_prefix(sent[0], tokens) for tokens in sent[1:]] == [512, 1024]
    assert first(workload).output_tokens == 9
    assert common_prefix(sent[0], encode(name, first(workload, batch=1).text)) == 0


@pytest.mark.parametrize("indent", [None, 4])
def test_llama_recipes_input_is_picked_by_label(save, indent):
    path = save("input.jsonl", json.dumps({"5": "short", "25": "medium", "1k": "long"}, indent=indent))
    assert texts(build(dataset=path)) == ["medium"]
    assert first(build(dataset=path, dataset_field="1K", system_prompt="s")).messages == chat(
        ("system", "s"), ("user", "long")
    )
    assert refusal(dataset=path, dataset_field="2k").endswith("--dataset-field from '5', '25', '1k'")


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ({"prompt": "a"}, {"turns": 2}, "--turns needs a messages or sharegpt dataset"),
        ({"prompt": "a", "model": "m"}, {"system_prompt": "s"}, "--system-prompt cannot be added"),
        (traced(0, 5, [1]), {"dataset_field": "x"}, "--dataset-field has no use"),
    ],
)
def test_flags_that_do_not_suit_the_format_are_refused(save, row, settings, message):
    assert message in refusal(dataset=save("rows.jsonl", jsonl(row)), **settings)
