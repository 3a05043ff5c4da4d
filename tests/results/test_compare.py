"""Comparing two runs: mostly modelled ones, which take no real time."""

import json
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from collector.base.errors import ConfigError
from collector.results.compare.metrics import _failures
from tests.support.bench import bench, bench_in_background
from tests.support.programs import tokenpulse, wait_for
from tests.support.simulator import simulator
from tests.support.synthetic_runs import Scene, compare_folders, store_run

CALM = Scene()
SILENT = Scene(reports_hits=False)
OPEN = Scene(concurrency=None, rate=10)


@pytest.fixture
def compare(tmp_path):
    """The runs are made in the order of `numbers`, and both get the same `config`."""

    def run(first, second, numbers=(1, 2), tolerance=0.05, **config):
        a, b = (
            store_run(tmp_path / str(n), scene, n, **config) for scene, n in zip((first, second), numbers, strict=True)
        )
        return compare_folders(a, b, tolerance)

    return run


def row(comparison, title):
    return next(difference for difference in comparison.steps[0].differences if difference.metric == title)


def warned(comparison, words):
    return any(words in warning for warning in comparison.warnings)


def test_a_repeat_passes_and_a_15_percent_slowdown_fails(compare):
    same, slow = compare(CALM, CALM), compare(CALM, replace(CALM, slowdown=1.15))
    assert (same.verdict, same.reasons, same.warnings) == ("pass", [], [])
    assert (slow.verdict, slow.regressed, row(slow, "output tokens/s").verdict) == ("regression", True, "worse")
    assert slow.steps[0].moved.startswith("time after the first token")


def test_runs_in_which_most_requests_failed_alike_do_not_pass(compare):
    failing = replace(CALM, refuses=0.8)
    comparison = compare(failing, failing)
    assert comparison.verdict == "inconclusive"
    assert "most requests failed in both runs" in comparison.reasons[0]


def test_a_faster_server_is_better_without_a_caveat(compare):
    comparison = compare(CALM, replace(CALM, slowdown=0.5))
    latency = row(comparison, "latency, mean")
    assert (comparison.verdict, latency.verdict, latency.caveat) == ("pass", "better", None)


@pytest.mark.parametrize("scene", [Scene(duration=None, requests=24), replace(OPEN, length_spread=0.6)])
def test_short_runs_on_a_busy_machine_raise_no_alarm_and_pass_no_slowdown(compare, scene):
    busy = replace(scene, hiccups=0.3)
    assert sum(compare(busy, busy, (n, n + 50)).regressed for n in range(30)) <= 1
    assert "pass" not in {compare(busy, replace(busy, slowdown=1.1), (n, n + 50)).verdict for n in range(30)}


def test_the_length_that_is_advised_settles_the_comparison(compare):
    busy = Scene(concurrency=2, tpot=0.02, hiccups=0.5, duration=4)
    [step] = compare(busy, busy).steps
    assert step.verdict == "inconclusive"
    longer = replace(busy, duration=step.needed_seconds)
    assert compare(longer, longer).verdict == "pass"


def test_the_luck_of_mixed_lengths_is_no_noise_and_hides_no_slowdown(compare):
    mixed = Scene(length_spread=0.6, streams=False, duration=30)
    assert compare(mixed, mixed).verdict == "pass"
    latency = row(compare(mixed, replace(mixed, slowdown=1.1)), "latency, mean")
    assert (latency.verdict, latency.change / latency.first) == ("worse", pytest.approx(0.1, abs=0.02))


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (CALM, replace(CALM, input_tokens=400, slowdown=1.03), "prompt length was 20% lower"),
        (CALM, replace(CALM, streams=False), "only the first run has a TTFT"),
        (replace(CALM, hits=0.85), replace(CALM, hits=0.94), "more prefix cache hits"),
        (replace(CALM, refuses=0.05), replace(CALM, refuses=0.07), "a loss in failed requests"),
    ],
)
def test_what_could_hide_a_regression_is_no_pass(compare, first, second, words):
    comparison = compare(first, second)
    assert comparison.verdict == "inconclusive"
    assert words in " ".join(comparison.reasons)


