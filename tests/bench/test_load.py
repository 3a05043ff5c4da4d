"""The load that `bench` offers, and what it makes of the replies."""

import json
import signal
import threading
import time
from itertools import islice, pairwise
from statistics import mean, stdev

import pytest
from pytest import approx

from collector.bench.schedule import arrivals
from tests.benchmarks.paced import paced
from tests.support.bench import bench, bench_in_background
from tests.support.mock import RESET, Mock, chat, completion, delta, reply, sse, stream_head
from tests.support.programs import free_port, wait_for
from tests.support.real import MODEL
from tests.support.sidecar import sidecar
from tests.support.simulator import simulator
from tests.support.tls import certificates


def prompts(server):
    return [request.json["messages"][-1]["content"] for request in server.posts]


def test_a_sweep_through_saturation_matches_the_true_timings(tmp_path):
    load = ("--concurrency", "1,4,12", "--requests-per-client", "4", "--output-tokens", "16")
    engine = ("--max-batch-size", "4", "--decode-base", "40ms", "--prefill-base", "1ms", "--prefill-per-token", "0")
    with simulator(*engine) as server:
        run = bench(tmp_path, server.url, *load)
        truth = {timing["trace_id"]: timing for timing in server.timings()}
    for step in run.steps:
        true = [truth[record["trace_id"]] for record in run.records if record["step"] == step["step"]]
        assert step["requests"] == {"ok": 4 * step["concurrency"], "failed": 0, "cancelled": 0}
        assert (step["input_tokens"], step["output_tokens"]) == (128 * len(true), 16 * len(true))
        assert (step["phase_source"], step["phases"]["queue"]["p99"]) == ("scrape", None)
        for phase in ("queue", "inference"):
            assert step["phases"][phase]["mean"] == approx(
                mean(timing[f"{phase}_seconds"] for timing in true), abs=1e-4
            )
        assert step["ttft_seconds"]["mean"] == approx(mean(timing["first_token_seconds"] for timing in true), abs=0.05)
        assert step["output_tokens_per_second"] == approx(step["output_tokens"] / step["elapsed_seconds"])
    assert run.summary["conclusion"].startswith("Throughput stops growing at concurrency 4")
    assert "what grows is queue time" in run.summary["conclusion"] or run.steps[2]["client_limited"]


def test_the_search_finds_the_simulators_capacity(tmp_path):
    """Six requests fit in a batch, and a seventh waits for a whole generation."""
    with simulator("--max-batch-size", "6", "--prefill-per-token", "0") as server:
        run = bench(
            tmp_path,
            server.url,
            "--search",
            "--slo",
            "ttft.max<400ms",
            "--requests-per-client",
            "1",
            "--output-tokens",
            "60",
        )
    assert (run.summary["capacity"], [step["concurrency"] for step in run.steps]) == (6, [1, 2, 4, 8, 6, 7])


def test_objectives_give_goodput_and_the_exit_code(tmp_path):
    delays = iter([0.01, 0.01, 0.01, 0.8] * 2)
    with Mock(lambda request: chat(request, first=next(delays))) as server:
        [step] = bench(
            tmp_path, server.url, "--requests", "4", "--slo", "ttft.p99<500ms", "--threshold-tps", "4", code=1
        ).steps
        bench(tmp_path, server.url, "--requests", "4", "--slo", "ttft.p50<500ms", "--slo", "errors<1%", code=0)
    assert step["goodput_per_second"] == approx(0.75 * step["requests_per_second"])
    assert (step["slos"][0]["met"], step["slos"][0]["few_samples"], step["below_threshold"]) == (False, True, 1)


def test_an_objective_that_cannot_be_measured_is_not_met(tmp_path):
    with Mock() as server:
        [step] = bench(tmp_path, server.url, "--requests", "2", "--mode", "plain", "--slo", "ttft.p99<1s", code=1).steps
    assert (step["slos"][0]["value"], step["goodput_per_second"]) == (None, None)


def test_nothing_listening(tmp_path):
    run = bench(tmp_path, f"127.0.0.1:{free_port()}", "--requests", "5", code=1)
    [step] = run.steps
    assert (step["requests"], run.summary["partial"]) == ({"ok": 0, "failed": 5, "cancelled": 0}, False)
    assert [step[key] for key in ("request_duration_seconds", "output_tokens", "output_tokens_per_second")] == [
        None
    ] * 3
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
        [step] = bench(tmp_path, server.url, "--requests", "4", code=1).steps
    assert (step["output_tokens"], step["errors"]) == (6, {"server_error": {"count": 2, "example": "boom"}})
    assert step["request_duration_seconds"]["max"] < 1


def test_three_hundred_requests_are_open_at_once(tmp_path):
    everyone = threading.Barrier(300, timeout=60)
    with Mock(lambda request: (everyone.wait(), chat(request))[1]) as server:
        assert (
            bench(tmp_path, server.url, "--concurrency", "300", "--requests", "300").steps[0]["requests"]["ok"] == 300
        )


