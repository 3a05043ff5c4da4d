"""A time that a server books under another phase than ours is corrected, or left unknown."""

import pytest
from pytest import approx

from collector.config.resolve import resolve
from collector.data.lineup import ServerTiming, corrected, split, timing_between
from collector.data.observation import RequestTraced
from collector.data.spans import TracedRequest
from collector.servers import registry
from collector.servers.server_info import ServerInfo
from collector.sidecar.watcher import Watcher
from tests.support.detected import observe
from tests.support.mock import Mock, completion, reply, usage
from tests.support.replay import replay_plain
from tests.support.sidecar import probe


@pytest.mark.parametrize(
    ("prompt_tokens", "prefill_ms", "seconds", "remainder"),
    [
        (40, 20, 1.6, {"outside": 0.6}),
        (40, 400, 1.01, {"outside": 0.01}),
        (40, 400, 1.6, {"unexplained": 0.6}),  # It may have waited for one of these long steps.
        (100_000, 20, 1.6, {"unexplained": 0.6}),
        (0, 20, 1.6, {"unexplained": 0.6}),
    ],
)
def test_vllms_remainder_is_the_path_only_where_nothing_else_can_explain_it(
    prompt_tokens, prefill_ms, seconds, remainder
):
    metrics = {"queue_time_ms": 100, "time_to_first_token_ms": prefill_ms, "generation_time_ms": 900 - prefill_ms}
    whole = completion() | {"usage": usage(3, prompt_tokens)["usage"], "metrics": metrics}
    phases = replay_plain(whole, seconds=seconds, kind="vllm").record.phases
    assert phases == approx({"queue": 0.1, "inference": 0.9, **remainder})


@pytest.mark.parametrize(
    ("version", "prompt_tokens", "outside"), [("0.32.0", 9000, 0.5), ("0.10.1", 9000, None), ("0.10.1", 40, 0.5)]
)
def test_an_older_vllms_total_may_leave_out_tokenizing(version, prompt_tokens, outside):
    def scraped(requests):
        lines = {"e2e_request_latency_seconds_count": 1, "e2e_request_latency_seconds_sum": 1}
        lines["prompt_tokens_total"] = prompt_tokens
        text = "".join(f"vllm:{name} {each * requests}\n" for name, each in lines.items())
        return registry.read_snapshot(text, ServerInfo(kind="vllm", version=version))

    assert split(1.5, timing_between(scraped(1), scraped(3), 2, None)).phases.get("outside") == outside


@pytest.mark.parametrize(
    ("version", "tokens", "inference"), [("3.3.7", 1024, 8), ("3.3.7", 1025, None), ("2.4.1", 2000, 8)]
)
def test_tgis_later_waits_are_not_called_inference(version, tokens, inference):
    booking = registry.booking(ServerInfo(kind="tgi", version=version))
    timing = corrected(ServerTiming(source="headers", total=9, queue=1, inference=8), booking, tokens)
    phases = split(10, timing).phases
    assert (phases["queue"], phases.get("inference"), phases["outside"], sum(phases.values())) == (1, inference, 1, 10)


@pytest.mark.parametrize(
    ("info", "gauge", "has_queue"),
    [({}, "", False), ({}, "tgi_queue_size 0\n", True), ({"max_best_of": 0}, "", True)],
    ids=["trtllm", "v3 built from source", "llamacpp"],
)
def test_the_prefill_of_tgis_trtllm_backend_is_not_called_queue(info, gauge, has_queue):
    headers = {"x-total-time": 20, "x-queue-time": 15, "x-inference-time": 5}
    answer = [0.03, reply({"generated_text": "a"}, headers=headers)]
    pages = {
        "/info": reply({"model_id": "m", "docker_label": None, "max_best_of": 2} | info),
        "/metrics": reply(
            f"{gauge}tgi_request_success 1\ntgi_request_queue_duration_count 1\ntgi_request_queue_duration_sum 1\n"
        ),
    }
    with Mock(answer, pages) as server:
        [record] = probe(server.url, "--mode", "plain")
        mirrored = observe(server.url).view().snapshot.histograms
    assert "outside" in record["phases"]
    assert ("queue" in record["phases"], "queue" in mirrored) == (has_queue, has_queue)


def test_spans_are_corrected_too():
    watcher = Watcher(resolve("run", {"url": "localhost"}).targets[0])
    watcher.target.server = ServerInfo(kind="tgi", version="3.3.7")
    passed_on = []
    watcher.requests.observe = passed_on.append
    timing = ServerTiming(source="spans", total=9, queue=1, inference=8)
    for tokens in (1000, 2000):
        traced = TracedRequest(
            trace_id="1",
            parent_id="2",
            started_at=0,
            duration_seconds=9,
            outcome="ok",
            timing=timing,
            output_tokens=tokens,
        )
        watcher.observe(RequestTraced(watcher.name, traced))
    assert [each.traced.timing.inference for each in passed_on] == [8, None]
