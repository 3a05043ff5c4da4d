"""Ollama's captured replies, and scripted ones for what the test model cannot do."""

import json

import pytest
from pytest import approx

from collector.config.address import parse_address
from collector.data.prompt import Prompt
from collector.measure.detection import assumed_server
from collector.servers.endpoint import Endpoint
from collector.servers.kinds import ollama
from collector.servers.server_info import ServerInfo
from collector.servers.user_routes import UserRoutes
from tests.support.replay import replay, replay_capture, replay_plain
from tests.support.settings import request_settings, target

DONE = {"done": True, "done_reason": "stop", "eval_count": 3}
WRITER = {
    "capabilities": ["completion"],
    "model_info": {"general.architecture": "llama", "llama.context_length": 8192},
}
DESCRIPTIONS = {
    "embedder": {"capabilities": ["embedding"]},
    "old-embedder": {"model_info": {"general.architecture": "bert", "bert.pooling_type": 1}},
}


def captured(name):
    return replay_capture("ollama", name, url="localhost")


def streamed(*lines):
    """The lines arrive a second apart."""
    pieces = [(second, json.dumps(line).encode() + b"\n") for second, line in enumerate(lines, 1)]
    return replay(pieces, {"content-type": "application/x-ndjson"}, kind="ollama", url="localhost").record


def plain(whole):
    return replay_plain(whole, kind="ollama", url="localhost").record


def said(**message):
    return {"message": message, "done": False}


def lookup(*loaded, context=4096, prefix="/api"):
    pages = {
        f"{prefix}/version": {"version": "0.24.0"},
        f"{prefix}/tags": {"models": [{"name": "a:latest"}, {"name": "b:7b"}]},
        f"{prefix}/ps": {"models": [{"name": name, "context_length": context} for name in loaded]},
    }
    return lambda path, body=None: DESCRIPTIONS.get(body["model"], WRITER) if body else pages.get(path)


def request(server, url="localhost", **settings):
    endpoint = Endpoint(parse_address(url), server, request_settings(**settings))
    return endpoint.path("stream"), json.loads(endpoint.prepare(Prompt("hi", output_tokens=5), "stream", {})[0].body)


@pytest.mark.parametrize(
    ("name", "text", "tokens", "queue", "inference", "unexplained"),
    [
        ("chat_nonstream_cold", "Once upon a time", (14, 4), None, 0.276943, 0.838670),
        ("chat_nonstream_one_token", "Once", (14, 1), None, 0.095590, 0.074161),
        ("chat_stream", "Once upon a time, there", (14, 6), 0.002637, 0.295657, 0.069607),
        ("chat_stream_queued", "Once upon a time", (14, 4), 1.917277, 0.228620, 0.142306),
        ("generate_stream", "Once upon a time", (13, 4), 0.007785, 0.281934, 0.093902),
    ],
)
def test_loading_and_sampling_are_neither_queue_nor_inference(name, text, tokens, queue, inference, unexplained):
    reply = captured(name)
    record = reply.record
    assert (reply.text, record.finish_reason, (record.input_tokens, record.output_tokens)) == (text, "length", tokens)
    phases = [record.phases.get(phase) for phase in ("queue", "inference", "unexplained")]
    assert phases == approx([queue, inference, unexplained], abs=2e-6)


def test_the_last_line_is_no_token_when_the_length_ends_a_stream():
    record = captured("chat_stream").record
    assert (record.ttft_seconds, record.tpot_seconds) == approx((0.12001, (0.36815 - 0.12001) / 5))


def test_a_full_queue_is_overloaded():
    assert captured("queue_full").record.outcome == "overloaded"


@pytest.mark.parametrize("name", ["load", "unload"])
def test_our_request_that_generates_nothing_is_no_success(name):
    record = captured(name).record
    assert (record.outcome, f"order to {name} a model" in record.error) == ("invalid", True)


@pytest.mark.parametrize(
    "lines",
    [
        (said(thinking="hm"), said(content="yes")),
        ({"thinking": "hm", "response": "", "done": False}, {"response": "yes", "done": False}),
    ],
)
def test_thinking_and_the_end_of_text_are_tokens(lines):
    record = streamed(*lines, DONE)
    assert (record.ttft_seconds, record.first_answer_seconds, record.tpot_seconds) == (1, 2, 1)


