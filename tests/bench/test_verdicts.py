"""What `bench` concludes when the server, or our own settings, keep a step from being what was asked for."""

import asyncio
import time

import pytest
from pytest import approx

from collector.bench.prefetch import Prefetcher
from collector.data.prompt import Prompt
from collector.workload.workload import Workload
from tests.support.bench import bench, bench_in_background
from tests.support.mock import Mock, chat, delta, reply, sse, usage
from tests.support.programs import wait_for
from tests.support.simulator import simulator
from tests.support.synthetic_runs import compare_folders

pytestmark = pytest.mark.integration
FOUR_SLOTS = ("--max-batch-size", "4", "--prefill-base", "1ms", "--prefill-per-token", "0", "--decode-base", "10ms")


def test_a_search_judges_a_streamed_step_by_its_scrapes(tmp_path):
    """Four requests fit in a batch. A fifth waits for a generation of 0.5 s, which makes the mean over 100 ms."""
    search = ("--search", "--slo", "queue.mean<50ms", "--requests-per-client", "2", "--output-tokens", "50")
    with simulator(*FOUR_SLOTS) as server:
        run = bench(tmp_path, server.url, *search, "--concurrency", "4", "--search-max", "6")
    assert {step["phase_source"] for step in run.steps} == {"scrape"}
    assert (run.summary["capacity"], run.summary["first_missed"]) == (4, 5)
    assert [step["concurrency"] for step in run.steps if step["confirming"]] == [4]


def test_a_search_over_a_traces_speed(tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("offset_ms,input_tokens,output_tokens\n" + "".join(f"{400 * n},8,20\n" for n in range(8)))
    search = ("--dataset", trace, "--search", "--speed", "1.5", "--search-max", "1.5", "--slo", "ttft.max<2s")
    with simulator(*FOUR_SLOTS) as server:
        run = bench(tmp_path, server.url, *search)
    assert "Every load up to 1.5 times the trace's pace met the objectives" in run.summary["conclusion"]
    dues = sorted(each["offset_seconds"] - each["schedule_lag_seconds"] for each in run.records if each["step"] == 1)
    assert dues == approx([0.4 * n / 1.5 for n in range(8)], abs=0.001)
    assert not any("more than once" in note for note in run.summary["notes"]), "each step has its own text"


def test_a_speed_needs_a_trace(tmp_path):
    with Mock() as server:
        assert "needs a --dataset that is a trace" in bench(tmp_path, server.url, "--speed", "2", code=2).result.stderr


def test_a_server_that_is_killed_in_a_search_has_no_capacity(tmp_path):
    search = ("--search", "--slo", "ttft.p90<5s", "--duration", "1s", "--output-tokens", "4")
    with simulator() as server, bench_in_background(tmp_path, server.url, *search) as run:
        wait_for(lambda: (run.folder / "records.jsonl").exists() and any(each["step"] for each in run.records))
        server.process.kill()
        assert run.process.wait(60) == 1
    summary = run.summary
    assert (summary["capacity"], summary["partial"], summary["verdict"]) == (None, True, "inconclusive")
    assert "could not reach the server" in summary["conclusion"]


@pytest.mark.parametrize("good", [12, 16], ids=["between steps", "within a step"])
def test_a_server_that_dies_behind_a_gateway_is_not_given_a_limit(tmp_path, good):
    with Mock(lambda request: chat(request) if len(server.posts) <= good else reply("Bad gateway", 502)) as server:
        said = bench(tmp_path, server.url, "--concurrency", "1,2", "--requests", "12", code=1).summary["conclusion"]
    assert "the server may have died or hung" in said
    assert "stops growing" not in said
    assert "saturates" not in said


def test_one_conversation_that_is_cut_short_is_no_lack_of_load(tmp_path):
    with Mock() as server:
        load = ("--rate", "4", "--turns", "2", "--think-time", "0.5s", "--duration", "2s", "--arrival", "constant")
        [step] = bench(tmp_path, server.url, *load).steps
    assert step["requests"]["ok"] == 7
    assert step["doubt"] != "conversations"


def test_a_server_that_becomes_another_model_stops_the_run(tmp_path):
    def models(request):
        return reply({"data": [{"id": "new" if server.posts else "old"}]})

    with Mock(pages={"/v1/models": models}) as server:
        run = bench(tmp_path, server.url, "--concurrency", "1,2", "--requests", "2", code=1)
    assert [step["doubt"] for step in run.steps] == ["changed"]
    assert "model new" in run.summary["conclusion"]


def test_empty_replies_pass_no_gate(tmp_path):
    with Mock(sse(delta(finish="stop"), usage(0), "[DONE]")) as server:
        gate = ("--slo", "latency.p90<5s", "--slo", "errors<1%")
        run = bench(tmp_path, server.url, "--concurrency", "1,4", "--requests", "8", *gate, code=3)
    assert [step["goodput_per_second"] for step in run.steps] == [0, 0]
    assert run.summary["conclusion"].startswith("Inconclusive: at concurrency 1, 8 of 8 replies were empty")
    assert "Replies held 0% of the tokens asked for" in run.result.stdout


def test_a_request_whose_figure_is_unknown_is_no_goodput(tmp_path):
    with Mock() as server:
        run = bench(tmp_path, server.url, "--mode", "both", "--requests", "20", "--slo", "ttft.p90<5s")
    assert run.steps[0]["goodput_per_second"] == approx(run.steps[0]["requests_per_second"] / 2)
    assert "10 successful requests lack a figure" in run.result.stdout


def test_our_own_cap_is_named_and_a_timed_step_counts_what_it_never_sent(tmp_path):
    load = ("--rate", "100,1000", "--max-concurrency", "2", "--duration", "1s")
    with Mock(lambda request: chat(request, first=0.1)) as server:
        run = bench(tmp_path, server.url, *load, code=3)
    assert [step["requests"]["ok"] + step["unsent"] for step in run.steps] == [100, 1000]
    assert max(record["offset_seconds"] for record in run.records) < 2
    assert run.summary["conclusion"].count("--max-concurrency 2 held the load back") == 1
    assert compare_folders(run.folder, run.folder, 0.05).verdict == "inconclusive"
    assert "stops growing" not in run.summary["conclusion"]


def test_a_miss_that_our_cap_caused_is_not_the_servers(tmp_path):
    load = ("--rate", "1000", "--max-concurrency", "1", "--requests", "20", "--slo", "latency.p90<1.5s")
    with Mock(lambda request: chat(request, first=0.1)) as server:
        [step] = bench(tmp_path, server.url, *load, code=3).steps
    assert (step["doubt"], step["slos"][0]["met"], step["unsent"]) == ("cap", False, 0)


def test_conversations_that_offer_less_than_the_rate_are_said_to(tmp_path):
    load = ("--rate", "8,16", "--turns", "4", "--think-time", "10m", "--duration", "1s", "--arrival", "constant")
    started = time.monotonic()
    with Mock() as server:
        run = bench(tmp_path, server.url, *load, code=3)
    assert time.monotonic() - started < 300, "thinking must not outlast the step"
    assert "at 8 requests/s, only 2 requests/s were sent" in run.summary["conclusion"]


def test_the_first_arrival_is_drawn_before_the_step_starts():
    async def first_two():
        prefetcher = Prefetcher(Workload(lambda batch, index: iter([Prompt("hi")])), 0, entries)
        await prefetcher.fill(32)
        return next(entries), (await prefetcher.take()).number

    entries = iter([(0, 1, 0.0), (1, 1, 0.5)])
    assert asyncio.run(first_two()) == ((1, 1, 0.5), 0)
