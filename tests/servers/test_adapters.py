"""The model that is shown is the model that is asked, also on routes that have no `model` field."""

import json

import pytest

from collector.config.address import parse_address
from collector.data.prompt import Prompt
from collector.servers.endpoint import Endpoint
from collector.servers.registry import PROFILES
from collector.servers.server_info import ServerInfo
from tests.support.cases import case_server
from tests.support.mock import Mock, reply
from tests.support.programs import tokenpulse
from tests.support.settings import request_settings

SAGEMAKER = "https://runtime.sagemaker.us-east-1.amazonaws.com/endpoints/e/invocations"
ROUTES = {
    "tgi": {"/info": {"model_id": "org/base"}},
    "openai": {"/v1/models": {"data": [{"id": "org/base"}]}},
    "sglang": {
        "/v1/models": {"data": [{"id": name, "owned_by": "sglang"} for name in ("base", "sql")]},
        "/server_info": {"model_path": "s3://models/base"},
    },
}


def detected(kind, model):
    return PROFILES[kind].identify(lambda path, body=None: ROUTES[kind].get(path), model)


def request_to(server, url="localhost", whole_body=None, mode="plain", **settings):
    endpoint = Endpoint(parse_address(url), server, request_settings(**settings))
    return endpoint.prepare(Prompt(text="hi", body=whole_body), mode, {})[0]


def body_for(server, **options):
    return json.loads(request_to(server, **options).body)


def test_probe_asks_for_the_adapter_that_it_shows():
    with case_server("tgi-adapter-not-sent") as server:
        result = tokenpulse("probe", server.url, "--model", "org/support-adapter", "--mode", "plain")
    assert (result.returncode, "model org/support-adapter" in result.stdout) == (0, True)
    assert [post.json["parameters"]["adapter_id"] for post in server.posts] == ["org/support-adapter"]


@pytest.mark.parametrize(("model", "code"), [("org/sql", 0), ("org/sqll", 1)])
def test_an_adapter_that_tgi_lacks_is_an_error_and_not_a_measurement_of_the_base_model(tmp_path, model, code):
    def generate(request):
        logprob = -0.5 if request.json["parameters"].get("adapter_id") == "org/sql" else -0.7
        return reply({"generated_text": "a", "details": {"generated_tokens": 1, "tokens": [{"logprob": logprob}]}})

    with Mock(generate, {"/info": reply({"model_id": "org/base", "router": "text-generation-router"})}) as server:
        result = tokenpulse("probe", server.url, "--model", model, "--mode", "plain")
        load_test = ("--model", model, "--mode", "plain", "--requests", "1", "--out", tmp_path / "run")
        refused = tokenpulse("bench", server.url, *load_test) if code else None
    assert refused is None or (refused.returncode, "no adapter" in refused.stderr) == (2, True)
    assert result.returncode == code
    assert (f"no adapter '{model}'" in " ".join(result.stderr.split())) == bool(code)


@pytest.mark.parametrize("kind", ["tgi", "openai"])
@pytest.mark.parametrize("mode", ["plain", "stream"])
@pytest.mark.parametrize(
    ("model", "adapter"), [(None, None), ("org/base", None), ("tgi", None), ("org/sql", "org/sql")]
)
def test_tgi_is_asked_for_any_model_but_its_base(kind, mode, model, adapter):
    parameters = body_for(detected(kind, model), mode=mode, api="generate")["parameters"]
    assert (parameters.get("adapter_id"), parameters["details"]) == (adapter, True)


@pytest.mark.parametrize(("model", "adapter"), [(None, None), ("tgi", None), ("org/sql", "org/sql")])
def test_sagemaker_has_no_base_model_to_compare_with(model, adapter):
    body = body_for(ServerInfo(kind="openai", model=model), url=SAGEMAKER, api="generate")
    assert body["parameters"].get("adapter_id") == adapter


def test_a_datasets_whole_body_gets_the_adapter():
    body = body_for(detected("tgi", "org/sql"), whole_body={"inputs": "hi", "parameters": {"seed": 1}})
    assert body == {"inputs": "hi", "parameters": {"seed": 1, "adapter_id": "org/sql"}}


def test_chat_templates_and_extra_bodies_keep_their_own_say():
    server = detected("tgi", "org/sql")
    chat = body_for(server, api="chat")
    assert (chat["model"], "parameters" in chat) == ("org/sql", False)
    assert body_for(server, body='{"inputs": "{{prompt}}"}') == {"inputs": "hi"}
    assert "adapter_id" not in body_for(server, extra_body='{"parameters": {"adapter_id": null}}')["parameters"]


@pytest.mark.parametrize("api", ["generate", "chat", "completions"])
@pytest.mark.parametrize(
    ("model", "adapter"),
    [(None, None), ("base", None), ("s3://models/base", None), ("sql", "sql"), ("base:sql", "sql")],
)
def test_sglang_is_asked_for_any_model_but_its_base(api, model, adapter):
    assert body_for(detected("sglang", model), api=api).get("lora_path") == adapter


@pytest.mark.parametrize("endpoint", ["infer", "generate"])
@pytest.mark.parametrize(("model", "path"), [("moon", "/v2/models/moon/versions/2"), ("sun", "/v2/models/sun")])
def test_the_model_flag_overrides_the_model_in_tritons_url(endpoint, model, path):
    request = request_to(ServerInfo(kind="triton", model=model), f"localhost/v2/models/moon/versions/2/{endpoint}")
    assert request.path_and_query == f"{path}/{endpoint}"
