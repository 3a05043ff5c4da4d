"""Which API is called, where, with what body and for which model. The official clients accept the mocks."""

import json
from functools import partial

import anthropic
import openai
import pytest

from collector.config.address import parse_address
from collector.data.prompt import Prompt
from collector.net.auth import Credentials
from collector.servers.endpoint import Endpoint
from collector.servers.server_info import ServerInfo
from tests.benchmarks.tapped import tapped
from tests.support import messages_api, responses_api
from tests.support.bench import bench
from tests.support.cases import CASES, case_reply
from tests.support.messages_api import KEY
from tests.support.mock import Mock, reply
from tests.support.settings import request_settings, target
from tests.support.sidecar import probe

HI = [{"role": "user", "content": "hi"}]
OUTPUT = [("reasoning", ["Let", " me"]), ("text", ["a", " b"]), ("tool", ['{"a":', "1}"])]
ENV = {"TOKENPULSE_API_KEY": KEY}
STRICT = {"api_key": KEY, "max_retries": 0, "_strict_response_validation": True}


def both_apis(**ending):
    answers = {"/v1/responses": responses_api.answer, "/v1/messages": messages_api.answer}
    return Mock(pages={path: partial(answer, **ending) for path, answer in answers.items()})


def prepared(url, prompt, kind="openai", server=(), **settings):
    """The request is only built, and never sent."""
    info = ServerInfo(kind=kind, model="m", **dict(server))
    return Endpoint(parse_address(url), info, request_settings(**settings)).prepare(prompt, "stream", {})[0]


def test_the_openai_client_accepts_the_responses_mock():
    with both_apis(output=OUTPUT, reason=None) as server:
        responses = openai.OpenAI(base_url=f"{server.url}/v1", **STRICT).responses
        with responses.stream(model="m", input="hi") as stream:
            streamed = stream.get_final_response()
        for response in (streamed, responses.create(model="m", input="hi")):
            assert [item.type for item in response.output] == ["reasoning", "message", "function_call"]
            assert (response.output_text, response.usage.output_tokens) == ("a b", 6)

        server.pages["/v1/responses"] = partial(responses_api.answer, output=[("summary", ["In", " short"])])
        *_, last = responses.create(model="m", input="hi", stream=True)
        assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")


def test_the_anthropic_client_accepts_the_messages_mock():
    ask = {"model": "m", "messages": HI, "max_tokens": 6}
    with both_apis(output=OUTPUT, reasoning_tokens=2) as server:
        messages = anthropic.Anthropic(base_url=server.url, **STRICT).messages
        with messages.stream(**ask) as stream:
            streamed = stream.get_final_message()
        for message in (streamed, messages.create(**ask)):
            thinking, text, tool = message.content
            assert (thinking.thinking, text.text, tool.input) == ("Let me", "a b", {"a": 1})
            assert (message.stop_reason, message.usage.input_tokens, message.usage.output_tokens) == (
                "max_tokens",
                7,
                6,
            )


@pytest.mark.parametrize(("path", "flags"), [("/v1/responses", []), ("", ["--api", "messages"])])
def test_probe(path, flags):
    with both_apis() as server:
        records = probe(server.url + path, *flags, "--model", "m", "--system-prompt", "Be brief", env=ENV)
    assert server.posts[0].headers["x-api-key"] == (KEY if "messages" in flags else None)
    assert [(r["mode"], r["input_tokens"], r["output_tokens"]) for r in records] == [
        ("stream", 20, 3),
        ("plain", 20, 3),
    ]


def test_the_tap_counts_generations_and_nothing_else(tmp_path):
    with both_apis() as server, tapped(tmp_path, server.url) as (watching, port):
        server.pages["/v1/messages/count_tokens"] = reply({"input_tokens": 7})
        server.pages["/v1/responses/resp_1"] = reply(responses_api.response())
        server.pages["/v1/threads/t/messages"] = reply({"id": "msg_1"})
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", **STRICT)
        messages = anthropic.Anthropic(base_url=f"http://127.0.0.1:{port}", **STRICT).messages
        messages.count_tokens(model="m", messages=HI)
        client.responses.retrieve("resp_1")
        client.post("/threads/t/messages", cast_to=object, body=HI[0])
        for stream in (False, True):
            list(client.responses.create(model="m", input="hi", stream=stream))
            list(messages.create(model="m", messages=HI, max_tokens=3, stream=stream))
        metrics = watching.until(lambda metrics: metrics("user_requests_total", outcome="ok") == 4)
    assert metrics("user_requests_total") == 4
    for route in ("/v1/responses", "/v1/messages"):
        assert metrics("user_output_tokens_total", route=route) == 6
        assert metrics("user_time_to_first_token_seconds_count", route=route) == 1