def test_a_first_run_that_tokenpulse_slowed_is_no_baseline(tmp_path):
    lagging, calm = store_run(tmp_path / "a", CALM, 1), store_run(tmp_path / "b", CALM, 2)
    records = lagging / "records.jsonl"
    records.write_text(records.read_text().replace('"client_lag_seconds":0.0', '"client_lag_seconds":0.02'))
    assert "tokenpulse itself was a limit" in compare_folders(lagging, calm, 0.05).reasons[0]
    assert compare_folders(calm, lagging, 0.05).verdict == "pass"


@pytest.mark.parametrize(
    ("scene", "metric"),
    [(CALM, "output tokens/s"), (replace(CALM, counts_tokens=False), "requests/s"), (OPEN, "latency, P99")],
)
def test_a_freeze_fails_although_it_widens_the_interval(compare, scene, metric):
    comparison = compare(scene, replace(scene, freeze=4))
    assert (comparison.verdict, row(comparison, metric).verdict) == ("regression", "worse")
    assert metric in comparison.reasons[0]


def test_a_wide_tolerance_allows_a_large_loss(compare):
    assert compare(CALM, replace(CALM, slowdown=2), tolerance=1.5).verdict == "pass"


def test_a_freeze_in_the_first_run_cannot_hide_a_slowdown(compare):
    plain = Scene(streams=False, counts_tokens=False)
    frozen = replace(plain, freeze=4)
    assert not compare(frozen, plain).regressed
    assert compare(frozen, replace(plain, slowdown=1.3)).verdict == "inconclusive"


def test_a_loss_within_the_noise_exits_with_3_and_says_what_to_change(tmp_path):
    runs = store_run(tmp_path / "a", CALM, 1), store_run(tmp_path / "b", replace(CALM, freeze=0.8), 2)
    shown, printed = tokenpulse("compare", *runs), tokenpulse("compare", *runs, "--json")
    result = json.loads(printed.stdout)
    assert (shown.returncode, printed.returncode) == (3, 3)
    assert (result["verdict"], result["regressed"]) == ("inconclusive", False)
    assert "longer --duration" in result["reasons"][0]
    assert result["reasons"][0] in shown.stdout
    assert result.keys() >= {"tolerance", "steps", "warnings"}
    assert result["steps"][0]["differences"][0].keys() >= {
        "figure",
        "unit",
        "first",
        "second",
        "low",
        "high",
        "verdict",
    }


@pytest.mark.parametrize("scene", [CALM, SILENT, replace(SILENT, streams=False, prefill=0.3)])
def test_a_gain_from_the_cache_is_no_pass(compare, scene):
    comparison = compare(scene, replace(scene, hits=0.95), seed=7)
    assert (comparison.verdict, row(comparison, "latency, mean").caveat) == ("inconclusive", "prefix cache")
    assert comparison.steps[0].moved is None
    assert warned(comparison, "the same --seed")
    assert warned(comparison, "hit ratios differ: 0% against 95%") == scene.reports_hits


def test_a_regression_that_shows_through_the_cache_fails(compare):
    assert compare(CALM, replace(CALM, hits=0.95, slowdown=1.2), seed=7).verdict == "regression"


def test_lost_hits_are_a_regression_unless_the_second_run_warmed_the_cache(compare):
    warm = replace(CALM, hits=0.95)
    assert compare(warm, CALM).verdict == "regression"
    assert compare(warm, CALM, numbers=(2, 1), seed=7).verdict == "inconclusive"


@pytest.mark.parametrize("scene", [CALM, SILENT])
@pytest.mark.parametrize(
    ("config", "setting"),
    [
        ({"seed": 7}, "--seed"),
        ({"dataset_digest": "abc"}, "--dataset"),
        ({"prompt": "sha256:1", "notes": ["Every request has the same prompt, so ..."]}, "--prompt"),
        ({"prompt": "sha256:1"}, None),
    ],
)
def test_repeated_prompts_without_a_cache_effect_pass_with_a_warning(compare, scene, config, setting):
    comparison = compare(scene, scene, **config)
    assert comparison.verdict == "pass"
    assert warned(comparison, f"the same {setting}") if setting else not comparison.warnings


