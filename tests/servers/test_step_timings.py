"""The servers' own timings of their steps, on pages that real servers wrote."""

from pytest import approx

from collector.data.snapshot import Histogram
from collector.servers.registry import read_snapshot
from collector.servers.server_info import ServerInfo
from tests.support.replay import captured_snapshot
from tests.support.simulator import FAST, simulator


def added_by_five_requests(kind):
    before, after = (captured_snapshot(kind, f"five_requests/metrics_{when}") for when in ("before", "after"))
    return {name: value - before.counters[name] for name, value in after.counters.items()}


def test_tgi_times_decode_and_prefill_apart():
    snapshot = captured_snapshot("tgi", "metrics_during")
    assert snapshot.histograms["decode_step"] == Histogram(3, 0.5691630169999999)
    assert snapshot.histograms["prefill_step"] == Histogram(2, 0.607235886)
    assert snapshot.gauges["batch_tokens"] == 102
    assert snapshot.prompts_counted_on_arrival


def test_the_simulator_times_its_steps_as_tgi_does():
    with simulator(*FAST) as server:
        server.generate(max_new_tokens=5)
        snapshot = read_snapshot(server.http.get("/metrics").text, ServerInfo(kind="tgi"))
    assert snapshot.histograms["prefill_step"].count == 1
    assert snapshot.histograms["decode_step"].count == 4
    assert "batch_tokens" in snapshot.gauges


def test_llamacpp_counts_steps_and_seconds():
    expected = {"steps": 60, "prefill_tokens": 54, "prefill_seconds": 5.111, "finished_decode_seconds": 7.567}
    assert added_by_five_requests("llamacpp") == approx({"output_tokens": 60, **expected})


def test_vllm_counts_a_step_for_each_token_of_requests_that_ran_alone():
    added = added_by_five_requests("vllm")
    assert added["steps"] == added["output_tokens"] == 60


def test_the_iterations_of_vllms_old_engine_are_not_steps():
    metrics = (
        "vllm:iteration_tokens_total_count 7\nvllm:gpu_prefix_cache_hit_rate 0.5\nvllm:generation_tokens_total 3\n"
    )
    assert read_snapshot(metrics, ServerInfo(kind="vllm")).counters == {"output_tokens": 3}