def test_the_bodies_of_a_conversation():
    turns = [("system", "Be brief"), ("user", "a"), ("assistant", "b"), ("user", [{"type": "text", "text": "c"}])]
    messages = [{"role": role, "content": content} for role, content in turns]
    prompt, sampling = Prompt(messages=messages, output_tokens=9), {"temperature": 0.5, "top_p": 0.9}
    common = {"model": "m", "stream": True, **sampling}
    body = json.loads(prepared("localhost/v1/messages", prompt, **sampling).body)
    assert body == {"system": "Be brief", "messages": messages[1:], "max_tokens": 9, **common}

    items = [{"type": "message", **message} for message in messages]
    items[-1]["content"] = [{"type": "input_text", "text": "c"}]
    body = json.loads(prepared("localhost/v1/responses", prompt, **sampling).body)
    assert body == {"input": items, "max_output_tokens": 9, "store": False, **common}


@pytest.mark.parametrize(
    ("kind", "api", "forced"),
    [
        ("vllm", "responses", True),
        ("vllm", "messages", False),
        ("sglang", "responses", False),
        ("openai", "responses", False),
    ],
)
def test_ignore_eos_goes_only_where_it_is_obeyed(kind, api, forced):
    assert ("ignore_eos" in json.loads(prepared("localhost", Prompt("hi"), kind, api=api).body)) == forced


@pytest.mark.parametrize(("host", "asked"), [("api.openai.com", 16), ("localhost", 2)])
def test_a_hosted_response_asks_for_the_least_that_is_allowed(host, asked):
    request = prepared(f"{host}/v1/responses", Prompt("hi", output_tokens=2))
    assert json.loads(request.body)["max_output_tokens"] == asked


def test_anthropic_gets_its_own_api_unasked():
    request = prepared("api.anthropic.com", Prompt("hi"))
    assert (request.path_and_query, request.headers["anthropic-version"]) == ("/v1/messages", "2023-06-01")


@pytest.mark.parametrize(
    ("url", "api", "auth", "key", "names"),
    [
        ("api.anthropic.com", "messages", "auto", KEY, {"x-api-key"}),
        ("api.anthropic.com", "messages", "auto", "sk-ant-oat01-0123456789", {"authorization"}),
        ("api.anthropic.com", "chat", "auto", KEY, {"authorization"}),
        ("localhost", "messages", "auto", KEY, {"x-api-key", "authorization"}),
        ("localhost", "messages", "bearer", KEY, {"authorization"}),
        ("localhost", "chat", "x-api-key", KEY, {"x-api-key"}),
    ],
)
def test_where_the_key_goes(url, api, auth, key, names):
    headers = Credentials(target(url, api_key=key, auth=auth)).headers_for(api)
    assert {name for name, value in headers.items() if key in value} == names


@pytest.mark.parametrize(
    ("path", "server", "base"),
    [
        *((path, {}, path) for path in ("/v3", "/api/paas/v4", "/v1beta", "/v2alpha1", "/v1.5", "/openai/v1")),
        *((path, {}, f"{path}/v1") for path in ("/team-a", "/v2-canary", "/v3/team-a", "/vllm")),
        ("/v2", {"offered_models": ("m",)}, "/v2/v1"),
        ("/v100", {"version": "0.32.0"}, "/v100/v1"),
    ],
)
def test_a_path_that_ends_in_a_version_is_the_base_unless_a_whole_server_is_below_it(path, server, base):
    assert prepared(f"localhost{path}", Prompt("hi"), server=server).path_and_query == f"{base}/chat/completions"


def test_a_base_url_that_is_not_v1():
    with Mock(reply("Not Found", 404), {"/v3/chat/completions": case_reply("base-url-not-v1")}) as server:
        [record] = probe(f"{server.url}/v3", "--model", "m", "--mode", "plain")
    assert (record["outcome"], record["output_tokens"]) == ("ok", 3)


@pytest.mark.parametrize(("flags", "model"), [(["--model", "served"], "served"), ([], "hosted-model")])
def test_the_model_shown_is_the_model_that_the_rows_ask_for(tmp_path, flags, model):
    dataset = CASES / "batch-file-ignores-model-flag" / "batch.jsonl"
    with Mock(pages={"/v1/models": reply({"data": [{"id": "served"}]})}) as server:
        run = bench(tmp_path, server.url, "--dataset", dataset, "--requests", "2", *flags)
    assert {request.json["model"] for request in server.posts} == {run.summary["server"]["model"]} == {model}
    assert f"model {model}" in run.result.stdout


def test_each_whole_body_goes_to_its_own_api_and_model(tmp_path):
    simple = {"model": "b", "messages": HI, "max_tokens": 3}
    rows = [
        {"model": "a", "input": "hi"},
        {"custom_id": "1", "method": "POST", "url": "/v1/responses", "body": {"model": "a", "input": HI}},
        {"custom_id": "2", "method": "POST", "url": "/v1/messages", "body": simple},
        {"custom_id": "3", "params": simple},
        {**simple, "system": "Be brief"},
        simple,
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ("--dataset", tmp_path / "rows.jsonl", "--requests", "6", "--mode", "stream")
    with both_apis() as server:
        run = bench(tmp_path, server.url, *flags, env=ENV)
    paths = ["/v1/responses"] * 2 + ["/v1/messages"] * 3 + ["/v1/chat/completions"]
    assert [request.path for request in server.posts] == paths
    assert [(record["mode"], record["output_tokens"]) for record in run.records] == [("stream", 3)] * 6
    assert run.summary["server"]["model"] == "a, b"
    assert "The rows ask for 2 models" in run.all_text
