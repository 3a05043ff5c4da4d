"""The load that `bench` offers, and what it makes of the replies."""

import json
import signal
import threading
import time
from statistics import mean, median

import pytest
from pytest import approx

from tests.bench.test_settings import few_descriptors
from tests.support.bench import bench, bench_in_background
from tests.support.mock import RESET, Mock, chat, completion, delta, reply, sse, stream_head
from tests.support.programs import free_port, tokenpulse, wait_for
from tests.support.real import MODEL
from tests.support.sidecar import sidecar
from tests.support.simulator import simulator
from tests.support.tls import certificates

pytestmark = pytest.mark.integration


def prompts(server):
    return [request.json["messages"][-1]["content"] for request in server.posts]


def report_without_client_lag(run):
    """Rebuild the run's summary as if the client had never lagged, which a busy machine does not promise."""
    lines = []
    for record in run.records:
        record["client_lag_seconds"] = record["client_stall_seconds"] = 0
        record["schedule_lag_seconds"] = record.get("slot_wait_seconds", 0)
        lines.append(json.dumps(record) + "\n")
    (run.folder / "records.jsonl").write_text("".join(lines))
    result = tokenpulse("report", run.folder)
    assert result.returncode == 0, result.stderr


def test_a_sweep_through_saturation_matches_the_true_timings(tmp_path):
    load = ("--concurrency", "1,4,12", "--requests-per-client", "4", "--output-tokens", "16")
    engine = ("--max-batch-size", "4", "--decode-base", "40ms", "--prefill-base", "1ms", "--prefill-per-token", "0")
    with simulator(*engine) as server:
        began = time.monotonic()
        run = bench(tmp_path, server.url, *load)
        command_seconds = time.monotonic() - began
        truth = {timing["trace_id"]: timing for timing in server.timings()}
    for step in run.steps:
        true = [truth[record["trace_id"]] for record in run.records if record["step"] == step["step"]]
        true_mean = {name: mean(timing[name] for timing in true) for name in true[0] if name.endswith("_seconds")}
        assert step["requests"] == {"ok": 4 * step["concurrency"], "failed": 0, "cancelled": 0}
        assert step["input_tokens"] == 128 * len(true)
        assert step["output_tokens"] == 16 * len(true)
        assert step["phase_source"] == "scrape"
        assert step["phases"]["queue"]["p99"] is None
        assert step["phases"]["queue"]["mean"] == approx(true_mean["queue_seconds"], abs=1e-4)
        assert step["phases"]["inference"]["mean"] == approx(true_mean["inference_seconds"], abs=1e-4)
        halfway = (true_mean["first_token_seconds"] + true_mean["total_seconds"]) / 2
        assert true_mean["first_token_seconds"] <= step["ttft_seconds"]["mean"] < halfway
        # Each client sends its requests one after another, so a step lasts at least as long as the average client's.
        shortest = sum(timing["total_seconds"] for timing in true) / step["concurrency"]
        assert step["elapsed_seconds"] >= shortest
        assert step["output_tokens_per_second"] <= 16 * len(true) / shortest

    assert sum(step["elapsed_seconds"] for step in run.steps) < command_seconds
    assert sum(step["output_tokens"] / step["output_tokens_per_second"] for step in run.steps) < command_seconds
    # Load delays some readings, but only a fault makes every first token late by a whole decode step.
    errors = [record["ttft_seconds"] - truth[record["trace_id"]]["first_token_seconds"] for record in run.records]
    assert 0 <= min(errors) < 0.04

    report_without_client_lag(run)
    assert run.summary["conclusion"].startswith("Throughput stops growing at concurrency 4")
    assert "At concurrency 12 what grows is queue time" in run.summary["conclusion"]


