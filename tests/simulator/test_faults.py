"""Each fault, and restarts."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.programs import wait_for
from tests.support.simulator import FAST, events, simulator

LONG = {"inputs": "Hi", "parameters": {"max_new_tokens": 1000}}


@pytest.fixture(scope="module")
def process():
    with simulator(*FAST, "--keep-alive", "100ms") as sim:
        yield sim


@pytest.fixture
def sim(process):
    return process.reset()


def test_a_post_replaces_the_whole_set(sim):
    clear = sim.http.get("/sim/faults").json()
    sim.faults(hang=True)
    sim.faults(overload=True)
    assert sim.http.get("/sim/faults").json() == {**clear, "overload": True}
    assert sim.faults() == clear


@pytest.mark.parametrize(
    "body",
    [
        '{"slow": 2}',
        '{"hang": 1}',
        '{"queue_delay_seconds": -1}',
        '{"decode_slowdown": 0}',
        '{"metrics": "x"}',
        "[]",
        "{",
    ],
)
def test_a_bad_fault_changes_nothing(sim, body):
    before = sim.faults(overload=True)
    reply = sim.http.post("/sim/faults", content=body)
    assert reply.status_code == 400
    assert "decode_slowdown" in reply.json()["known_keys"]
    assert sim.http.get("/sim/faults").json() == before


@pytest.mark.parametrize("phase", ["network", "validation", "queue", "inference"])
def test_a_delay_lands_in_its_phase_alone(sim, phase):
    sim.faults(**{f"{phase}_delay_seconds": 0.4})
    reply = sim.generate()
    true = sim.timings()[-1]
    spans = {name: true[f"{name}_seconds"] for name in ("network", "validation", "queue", "inference")}
    delayed = spans.pop(phase)
    assert delayed >= 0.4
    assert max(spans.values()) < 0.4
    assert reply.elapsed.total_seconds() >= true["network_seconds"] + true["total_seconds"]


def test_network_delay_spares_the_other_routes(sim):
    sim.faults(network_delay_seconds=3600)
    assert [sim.http.get(path).status_code for path in ("/health", "/metrics", "/info")] == [200] * 3


@pytest.mark.parametrize("fault", ["queue_delay_seconds", "inference_delay_seconds"])
def test_a_delayed_request_does_not_hold_up_the_batch(sim, fault):
    with ThreadPoolExecutor() as pool, sim.http.stream("POST", "/generate_stream", json=LONG) as running:
        lines = running.iter_lines()
        next(line for line in lines if line.startswith("data:"))
        sim.faults(**{fault: 3600})
        delayed = pool.submit(sim.generate)
        assert sum(line.startswith("data:") for line in lines) == 999
        assert not delayed.done()
        sim.faults()
        assert delayed.result().status_code == 200


def test_decode_slowdown(sim):
    sim.faults(decode_slowdown=200)
    sim.generate()
    true = sim.timings()[-1]
    assert true["inference_seconds"] >= 0.4
    assert true["first_token_seconds"] < true["total_seconds"] / 2


def test_overload(sim):
    sim.faults(overload=True)
    plain, stream = sim.generate(), sim.chat(stream=True)
    assert (plain.status_code, plain.json()) == (429, {"error": "Model is overloaded", "error_type": "overloaded"})
    assert stream.status_code == 200
    assert events(stream) == [{"error": {"message": "Model is overloaded", "http_status_code": 422}}, "[DONE]"]
    assert sim.metrics()['tgi_request_failure{err="overloaded"}'] == 2
    assert sim.timings()[-1]["outcome"] == "overloaded"
    assert sim.timings()[-1]["queue_seconds"] is None


def test_a_hang_looks_healthy_and_ends_when_cleared(sim):
    with sim.http.stream("POST", "/generate_stream", json=LONG) as running:
        lines = running.iter_lines()
        next(line for line in lines if line.startswith("data:"))
        sim.faults(hang=True)
        frozen = sim.metrics()["tgi_request_skipped_tokens_count"]
        with sim.http.stream("POST", "/generate_stream", json=LONG) as waiting:
            assert waiting.status_code == 200
            assert next(waiting.iter_lines()) == ":"
        metrics = sim.metrics()
        assert (metrics["tgi_request_skipped_tokens_count"], metrics["tgi_batch_current_size"]) == (frozen, 1)
        assert metrics["tgi_queue_size"] == 1, "a cancelled request stays until the scheduler gets to it"
        assert sim.http.get("/health").status_code == 200
        sim.faults(decode_slowdown=0.01)
        assert sum(line.startswith("data:") for line in lines) == 999
    assert (sim.metrics()["tgi_queue_size"], sim.metrics()['tgi_request_failure{err="dropped"}']) == (0, 1)


@pytest.mark.parametrize("count", [0, 2])
def test_error_after_tokens(sim, count):
    sim.faults(error_after_tokens=count)
    *tokens, error = events(sim.generate(path="/generate_stream"))
    assert (len(tokens), error["error_type"]) == (count, "generation")
    assert sim.generate().status_code == 424
    assert sim.metrics()['tgi_request_failure{err="generation"}'] == 2
    assert "tgi_request_duration_count" not in sim.metrics()


def test_cut_after_tokens(sim):
    sim.faults(cut_after_tokens=2)
    lines = []
    with pytest.raises(httpx.RemoteProtocolError), sim.http.stream("POST", "/generate_stream", json=LONG) as reply:
        for line in reply.iter_lines():
            lines.append(line)
    assert [json.loads(line[5:])["index"] for line in lines if line.startswith("data:")] == [1, 2]
    with pytest.raises(httpx.RemoteProtocolError):
        sim.generate()
    assert [(true["outcome"], true["output_tokens"]) for true in sim.timings()[-2:]] == [("cut", 2)] * 2


def test_metrics_faults(sim):
    sim.generate()
    sim.faults(metrics="error")
    assert sim.http.get("/metrics").status_code == 500
    sim.faults(metrics="empty")
    assert sim.http.get("/metrics").raise_for_status().text == ""
    sim.faults(metrics="hang")
    with pytest.raises(httpx.ReadTimeout):
        sim.http.get("/metrics", timeout=httpx.Timeout(30, read=0.2))
    assert sim.generate().status_code == 200
    sim.faults()
    assert sim.metrics()["tgi_request_success"] == 2


def test_restart():
    with simulator(*FAST) as sim:
        sim.generate()
        sim.faults(hang=True)
        with sim.http.stream("POST", "/generate_stream", json=LONG) as running:
            wait_for(lambda: sim.metrics()["tgi_queue_size"])
            sim.restart(1.5, model="another")
            with pytest.raises(httpx.ConnectError):
                sim.http.get("/health")
            with pytest.raises(httpx.TransportError):
                running.read()
        sim.wait_until_up()
        assert sim.http.get("/info").json()["model_id"] == "another"
        assert sim.http.get("/sim/faults").json()["hang"] is True
        sim.faults()
        assert sim.http.get("/metrics").text == ""
        sim.generate()
        log = [(true["outcome"], true["cached_tokens"]) for true in sim.timings()]
        assert log == [("ok", 0), ("dropped", None), ("ok", 0)]
        assert sim.http.post("/sim/restart", json={"down_seconds": -1}).status_code == 400
