"""Real Ollama with a real model, and one slot."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request

import pytest
from pytest import approx

from tests.support.bench import bench
from tests.support.programs import tokenpulse, wait_for
from tests.support.real import ollama
from tests.support.sidecar import OPENER, get, probe, sidecar

pytestmark = pytest.mark.integration
CONTEXT = 512  # This is not Ollama's default, so a request that leaves it out reloads the model.
OPTIONS = {"num_ctx": CONTEXT, "num_predict": 4, "temperature": 0}
STORY = "Tell a long story."


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ollama(tmp_path_factory.mktemp("ollama")) as url:
        yield url


@pytest.fixture
def url(server):
    """A user has loaded the model."""
    post(f"{server}/api/generate", options=OPTIONS, keep_alive=-1)
    return server


def post(url, **body):
    """The reply's last line."""
    with OPENER.open(Request(url, json.dumps({"model": "smollm2", **body}).encode()), timeout=120) as response:
        return json.loads(response.read().splitlines()[-1])


def loaded(url):
    return json.loads(get(f"{url}/api/ps"))["models"]


def test_probe_loads_a_model_only_if_it_is_named(server):
    post(f"{server}/api/generate", keep_alive=0)
    wait_for(lambda: not loaded(server))
    refused = tokenpulse("probe", server)
    assert refused.returncode and all(
        word in refused.stdout + refused.stderr for word in ("--model", "smollm2", "other")
    )
    assert not loaded(server)

    [cold] = probe(server, "--model", "smollm2:latest", "--mode", "plain", "--output-tokens", "2")
    assert cold["phases"]["inference"] == approx(cold["prefill_seconds"] + cold["decode_seconds"])
    # Loading is no waiting in a queue, and only a stream tells the queue from the sampling of tokens.
    assert set(cold["phases"]) == {"inference", "unexplained", "outside"}
    assert cold["phases"]["unexplained"] > 0
    assert sum(cold["phases"].values()) == approx(cold["duration_seconds"])


@pytest.mark.parametrize("path", ["", "/api/generate"])
def test_probes_leave_the_loaded_model_as_its_users_set_it(url, path):
    records = probe(url + path, "--output-tokens", "3", "--temperature", "0")
    assert [(r["mode"], r["output_tokens"], r["phase_source"]) for r in records] == [
        ("stream", 3, "body"),
        ("plain", 3, "body"),
    ]
    [model] = loaded(url)
    assert model["context_length"] == CONTEXT
    assert model["expires_at"] > "2200"


def test_run_counts_what_ollama_told_its_users(url, tmp_path):
    flags = ("--interval", "1h", "--mode", "stream", "--output-tokens", "2", "--scrape-interval", "100ms")
    with sidecar(tmp_path, url, *flags, "--tap", "127.0.0.1:0") as watching:
        tap = watching.listener("tap")
        watching.until(lambda metrics: metrics("target_info", server="ollama", model="smollm2"))
        watching.until(lambda metrics: metrics("requests_total", outcome="ok"))
        assert post(f"{tap}/api/generate", options=OPTIONS)["done_reason"] == "load"
        prompts = {"chat": {"messages": [{"role": "user", "content": STORY}]}, "generate": {"prompt": STORY}}
        with ThreadPoolExecutor(4) as users:
            asked = [
                users.submit(post, f"{tap}/api/{api}", **prompt, stream=stream, options=OPTIONS | {"num_predict": 8})
                for api, prompt in prompts.items()
                for stream in (True, False)
            ]
        replies = [reply.result() for reply in asked]
        metrics = watching.until(lambda metrics: metrics("user_requests_total", outcome="ok") == 4)

    def reported(*names):
        return sum(reply[name] for reply in replies for name in names)

    def phase(name):
        return metrics("user_request_phase_seconds_sum", phase=name)

    assert metrics("user_requests_total") == 4
    assert (
        metrics("user_requests_total", route="/api/chat") == metrics("user_requests_total", route="/api/generate") == 2
    )
    assert metrics("user_output_tokens_total") == reported("eval_count")
    assert metrics("user_input_tokens_total") == reported("prompt_eval_count")
    assert phase("inference") == approx(reported("prompt_eval_duration", "eval_duration") / 1e9)
    assert phase("queue") + phase("inference") + phase("unexplained") == approx(reported("total_duration") / 1e9)
    assert phase("queue") > phase("inference") / 4  # With one slot, it is near 1.5 times the inference.
    assert metrics("server_scrape_success") is None


def test_run_follows_users_and_neither_loads_a_model_nor_keeps_it_loaded(server, tmp_path):
    post(f"{server}/api/generate", keep_alive=0)
    wait_for(lambda: not loaded(server))
    flags = ("--model", "smollm2", "--interval", "200ms", "--output-tokens", "2")
    with sidecar(tmp_path, server, *flags) as watching:
        wait_for(lambda: "asleep or unloaded" in watching.log)
        assert not loaded(server)
        post(f"{server}/api/generate", prompt=STORY, options=OPTIONS, keep_alive="8s")
        watching.until(lambda metrics: (metrics("requests_total", outcome="ok") or 0) >= 2)
        post(f"{server}/api/generate", prompt=STORY, options=OPTIONS)
        watching.until(lambda metrics: metrics("requests_total", outcome="ok") >= 4)
        assert [model["context_length"] for model in loaded(server)] == [CONTEXT]
        wait_for(lambda: not loaded(server))
        metrics = watching.metrics()
    assert metrics("requests_total") == metrics("requests_total", outcome="ok")


def test_bench_sees_the_wait_for_the_slot(url, tmp_path):
    workload = ("--input-tokens", "16", "--output-tokens", "6", "--temperature", "0")
    run = bench(tmp_path, url, *workload, "--concurrency", "3", "--requests", "6", "--warmup", "0")
    records, [step] = run.records, run.steps
    assert [record["outcome"] for record in records] == ["ok"] * 6
    assert step["output_tokens"] == sum(record["output_tokens"] for record in records) > 6
    queue, inference = (sum(record["phases"][name] for record in records) for name in ("queue", "inference"))
    assert queue > inference / 4


def test_the_openai_style_route_works_and_says_what_it_lacks(url):
    result = tokenpulse("probe", url, "--api", "chat", "--mode", "stream", "--output-tokens", "2")
    shown = " ".join(result.stdout.split())
    assert result.returncode == 0
    assert all(words in shown for words in ("Ollama 0.24.0", "/v1 routes carry no timings", "--tap"))
