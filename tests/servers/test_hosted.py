"""Hosted APIs, on mocks that the official clients accept."""

import binascii
import datetime
import json
import re
import struct
from email.utils import format_datetime
from itertools import pairwise

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import botocore.session
import openai
import pytest
from pytest import approx

from collector.protocols.failures import retry_after
from tests.support.mock import END, Mock, chat, chunk, completion, delta, event, reply, sse, stream_head, usage
from tests.support.programs import tokenpulse
from tests.support.sidecar import QUICK, probe, sidecar

KEY = "key-0123456789"
DEPLOYMENT = "/openai/deployments/gpt"
MESSAGES = [{"role": "user", "content": "hi"}]
AWS = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "secret-0123", "AWS_SESSION_TOKEN": "session-0123"}


def azure(request):
    if request.headers["api-key"] != KEY or request.target != f"{DEPLOYMENT}/chat/completions?api-version=2024-10-21":
        return reply({"error": {"code": "401", "message": "Access denied"}}, 401)
    if "max_tokens" in request.json:
        return reply({"error": {"message": "Unsupported parameter. Use 'max_completion_tokens' instead."}}, 400)
    if not request.streams:
        return reply(completion("a b", 2))
    opener = {"id": "", "object": "", "created": 0, "model": "", "choices": [], "prompt_filter_results": []}
    return sse(opener, 0.1, delta("a"), 0.01, delta(" b"), delta(finish="stop"), usage(2), "[DONE]")


def test_azure_openai():
    with Mock(azure) as server:
        client = openai.AzureOpenAI(azure_endpoint=server.url, api_key=KEY, api_version="2024-10-21", max_retries=0)
        ask = {"model": "gpt", "messages": MESSAGES, "max_completion_tokens": 2}
        assert client.chat.completions.create(**ask).choices[0].message.content == "a b"
        chunks = client.chat.completions.create(**ask, stream=True)
        assert "".join(c.choices[0].delta.content or "" for c in chunks if c.choices) == "a b"

        url, key = f"{server.url}{DEPLOYMENT}?api-version=2024-10-21", {"TOKENPULSE_API_KEY": KEY}
        streamed, plain = probe(url, env=key)
        assert (streamed["output_tokens"], plain["output_tokens"], streamed["phases"]) == (2, 2, None)
        assert streamed["ttft_seconds"] >= 0.1
        assert "authorization" not in server.posts[-1].headers
        assert "--max-tokens-field" in probe(url, "--max-tokens-field", "max_tokens", env=key)[0]["error"]


def test_a_plain_openai_endpoint_gets_the_payload_that_the_user_wants():
    flags = ["--temperature", "0.2", "--top-p", "0.9", "--system-prompt", "Be brief", "--prompt", "hi", "--model", "m"]
    with Mock() as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0)
        assert (
            list(client.chat.completions.create(model="m", messages=MESSAGES, stream=True))[-1].usage.completion_tokens
            == 3
        )
        probe(server.url, *flags, "--mode", "stream", "--extra-body", '{"seed": 1, "stream_options": null}')
    assert server.posts[-1].path == "/v1/chat/completions"
    assert server.posts[-1].json == {
        "model": "m",
        "max_tokens": 32,
        "temperature": 0.2,
        "top_p": 0.9,
        "stream": True,
        "seed": 1,
        "messages": [{"role": "system", "content": "Be brief"}, *MESSAGES],
    }


@pytest.mark.parametrize(
    ("path", "flags", "expected"),
    [
        ("/v1", [], {"authorization": f"Bearer {KEY}"}),
        ("/v1", ["--auth", "bare"], {"authorization": KEY}),
        ("/v1", ["--auth", "api-key"], {"api-key": KEY}),
        ("/chat/completions?api-version=2024-05-01-preview", [], {"api-key": KEY, "authorization": f"Bearer {KEY}"}),
    ],
)
def test_forms_of_the_key(path, flags, expected):
    with Mock() as server:
        probe(server.url + path, *flags, "--mode", "plain", env={"TOKENPULSE_API_KEY": KEY})
    assert {name: value for name, value in server.posts[0].headers.items() if KEY in value} == expected


def test_429_is_counted_and_retry_after_is_honoured(tmp_path):
    busy = reply({"error": {"message": "Slow down"}}, 429, {"retry-after-ms": 1000, "Retry-After": 600})
    with Mock(busy) as server, sidecar(tmp_path, server.url, *QUICK) as watching:
        metrics = watching.more("overloaded", 2)
        assert (metrics("request_duration_seconds_count"), metrics("server_scrape_success")) == (None, None)
        assert metrics("probe_backoff_seconds") > 0.5
        assert min(later.at - earlier.at for earlier, later in pairwise(server.posts)) >= 0.99
        server.post = chat
        watching.until(
            lambda metrics: metrics("requests_total", outcome="ok") and metrics("probe_backoff_seconds") == 0
        )


