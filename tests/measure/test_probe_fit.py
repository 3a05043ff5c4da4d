"""Probes that ask for a tool call or for JSON of a schema."""

import json

import pytest
from anthropic import types as anthropic
from openai.types import chat, responses, shared_params
from pydantic import TypeAdapter

from collector.base.errors import ConfigError
from collector.base.event_loop import run_loop
from collector.config.resolve import resolve
from collector.health.seen.streams import is_buffered
from collector.history.recording import encode_line, read_recording
from collector.measure.probe_once import probe_once
from collector.servers.kinds.ollama import NativeDecoder
from tests.health.replying import probed
from tests.health.watch import watch
from tests.support import messages_api, responses_api
from tests.support.mock import Mock, delta, reply, sse, usage
from tests.support.probe_bodies import URL, probe_body
from tests.support.programs import tokenpulse, wait_for
from tests.support.settings import request_settings
from tests.support.sidecar import sidecar

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
SCHEMA, TOOL = json.dumps(CITY), json.dumps({"name": "look_up", "parameters": CITY})
GOOD = '{"city": "Rome"}'


def chat_answer(*calls, text=None, finish="stop", tokens=20):
    """Each call is a name and its arguments."""

    def answer(request):
        listed = [
            {"index": index, "id": f"c{index}", "function": {"name": name, "arguments": arguments}}
            for index, (name, arguments) in enumerate(calls)
        ]
        if not request.streams:
            choice = {"message": {"content": text, "tool_calls": listed}, "finish_reason": finish}
            return reply({**usage(tokens), "choices": [choice]})
        pieces = []
        for call in listed:
            function = call["function"]
            pieces.append({**call, "function": {"name": function["name"], "arguments": ""}})
            pieces.append({"index": call["index"], "function": {"arguments": function["arguments"]}})
        deltas = [delta(tool_calls=[piece]) for piece in pieces]
        return sse(delta(text), *deltas, delta(finish=finish), usage(tokens), "[DONE]")

    return answer


def requests_of(answer, **flags):
    with Mock(answer) as server:
        config = resolve("probe", {"url": server.url, "model": "m", "server": "openai", **flags})
        requests = run_loop(probe_once(config.targets[0])).requests
    assert [request.record.outcome for request in requests] == ["ok", "ok"]
    return requests


def assert_problem(requests, problem):
    for request in requests:
        assert request.problem is None if problem is None else problem in request.problem
        assert request.is_unchecked == ("not judged" in (problem or ""))


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (chat_answer(("look_up", GOOD), ("look_up", GOOD), text="Sure."), None),
        (chat_answer(("look_up", {"city": "Rome"})), None),
        (chat_answer(text=GOOD), "no tool call"),
        (chat_answer(), "no tool call"),
        (chat_answer(("look_up", GOOD), ("other", GOOD)), "a tool that was not offered"),
        (chat_answer(("look_up", '{"city"')), "arguments are not JSON"),
        (chat_answer(("look_up", '{"city": 1}')), "its parameters; the rule at properties/city/type is broken"),
        (chat_answer(("look_up", "")), "the rule at required"),
        (chat_answer(("look_up", '{"city"'), finish="tool_calls", tokens=512), "not judged; raise --output-tokens"),
        (chat_answer(text="Let me", finish="length"), "not judged; raise --output-tokens"),
    ],
)
def test_a_call_is_checked(answer, problem):
    assert_problem(requests_of(answer, tool=TOOL), problem)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (chat_answer(text=GOOD), None),
        (chat_answer(text=GOOD, finish="length"), None),
        (chat_answer(text=f"```json\n{GOOD}\n```"), "is not JSON"),
        (chat_answer(text="{}"), "does not fit the schema; the rule at required"),
        (chat_answer(text='{"ci', finish="length"), "not judged; raise --output-tokens"),
        (chat_answer(text="[" * 50_000 + "]" * 50_000), "several choices, so it is not judged"),
    ],
)
def test_json_is_checked(answer, problem):
    assert_problem(requests_of(answer, json_schema=SCHEMA), problem)


@pytest.mark.parametrize(
    ("api", "module", "end"), [("responses", responses_api, None), ("messages", messages_api, "x")]
)
@pytest.mark.parametrize(
    ("pieces", "name", "problem"),
    [(['{"city":', '"Rome"}'], "look_up", None), (["{}"], "look_up", "do not fit"), ([GOOD], "other", "not offered")],
)
def test_calls_are_checked_on_the_other_apis(api, module, end, pieces, name, problem):
    def answer(request):
        output = [("text", ["Sure."]), ("tool", pieces)]
        whole = reply(module.response(output, reason=end))
        return sse(*module.events(output, reason=end)) if request.streams else whole

    assert_problem(requests_of(answer, api=api, tool=TOOL.replace("look_up", name)), problem)


def test_ollamas_calls_are_read():
    decoder, call = NativeDecoder(), {"function": {"name": "look_up", "arguments": {"city": "Rome"}}}
    decoder.read_whole(json.dumps({"done": True, "message": {"tool_calls": [call, call]}}).encode())
    assert decoder.tool_calls.whole() == [("look_up", '{"city":"Rome"}')] * 2


@pytest.mark.parametrize(("expect", "problem"), [("Rome", None), ("Paris", "does not match --expect")])
def test_expect_reads_the_arguments(expect, problem):
    assert_problem(requests_of(chat_answer(("look_up", GOOD)), tool=TOOL, expect=expect), problem)