def test_an_open_loop_reports_latency_from_the_due_time(tmp_path):
    load = ("--rate", "10", "--arrival", "constant", "--max-concurrency", "1", "--requests", "8")
    with Mock([0.5, reply(completion())]) as server:
        [step] = bench(tmp_path, server.url, *load, "--mode", "plain").steps
    assert 0.5 <= step["request_duration_seconds"]["mean"] < 0.65
    assert 1.4 <= step["schedule_lag_seconds"]["mean"] < 1.9
    assert 1.9 <= step["duration_from_due_seconds"]["mean"] < 2.5
    assert 3.3 <= step["duration_from_due_seconds"]["max"] < 4.4
    assert "sent requests" not in (step["client_limited_by"] or "")  # waiting for the cap is not our lag


def test_arrivals_do_not_wait_for_replies(tmp_path):
    everyone = threading.Barrier(10, timeout=60)
    with Mock(lambda request: (everyone.wait(), chat(request))[1]) as server:
        run = bench(tmp_path, server.url, "--rate", "20", "--arrival", "constant", "--duration", "500ms")
    due = sorted(record["offset_seconds"] - record["schedule_lag_seconds"] for record in run.records)
    assert due == approx([0.05 * index for index in range(10)], abs=1e-6)


@pytest.mark.parametrize(("burstiness", "variation"), [(None, 0), (1, 1), (0.25, 2)])
def test_arrival_processes(burstiness, variation):
    gaps = [later - earlier for earlier, later in pairwise(islice(arrivals(50, burstiness, (1, 0)), 20_000))]
    assert (mean(gaps), stdev(gaps) / mean(gaps)) == approx((0.02, variation), rel=0.05, abs=1e-6)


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
    with Mock(reply(body)) as server:
        [step] = bench(tmp_path, server.url, "--requests", "2", "--input-tokens", "100", "--mode", "plain").steps
    assert (step["asked_input_tokens"], step["input_tokens"]) == (200, 212)
    assert step["input_tokens_per_second"] == approx(212 / step["elapsed_seconds"])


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
    assert (server.posts, run.folder.exists()) == ([], False)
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
    assert [(step["concurrency"], step["requests"]["ok"], step["below_threshold"] is None) for step in run.steps] == [
        (1, 1, False),
        (3, 3, False),
    ]
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": "The usual one"}]
    assert server.posts[-1].json == {
        "messages": messages,
        "max_tokens": 256,
        "temperature": 0.6,
        "top_p": 0.9,
        "stream": False,
    }
    assert (server.posts[-1].headers["authorization"], "bare-key" in run.all_text) == ("bare-key", False)


def test_metrics_are_served_during_the_run(tmp_path):
    flags = ("--concurrency", "2", "--duration", "2m", "--output-tokens", "4", "--out", tmp_path / "run")
    with simulator() as server, sidecar(tmp_path, server.url, *flags, command="bench") as watching:
        page = watching.until(
            lambda page: page("server_output_tokens_total") and page("time_to_first_token_seconds_count")
        )
    assert page("bench_concurrency", step="0") == 2
    assert page("requests_total") == page("requests_total", probe="bench", step="0", outcome="ok")


def test_a_stall_of_the_client_is_reported_as_its_own(tmp_path):
    with Mock(lambda request: chat(request, first=0.05, gap=0.02, tokens=50)) as server:  # noqa: SIM117
        with bench_in_background(tmp_path, server.url, "--concurrency", "4", "--requests", "8") as run:
            wait_for(lambda: len(server.posts) >= 4)
            run.process.send_signal(signal.SIGSTOP)
            time.sleep(0.2)
            run.process.send_signal(signal.SIGCONT)
            assert run.process.wait(60) == 0
    assert (run.steps[0]["client_limited"], run.steps[0]["client_stall_seconds"] > 0.15) == (True, True)
    assert "add --workers" in run.summary["notes"][0]


def test_a_slow_server_is_not_client_limited(tmp_path):
    with Mock(lambda request: chat(request, first=3, gap=0.02, tokens=20)) as server:
        [step] = bench(tmp_path, server.url, "--concurrency", "8", "--requests", "8").steps
    assert (step["client_limited"], step["chunk_gap_seconds"]["p50"]) == (False, approx(0.02, abs=0.01))


def test_a_request_that_hangs_until_its_deadline_does_not_dilute_throughput(tmp_path):
    with Mock(lambda request: [600] if request is server.posts[0] else chat(request)) as server:
        [step] = bench(tmp_path, server.url, "--concurrency", "2", "--duration", "1s", "--timeout", "6s", code=1).steps
    assert (step["requests"]["failed"], 1 <= step["elapsed_seconds"] < 4) == (1, True)


def test_goodput_is_unknown_where_a_phase_is_known_only_as_a_mean(tmp_path):
    with simulator() as server:
        [step] = bench(tmp_path, server.url, "--requests", "2", "--output-tokens", "2", "--slo", "queue.mean<9s").steps
    assert (step["phase_source"], step["slos"][0]["met"], step["goodput_per_second"]) == ("scrape", True, None)


def test_the_gap_at_concurrency_256_is_right_or_the_step_is_marked(tmp_path):
    with paced(20, 20, 50) as (url, _):
        [step] = bench(tmp_path, url, "--concurrency", "256", "--requests", "256").steps
    assert step["output_tokens"] == 256 * 50
    assert step["client_limited"] or step["tpot_seconds"]["p50"] == approx(0.02, rel=0.25)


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
