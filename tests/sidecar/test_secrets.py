"""Secrets go where they are needed and nowhere else, even when the server echoes them."""

import base64
import json
import os
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request

import pytest

from tests.support.bench import bench
from tests.support.mock import Mock, chat, completion, reply, tgi_routes
from tests.support.programs import tokenpulse, wait_for
from tests.support.sidecar import OPENER, QUICK, get, probe, sidecar

pytestmark = pytest.mark.integration
KEY, HEADER, PASSWORD, QUERY, HUB = 'key/"MARK1', "header MARK2", "p@ss-MARK3", "sig+MARK4", "hf_MARK5"
BASIC = base64.b64encode(f"user:{PASSWORD}".encode()).decode()
ENVIRONMENT = {"TOKENPULSE_API_KEY": KEY, "HF_TOKEN": HUB}


def echo(request):
    return f"{request.target} {json.dumps(dict(request.headers))} {KEY} {PASSWORD} {QUERY}"


ECHOES = {
    "error": lambda request: reply({"error": {"message": echo(request)}}, 400),
    "padded": lambda request: reply("x" * 585 + KEY, 500),
    "garbage": lambda request: reply(echo(request)),
    "shape": lambda request: reply({KEY: {HEADER: "text"}}),
    "redirect": lambda request: reply("", 307, {"Location": f"/{quote(KEY, safe='')}"}),
    "answer": lambda request: reply(completion(echo(request))),
}


def secret_arguments(server):
    url = f"http://user:{quote(PASSWORD, safe='')}@{server.address}/v1?sig={quote(QUERY, safe='')}"
    return url, "-H", f"X-Token: {HEADER}", "--auth", "api-key", "--mode", "plain", "-v"


def assert_clean(text):
    assert "MARK" not in text
    assert not any(part in text for part in (BASIC, "key/"))


@pytest.mark.parametrize("kind", ECHOES)
def test_no_secret_is_shown_or_stored(tmp_path, kind):
    with Mock(ECHOES[kind], tgi_routes(model=f"model-{KEY}")) as server:
        shown = tokenpulse("probe", *secret_arguments(server), env=ENVIRONMENT)
        run = bench(
            tmp_path,
            *secret_arguments(server),
            "--requests",
            "1",
            "--store-text",
            "--prompt",
            "hi",
            env=ENVIRONMENT,
            code=None,
        )
    assert_clean(shown.stdout + shown.stderr + run.result.stdout + run.result.stderr + run.all_text)
    assert "[redacted]" in run.all_text
    sent = server.posts[0]
    assert (sent.headers["api-key"], sent.headers["x-token"], sent.headers["authorization"]) == (
        KEY,
        HEADER,
        f"Basic {BASIC}",
    )
    assert sent.target.endswith("?sig=sig%2BMARK4")


def test_no_secret_reaches_the_sidecars_log_or_labels(tmp_path):
    with Mock(ECHOES["error"], tgi_routes(model=f"model-{KEY}")) as server:  # noqa: SIM117
        with sidecar(tmp_path, *secret_arguments(server), *QUICK, env=os.environ | ENVIRONMENT) as watching:
            metrics = watching.more("invalid")
            wait_for(lambda: "invalid: " in watching.log)
    assert_clean(metrics.text + watching.log)
    assert metrics("target_info", model="model-[redacted]", target=server.address) == 1


@pytest.mark.parametrize(
    "text", [f"api_key: {KEY}\n  x: 1\n", f"headers: [{HEADER}]\n", f"url: ftp://u:{PASSWORD}@a\n", f"{HUB}\n"]
)
def test_a_config_error_does_not_quote_a_secret(tmp_path, text):
    (tmp_path / "config.yml").write_text(text)
    result = tokenpulse("run", "--config", tmp_path / "config.yml", "--check-config")
    assert result.returncode == 2
    assert_clean(result.stderr)


def test_keys_stay_with_their_origin():
    with Mock(pages={"/metrics": reply("")}) as other:
        away = reply("", 307, {"Location": f"{other.url}/moved"})
        with Mock(away, {"/info": away}) as server:
            flags = ("-H", f"X-Token: {HEADER}", "--metrics-url", f"{other.url}/metrics")
            assert probe(f"{server.url}/v1?sig={QUERY}", *flags, env=ENVIRONMENT)[0]["outcome"] == "bad_reply"
    assert {request.target for request in other.requests} == {"/metrics"}
    assert_clean(str([dict(request.headers) for request in other.requests]))


