"""Interruption, crashes, reports and hostile text."""

import csv
import html
import json
import re
import resource
import shutil
import signal

import pytest
from pytest import approx

from collector.data.record import Record
from collector.results.earlier_reports import note_on_changes
from collector.results.store import read_manifest
from collector.results.stored_run import open_run
from collector.results.timeline import Timeline
from exporters.report.html import as_html
from tests.support.bench import Stored, bench, bench_in_background
from tests.support.mock import Mock, chat, reply, stream_head
from tests.support.programs import ROOT, tokenpulse, wait_for

OUTPUTS = ("summary.json", "summary.csv", "summary.md", "report.html")


def twenty_then_hang():
    turns = iter(range(1000))
    return Mock(lambda request: chat(request) if next(turns) < 20 else [stream_head(), 600])


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_an_interrupted_run_is_a_partial_report(tmp_path, number, workers):
    load = ("--concurrency", "4,8", "--requests", "100", "--workers", workers)
    with twenty_then_hang() as server, bench_in_background(tmp_path, server.url, *load) as run:
        wait_for(lambda: len(server.posts) == 24)
        run.process.send_signal(number)
        assert run.process.wait(30) == 128 + number
    assert (run.summary["partial"], [step["requests"] for step in run.steps]) == (
        True,
        [{"ok": 20, "failed": 0, "cancelled": 4}],
    )
    metrics = (run.folder / "report.html").read_text()
    assert "PARTIAL RUN" in metrics
    assert re.search(r"\(cut short\)</td><td[^>]*>20</td><td[^>]*>0</td><td[^>]*>4</td>", metrics)


def test_report_rebuilds_a_run_that_was_killed_in_mid_line(tmp_path):
    with (
        twenty_then_hang() as server,
        bench_in_background(tmp_path, server.url, "--concurrency", "4", "--requests", "100") as run,
    ):
        wait_for(lambda: len(run.records) == 20)
        run.process.kill()
    with (run.folder / "records.jsonl").open("a") as file:
        file.write('{"step":0,"star')
    assert tokenpulse("report", run.folder).returncode == 0
    assert (run.summary["partial"], run.steps[0]["requests"]["ok"], run.steps[0]["output_tokens"]) == (True, 20, 60)
    assert tokenpulse("compare", run.folder, run.folder).returncode == 2
    assert "records.jsonl:21" in run.summary["notes"][-1]


def test_report_gives_the_same_files_and_a_run_is_never_overwritten(tmp_path):
    with Mock() as server:
        run = bench(tmp_path, server.url, "--concurrency", "1,2", "--requests", "4")
        before = {name: (run.folder / name).read_bytes() for name in (*OUTPUTS, "records.jsonl")}
        assert tokenpulse("bench", server.url, "--requests", "1", "--out", run.folder).returncode == 2
    for name in OUTPUTS:
        (run.folder / name).unlink()
    assert tokenpulse("report", run.folder).stdout == run.result.stdout
    assert {name: (run.folder / name).read_bytes() for name in before} == before
    assert not re.search(r"<script|\bsrc=|\bhref=|url\(", before["report.html"].decode())


def test_a_full_disk_stops_the_run_and_keeps_what_was_stored(tmp_path):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    with Mock() as server:
        run = bench(tmp_path, server.url, "--requests", "5000", code=1, preexec_fn=small_files)
    assert "records.jsonl: cannot be written" in run.result.stderr
    tokenpulse("report", run.folder)
    assert (run.summary["partial"], run.steps[0]["requests"]["ok"]) == (True, len(run.records))
    assert 10 < len(run.records) <= len(server.posts) < 1000


def test_text_from_a_server_stays_text(tmp_path):
    hostile = '=HYPERLINK("x") <script>alert(1)</script> [bold red]|[/] \x1b[2J\x9b ![i](x)'
    pages = {"/v1/models": reply({"data": [{"id": hostile}]})}
    with Mock(lambda request: chat(request) if len(server.posts) > 1 else reply({"error": hostile}), pages) as server:
        run = bench(tmp_path, server.url, "--requests", "2", code=1)
    metrics, markdown = ((run.folder / name).read_text() for name in ("report.html", "summary.md"))
    assert "<script>" not in metrics + markdown
    assert "<script>alert(1)</script>" in html.unescape(metrics)
    assert r"\[bold red\]\|" in markdown and "![i]" not in markdown
    [row] = csv.DictReader((run.folder / "summary.csv").read_text().splitlines())
    assert row["model"].startswith("'=HYPERLINK") and row["error"].startswith("'=HYPERLINK")
    assert "[bold red]|[/]" in run.result.stdout
    assert not set("\x1b\x9b") & set(run.result.stdout + run.result.stderr)


def test_colours_follow_the_results_and_not_the_wording(tmp_path):
    error = "tokenpulse itself was a limit, or worse"
    colours = {"FORCE_COLOR": "1", "NO_COLOR": "", "TERM": "xterm"}
    with Mock(reply({"error": error}, 500)) as server:
        run = bench(tmp_path, server.url, "--requests", "1", "--slo", "errors<1%", code=1)
    manifest = json.loads((run.folder / "run.json").read_text())
    (run.folder / "run.json").write_text(json.dumps(manifest | {"notes": [error], "finished": False}))
    printed = tokenpulse("report", run.folder, env=colours).stdout
    assert [text.split()[-1] for text in re.findall("\x1b\\[31m([^\x1b]+)", printed) if text.strip()] == ["MISSED"] * 2
    assert [text.split(":")[0] for text in re.findall("\x1b\\[33m([^\x1b]+)", printed)] == ["PARTIAL RUN"]


