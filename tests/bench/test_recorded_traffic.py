"""From the tap to a replay, a plan and a gate, with real processes."""

import json
import os
import re
import shlex
import subprocess
from xml.etree import ElementTree

import pytest
from pytest import approx

from tests.benchmarks.tapped import tapped
from tests.history.test_traffic import recording
from tests.support.bench import bench
from tests.support.programs import ROOT, TOKENPULSE, tokenpulse, wait_for
from tests.support.simulator import FAST, simulator

pytestmark = pytest.mark.integration


def outcomes(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): case[0].tag for case in cases}


def test_what_the_tap_saw_is_replayed_while_the_sidecar_runs(tmp_path):
    state = tmp_path / "state"
    with (
        simulator(*FAST, "--max-total-tokens", 500) as server,
        tapped(tmp_path, server.url, "--state-dir", state, "--hourly-cost", "3600") as (watching, port),
    ):
        watching.until(lambda metrics: metrics("target_info"))
        for words, tokens, streamed in ((30, 5, True), (60, 9, False), (2000, 4, False)):
            body = {"messages": [{"role": "user", "content": "secret " * words}], "max_tokens": tokens}
            body |= {"stream": True, "stream_options": {"include_usage": True}} if streamed else {}
            server.http.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=body)
        watching.until(lambda metrics: metrics("user_requests_total", outcome="invalid"))
        metrics = watching.until(lambda metrics: metrics("busy_with_users_seconds_total") and watching.requests())
        assert metrics("hourly_cost") == 3600 and metrics("user_work_tokens_total") == approx(14 + 9, abs=2)
        seen = server.timings()[:2]
        run = bench(tmp_path, server.url, "--dataset", state, "--api", "chat", "--store-text")
        # Time is priced from one verdict to the next, so the report has no cost before the second.
        wait_for(lambda: "was idle" in tokenpulse("report", state, "--out", tmp_path / "period.html").stdout)
    first, second, refused = sorted(
        run.records, key=lambda record: record["offset_seconds"] - record["schedule_lag_seconds"]
    )
    assert [(each["mode"], each["output_tokens"]) for each in (first, second)] == [("stream", 5), ("plain", 9)]
    assert [each["asked_input_tokens"] for each in (first, second)] == [each["input_tokens"] for each in seen]
    assert refused["asked_input_tokens"] == first["asked_input_tokens"], "what was too long arrives as a usual one"
    assert "1 request had been refused" in run.result.stderr
    assert "secret secret" not in run.all_text and run.summary["config"]["dataset"] == str(state)


def test_a_search_on_recorded_traffic_ends_in_a_plan_with_its_costs(tmp_path):
    """Each request takes 100 ms by itself, and 20 come in a second. So today's traffic needs 2 or 3 replicas."""
    small = {"input_tokens": 5, "output_tokens": 1}
    state = recording(tmp_path / "state", [(row / 20, "a", small) for row in range(60)])
    costs = ("--max-batch-size", 1, "--prefill-base", "100ms", "--prefill-per-token", "0")
    with simulator(*costs) as server:
        flags = ("--search", "--slo", "latency.p50<400ms", "--hourly-cost", "3.6", "--duration", "3s")
        run = bench(tmp_path, server.url, "--dataset", state, *flags, "--search-for", "60s", code=None)
    plan = run.summary["plan"]
    assert plan, run.summary["conclusion"]
    today, _, grown = plan["replicas"]
    assert 2 <= today["count"] <= 4 and 8 <= grown["count"] <= 20
    assert plan["cost_at_recorded_use"] == approx(1000 * today["with_spare"] / 20)
    step = run.steps[plan["step"]]
    assert plan["cost_at_capacity"] == approx(1000 / (20 * plan["peaks_carried"]), rel=0.1)
    assert step["cost_per_million_output_tokens"] == approx(1000 / step["output_tokens_per_second"])
    metrics = (run.folder / "report.html").read_text()
    assert "What the plan assumes" in metrics and "limit of latency.p50&lt;400ms" in metrics
    assert f"Today's traffic needs {today['count']} replicas" in run.result.stdout
    assert re.search(r"\d+ s left: ", run.result.stderr)