@pytest.mark.parametrize(
    ("second", "caveat"), [(Scene(output_tokens=10), "reply length"), (Scene(input_tokens=100), "prompt length")]
)
def test_a_gain_from_less_work_has_a_caveat(compare, second, caveat):
    comparison = compare(CALM, second)
    assert row(comparison, "latency, mean").caveat == caveat
    assert warned(comparison, f"the {caveat} differs")


def test_an_open_loop_that_sent_less_is_warned_of_and_its_throughput_not_judged(tmp_path):
    first, second = store_run(tmp_path / "a", OPEN, 1), store_run(tmp_path / "b", replace(OPEN, rate=5), 2)
    manifest = second / "run.json"
    manifest.write_text(manifest.read_text().replace('"rate":5', '"rate":10'))
    comparison = compare_folders(first, second, 0.05)
    assert warned(comparison, "the delivered rate differs")
    assert row(comparison, "output tokens/s").verdict == ""


def test_a_loss_that_more_arrivals_account_for_is_no_regression(tmp_path):
    first = store_run(tmp_path / "a", OPEN, 1)
    for slowdown, verdict in ((1.2, "inconclusive"), (3, "regression")):
        second = store_run(tmp_path / "b", replace(OPEN, rate=15, slowdown=slowdown), 2)
        manifest = second / "run.json"
        manifest.write_text(manifest.read_text().replace('"rate":15', '"rate":10'))
        assert compare_folders(first, second, 0.05).verdict == verdict


def test_other_settings_are_warned_of(tmp_path):
    first, second = store_run(tmp_path / "a", CALM, 1), store_run(tmp_path / "b", CALM, 2, temperature=0.5)
    assert warned(compare_folders(first, second, 0.05), "workloads differ in temperature")


def test_what_cannot_be_judged_is_no_pass(compare):
    few = Scene(duration=None, requests=2)
    comparison = compare(few, replace(few, slowdown=9))
    assert (comparison.verdict, comparison.steps[0].needed_requests) == ("inconclusive", 100)
    assert "too few successful requests" in comparison.reasons[0]
    with pytest.raises(ConfigError, match="no load in common"):
        compare(CALM, replace(CALM, concurrency=2))
    assert compare(CALM, CALM, finished=False).verdict == "inconclusive"


def test_a_real_repeat_of_a_dataset_is_put_down_to_the_cache(tmp_path):
    rows = tmp_path / "rows.jsonl"
    rows.write_text("".join(json.dumps({"prompt": f"{row} " + "word " * 1500}) + "\n" for row in range(8)))
    load = ("--dataset", rows, "--concurrency", "2", "--requests", "8", "--output-tokens", "1")
    with simulator() as server:
        cold, warm = (bench(tmp_path, server.url, *load).folder for _ in range(2))
    result = tokenpulse("compare", cold, warm)
    assert result.returncode == 3, result.stdout
    assert "better, but may be the prefix cache" in result.stdout
    assert "the same --dataset" in result.stderr
    assert compare_folders(warm, cold, 0.05).verdict == "inconclusive"


def test_a_real_freeze_fails(tmp_path):
    load = ("--concurrency", "4", "--requests", "60", "--input-tokens", "8", "--output-tokens", "2")
    with simulator() as server:
        first = bench(tmp_path, server.url, *load)
        with bench_in_background(tmp_path, server.url, *load) as second:
            wait_for(lambda: (second.folder / "records.jsonl").exists() and second.records)
            server.faults(hang=True)
            time.sleep(2)  # This is the length of the freeze.
            server.faults()
            second.process.wait(30)
    result = tokenpulse("compare", first.folder, second.folder)
    assert result.returncode == 1, result.stdout
    assert "output tokens/s" in result.stdout.partition("is worse in")[2]
    assert "What moved is" in result.stdout


@pytest.mark.parametrize(("requests", "limit"), [(40, 0.088), (100, 0.037), (400, 0.01)])
def test_runs_without_failures_state_the_share_that_they_rule_out(requests, limit):
    side = SimpleNamespace(step=SimpleNamespace(requests=SimpleNamespace(failed=0, ok=requests)))
    [failures] = _failures(side, side, 0.05)
    assert (failures.ruled_out, failures.limit) == (True, pytest.approx(limit, abs=0.001))
