"""Real vLLM on the CPU. Opt in by naming its executable in TEST_VLLM; docs/development.md says how to install it."""

import json
import os
import subprocess

import pytest
from pytest import approx

from tests.support.bench import bench
from tests.support.real import MODEL, VLLM_ENVIRONMENT, vllm
from tests.support.sidecar import probe, sidecar

EXECUTABLE = os.environ.get("TEST_VLLM")
pytestmark = [pytest.mark.skipif(not EXECUTABLE, reason="opt in with TEST_VLLM"), pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with vllm(EXECUTABLE, tmp_path_factory.mktemp("vllm")) as url:
        yield url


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
        page = watching.more("ok", 4)
    assert (page("target_info", server="vllm"), page("server_output_tokens_live")) == (1, 1)
    assert page("request_phase_seconds_count", phase="queue", source="body") >= 3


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
