"""What reaches the server from public datasets, whole bodies and Meta's benchmark files."""

import json
import shutil

import pytest

from collector.base.errors import ConfigError
from collector.config.address import parse_address
from collector.config.load_test import make_load_test
from collector.config.resolve import resolve
from collector.config.settings import RequestSettings
from collector.data.prompt import Prompt, transcript
from collector.servers.endpoint import Endpoint
from collector.servers.server_info import ServerInfo
from tests.support.bench import bench
from tests.support.cases import CASES
from tests.support.mock import Mock, reply
from tests.workload.support import build, first, jsonl, play, texts
from tests.workload.test_dataset_formats import chat

HI = chat(("user", "hi"))


@pytest.mark.parametrize(
    ("name", "instruction", "material"),
    [
        ("dolly.jsonl", "When did the ferry line open?", "The ferry line opened in spring 1998 with two boats."),
        ("alpaca.json", "Translate this into French.", "The harbour is quiet."),
    ],
)
def test_an_instruction_is_sent_with_its_material(name, instruction, material):
    path = str(CASES / "instruction-with-context" / name)
    assert texts(build(dataset=path)) == [f"{instruction}\n\n{material}"]
    assert texts(build(dataset=path, dataset_field="instruction")) == [instruction]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"instruction": "a", "input": "", "context": None}, [("user", "a")]),
        ({"question": "q", "context": ["c", "d"], "choices": [1, 2]}, [("user", "c\nd\n\nq\n\n1\n2")]),
        ({"input": "q", "context": "c"}, [("user", "c\n\nq")]),
        ({"system_prompt": "s", "question": "q"}, [("system", "s"), ("user", "q")]),
        ({"instruction": "c", "history": [["a", "b"]]}, [("user", "a"), ("assistant", "b"), ("user", "c")]),
        ({"prompt": "p", "data": ["a", "b"]}, [("user", "p")]),
        ({"prompt": HI}, [("user", "hi")]),
    ],
)
def test_a_row_keeps_the_parts_of_its_prompt(save, row, expected):
    assert first(build(dataset=save("rows.jsonl", jsonl(row)))).as_messages() == chat(*expected)


@pytest.mark.parametrize(
    "row",
    [
        {"question_id": 81, "turns": ["q1", "q2"], "reference": ["a1", "a2"]},
        {"prompt": ["q1", "q2"]},
        {"turns": [{"content": "q1"}, {"content": "q2"}]},
        {"id": "0", "data": ["q1", "a1", "q2", "a2"]},
    ],
)
def test_turns_without_speakers_are_a_conversation(save, row):
    path = save("rows.jsonl", jsonl(row))
    assert texts(build(dataset=path)) == ["q1"]
    assert play(build(dataset=path, turns=2))[1].messages == chat(("user", "q1"), ("assistant", "yes"), ("user", "q2"))


def test_text_parts_stay_text_for_an_api_without_roles(save):
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    workload = build(dataset=save("rows.jsonl", jsonl(chat(("system", "s"), ("user", parts)))))
    assert (transcript(first(workload).messages), workload.has_media) == ("s\n\na\nb", False)
    assert build(dataset=save("rows.jsonl", jsonl(chat(("user", [{"type": "image_url"}]))))).has_media


def on_the_wire(kind, body, output_tokens=None, **settings):
    server = ServerInfo(kind=kind)
    endpoint = Endpoint(parse_address("localhost:1"), server, RequestSettings(**settings), whole_bodies=True)
    request, _ = endpoint.prepare(Prompt(body=body, output_tokens=output_tokens), "plain", {})
    return json.loads(request.body), request.output_tokens


SAMPLING = {"temperature": 0.5, "top_p": 0.9}


@pytest.mark.parametrize(
    ("kind", "body", "changes"),
    [
        ("vllm", {"prompt": "hi", "max_tokens": 3, "temperature": 1}, {"max_tokens": 50, **SAMPLING}),
        ("vllm", {"messages": HI, "max_completion_tokens": 3}, {"max_completion_tokens": 50, **SAMPLING}),
        ("vllm", {"input": "hi"}, {"max_output_tokens": 50, **SAMPLING}),
        ("tgi", {"inputs": "hi"}, {"parameters": {"max_new_tokens": 50, "do_sample": True, **SAMPLING}}),
        ("sglang", {"text": "hi"}, {"sampling_params": {"max_new_tokens": 50, **SAMPLING}}),
    ],
)
def test_flags_reach_a_whole_body_where_its_api_takes_them(kind, body, changes):
    before = json.dumps(body)
    assert on_the_wire(kind, body, 50, **SAMPLING) == (body | changes, 50)
    assert json.dumps(body) == before


