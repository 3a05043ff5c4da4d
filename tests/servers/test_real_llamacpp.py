"""Real llama-server with a real model."""

import json
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from collector.config.resolve import resolve
from collector.history import learned
from tests.health.replying import SOUND, probed
from tests.support.bench import bench
from tests.support.programs import program, tokenpulse, wait_for
from tests.support.prometheus import prometheus
from tests.support.real import MODEL, llama_server
from tests.support.sidecar import get, probe, sidecar

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama"), "--metrics", "-np", 1) as url:
        yield url


def test_promql_reads_ttft_phases_and_throughput(url, tmp_path):
    flags = ("--interval", "1s", "--scrape-interval", "500ms", "--output-tokens", "6")
    with (
        sidecar(tmp_path, url, *flags) as watching,
        prometheus(tmp_path, [watching.url.removeprefix("http://")]) as store,
    ):

        def value(query):
            return wait_for(lambda: [found for _, found in store.query(query) if found > 0], timeout=180)[0]

        def mean(name, labels=""):
            return " / ".join(f'sum(tokenpulse_{name}_{part}{{mode="stream"{labels}}})' for part in ("sum", "count"))

        assert value("rate(tokenpulse_server_output_tokens_total[1m])") < 1000
        assert value(f"{mean('time_to_first_token_seconds')} / ({mean('request_duration_seconds')})") < 1
        inference = mean("request_phase_seconds", ',phase="inference",source="body"')
        assert 0.7 < value(f"{inference} / ({mean('request_duration_seconds')})") <= 1
        assert value(
            "sum(tokenpulse_request_phase_seconds_sum) / sum(tokenpulse_lined_up_duration_seconds_sum)"
        ) == approx(1)
        assert {labels["phase"] for labels, _ in store.query("tokenpulse_request_phase_seconds_count")} == {
            "inference",
            "unexplained",
        }
        assert store.query('tokenpulse_target_info{server="llamacpp",model="smollm2"}')
        metrics = watching.metrics()
    check = subprocess.run(
        [program("promtool"), "check", "metrics"], input=metrics.text, capture_output=True, text=True
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_our_prompt_draws_a_full_answer_unforced_and_misses_the_cache(url):
    first, second = probe(url, "--natural-stop", "--temperature", "0")
    assert [(r["output_tokens"], r["finish_reason"]) for r in (first, second)] == [(32, "length")] * 2
    assert second["input_tokens"] - second["cached_tokens"] > 25
    assert first["tpot_seconds"] == approx(first["decode_seconds"] / 31, rel=0.2)


def test_probe_says_what_llamacpp_cannot_tell(url):
    shown = tokenpulse("probe", url, "--mode", "plain", "--output-tokens", "2").stdout
    assert all(
        words in shown for words in ("llama.cpp", "prefill", "decode", "Queue time: this server does not report it")
    )


def test_prompts_sized_by_the_servers_tokenizer_are_exact(url, tmp_path):
    run = bench(
        tmp_path, url, "--api", "completions", "--input-tokens", "40", "--output-tokens", "2", "--requests", "3"
    )
    assert [(record["input_tokens"], record["output_tokens"]) for record in run.records] == [(40, 2)] * 3


def test_conversations_get_the_cache_hits_they_were_built_for(url, tmp_path):
    workload = (
        "--turns",
        "4",
        "--input-tokens",
        "150",
        "--cache-hit-ratio",
        "0.7",
        "--output-tokens",
        "8",
        "--count-template",
    )
    run = bench(tmp_path, url, *workload, "--tokenizer", MODEL, "--requests", "8", "--warmup", "1", timeout=280)
    [step] = run.steps
    assert step["cache_hit_ratio"] == approx(0.7, abs=0.05)
    assert step["input_tokens"] / 8 == approx(150, rel=0.05)
    assert [turn["turn"] for turn in step["turns"]] == [0, 1, 2, 3]


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_the_other_apis_count_a_conversation_as_chat_does(url, tmp_path, api):
    flags = ("--prompt", "Count to fifty.", "--system-prompt", "Be exact.", "--turns", "2", "--requests", "2")
    flags += ("--output-tokens", "4", "--temperature", "0", "--mode", "both")

    def counts(api):
        records = bench(tmp_path, url, "--api", api, *flags).records
        return [(r["outcome"], r["mode"], r["input_tokens"], r["output_tokens"]) for r in records]

    assert counts(api) == counts("chat")


def test_a_wrong_rope_base_pages_and_the_sound_model_does_not(url, tmp_path):
    """The sidecar starts from what the model has said before, which would take minutes to hear again."""
    [config] = resolve("run", {"url": url, "output_tokens": "16"}).targets
    known = probed(SOUND, settings=config.probes[0].request, model="smollm2").detector.state()
    learned.write_state(learned.learned_path(tmp_path, "t"), learned.encode_state("t", known))
    flags = (
        "--name",
        "t",
        "--state-dir",
        tmp_path,
        "--output-tokens",
        "16",
        "--interval",
        "100ms",
        "--learn-for",
        "5s",
    )
    flags += ("--timeout", "2m")
    with sidecar(tmp_path, url, *flags) as watching:
        wait_for(lambda: (watching.metrics()("requests_total", outcome="ok") or 0) >= 4, timeout=240)
        wait_for(lambda: "resemble the earlier ones" in watching.status()["conditions"]["wrong_output"]["summary"])
        assert "wrong_output" not in watching.log
    with llama_server(tmp_path, "--rope-freq-base", 10) as damaged, sidecar(tmp_path, damaged, *flags) as watching:
        wait_for(lambda: watching.metrics()("alert", alert="RepliesWrong", severity="page"), timeout=240)


def test_probes_for_a_schema_and_a_tool_call(tmp_path):
    city = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    city["additionalProperties"] = False
    schema = ("--json-schema", json.dumps(city))
    tool = ("--tool", json.dumps({"name": "get_weather", "parameters": city}), "--prompt", "Call the tool get_weather.")
    with llama_server(tmp_path, "--jinja", "--chat-template-file", Path(__file__).with_name("tools.jinja")) as url:
        flags = (url, "--temperature", 0, "--mode", "stream")
        assert probe(*flags, *schema)[0]["finish_reason"] == "stop"
        (call,) = probe(*flags, *tool)
        assert (call["finish_reason"], call["no_tpot_reason"]) == ("tool_calls", "held_call")
        cut = tokenpulse("probe", *flags, *schema, "--output-tokens", 3)
        assert cut.returncode == 1 and "not judged in" in cut.stdout and "raise --output-tokens" in cut.stderr


def test_watching_does_not_wake_a_sleeping_model(tmp_path):
    with llama_server(tmp_path, "--metrics", "--sleep-idle-seconds", 1) as url:
        wait_for(lambda: json.loads(get(f"{url}/props"))["is_sleeping"])
        with sidecar(tmp_path, url, "--interval", "100ms", "--scrape-interval", "100ms") as watching:
            wait_for(lambda: "asleep or unloaded" in watching.log)
            assert json.loads(get(f"{url}/props"))["is_sleeping"]
            assert not watching.metrics()("requests_total")
