"""Real Triton, with a model that answers once after 100 ms and a decoupled one that answers three times."""

import pytest
from pytest import approx

from tests.support.bench import bench
from tests.support.programs import tokenpulse
from tests.support.real import MODEL, triton
from tests.support.sidecar import QUICK, probe, sidecar

pytestmark = pytest.mark.integration
OUTER = '$.outputs[?(@.name=="generated_text")].data[0]'
BODY = '{"inputs": [{"name": "text_input", "shape": [1], "datatype": "BYTES", "data": ["{{prompt}}"]}]}'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with triton(tmp_path_factory.mktemp("triton")) as (url, metrics_url):
        yield lambda path="": (url + path, "--metrics-url", metrics_url)


def test_the_nested_reply_counts_the_tokens_of_moon_alone(server, tmp_path):
    (tmp_path / "body.json").write_text(BODY)
    custom = ("--api", "custom", "--body", tmp_path / "body.json", "--text-path", OUTER, "--text-path", "$.response")
    run = bench(
        tmp_path, *server("/v2/models/moon/infer"), *custom, "--tokenizer", MODEL, "--requests", "3", "--store-text"
    )
    assert [(r["reply"], r["output_tokens"], r["token_source"]) for r in run.records] == [("moon", 1, "tokenizer")] * 3


@pytest.mark.parametrize(
    ("route", "modes"), [("/infer", ["plain"]), ("/generate", ["stream", "plain"]), ("", ["stream", "plain"])]
)
def test_probe_lines_up_by_scrapes(server, route, modes):
    records = probe(*server(f"/v2/models/moon{route}"))
    assert [(r["mode"], r["phase_source"], r["output_tokens"]) for r in records] == [
        (mode, "scrape", None) for mode in modes
    ]
    assert all(0.1 <= record["phases"]["inference"] < record["duration_seconds"] for record in records)


def test_an_unknown_count_says_how_to_get_one(server):
    shown = tokenpulse("probe", *server("/v2/models/moon/infer")).stdout
    assert f"--text-path '{OUTER}' --text-path '$.response' and --tokenizer" in shown


def test_several_models_need_a_choice(server):
    result = tokenpulse("probe", *server())
    assert (result.returncode, result.stderr) == (
        2,
        "tokenpulse: choose a model with --model; the server offers moon, moon_stream\n",
    )


def test_a_model_that_answers_from_a_thread_is_implausible(server, tmp_path):
    with sidecar(tmp_path, *server(), "--model", "moon_stream", "--prompt", "background", *QUICK) as watching:
        metrics = watching.until(
            lambda metrics: (
                (metrics("inconsistencies_total", kind="implausible") or 0) > 2
                and metrics("server_queue_seconds_count")
                and metrics("server_inference_seconds_count") is None
            )
        )
    unexplained, outside = (
        metrics("request_phase_seconds_sum", phase=name) or 0 for name in ("unexplained", "outside")
    )
    assert unexplained > max(0.3, outside)


def test_the_sidecar(server, tmp_path):
    with sidecar(tmp_path, *server(), "--model", "moon_stream", *QUICK) as watching:
        metrics = watching.until(
            lambda metrics: metrics("server_inference_seconds_count") and metrics("lined_up_duration_seconds_count")
        )
    assert metrics("target_info", server="triton", version="2.51.0") == 1
    assert 0.1 <= metrics.mean("time_to_first_token_seconds") < metrics.mean("request_duration_seconds") - 0.1
    assert (metrics("requests_total", mode="plain"), metrics("server_output_tokens_total")) == (None, None)


def test_a_sweep_finds_the_queue(server, tmp_path):
    run = bench(tmp_path, *server("/v2/models/moon/infer"), "--concurrency", "1,4", "--requests", "8")
    alone, crowded = (step["phases"] for step in run.steps)
    assert alone["queue"]["mean"] < 0.05 < 0.2 < crowded["queue"]["mean"]
    assert crowded["inference"]["mean"] == approx(0.1, abs=0.05)
    assert run.steps[1]["output_tokens_per_second"] is None
