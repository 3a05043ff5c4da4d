"""Real vLLM on the CPU. Opt in by naming its executable in TEST_VLLM; docs/development.md says how to install it."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from pytest import approx

from tests.support.bench import bench
from tests.support.programs import free_port, wait_for
from tests.support.real import MODEL, VLLM_ENVIRONMENT, vllm
from tests.support.sidecar import probe, sidecar
from tests.support.simulator import events

EXECUTABLE = os.environ.get("TEST_VLLM")
pytestmark = [
    pytest.mark.skipif(not EXECUTABLE, reason="opt in with TEST_VLLM"),
    pytest.mark.timeout(1800),
    pytest.mark.integration,
]


@pytest.fixture(scope="module")
def spans_address():
    return f"127.0.0.1:{free_port()}"


@pytest.fixture(scope="module")
def url(tmp_path_factory, spans_address):
    flags = ("--otlp-traces-endpoint", f"http://{spans_address}")
    with vllm(EXECUTABLE, tmp_path_factory.mktemp("vllm"), *flags) as url:
        yield url


def chat(url, stream):
    """Return the trace id of a new request, and the part of its reply that has the usage and the metrics."""
    trace_id = os.urandom(16).hex()
    body = {"model": "smollm2", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 16, "ignore_eos": True}
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    headers = {"traceparent": f"00-{trace_id}-{os.urandom(8).hex()}-01"}
    reply = httpx.post(f"{url}/v1/chat/completions", json=body, headers=headers, timeout=300)
    return trace_id, events(reply)[-2] if stream else reply.json()


def test_spans_agree_with_the_replies_metrics(url, spans_address, tmp_path):
    """Four requests share two slots, so some of them queue. Half go through the tap, and half go around it.

    This test comes first, because vLLM's exporter backs off while nothing listens.
    """
    flags = ("--spans", spans_address, "--tap", "127.0.0.1:0", "--interval", "5s", "--output-tokens", "4")
    with sidecar(tmp_path, url, *flags) as watching, ThreadPoolExecutor(4) as pool:
        probes = wait_for(lambda: watching.requests("source=probe"), 120)
        tap = watching.listener("tap")
        replies = list(pool.map(chat, [url, url, tap, tap], [False, True, False, True]))
        for trace_id, _ in replies:
            wait_for(lambda trace_id=trace_id: watching.requests(f"trace_id={trace_id}"))
        records = [record for record in watching.requests() if record["source"] != "probe"]

    assert {record["phase_source"] for record in probes} == {"spans"}
    assert len(records) == 4
    assert max(record["phases"]["queue"] for record in records) > 0.05
    for (trace_id, reply), source in zip(replies, ["spans", "spans", "tap", "tap"], strict=True):
        [record] = [record for record in records if record["trace_id"] == trace_id]
        metrics, usage = reply["metrics"], reply["usage"]
        assert (record["source"], record["route"], record["phase_source"]) == (source, "/v1/chat/completions", "spans")
        assert (record["input_tokens"], record["output_tokens"]) == (usage["prompt_tokens"], usage["completion_tokens"])
        assert record["phases"]["queue"] == approx(metrics["queue_time_ms"] / 1000, abs=1e-3)
        assert record["prefill_seconds"] == approx(metrics["time_to_first_token_ms"] / 1000)
        assert record["decode_seconds"] == approx(metrics["generation_time_ms"] / 1000)
        assert sum(record["phases"].values()) == approx(record["duration_seconds"])
        assert ("outside" in record["phases"]) == (source == "tap")


def test_probe(url):
    streamed, plain = probe(url)
    assert [(r["phase_source"], r["output_tokens"]) for r in (streamed, plain)] == [("body", 32)] * 2
    assert streamed["tpot_seconds"] == approx(streamed["decode_seconds"] / 31, rel=0.05)


def test_scrapes_stand_in_for_the_replys_metrics(url):
    [record] = probe(url, "--mode", "stream", "--extra-body", '{"stream_options": null}')
    assert (record["phase_source"], record["phases"]["inference"]) == (
        "scrape",
        approx(record["duration_seconds"], rel=0.1),
    )


def test_the_sidecar(url, tmp_path):
    with sidecar(tmp_path, url, "--interval", "1s", "--scrape-interval", "500ms", "--output-tokens", "8") as watching:
        exposition = watching.more("ok", 4)
    assert (exposition("target_info", server="vllm"), exposition("server_output_tokens_live")) == (1, 1)
    assert exposition("request_phase_seconds_count", phase="queue", source="body") >= 3


@pytest.mark.parametrize("concurrency", [1, 4])
def test_bench_agrees_with_vllm_bench_serve(url, tmp_path, concurrency):
    """The order is ours, theirs, theirs, ours, so that drift cancels. Run with -s for the figures."""

    def ours():
        flags = (
            "--api",
            "completions",
            "--input-tokens",
            32,
            "--output-tokens",
            24,
            "--tokenizer",
            MODEL,
            "--temperature",
            0,
        )
        [step] = bench(tmp_path, url, *flags, "--concurrency", concurrency, "--requests", 16, timeout=900).steps
        means = [step[f"{name}_seconds"]["mean"] * 1000 for name in ("ttft", "tpot", "request_duration")]
        return [*means, step["output_tokens_per_second"]]

    def theirs(seed):
        command = [EXECUTABLE, "bench", "serve", "--base-url", url, "--model", "smollm2", "--tokenizer", MODEL]
        command += ["--dataset-name", "random", "--random-input-len", 32, "--random-output-len", 24, "--ignore-eos"]
        command += [
            "--num-prompts",
            16,
            "--max-concurrency",
            concurrency,
            "--seed",
            seed + concurrency,
            "--temperature",
            0,
        ]
        command += [
            "--percentile-metrics",
            "ttft,tpot,e2el",
            "--save-result",
            "--result-filename",
            tmp_path / "theirs.json",
        ]
        subprocess.run(list(map(str, command)), check=True, capture_output=True, env=os.environ | VLLM_ENVIRONMENT)
        result = json.loads((tmp_path / "theirs.json").read_text())
        return [result[key] for key in ("mean_ttft_ms", "mean_tpot_ms", "mean_e2el_ms", "output_throughput")]

    runs = [ours(), theirs(10), theirs(20), ours()]
    for name, (a, b, c, d) in zip(
        ("TTFT ms", "TPOT ms", "latency ms", "tokens/s"), zip(*runs, strict=True), strict=True
    ):
        change = (a + d) / (b + c) - 1
        print(f"concurrency {concurrency} {name}: ours {a:.1f}, {d:.1f}; theirs {b:.1f}, {c:.1f}; {change:+.1%}")
        assert a + d == approx(b + c, rel=0.25)