def test_a_temperature_of_zero_makes_tgi_greedy():
    body = {"inputs": "hi", "parameters": {"temperature": 1, "top_p": 0.5, "do_sample": True}}
    assert on_the_wire("tgi", body, temperature=0)[0]["parameters"] == {"do_sample": False}


def test_a_free_form_body_takes_only_the_flags_that_it_has_a_field_for():
    assert on_the_wire("openai", {"max_gen_len": 3}, 50, api="custom") == ({"max_gen_len": 50}, 50)
    with pytest.raises(ConfigError, match="--temperature cannot be applied"):
        on_the_wire("openai", {"max_gen_len": 3}, api="custom", temperature=1)


def test_the_length_asked_for_is_the_one_that_is_sent():
    assert on_the_wire("vllm", {"prompt": "hi", "max_tokens": 3})[1] == 3
    assert on_the_wire("vllm", {"prompt": "hi"})[1] is None
    assert on_the_wire("vllm", None, 50, extra_body={"max_tokens": 7})[1] == 7
    assert on_the_wire("vllm", None, 50, extra_body={"max_tokens": None})[1] is None


def test_a_run_sends_and_records_the_flags_for_whole_bodies(save, tmp_path):
    path = save("rows.jsonl", jsonl({"messages": HI, "max_tokens": 3, "stream": True}))
    flags = ("--model", "m", "--dataset", path, "--requests", "1", "--output-tokens", "500", "--mode", "plain")
    with Mock() as server:
        run = bench(tmp_path, server.url, *flags, code=None)
        refused = bench(tmp_path, server.url, *flags, "--api", "custom", "--top-p", "0.5", code=2)
    assert [(post.json["max_tokens"], post.json["stream"]) for post in server.posts] == [(500, False)]
    assert run.steps[0]["asked_output_tokens"] == 500
    assert "--top-p cannot be applied" in refused.result.stderr


def run_recipes(case, tmp_path, server):
    shutil.copytree(CASES / case, tmp_path / case)
    path = tmp_path / case / "parameters.json"
    path.write_text(path.read_text().replace("http://127.0.0.1:8080", server.url))
    run = bench(tmp_path, "--config", path, code=None)
    assert [step["requests"]["ok"] for step in run.steps] == [1, 2]
    return run


def test_metas_on_prem_file_runs_as_it_is(tmp_path):
    with Mock() as server:
        run = run_recipes("recipes-on-prem", tmp_path, server)
    post = server.posts[-1]
    assert (post.json["messages"], post.json["max_tokens"]) == (
        chat(("user", "Describe a busy harbour at length.")),
        16,
    )
    assert post.headers.get_all("content-type") == ["application/json"]
    assert "SAFE_CHECK" in run.result.stderr


def test_metas_pretrained_file_runs_as_it_is(tmp_path):
    answer = {"choices": [{"text": "a", "finish_reason": "length"}], "usage": {"completion_tokens": 1}}
    with Mock(reply(answer)) as server:
        run_recipes("recipes-pretrained", tmp_path, server)
    post = server.posts[-1]
    assert (post.path, len(post.json["prompt"].split())) == ("/v1/completions", 25)
    assert post.headers["authorization"] == "example-key"


def test_the_on_prem_file_names_the_model_and_yields_to_another_prompt(save):
    save("input.jsonl", '{"1k": "long"}')
    parameters = {"MODEL_ENDPOINTS": ["a:1"], "MODEL_PATH": "org/llama", "SAFE_CHECK": False}
    path = save("parameters.json", json.dumps(parameters))
    test = make_load_test(resolve("bench", {"config": path, "input_tokens": "9"}))
    assert (test.target.model, test.workload.dataset, test.workload.dataset_field) == ("org/llama", None, None)