def test_objectives_give_goodput_and_the_exit_code(tmp_path):
    delays = iter([0.01, 0.01, 0.01, 2, *[0.01] * 4])
    missed = ("--slo", "ttft.p99<1500ms", "--threshold-tps", "2")
    with Mock(lambda request: chat(request, first=next(delays))) as server:
        [step] = bench(tmp_path, server.url, "--requests", "4", *missed, code=1).steps
        bench(tmp_path, server.url, "--requests", "4", "--slo", "ttft.p50<1500ms", "--slo", "errors<1%", code=0)
    assert step["goodput_per_second"] == approx(0.75 * step["requests_per_second"])
    assert step["slos"][0]["met"] is False
    assert step["slos"][0]["few_samples"] is True
    assert step["below_threshold"] == 1


def test_an_objective_that_cannot_be_measured_is_not_met(tmp_path):
    with Mock() as server:
        [step] = bench(tmp_path, server.url, "--requests", "2", "--mode", "plain", "--slo", "ttft.p99<1s", code=1).steps
    assert step["slos"][0]["value"] is None
    assert step["goodput_per_second"] is None


def test_nothing_listening(tmp_path):
    run = bench(tmp_path, f"127.0.0.1:{free_port()}", "--requests", "5", code=1)
    [step] = run.steps
    assert step["requests"] == {"ok": 0, "failed": 5, "cancelled": 0}
    assert run.summary["partial"] is False
    assert step["request_duration_seconds"] is None
    assert step["output_tokens"] is None
    assert step["output_tokens_per_second"] is None
    assert "No request succeeded: connection refused" in run.result.stdout


def test_a_timed_run_gives_up_when_nothing_can_work(tmp_path):
    with Mock(reply("", 401)) as server:
        run = bench(tmp_path, server.url, "--concurrency", "4,8", "--duration", "10m", code=1)
    assert (run.summary["stopped_by"], len(run.steps)) == ("every request failed", 1)


def test_failures_add_nothing_to_latency_or_throughput(tmp_path):
    def every_other(request):
        return (
            chat(request) if len(server.posts) % 2 else sse(delta("a"), 1.0, {"error": {"message": "boom"}}, "[DONE]")
        )

    with Mock(every_other) as server:
        run = bench(tmp_path, server.url, "--requests", "4", code=1)
    [step] = run.steps
    successes = [record["duration_seconds"] for record in run.records if record["outcome"] == "ok"]
    assert step["errors"] == {"server_error": {"count": 2, "example": "boom (POST /v1/chat/completions)"}}
    assert step["output_tokens"] == 6
    assert step["request_duration_seconds"]["count"] == 2
    assert step["request_duration_seconds"]["max"] == approx(max(successes))


def test_three_hundred_requests_are_open_at_once(tmp_path):
    everyone = threading.Barrier(300, timeout=60)
    with Mock(lambda request: (everyone.wait(), chat(request))[1]) as server:
        assert (
            bench(tmp_path, server.url, "--concurrency", "300", "--requests", "300").steps[0]["requests"]["ok"] == 300
        )


def test_an_open_loop_reports_latency_from_the_due_time(tmp_path):
    """A request is due every 0.1 s and takes 0.5 s, so each waits at least 0.4 s longer than the one before."""
    load = ("--rate", "10", "--arrival", "constant", "--max-concurrency", "1", "--requests", "8")
    with Mock([0.5, reply(completion())]) as server:
        run = bench(tmp_path, server.url, *load, "--mode", "plain")
        ended = time.monotonic()
    [step] = run.steps
    # The upper bounds come from the server's clock. The step began after server detection sent its first request.
    began = server.requests[0].at
    longest_lags = [post.at - (began + 0.1 * index) for index, post in enumerate(server.posts)]
    duration, lag = step["request_duration_seconds"]["mean"], step["schedule_lag_seconds"]["mean"]
    assert 0.5 <= duration <= (ended - began) / 8
    assert 1.4 <= lag <= mean(longest_lags)
    assert step["duration_from_due_seconds"]["mean"] == approx(duration + lag)
    assert 3.3 <= step["duration_from_due_seconds"]["max"] <= ended - (began + 0.7)

    # A wait for the concurrency cap is not the client's own lag.
    assert mean(record["slot_wait_seconds"] for record in run.records) > lag / 2
    report_without_client_lag(run)
    assert run.steps[0]["client_limited"] is False