def test_forms_of_retry_after():
    soon = format_datetime(datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=600), usegmt=True)
    assert retry_after({"retry-after": soon}) == approx(600, abs=60)
    assert [retry_after({"retry-after": text}) for text in ("7", "1e99", "nan", "soon")] == [7, 3600, None, None]


def test_a_paid_api_needs_an_interval():
    """Checking a config sends nothing."""
    refused = tokenpulse("run", "api.openai.com/v1", "--check-config")
    assert (refused.returncode, "--interval" in refused.stderr) == (2, True)
    assert tokenpulse("run", "api.openai.com/v1", "--interval", "5m", "--check-config").returncode == 0


def frame(payload, **headers):
    pairs = [(f":{name.replace('_', '-')}".encode(), value.encode()) for name, value in headers.items()]
    packed = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in pairs)
    prelude = struct.pack(">II", 16 + len(packed) + len(payload), len(packed))
    message = prelude + struct.pack(">I", binascii.crc32(prelude)) + packed + payload
    return message + struct.pack(">I", binascii.crc32(message))


def signed_correctly(request):
    """As AWS checks it: sign again what arrived, over the headers that the request says are signed."""
    names, signature = re.search(r"SignedHeaders=(\S+), Signature=(\w+)", request.headers["authorization"]).groups()
    headers = {name: request.headers[name] for name in names.split(";")}
    again = botocore.awsrequest.AWSRequest("POST", f"http://{headers['host']}{request.target}", headers, request.body)
    again.context["timestamp"] = headers["x-amz-date"]
    signer = botocore.auth.SigV4Auth(botocore.credentials.Credentials(*AWS.values()), "sagemaker", "eu-west-1")
    return signature == signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)


STREAM = b"".join(map(event, [delta("a"), delta(" b", "length"), usage(2), "[DONE]"]))
PARTS = [
    frame(STREAM[at : at + 70], message_type="event", event_type="PayloadPart") for at in range(0, len(STREAM), 70)
]


def sagemaker(frames):
    def answer(request):
        if not signed_correctly(request):
            return reply({"message": "The signature does not match"}, 403)
        if not request.path.endswith("-response-stream"):
            return reply(completion("a b", 2))
        data = b"".join(frames)
        return [stream_head("application/vnd.amazon.eventstream"), chunk(data[:50]), 0.01, chunk(data[50:]), END]

    return answer


def probe_sagemaker(server, *flags, **environment):
    url = f"{server.url}/endpoints/llm/invocations"
    return probe(url, "--auth", "sigv4", "--aws-region", "eu-west-1", *flags, env=AWS | environment)


def test_sagemaker_agrees_with_botocore():
    with Mock(sagemaker(PARTS)) as server:
        keys = {name.lower(): value for name, value in AWS.items()}
        client = botocore.session.get_session().create_client(
            "sagemaker-runtime", "eu-west-1", endpoint_url=server.url, **keys
        )
        events = client.invoke_endpoint_with_response_stream(EndpointName="llm", Body=b"{}")["Body"]
        assert b"".join(part["PayloadPart"]["Bytes"] for part in events) == STREAM

        records = probe_sagemaker(server, "-H", "X-Amzn-SageMaker-Inference-Component: small")
        assert [(record["mode"], record["outcome"], record["output_tokens"]) for record in records] == [
            ("stream", "ok", 2),
            ("plain", "ok", 2),
        ]
        assert server.posts[1].path == server.posts[0].path
        assert probe_sagemaker(server, AWS_SECRET_ACCESS_KEY="another")[0]["outcome"] == "unauthorized"
    assert {request.method for request in server.requests} == {"POST"}


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        (
            frame(
                json.dumps({"Message": "died"}).encode(), message_type="exception", exception_type="ModelStreamError"
            ),
            "server_error",
        ),
        (PARTS[2][:-3], "truncated"),
        (PARTS[2][:-1] + bytes([PARTS[2][-1] ^ 1]), "bad_reply"),
    ],
    ids=["exception", "cut", "checksum"],
)
def test_sagemaker_failures_inside_a_200(last, outcome):
    with Mock(sagemaker([*PARTS[:2], last])) as server:
        assert probe_sagemaker(server, "--mode", "stream")[0]["outcome"] == outcome


def test_a_gateways_chunks_are_not_read_as_those_of_the_tgi_behind_it():
    pages = {"/v1/models": reply({"data": [{"id": "m"}]}), "/metrics": reply("tgi_queue_size 0\n")}
    with Mock(sse(delta("", role="assistant"), 0.3, delta("a b c"), "[DONE]"), pages) as server:
        [record] = probe(server.url, "--mode", "stream")
    assert (record["outcome"], record["output_tokens"], record["ttft_seconds"] >= 0.3) == ("ok", None, True)
