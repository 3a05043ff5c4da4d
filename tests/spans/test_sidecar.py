"""The sidecar with `--spans`, alone and with the tap."""

import pytest

from collector.base import limits
from tests.support.programs import free_port, wait_for
from tests.support.sidecar import sidecar
from tests.support.simulator import FAST, simulator
from tests.support.web import WEB

BODY = {"inputs": "Say a few words", "parameters": {"max_new_tokens": 5}}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    address = f"127.0.0.1:{free_port()}"
    flags = ("--spans", address, "--tap", "127.0.0.1:0", "--interval", "200ms", "--slo", "queue.p90<100ms")
    with (
        simulator(*FAST, "--otlp-endpoint", f"http://{address}") as server,
        sidecar(tmp_path_factory.mktemp("spans"), server.url, *flags) as running,
    ):
        running.until(lambda metrics: metrics("traced_requests_total", result="joined"))
        server.faults(queue_delay_seconds=0.2)
        tap = running.listener("tap")
        for url in (tap, tap, tap, server.url, server.url):
            assert WEB.post(f"{url}/generate_stream", json=BODY).is_success
        for url in (tap, server.url):
            assert WEB.post(f"{url}/generate", json={"inputs": ""}).status_code == 422
        running.until(lambda metrics: metrics("user_requests_total") == 7)
        yield running


def test_tgis_streams_get_phases_through_the_tap(rig):
    records = rig.requests("source=tap&outcome=ok")
    assert len(records) == 3
    for record in records:
        assert record["phase_source"] == "spans"
        assert record["phases"]["queue"] >= 0.2
        assert record["phases"]["outside"] > 0
        assert sum(record["phases"].values()) == pytest.approx(record["duration_seconds"])


def test_requests_that_pass_no_tap_count_once_without_outside(rig):
    records = rig.requests("source=spans&outcome=ok")
    assert [record["output_tokens"] for record in records] == [5, 5]
    assert all("outside" not in record["phases"] for record in records)


def test_probes_get_phases_and_are_no_users(rig):
    metrics = rig.more("ok", 20)
    assert metrics("request_phase_seconds_count", mode="stream", phase="queue", source="spans")
    assert metrics("user_requests_total", outcome="ok") == 5
    assert metrics("user_requests_total", outcome="invalid") == 2
    assert metrics("user_output_tokens_total") == 25


def test_an_objective_says_that_it_counts_users(rig):
    metrics = rig.metrics()
    assert metrics("objective_events_total", source="users") == 5
    assert metrics("objective_good_total", source="users") == 0
    assert [sample.labels["source"] for sample in metrics.find("objective_target_ratio")] == ["users"]
    assert rig.status()["objectives"][0]["source"] == "users"


def test_an_oversized_batch_is_refused_and_counted(rig):
    headers = {"content-type": "application/x-protobuf"}
    answer = WEB.post(f"{rig.listener('spans')}/v1/traces", content=bytes(limits.SPAN_BATCH_BYTES + 1), headers=headers)
    assert answer.status_code == 413
    wait_for(lambda: rig.metrics()("span_batches_refused_total", reason="too_large") == 1)
