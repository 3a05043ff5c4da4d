"""SGLang: its published metrics endpoints, and replies shaped as its source describes them."""

import pytest
from pytest import approx

from collector.servers.registry import read_snapshot
from collector.servers.server_info import ServerInfo
from exporters.formatting import bucket_quantile
from tests.support.mock import Mock, completion, reply, sse
from tests.support.programs import shared
from tests.support.replay import replay, replay_plain
from tests.support.sidecar import probe, sidecar

MODELS = {
    "/v1/models": reply({"data": [{"id": "m", "owned_by": "sglang"}]}),
    "/server_info": reply({"version": "1.0.1"}),
}
FINAL = {
    "prompt_tokens": 7,
    "completion_tokens": 5,
    "cached_tokens": 2,
    "finish_reason": {"type": "length"},
    "e2e_latency": 0.28,
    "queue_time": 0.05,
    "forward_entry_time": 1000.06,
    "prefill_finished_time": 1000.08,
    "request_finished_ts": 1000.28,
}
PHASES = {"queue": 0.05, "inference": 0.22, "outside": 0.02, "unexplained": 0.01}


def metrics(name):
    return shared(f"captures/sglang/metrics-docs-{name}.txt").read_text()


def test_a_loaded_page():
    snapshot = read_snapshot(metrics("loaded"), ServerInfo(kind="sglang"))
    assert snapshot.gauges == {"requests_waiting": 2826, "requests_running": 162, "kv_cache_usage_ratio": 0.28}
    assert (snapshot.counters["output_tokens"], snapshot.counters["input_tokens"], snapshot.live) == (
        7557572,
        8128902,
        False,
    )
    assert bucket_quantile(snapshot.histograms["request_duration"], 0.99) == "over 60 s"


def test_both_spellings_export_the_same_series(tmp_path):
    def exported(text):
        with Mock(pages={**MODELS, "/metrics": reply(text)}) as server:  # noqa: SIM117
            with sidecar(tmp_path, server.url, "--interval", "0", "--name", "a") as watching:
                samples = watching.until(lambda metrics: metrics("server_scrape_success")).samples
        return [s for s in samples if s.name.startswith("tokenpulse_server_") and "scrape" not in s.name]

    colons = exported(metrics("one-request"))
    assert colons == exported(metrics("one-request").replace("sglang:", "sglang_"))
    assert {s.name: s.value for s in colons}["tokenpulse_server_output_tokens_total"] == 8


@pytest.mark.parametrize(
    "texts", [("a", "a b c", "a b c d e"), ("a", " b c", " d e")], ids=["cumulative", "incremental"]
)
def test_a_native_stream(texts):
    metas = [{"completion_tokens": 1}, {"completion_tokens": 3}, FINAL]
    pieces = [(0.1 * (n + 1), {"text": texts[n], "meta_info": metas[n]}) for n in range(3)]
    exchange = replay([*pieces, (0.3, "[DONE]")], kind="sglang", url="localhost")
    record = exchange.record
    assert (exchange.text, record.output_tokens, record.cached_tokens, record.finish_reason) == (
        "a b c d e",
        5,
        2,
        "length",
    )
    assert (record.tpot_seconds, record.phases, record.prefill_seconds) == (approx(0.05), approx(PHASES), approx(0.02))


def test_chat_carries_meta_info_in_its_choice():
    body = completion()
    body["choices"][0]["meta_info"] = FINAL
    assert replay_plain(body, seconds=0.3, kind="sglang").record.phases == approx(PHASES)


def test_it_is_detected_and_sent_its_own_body():
    final = {"text": "a", "meta_info": {**FINAL, "e2e_latency": None}}
    with Mock(lambda request: sse(final, "[DONE]") if request.streams else reply(final), MODELS) as server:
        assert [record["output_tokens"] for record in probe(server.url)] == [5, 5]
    assert [request.path for request in server.posts] == ["/generate"] * 2
    assert server.posts[0].json["sampling_params"] == {"max_new_tokens": 32, "ignore_eos": True}