def test_arrivals_do_not_wait_for_replies(tmp_path):
    everyone = threading.Barrier(10, timeout=60)
    with Mock(lambda request: (everyone.wait(), chat(request))[1]) as server:
        run = bench(tmp_path, server.url, "--rate", "20", "--arrival", "constant", "--duration", "500ms")
    due = sorted(record["offset_seconds"] - record["schedule_lag_seconds"] for record in run.records)
    assert due == approx([0.05 * index for index in range(10)], abs=1e-6)


def test_prompts_are_fresh_unless_the_seed_is_given(tmp_path):
    sweep = ("--concurrency", "1,2,3", "--requests", "5")
    with Mock() as server:
        first, _ = (bench(tmp_path, server.url, *sweep) for _ in range(2))
        assert len({" ".join(prompt.split()[:8]) for prompt in prompts(server)}) == 30
        bench(tmp_path, server.url, *sweep, "--seed", first.summary["config"]["seed"])
    assert sorted(prompts(server)[30:]) == sorted(prompts(server)[:15])
    assert prompts(server)[0][:60] not in first.all_text


def test_a_warm_up_is_sent_but_not_recorded(tmp_path):
    with Mock() as server:
        run = bench(tmp_path, server.url, "--requests", "2", "--warmup", "3", "--mode", "both")
    assert (len(set(prompts(server))), [record["mode"] for record in run.records]) == (5, ["stream", "plain"])


def test_the_servers_count_is_used_and_ours_is_shown(tmp_path):
    body = completion() | {"usage": {"prompt_tokens": 106, "completion_tokens": 3}}
    with Mock([1.0, reply(body)]) as server:
        [step] = bench(tmp_path, server.url, "--requests", "2", "--input-tokens", "100", "--mode", "plain").steps
        ended = time.monotonic()
    assert step["asked_input_tokens"] == 200
    assert step["input_tokens"] == 212
    # The step covers both replies, and lies between server detection and the command's end.
    shortest = server.posts[1].at + 1.0 - server.posts[0].at
    longest = ended - server.requests[0].at
    assert shortest <= step["elapsed_seconds"] <= longest
    assert 212 / longest <= step["input_tokens_per_second"] <= 212 / shortest


def test_conversations_feed_real_replies_back(tmp_path):
    with Mock(lambda request: reply(completion(f"reply {len(server.posts)}"))) as server:
        run = bench(tmp_path, server.url, "--turns", "3", "--requests", "5", "--think-time", "100ms", "--mode", "plain")
    assert [m["content"] for m in server.posts[2].json["messages"] if m["role"] == "assistant"] == [
        "reply 1",
        "reply 2",
    ]
    ids = [request.headers["x-conversation-id"] for request in server.posts]
    assert ids[0] == ids[1] == ids[2] != ids[3] == ids[4]
    assert server.posts[1].at - server.posts[0].at >= 0.1
    assert [turn["request_duration_seconds"]["count"] for turn in run.steps[0]["turns"]] == [2, 2, 1]