def test_a_call_that_its_parser_held_back_has_no_speed_and_blames_no_proxy():
    record = requests_of(chat_answer(("look_up", GOOD)), tool=TOOL)[0].record
    assert (record.tpot_seconds, record.no_tpot_reason, is_buffered(record)) == (None, "held_call", False)


def test_the_bodies_fit_the_types_of_the_official_clients():
    def bodies(api):
        return probe_body("vllm", api=api, tool=TOOL) | probe_body("vllm", api=api, json_schema=SCHEMA)

    ours, typed, anthropics = map(bodies, ("chat", "responses", "messages"))
    for form, value in (
        (list[chat.ChatCompletionFunctionToolParam], ours["tools"]),
        (chat.ChatCompletionToolChoiceOptionParam, ours["tool_choice"]),
        (shared_params.ResponseFormatJSONSchema, ours["response_format"]),
        (list[responses.FunctionToolParam], typed["tools"]),
        (responses.ToolChoiceOptions, typed["tool_choice"]),
        (responses.ResponseTextConfigParam, typed["text"]),
        (anthropic.ToolChoiceParam, anthropics["tool_choice"]),
        (anthropic.OutputConfigParam, anthropics["output_config"]),
    ):
        assert TypeAdapter(form).validate_python(value) == value
    assert anthropics["tools"] == [{"name": "look_up", "description": "look_up", "input_schema": CITY}]
    assert ours["max_tokens"] == 512 and "ignore_eos" not in ours


def test_servers_with_forms_of_their_own():
    assert probe_body("tgi", json_schema=SCHEMA)["response_format"] == {"type": "json", "value": CITY}
    assert probe_body("ollama", json_schema=SCHEMA)["format"] == CITY
    assert probe_body("ollama", tool=TOOL)["tools"][0]["function"]["parameters"] == CITY


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ({"tool": TOOL, "json_schema": SCHEMA}, "cannot be used together"),
        ({"tool": TOOL, "api": "completions"}, "--tool cannot be sent on the completions API"),
        ({"tool": TOOL, "text_path": ("$.a",)}, "replaces the reader"),
        ({"tool": '{"name": "a b"}'}, "needs a 'name'"),
        ({"tool": '{"name": "a", "params": {}}'}, "did you mean 'parameters'"),
        ({"tool": '{"name": "a", "parameters": {"type": "array"}}'}, '"type": "object"'),
        ({"json_schema": '{"type": "dict"}'}, r"not a JSON schema: at \$.type"),
        ({"json_schema": '{"name": "a", "schema": {}}'}, "give only the schema"),
        ({"json_schema": '{"items": {"$ref": "#/$defs/gone"}}'}, "leads to no schema"),
        ({"json_schema": '{"$ref": "#"}'}, "leads to no schema"),
    ],
)
def test_bad_settings_are_refused(flags, error):
    with pytest.raises(ConfigError, match=error):
        probe_body("vllm", **flags)


def test_a_reference_is_followed_only_within_the_schema():
    inner = json.dumps({"$defs": {"city": CITY}, "items": {"$ref": "#/$defs/city"}})
    assert_problem(requests_of(chat_answer(text="[{}]"), json_schema=inner), "required")
    with Mock(pages={"/city": reply(CITY)}) as server, pytest.raises(ConfigError, match="leads to no schema"):
        probe_body("vllm", json_schema=json.dumps({"$ref": f"{server.url}/city"}))
    assert server.requests == []


def test_a_load_test_passes_over_the_tool_of_a_shared_file(tmp_path):
    (path := tmp_path / "t.yml").write_text(f"url: {URL}\nprobes:\n- {{name: a, tool: {TOOL}}}\n")
    probe, load = (resolve(name, {"config": path}).targets[0].probes[0].request for name in ("probe", "bench"))
    assert probe.tool.parameters == CITY and load.tool is None


def test_misfits_page_and_a_recording_gives_the_same(tmp_path):
    settings = request_settings(json_schema=SCHEMA)
    sound = [GOOD] * 70 + [json.dumps({"city": "0" * 200})] * 20 + [json.dumps({"city": "Ouagadougou"})] * 20
    assert probed(sound, settings=settings).severities == []
    live = probed(sound + ['{"city": 1}'] * 20, settings=settings)
    assert live.severities == ["page"] and "had JSON that does not fit the schema" in live.condition.summary
    path = tmp_path / "recording.jsonl"
    path.write_bytes(b"".join(encode_line(event, event.at, False) for event in live.events))
    assert watch(entry.observation for entry in read_recording([path], [])).changes == live.changes
    assert b"city" not in path.read_bytes()


def test_the_commands_tell_a_cut_reply_from_a_wrong_one(tmp_path):
    with Mock(chat_answer(text="It is sunny.")) as server:
        flags = (server.url, "--model", "m", "--tool", TOOL)
        result = tokenpulse("probe", *flags)
        assert (result.returncode, result.stderr) == (1, "tokenpulse: the reply had no tool call\n")
        server.post = chat_answer(text="It is", finish="length")
        with sidecar(tmp_path, *flags, "--interval", "20ms", "--learn-for", "2s", "--no-state") as watching:
            wait_for(lambda: len(server.posts) > 30 and "raise --output-tokens" in watching.log)
            assert "wrong_output" not in watching.log
            server.post = chat_answer(text="It is sunny.")
            wait_for(lambda: watching.metrics()("alert", alert="RepliesWrong", severity="page"))
            assert "had no tool call" in watching.status()["conditions"]["wrong_output"]["summary"]
