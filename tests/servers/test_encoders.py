"""Servers that embed or rerank, scripted as their source says."""

import json

import pytest
from pytest import approx

from tests.support.bench import bench
from tests.support.detected import observe
from tests.support.encoding import VECTOR, answer, embeddings, tei
from tests.support.mock import Mock, reply
from tests.support.programs import tokenpulse
from tests.support.sidecar import probe

ONLY_POST = reply({"detail": "Method Not Allowed"}, 405)


def listing(owner):
    return {"/v1/models": reply({"data": [{"id": "m", "owned_by": owner}]})}


@pytest.mark.parametrize(
    ("pages", "task"),
    [
        (listing("vllm") | {"/v1/completions": ONLY_POST, "/v1/embeddings": ONLY_POST}, "generation"),
        (listing("vllm") | {"/v1/embeddings": ONLY_POST, "/v1/rerank": ONLY_POST}, "embeddings"),
        (listing("vllm") | {"/v1/rerank": ONLY_POST}, "rerank"),
        (listing("vllm"), "generation"),
        (listing("sglang") | {"/model_info": reply({"is_generation": True})}, "generation"),
        (listing("sglang") | {"/model_info": reply({"is_generation": False})}, "embeddings"),
    ],
)
def test_what_a_server_is_for_is_detected(pages, task):
    with Mock(answer, pages) as server:
        assert observe(server.url).server.task == task
        assert not server.posts


@pytest.mark.parametrize(
    ("model_type", "path", "posted"),
    [("embedding", "", "/v1/embeddings"), ("embedding", "/embed", "/embed"), ("reranker", "", "/rerank")],
)
def test_tei_gets_the_full_line_up(model_type, path, posted):
    with tei(model_type) as server:
        [record] = probe(server.url + path)
        assert [each.path for each in server.posts] == [posted]
    assert (record["inputs"], record["input_tokens"], record["bad_vector"]) == (2, 40, False)
    phases = record["phases"]
    assert (phases["validation"], phases["queue"], phases["inference"]) == approx((0.001, 0.005, 0.011))
    assert sum(phases.values()) == approx(record["duration_seconds"])


def test_teis_metrics_without_its_failures_which_count_inputs():
    with tei() as server:
        target = observe(server.url)
    snapshot = target.view().snapshot
    assert target.server.kind == "tei"
    assert snapshot.requests == {"ok": 9}
    assert (snapshot.gauges, snapshot.counters) == ({"requests_waiting": 6}, {"input_tokens": 900})
    assert snapshot.histograms["queue"].sum == 0.045


@pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/rerank", "/v2/rerank", "/rerank", "/api/embeddings"])
def test_a_whole_url_is_called_as_it_is(path):
    with Mock(answer) as server:
        shown = tokenpulse("probe", server.url + path, "--model", "m")
        assert [each.path for each in server.posts] == [path]
    assert shown.returncode == 0 and "inputs: 2, with 40 tokens" in shown.stdout
    assert not any(word in shown.stdout for word in ("first token", "finish reason"))


def test_an_older_vllm_that_has_every_route_is_asked_for_embeddings_once_it_refuses_chat():
    def only_embeds(request):
        refusal = reply({"message": "The model does not support Chat Completions API", "code": 400}, 400)
        return answer(request) if request.path == "/v1/embeddings" else refusal

    with Mock(only_embeds, listing("vllm") | {"/v1/completions": ONLY_POST}) as server:
        assert {record["task"] for record in probe(server.url)} == {"embeddings"}


def test_a_classifier_is_not_probed():
    with tei("classifier") as server:
        shown = tokenpulse("probe", server.url)
        assert not server.posts
    assert shown.returncode == 2 and "a classifier cannot be probed" in shown.stderr


def test_a_rerankers_inputs_are_those_that_were_sent(tmp_path):
    with Mock(reply({"results": [{"index": 0, "relevance_score": 1}]})) as server:
        run = bench(tmp_path, f"{server.url}/v1/rerank", "--inputs", 5, "--extra-body", '{"top_n": 1}', "--requests", 2)
    assert [(each["inputs"], each["bad_vector"]) for each in run.records] == [(5, False)] * 2


@pytest.mark.parametrize("vectors", [[VECTOR], [VECTOR, [0, 0, 0]], [[0.123456] * 40_000, [0] * 40_000]])
def test_probe_fails_on_a_missing_or_unusable_vector(vectors):
    with Mock(reply(embeddings(vectors))) as server:
        shown = tokenpulse("probe", f"{server.url}/v1/embeddings")
    assert shown.returncode == 1 and "a vector or a score is missing" in shown.stderr


@pytest.mark.parametrize(
    "path", ["/v1/audio/speech", "/v1/images/generations", "/classify", "/v1/ranking", "/embedding"]
)
def test_a_route_that_is_not_supported_is_named(path):
    with Mock() as server:
        shown = tokenpulse("probe", server.url + path)
        assert not server.posts
    assert shown.returncode == 2 and "is not supported" in shown.stderr


def test_bench_sends_the_number_of_inputs_and_reports_only_what_applies(tmp_path):
    with Mock(answer) as server:
        run = bench(tmp_path, f"{server.url}/v1/embeddings", "--inputs", 5, "--requests", 4, "--hourly-cost", 2)
        texts = [text for each in server.posts for text in each.json["input"]]
    assert len(texts) == len(set(texts)) == 5 * len(server.posts)
    [step] = run.steps
    assert step["inputs_per_second"] == approx(5 * step["requests_per_second"])
    assert step["cost_per_million_input_tokens"] == approx(2e6 / 3600 / step["input_tokens_per_second"])
    assert step["output_tokens_per_second"] is None
    assert "inputs/s" in run.result.stdout and "TTFT" not in run.result.stdout
    assert json.dumps(VECTOR[1]) not in (run.folder / "records.jsonl").read_text()