def test_a_trace_is_replayed_at_its_own_times(tmp_path):
    rows = [{"timestamp": at, "input_length": 20, "output_length": at + 1, "hash_ids": [at]} for at in (0, 300, 350)]
    (tmp_path / "trace.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with Mock() as server:
        run = bench(tmp_path, server.url, "--dataset", tmp_path / "trace.jsonl")
    assert sorted(r["offset_seconds"] - r["schedule_lag_seconds"] for r in run.records) == approx(
        [0, 0.3, 0.35], abs=1e-6
    )
    assert sorted(request.json["max_tokens"] for request in server.posts) == [1, 301, 351]


def test_whole_bodies_go_as_they_are(tmp_path):
    bodies = [
        {"model": "m", "prompt": "a", "max_tokens": 2},
        {"model": "m", "messages": [{"role": "user", "content": "b"}], "stream": True},
    ]
    (tmp_path / "bodies.jsonl").write_text("\n".join(map(json.dumps, bodies)))
    with Mock() as server:
        run = bench(tmp_path, server.url, "--dataset", tmp_path / "bodies.jsonl", "--requests", "2")
    assert [(r.path, r.json) for r in server.posts] == list(
        zip(("/v1/completions", "/v1/chat/completions"), bodies, strict=True)
    )
    assert [record["mode"] for record in run.records] == ["plain", "stream"]


def test_a_dataset_with_no_usable_row_stops_before_sending(tmp_path):
    (tmp_path / "share.json").write_text(json.dumps([{"conversations": []}] * 3))
    with Mock() as server:
        run = bench(tmp_path, server.url, "--dataset", tmp_path / "share.json", "--requests", "10", code=2)
    assert server.posts == []
    assert not run.folder.exists()
    assert "share.json" in run.result.stderr


def test_llama_recipes_files_work_as_they_are(tmp_path):
    with Mock() as server:
        parameters = {
            "MAX_NEW_TOKEN": 256,
            "CONCURRENT_LEVELS": [1, 3],
            "THRESHOLD_TPS": 7,
            "TEMPERATURE": 0.6,
            "TOP_P": 0.9,
        }
        parameters |= {
            "MODEL_ENDPOINTS": f"{server.url}/v1/chat/completions",
            "API_KEY": "bare-key",
            "SYS_PROMPT": "Help.",
        }
        parameters |= {"MODEL_PATH": str(MODEL)} if MODEL.exists() else {}
        (tmp_path / "parameters.json").write_text(json.dumps(parameters, indent="\t"))
        (tmp_path / "input.jsonl").write_text(json.dumps({"5": "Short", "25": "The usual one", "1k": "Long"}, indent=2))
        run = bench(tmp_path, "--config", tmp_path / "parameters.json")
    assert [step["concurrency"] for step in run.steps] == [1, 3]
    assert [step["requests"]["ok"] for step in run.steps] == [1, 3]
    assert None not in [step["below_threshold"] for step in run.steps]
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": "The usual one"}]
    assert server.posts[-1].json == {
        "messages": messages,
        "max_tokens": 256,
        "temperature": 0.6,
        "top_p": 0.9,
        "stream": False,
    }
    assert server.posts[-1].headers["authorization"] == "bare-key"
    assert "bare-key" not in run.all_text


def test_metrics_are_served_during_the_run(tmp_path):
    flags = ("--concurrency", "2", "--duration", "2m", "--output-tokens", "4", "--out", tmp_path / "run")
    with simulator() as server, sidecar(tmp_path, server.url, *flags, command="bench") as watching:
        metrics = watching.until(
            lambda metrics: metrics("server_output_tokens_total") and metrics("time_to_first_token_seconds_count")
        )
    assert metrics("bench_concurrency", step="0") == 2
    assert metrics("requests_total") == metrics("requests_total", probe="bench", step="0", outcome="ok")


def test_a_stall_of_the_client_is_reported_as_its_own(tmp_path):
    with Mock(lambda request: chat(request, first=0.05, gap=0.02, tokens=50)) as server:  # noqa: SIM117
        with bench_in_background(tmp_path, server.url, "--concurrency", "4", "--requests", "8") as run:
            wait_for(lambda: len(server.posts) >= 4)
            run.process.send_signal(signal.SIGSTOP)
            time.sleep(0.2)
            run.process.send_signal(signal.SIGCONT)
            assert run.process.wait(60) == 0
    assert run.steps[0]["client_limited"] is True
    assert run.steps[0]["client_stall_seconds"] > 0.15
    assert "add --workers" in run.summary["notes"][0]


def test_running_out_of_file_descriptors_is_the_clients_limit(tmp_path):
    load = ("--rate", "1000", "--arrival", "constant", "--requests", "100")
    with Mock(lambda request: chat(request, first=2)) as server:
        run = bench(tmp_path, server.url, *load, code=1, preexec_fn=few_descriptors)
    assert {record["cancelled_by"] for record in run.records} == {None, "descriptor_limit"}
    assert run.steps[0]["client_limited_by"] == "it ran out of file descriptors"
    assert "! At 1000 requests/s tokenpulse itself was a limit" in run.result.stdout

    # The first release stored no `cancelled_by`. The wording of the error must not matter either.
    old_records = [record | {"error": "reworded"} for record in run.records]
    for record in old_records:
        del record["cancelled_by"]
    (run.folder / "records.jsonl").write_text("".join(json.dumps(record) + "\n" for record in old_records))
    (run.folder / "summary.json").unlink()
    tokenpulse("report", run.folder)
    assert run.steps[0]["client_limited"] is True
    assert run.steps[0]["client_limited_by"] == "it ran out of file descriptors"


def test_a_slow_server_is_not_client_limited(tmp_path):
    with Mock(lambda request: chat(request, first=6, gap=0.1, tokens=10)) as server:
        [step] = bench(tmp_path, server.url, "--concurrency", "8", "--requests", "8").steps
    assert step["client_limited"] is False
    assert step["ttft_seconds"]["mean"] >= 6
    assert step["chunk_gap_seconds"]["p50"] == approx(0.1, rel=0.75)


def test_a_request_that_hangs_until_its_deadline_does_not_dilute_throughput(tmp_path):
    with Mock(lambda request: [600] if request is server.posts[0] else chat(request)) as server:
        [step] = bench(tmp_path, server.url, "--concurrency", "2", "--duration", "1s", "--timeout", "6s", code=1).steps
    assert step["requests"]["failed"] == 1
    assert 1 <= step["elapsed_seconds"] < 6, "the wait for the timeout must not count"


def test_goodput_is_unknown_where_a_phase_is_known_only_as_a_mean(tmp_path):
    with simulator() as server:
        [step] = bench(tmp_path, server.url, "--requests", "2", "--output-tokens", "2", "--slo", "queue.mean<9s").steps
    assert step["phase_source"] == "scrape"
    assert step["slos"][0]["met"] is True
    assert step["goodput_per_second"] is None


def test_the_time_per_token_at_concurrency_256_matches_the_true_timings(tmp_path):
    """A stream lasts 4 s, so the tolerance holds unless the client reads most streams 0.6 s late."""
    capacity = ("--max-batch-size", "256", "--max-concurrent-requests", "256")
    costs = ("--decode-base", "80ms", "--decode-per-request", "0", "--prefill-per-token", "0")
    load = ("--concurrency", "256", "--requests", "256", "--output-tokens", "50")
    with simulator(*capacity, *costs) as server:
        [step] = bench(tmp_path, server.url, *load).steps
        true_tpots = [(true["total_seconds"] - true["first_token_seconds"]) / 49 for true in server.timings()]
    assert step["output_tokens"] == 256 * 50
    assert step["tpot_seconds"]["p50"] == approx(median(true_tpots), rel=0.15)


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_a_crowd_of_streams_with_resets_among_them(tmp_path, secure):
    everyone, tls = threading.Barrier(64, timeout=60), certificates(tmp_path) if secure else None

    def answer(request):
        number = everyone.wait()
        return [0.002 * number, *(chat(request) if number % 4 else [stream_head(), 0.2, RESET])]

    with Mock(answer, tls=tls and tls.server) as server:
        flags = ("--concurrency", "64", "--requests", "64", *(("--ca-file", tls.ca) if tls else ()))
        [step] = bench(tmp_path, server.url, *flags, code=1).steps
    assert (step["output_tokens"], step["requests"]["failed"]) == (48 * 3, 16)


def test_a_last_step_that_queues_is_saturated_and_a_missed_objective_is_said(tmp_path):
    load = ("--concurrency", "1,16", "--requests-per-client", "1", "--output-tokens", "8", "--slo", "throughput>1e6")
    with simulator("--max-batch-size", "4", "--decode-base", "40ms") as server:
        said = bench(tmp_path, server.url, *load, code=1).summary["conclusion"]
    assert said.startswith("throughput>1e6 is missed at concurrency 1. The server saturates between concurrency 1 and")


def test_a_given_prompt_can_be_made_unique(tmp_path):
    with Mock() as server:
        bench(tmp_path, server.url, "--prompt", "{{unique}} hello", "--requests", "3")
    assert len({int(prompt.removesuffix(" hello")) for prompt in prompts(server)}) == 3