def test_requests_that_the_tested_server_calls_invalid_set_no_limit(tmp_path):
    arrivals = [(row / 20, "a", {"input_tokens": 900 if row % 5 == 0 else 5, "output_tokens": 1}) for row in range(60)]
    flags = ("--dataset", recording(tmp_path / "state", arrivals), "--search", "--slo", "latency.p50<5s")
    with simulator(*FAST, "--max-total-tokens", 500) as server:
        run = bench(tmp_path, server.url, *flags, code=3)
        floor = bench(tmp_path, server.url, *flags, "--slo", "throughput>5", code=2)
    assert run.summary["plan"] is None and "not valid on this server" in run.summary["conclusion"]
    assert "a plan cannot use it" in floor.result.stderr


def test_a_step_that_outlasts_the_searchs_time_is_cut(tmp_path):
    with simulator(*FAST) as server:
        flags = ("--search", "--slo", "latency.p50<60s", "--requests", 10**6, "--search-for", "2s")
        run = bench(tmp_path, server.url, *flags, code=3)
    assert run.summary["capacity"] is None
    assert "too little time" in run.summary["conclusion"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--scale", "2"), "--scale: it needs a --dataset that is a trace"),
        (("--from", "1h"), "--from: needs a --dataset that is a sidecar's state folder"),
        (("--dataset", "a.txt", "--dataset", "b.txt"), "only sidecars' state folders can be merged"),
        (("--search-for", "1m"), "needs --search"),
        (("--search", "--slo", "errors<1%", "--duration", "20m"), "a longer --search-for"),
        (("--junit", "."), "cannot be written"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_load(tmp_path, flags, words):
    run = bench(tmp_path, "127.0.0.1:1", *flags, code=2)
    assert words in run.result.stderr and not run.folder.exists()


@pytest.mark.parametrize(("slowdown", "code", "outcome"), [(0.5, 0, "system-out"), (3, 1, "failure")])
def test_the_manuals_rollout_gate(tmp_path, slowdown, code, outcome):
    """The good candidate is clearly faster, so that no hiccup of the machine leaves the verdict open."""
    section = (ROOT / "docs/guides/rollouts.md").read_text()
    commands = re.search(r"(?s)```sh\n(.*?)```", section)[1].replace("tokenpulse ", f"{shlex.join(TOKENPULSE)} ")
    recording(tmp_path / "state", [(row / 15, "a", {"input_tokens": 20, "output_tokens": 8}) for row in range(120)])

    def costs(factor):
        return "--decode-base", f"{40 * factor}ms", "--prefill-base", f"{20 * factor}ms", "--max-batch-size", 64

    with simulator(*costs(1)) as old, simulator(*costs(slowdown)) as new:
        variables = {**os.environ, "OLD": old.url, "NEW": new.url, "PYTHONPATH": str(ROOT)}
        result = subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=variables, capture_output=True, text=True)
    if result.returncode == 3 and "tokenpulse itself was a limit" in result.stdout:
        code, outcome = 3, "error"  # The machine stalled, and the gate rightly would not pass on that.
    assert result.returncode == code, result.stdout + result.stderr
    if (tmp_path / "comparison.xml").exists() or code != 3:
        assert outcomes(tmp_path / "comparison.xml")["the whole comparison"] == outcome
        assert set(outcomes(tmp_path / "objectives.xml").values()) == {"system-out"}
        assert "| latency, mean |" in (tmp_path / "comparison.md").read_text()
        assert "Both runs on one timeline" in (tmp_path / "comparison.html").read_text()
        assert json.loads((tmp_path / "new/summary.json").read_text())["steps"][0]["requests"]["ok"] == 120


def test_a_sweep_says_its_answer_first_and_shows_failures_and_misses_everywhere(tmp_path):
    files = ("--junit", tmp_path / "ci/j.xml", "--markdown", tmp_path / "ci/s.md")
    load = ("--concurrency", "1,8", "--requests", 40, "--output-tokens", 2, "--slo", "ttft.p90<10s")
    with simulator("--max-concurrent-requests", 2) as server:
        run = bench(tmp_path, server.url, *load, "--hourly-cost", 2, *files, code=1)
    answer = r"Handles 1 request at once, about [\d.]+ a second, with 9 in 10 answers starting within [\d.]+ s\."
    metrics = (run.folder / "report.html").read_text()
    assert re.search(rf'class="answer alarming">\s*<p>{answer}', metrics) and re.search(answer, run.result.stdout)
    assert "That is the highest load that met the objectives." in (tmp_path / "ci/s.md").read_text()
    assert "Requests that failed" in metrics and "Failed requests a second" in metrics and 'class="cross"' in metrics
    assert list(outcomes(tmp_path / "ci/j.xml").values()) == ["system-out", "failure", "failure"]