def test_tokens_on_the_timeline_add_up():
    timeline = Timeline()
    times = {"offset_seconds": 0.75, "ttft_seconds": 0.1, "duration_seconds": 0.3}
    timeline.add(Record(started_at=0, mode="stream", outcome="ok", output_tokens=9, **times), 0)
    assert (sum(timeline.tokens.values()), sorted(timeline.tokens)) == (approx(9), [0, 1])


def assert_contains(new, old):
    """Later versions may add keys and reword prose, but every stored value must come out the same."""
    if isinstance(old, dict):
        for key in old.keys() - {"conclusion", "notes", "client_limited_by"}:
            assert_contains(new[key], old[key])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_contains(*pair)
    else:
        assert new == (approx(old) if isinstance(old, float) else old)


def test_a_run_of_format_1_opens_whole(tmp_path):
    """The fixture is a real run. Never regenerate it."""
    run = Stored(shutil.copytree(ROOT / "tests/results/format-1", tmp_path / "run"))
    stored = run.summary
    for step in stored["steps"]:  # Half of its requests have no TTFT, and were wrongly counted as goodput.
        step["goodput_per_second"] /= 2
        del step["passed"]
    del stored["passed"]
    (run.folder / "summary.json").unlink()
    assert tokenpulse("report", run.folder).returncode == 0
    assert_contains(run.summary, stored)
    compared = json.loads(tokenpulse("compare", run.folder, run.folder, "--json").stdout)
    assert [step["verdict"] for step in compared["steps"]] == ["pass", "inconclusive"], "the second has two rounds"


def test_a_fixed_prompt_is_stored_as_a_flag_and_an_older_run_gets_it_from_its_note(tmp_path):
    with Mock(chat) as server:
        run = bench(tmp_path, server.url, "--model", "m", "--requests", 2, "--prompt", "hello")
    path = run.folder / "run.json"
    stored = json.loads(path.read_text())
    assert stored.pop("same_prompt") is True
    for changes, expected in (({}, True), ({"notes": []}, False), ({"notes": [], "same_prompt": True}, True)):
        path.write_text(json.dumps(stored | changes))
        assert read_manifest(run.folder).same_prompt is expected


def test_a_field_that_is_no_longer_written_is_no_changed_figure(tmp_path):
    folder = shutil.copytree(ROOT / "tests/results/format-1", tmp_path / "run")
    assert "passed" not in note_on_changes(folder, open_run(folder).summary)


def test_a_run_whose_objectives_have_former_names_opens(tmp_path):
    folder = shutil.copytree(ROOT / "tests/results/format-1", tmp_path / "run")
    manifest = folder / "run.json"
    manifest.write_text(manifest.read_text().replace("ttft.p50<", "E2E.p50<").replace("errors<", "error_rate<"))
    results = open_run(folder).summary.steps[0].slos
    assert [(result.rule, result.met) for result in results] == [("E2E.p50<2s", True), ("error_rate<1%", True)]


def test_a_corrected_figure_is_named_and_the_old_summary_is_kept(tmp_path):
    run = Stored(shutil.copytree(ROOT / "tests/results/format-1", tmp_path / "run"))
    original, old = (run.folder / "summary.json").read_bytes(), run.steps[0]["goodput_per_second"]
    for _ in range(2):
        assert f"steps[0].goodput_per_second from {old:.6g} to {old / 2:.6g}" in tokenpulse("report", run.folder).stdout
    assert [path.read_bytes() for path in run.folder.glob("earlier-*/*")] == [original]
    assert "kept as earlier-1/summary.json" in run.summary["notes"][-1]


def test_only_the_records_hold_text(tmp_path):
    texts = ("--prompt", "MARK is ill", "--system-prompt", "MARK's doctor")
    with Mock() as server:
        run = bench(tmp_path, server.url, *texts, "--store-text", "--requests", "1", "--temperature", "0")
    assert run.records[0]["prompt"].count("MARK") == 2
    assert [path.name for path in run.folder.iterdir() if "MARK" in path.read_text()] == ["records.jsonl"]
    metrics = (run.folder / "report.html").read_text()
    assert "<dt>temperature</dt><dd>0" in metrics
    assert "search_max" not in metrics

    # Earlier releases stored the text among the settings.
    manifest = json.loads((run.folder / "run.json").read_text())
    manifest["config"] |= {"prompt": texts[1], "system_prompt": texts[3]}
    (run.folder / "run.json").write_text(json.dumps(manifest))
    assert as_html(open_run(run.folder)) == metrics


def test_a_run_that_is_killed_in_a_hang_counts_the_time_that_it_hung(tmp_path):
    load = ("--concurrency", "4", "--requests", "100")
    with twenty_then_hang() as server, bench_in_background(tmp_path, server.url, *load) as run:
        wait_for(lambda: len(run.records) == 20)
        last_end = max(record["offset_seconds"] + record["duration_seconds"] for record in run.records)
        wait_for(lambda: (read_manifest(run.folder).steps[0].ran_seconds or 0) > 4 * last_end + 1)
        run.process.kill()
    [step] = open_run(run.folder).summary.steps
    assert step.output_tokens_per_second < 60 / (4 * last_end + 1)
    assert step.silent_seconds > 1


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 99}))
    result = tokenpulse("report", tmp_path)
    assert (result.returncode, "upgrade tokenpulse" in result.stderr) == (2, True)