def test_a_rotated_key_file_is_read_again(tmp_path):
    def guarded(request):
        return chat(request) if request.headers["authorization"] == "Bearer second-key" else reply("", 401)

    key = tmp_path / "key"
    key.write_text("first-key\r\n", encoding="utf-8-sig")
    with Mock(guarded) as server, sidecar(tmp_path, server.url, *QUICK, "--api-key-file", key) as watching:
        watching.more("unauthorized")
        key.write_text("second-key\n")
        watching.more("ok")
        key.unlink()
        wait_for(lambda: "keeping the last key" in watching.log)
        watching.more("ok", 2)
    assert server.posts[0].headers["authorization"] == "Bearer first-key"


def test_a_proxy_is_used_only_on_request(tmp_path):
    with Mock() as proxy, Mock(pages=tgi_routes()) as server:
        variables = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), proxy.url) | {
            "NO_PROXY": "",
            "no_proxy": "",
        }
        bench(tmp_path, f"{server.url}/v1", "--requests", "2", env=variables)
        assert (proxy.requests, len(server.posts), "/metrics" in {r.path for r in server.requests}) == ([], 2, True)
        run = bench(tmp_path, f"{server.url}/v1", "--requests", "2", "--proxy", proxy.url)
    assert ([request.target for request in proxy.posts], len(server.posts)) == (
        [f"{server.url}/v1/chat/completions"] * 2,
        2,
    )
    assert f"{server.url}/info" in {request.target for request in proxy.requests}
    assert f"through the proxy {proxy.address}" in run.result.stdout


def test_callers_cannot_make_the_sidecar_send_anything(tmp_path):
    quiet = ("--interval", "0", "--scrape-interval", "1h")
    with Mock(pages=tgi_routes()) as server, Mock() as other, sidecar(tmp_path, server.url, *quiet) as watching:
        watching.until(lambda metrics: metrics("server_scrape_success"))
        sent = len(server.requests)
        get(f"{watching.url}/metrics?target={other.url}")
        for request in (Request(f"{watching.url}/probe?target={other.url}"), Request(f"{watching.url}/-/reload", b"")):
            with pytest.raises(HTTPError):
                OPENER.open(request)
    assert (len(server.requests), other.requests) == (sent, [])


@pytest.mark.parametrize(
    "flags",
    [
        ("-H", "Cookie: theme=dark; session=MARK-1234567890"),
        ("-H", "X-Auth-Token: Bearer MARK-1234567890"),
        ("-H", "Authorization:", "Bearer", "MARK-1234567890"),
        ("--api-key-file", "MARK-1234567890"),
    ],
)
def test_a_secret_inside_a_value_or_in_the_wrong_place(flags):
    with Mock(reply({"error": "MARK-1234567890 has expired"}, 401)) as server:
        shown = tokenpulse("probe", server.url, *flags)
    assert shown.returncode
    assert_clean(shown.stdout + shown.stderr)


def refuse_as_fastapi_does(request):
    return reply({"detail": [{"msg": "Field required", "url": request.path, "input": request.json}]}, 422)


def test_a_key_in_a_body_or_a_path_and_an_echoed_prompt_are_neither_shown_nor_stored(tmp_path):
    row = {"messages": [{"role": "user", "content": "MARK is ill"}], "token": "row-MARK"}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    with Mock(refuse_as_fastapi_does) as server:
        url = f"{server.url}/MARK7Zr2mXw9Lp4Tb8Nc3Vd/v1"
        common = (url, "--model", "m", "--extra-body", '{"api_key": "body-MARK"}')
        dataset = (*common, "--requests", "1", "--dataset", tmp_path / "rows.jsonl")
        run, kept = bench(tmp_path, *dataset, code=1), bench(tmp_path, *dataset, "--store-text", code=1)
        with sidecar(tmp_path, *common, *QUICK, "--prompt", "MARK is\nwell", "--state-dir", tmp_path / "s") as watching:
            watching.more("invalid")
            wait_for(lambda: "Field required" in watching.log)
            shown = watching.metrics().text + json.dumps([watching.status(), watching.requests()]) + watching.log
        probed = tokenpulse("probe", *common, "--prompt", "MARK")
    assert_clean(run.result.stdout + run.result.stderr + run.all_text + shown + probed.stdout + probed.stderr)
    assert "Field required" in run.records[0]["error"]
    assert "MARK is ill" in kept.records[0]["prompt"]
    assert_clean(kept.all_text.replace("MARK is ill", ""))