def test_a_tool_call_is_a_token_but_gives_no_pace():
    record = streamed(said(content=""), said(tool_calls=[{"function": {"name": "f"}}]), DONE | {"eval_count": 20})
    assert (record.ttft_seconds, record.output_tokens, record.tpot_seconds) == (2, 20, None)


def test_replies_that_fail_with_status_200():
    broken = streamed(said(content="a"), {"error": "the runner stopped"})
    assert (broken.outcome, broken.error) == ("server_error", "the runner stopped")
    assert streamed(said(content="a")).outcome == plain(said(content="a")).outcome == "truncated"
    assert plain({"choices": []}).outcome == "bad_reply"


def test_a_total_alone_is_not_called_queue_time():
    assert plain(DONE | {"total_duration": 750_000_000}).phases == approx({"outside": 0.25, "unexplained": 0.75})


@pytest.mark.parametrize("decode", [900_000_000, "soon", -1])
def test_durations_that_cannot_be_true_give_no_phases(decode):
    record = plain(DONE | {"total_duration": 750_000_000, "eval_duration": decode})
    assert (record.outcome, record.phases, record.inconsistency) == ("ok", None, "malformed")


@pytest.mark.parametrize(
    ("loaded", "named", "model"),
    [
        ((), None, None),
        (("a:latest",), None, "a"),
        (("a:latest", "b:7b"), None, None),
        (("embedder:latest",), None, None),
        (("embedder:latest", "old-embedder:latest", "b:7b"), None, "b:7b"),
        (("b:7b",), "a:latest", "a"),
    ],
)
def test_only_the_one_loaded_text_model_is_chosen_unasked(loaded, named, model):
    server = ollama.identify(lookup(*loaded), named)
    assert (server.model, server.offered_models, server.loads_on_demand) == (model, ("a", "b:7b"), True)


@pytest.mark.parametrize(
    ("model", "at_detection", "now", "waits"),
    [
        ("a", lookup("a"), lookup("a"), False),
        ("a", lookup(), lookup(), True),
        ("a", lookup(), lookup("a"), True),
        ("a", lookup("a"), lookup("a", context=512), True),
        ("misspelt", lookup(), lookup(), False),
    ],
)
def test_a_probe_waits_if_it_would_load_or_reload_the_model(model, at_detection, now, waits):
    assert ollama.sleep_state(now, ollama.identify(at_detection, model)).asleep is waits


def test_a_version_alone_is_not_ollama():
    assert ollama.identify(lambda path: {"version": "1"} if path.endswith("/version") else None, None) is None


def test_no_metrics_are_expected_before_it_has_answered():
    assert not assumed_server(target("localhost", server="ollama")).has_metrics


@pytest.mark.parametrize(
    ("named", "context", "options"), [("A", 2048, {"num_ctx": 2048}), ("a", 8192, {}), ("b:7b", 2048, {})]
)
def test_a_request_keeps_the_context_size_and_the_expiry_of_a_loaded_model(named, context, options):
    _, body = request(ollama.identify(lookup("a:latest", context=context), named))
    messages = [{"role": "user", "content": "hi"}]
    assert body == {"model": named, "messages": messages, "stream": True, "options": {"num_predict": 5, **options}}


@pytest.mark.parametrize(
    ("url", "prefix", "settings", "path"),
    [
        ("localhost", "/api", {"system_prompt": "Be brief."}, "/api/chat"),
        ("localhost/llm/api/chat", "/api", {}, "/llm/api/chat"),
        ("localhost/api", "", {}, "/api/chat"),
        ("localhost/api/generate", "", {}, "/api/generate"),
        ("localhost", "/api", {"api": "generate"}, "/api/generate"),
        ("localhost", "/api", {"api": "chat"}, "/v1/chat/completions"),
        ("localhost/v1", "/api", {}, "/v1/chat/completions"),
    ],
)
def test_the_url_and_the_settings_choose_the_route(url, prefix, settings, path):
    assert request(ollama.identify(lookup("a", prefix=prefix), None), url, **settings)[0] == path


@pytest.mark.parametrize(
    ("kind", "path", "route"),
    [
        ("ollama", "/any/api/generate/", "/api/generate"),
        ("ollama", "/api/chat", "/api/chat"),
        ("openai", "/api/generate", "/api/generate"),
        ("tgi", "/api/generate", "/generate"),
    ],
)
def test_a_users_route_depends_on_the_kind_of_server(kind, path, route):
    assert UserRoutes(parse_address("localhost"), request_settings()).route_of(path, ServerInfo(kind=kind)) == route
