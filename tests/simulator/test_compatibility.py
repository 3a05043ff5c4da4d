"""Other people's clients and TGI's own published shapes, against the simulator."""

import json
import re

import jsonschema
import openai
import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import OverloadedError, ValidationError
from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import shared, wait_for
from tests.support.simulator import FAST, events, simulator

MESSAGES = [{"role": "user", "content": "Say a few words"}]


@pytest.fixture(scope="module")
def process():
    with simulator(*FAST, "--max-total-tokens", 512) as sim:
        yield sim


@pytest.fixture
def sim(process):
    return process.reset()


@pytest.fixture
def client(sim, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    return InferenceClient(base_url=sim.url, token="unused", timeout=30)


def test_inference_client_generates_text(client):
    # The client posts to `/`, where TGI echoes the prompt unless told not to.
    assert client.text_generation("Hello there", max_new_tokens=3) == "Hello there These words come"
    assert client.text_generation("Hello there", max_new_tokens=3, return_full_text=False) == " These words come"
    assert list(client.text_generation("Hello there", max_new_tokens=3, stream=True)) == [" These", " words", " come"]


def test_inference_client_reads_details(client):
    details = client.text_generation("Hello there", max_new_tokens=3, details=True, decoder_input_details=True).details
    assert (details.finish_reason, details.generated_tokens, len(details.tokens)) == ("length", 3, 3)
    assert [token.text for token in details.prefill] == ["Hello", "there"]
    *_, last = client.text_generation("Hello there", max_new_tokens=3, details=True, stream=True)
    assert (last.index, last.generated_text, last.details.input_length) == (3, "Hello there These words come", 2)


def test_inference_client_chats(client):
    reply = client.chat_completion(MESSAGES, max_tokens=3)
    assert (reply.choices[0].message.content, reply.usage.total_tokens) == (" These words come", 11)
    *chunks, usage = client.chat_completion(MESSAGES, max_tokens=3, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == " These words come"
    assert (usage.choices, usage.usage.completion_tokens) == ([], 3)


def test_inference_client_recognises_errors(client, sim):
    with pytest.raises(ValidationError, match="must be <= 512"):
        client.text_generation("Hello", max_new_tokens=600)
    sim.faults(overload=True)
    with pytest.raises(OverloadedError):
        list(client.text_generation("Hello", max_new_tokens=3, stream=True))


def test_openai_client(sim):
    with openai.OpenAI(base_url=f"{sim.url}/v1", api_key="unused", max_retries=0) as client:
        assert [model.id for model in client.models.list()] == ["tokenpulse/simulated"]
        chunks = client.chat.completions.create(model="tgi", messages=MESSAGES, max_tokens=2, stream=True)
        assert [chunk.choices[0].finish_reason for chunk in chunks] == [None, "length"]


def with_nulls(schema):
    """OpenAPI 3.0 says `nullable` where JSON Schema has a null type."""
    if isinstance(schema, list):
        return [with_nulls(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {key: with_nulls(value) for key, value in schema.items()}
    return {"anyOf": [converted, {"type": "null"}]} if schema.get("nullable") is True else converted


def misfits(body, name):
    components = with_nulls(json.loads(shared("captures/tgi/openapi.json").read_text())["components"])
    validator = jsonschema.Draft7Validator({"$ref": f"#/components/schemas/{name}", "components": components})
    return [error.message for error in validator.iter_errors(body)]


NATIVE = {"inputs": "Hello there", "parameters": {"max_new_tokens": 3, "details": True}}
CHAT = {"messages": MESSAGES, "max_tokens": 3}
COMPLETIONS = {"prompt": ["One", "Two"], "max_tokens": 3}


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        ("/generate", NATIVE, "GenerateResponse"),
        (
            "/generate",
            {**NATIVE, "parameters": {"max_new_tokens": 1, "decoder_input_details": True}},
            "GenerateResponse",
        ),
        ("/generate", {"inputs": ""}, "ErrorResponse"),
        ("/generate_stream", NATIVE, "StreamResponse"),
        ("/generate_stream", {"inputs": ""}, "ErrorResponse"),
        ("/", {**NATIVE, "stream": True}, "StreamResponse"),
        ("/v1/chat/completions", CHAT, "ChatCompletion"),
        (
            "/v1/chat/completions",
            {**CHAT, "stream": True, "stream_options": {"include_usage": True}},
            "ChatCompletionChunk",
        ),
        ("/v1/completions", COMPLETIONS, "CompletionFinal"),
        ("/v1/completions", {**COMPLETIONS, "stream": True}, "Chunk"),
        ("/tokenize", NATIVE, "TokenizeResponse"),
        ("/chat_tokenize", CHAT, "ChatTokenizeResponse"),
    ],
)
def test_replies_fit_openapi(sim, path, body, name):
    reply = sim.http.post(path, json=body)
    bodies = events(reply) if reply.headers["content-type"] == "text/event-stream" else [reply.json()]
    assert bodies
    assert [problem for item in bodies if item != "[DONE]" for problem in misfits(item, name)] == []


def test_descriptions_fit_openapi(sim):
    assert misfits(sim.http.get("/info").json(), "Info") == []
    assert misfits(sim.http.get("/v1/models").json()["data"][0], "ModelInfo") == []
    assert misfits(sim.http.post("/", json=NATIVE).json()[0], "GenerateResponse") == []
    assert misfits({"generated_text": None}, "GenerateResponse"), "the check itself must be able to fail"


def test_metrics_endpoint_has_the_real_scrapes_series(sim):
    real = shared("captures/tgi/metrics-datadog.txt").read_text()
    sim.generate("")
    sim.faults(decode_slowdown=20)
    with sim.http.stream(
        "POST", "/generate_stream", json={"inputs": "Long", "parameters": {"max_new_tokens": 400}}
    ) as long:
        wait_for(lambda: sim.metrics().get("tgi_batch_current_size"))
        sim.generate()
        sim.faults()
        long.read()
    exposition = sim.http.get("/metrics").text

    def outline(text):
        """Types, names, labels and bucket bounds: all but the values and the wording of the help."""
        return {re.sub(r"^(# HELP \S+|tgi_\S+) .*", r"\1", line) for line in text.splitlines()}

    assert outline(exposition) == outline(real)
    assert len(exposition) == pytest.approx(len(real), rel=0.1)
    assert len(list(text_string_to_metric_families(exposition))) == exposition.count("# TYPE")


def test_plain_reply_has_the_real_headers(sim):
    real = shared("captures/tgi/generate-direct-2024-05.headers").read_text()
    assert {name for name in sim.generate().headers if name.startswith("x-")} == set(re.findall(r"(?m)^x-[\w-]+", real))
