"""What probes and load tests do, and say, when requests fail for a cause that lies with them or with the server."""

import zlib

import pytest

from collector.config.address import parse_address
from tests.support.bench import bench
from tests.support.cases import CASES, case_pages, case_reply
from tests.support.mock import CLOSE, END, Mock, chat, chunk, delta, event, reply, stream_head, tgi_routes, usage
from tests.support.programs import tokenpulse
from tests.support.sidecar import QUICK, probe, sidecar

pytestmark = pytest.mark.integration
CAUSES = {
    "stream-options-refused": (lambda request: "stream_options" in request.json, '{"stream_options": null}'),
    "ignore-eos-breaks-gpt-oss": (lambda request: request.json.get("ignore_eos"), "--natural-stop"),
    "base-model-without-chat-template": (lambda request: "messages" in request.json, "--api completions"),
}


def refusing(*names):
    def answer(request):
        return next((case_reply(name) for name in names if CAUSES[name][0](request)), None) or chat(request)

    return Mock(answer, case_pages(names[-1]))


@pytest.mark.parametrize("name", CAUSES)
def test_a_probe_adapts_and_a_load_test_names_the_flag(tmp_path, name):
    flag = CAUSES[name][1]
    with refusing(name) as server:
        shown = tokenpulse("probe", server.url, "--model", "m")
        assert (shown.returncode, len(server.posts)) == (0, 3)
        run = bench(tmp_path, server.url, "--model", "m", "--requests", "2", code=1)
    assert flag in shown.stderr
    assert flag in run.records[0]["error"]


def test_the_sidecar_adapts_to_every_cause_once_and_counts_no_failure(tmp_path):
    with refusing(*CAUSES) as server, sidecar(tmp_path, server.url, *QUICK) as watching:
        metrics = watching.more("ok", 4)
    assert not metrics("probe_requests_total", outcome="invalid")
    assert not metrics("probe_requests_total", outcome="server_error")
    assert sum("stream_options" in request.json for request in server.posts) == 1


@pytest.mark.parametrize("choice", [("", "--api", "chat"), ("/v1/chat/completions",), ("", "--system-prompt", "s")])
def test_a_probe_keeps_to_an_api_that_the_user_chose(choice):
    with refusing("base-model-without-chat-template") as server:
        (record,) = probe(server.url + choice[0], *choice[1:], "--mode", "plain")
    assert len(server.posts) == 1
    assert record["error"].endswith("give --api completions (POST /v1/chat/completions)")


def test_the_responses_api_needs_a_chat_template_too():
    with Mock(case_reply("base-model-without-chat-template")) as server:
        (record,) = probe(server.url, "--api", "responses", "--mode", "plain")
    assert record["error"].endswith("give --api completions (POST /v1/responses)")


def test_an_embedding_model_is_not_taken_for_one_without_a_chat_template():
    with Mock(reply({"error": '"embed" does not support chat'}, 400)) as server:
        (record,) = probe(server.url, "--mode", "plain")
    assert (len(server.posts), "--api" in record["error"]) == (1, False)


def test_a_refusal_that_only_quotes_our_request_gets_no_hint():
    pages = case_pages("ignore-eos-breaks-gpt-oss")
    with Mock(lambda request: reply({"detail": [{"msg": "too long", "input": request.json}]}, 422), pages) as server:
        (record,) = probe(server.url, "--mode", "stream")
    assert len(server.posts) == 1
    assert "give --" not in record["error"]


def test_a_server_that_drops_every_generation_is_still_shown_and_is_not_asked_about_https():
    with Mock(CLOSE, tgi_routes("tgi_queue_size 41\ntgi_batch_current_size 2\n")) as server:
        shown = tokenpulse("probe", server.url)
    assert shown.returncode == 1
    assert "TGI 3.3.6, model m" in shown.stdout
    assert "41 waiting" in shown.stdout
    assert "without a reply (POST /generate)" in shown.stderr
    assert "https" not in shown.stderr


def test_a_server_that_has_never_answered_is_asked_about_https():
    with Mock() as server:
        server.answer = lambda request: CLOSE
        assert "does it speak https?" in probe(server.url, "--mode", "plain")[0]["error"]


def test_a_proxy_that_compresses_for_users_holds_probes_back_too():
    def compressing(request):
        if "gzip" not in request.headers["accept-encoding"]:
            return chat(request, gap=0.02, tokens=12)
        stream = b"".join(map(event, [*[delta("a ")] * 12, delta(finish="length"), usage(12)]))
        return [stream_head(headers={"Content-Encoding": "gzip"}), chunk(zlib.compress(stream, wbits=31)), END]

    with Mock(compressing) as server:
        assert probe(server.url, "--mode", "stream")[0]["no_tpot_reason"] == "buffered"
        assert probe(server.url, "--mode", "stream", "-H", "Accept-Encoding: identity")[0]["tpot_seconds"]


def test_a_models_name_in_a_header_or_a_query_is_no_secret():
    model, key = "meta-llama/Llama-3.1-8B-Instruct", "a1b2c3d4e5f6a7b8c9"
    headers = ("-H", f"X-Model: {model}", "-H", "X-Team: llama", "-H", f"X-Route: {model}", "-H", f"X-Other: {key}")
    headers += ("-H", f"X-Portkey-Model: {model}")
    with Mock(reply({"error": f"{model} refuses {key}"}, 400), tgi_routes(model=model)) as server:
        shown = tokenpulse("probe", f"{server.url}?model={model}&pool=llama", *headers)
    assert f"model {model}" in shown.stdout
    assert f"{model} refuses [redacted]" in shown.stderr


@pytest.mark.parametrize(
    ("url", "paid", "scheme"),
    [
        ("llm.westeurope.cloudapp.azure.com:8000", False, "http"),
        ("llm.westeurope.inference.ml.azure.com", False, "https"),
        ("corp.azure-api.net/llama", False, "https"),
        ("bedrock-proxy.us-east-1.elb.amazonaws.com", False, "http"),
        ("corp.azure-api.net/openai/v1", True, "https"),
        ("corp.openai.azure.com", True, "https"),
        ("corp.services.ai.azure.com", True, "https"),
        ("corp.cognitiveservices.azure.com", True, "https"),
        ("bedrock-runtime.us-gov-west-1.amazonaws.com", True, "https"),
        ("vpce-1.runtime.sagemaker.eu-west-1.vpce.amazonaws.com", True, "https"),
        ("europe-west4-aiplatform.googleapis.com", True, "https"),
        ("generativelanguage.googleapis.com", True, "https"),
    ],
)
def test_only_a_model_service_is_a_paid_api(url, paid, scheme):
    address = parse_address(url)
    assert (address.paid, address.scheme) == (paid, scheme)


def test_a_name_may_hold_a_joined_emoji():
    assert tokenpulse("run", "--config", CASES / "config-messages" / "emoji.yml", "--check-config").returncode == 0


@pytest.mark.parametrize(
    ("text", "line"), [(None, 1), ("targets:\n\xa0\xa0- url: a\n", 2), ("url:\xa0a\n", 1), ("url:\u202fa\n", 1)]
)
def test_a_no_break_space_is_named(tmp_path, text, line):
    path = tmp_path / "config.yml" if text else CASES / "config-messages" / "nbsp.yml"
    if text:
        path.write_text(text)
    result = tokenpulse("run", "--config", path, "--check-config")
    assert f"{path}:{line}: holds a " in result.stderr
    assert "no-break space" in result.stderr
