"""Real llama-server with a real embedding model and a real reranker."""

import pytest

from tests.support.bench import bench
from tests.support.encoder_models import damaged
from tests.support.programs import tokenpulse, wait_for
from tests.support.real import ENCODERS, installed, llama_encoder, llama_server
from tests.support.sidecar import probe, sidecar

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("task", ENCODERS)
def test_the_task_is_detected_and_probed_and_loaded(task, tmp_path):
    with llama_encoder(tmp_path, task, "--metrics") as url:
        [record] = probe(url)
        run = bench(tmp_path, url, "--inputs", 4, "--input-tokens", 20, "--requests", 3)
    assert (record["task"], record["inputs"], record["bad_vector"]) == (task, 2, False)
    assert [each["inputs"] for each in run.records] == [4] * 3
    assert all(4 * 18 <= each["input_tokens"] <= 4 * 36 for each in run.records)  # A reranker reads the query too.


def test_a_chat_model_that_may_also_embed_is_still_asked_to_chat(tmp_path):
    with llama_server(tmp_path, "--embeddings") as url:
        [record] = probe(url, "--mode", "plain", "--output-tokens", 2)
    assert (record["task"], record["output_tokens"]) == (None, 2)


def test_nans_fail_a_probe(tmp_path):
    weights = damaged(installed(ENCODERS["embeddings"]), tmp_path / "nan.gguf", nan=True)
    with llama_encoder(tmp_path, "embeddings", weights=weights) as url:
        shown = tokenpulse("probe", url)
    assert shown.returncode == 1 and "not finite" in shown.stderr


def test_other_weights_under_the_same_name_page(tmp_path):
    flags = ("--name", "t", "--state-dir", tmp_path / "state", "--interval", "100ms", "--learn-for", "5s")
    with llama_encoder(tmp_path, "embeddings") as url, sidecar(tmp_path, url, *flags) as watching:
        watching.more("ok", 30)
        wait_for(lambda: "has not moved" in watching.status()["conditions"]["wrong_output"]["summary"])
        assert "wrong_output" not in watching.log
    weights = damaged(ENCODERS["embeddings"], tmp_path / "other.gguf", noise=0.2)
    with llama_encoder(tmp_path, "embeddings", weights=weights) as url, sidecar(tmp_path, url, *flags) as watching:
        wait_for(lambda: watching.metrics()("alert", alert="RepliesWrong", severity="page"))
        assert "search index" in watching.status()["conditions"]["wrong_output"]["summary"]
    report = tokenpulse("report", tmp_path / "state", "--out", tmp_path / "report.html")
    assert "1 paged" in report.stdout and "input tokens/s" in (tmp_path / "report.html").read_text()
