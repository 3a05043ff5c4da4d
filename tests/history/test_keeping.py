"""The history stays within its limits, and outlasts a kill, a full disk and damage."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import pytest

from collector.history import batch, tables, thinning, writer
from collector.history.events import stored_targets, unwatched_seconds
from collector.history.past import Period
from collector.history.store import Unreadable
from collector.history.thinning import Limits
from collector.history.usage import usage
from tests.history.fixture import FOLDER
from tests.support.programs import ROOT, tokenpulse
from tests.ui.stage import DAY, START, Stage, fault

MIB = 1 << 20


def query(folder, sql):
    with closing(sqlite3.connect(folder / tables.FILE_NAME)) as connection:
        return connection.execute(sql).fetchall()


def settle(stage):
    stage.history.writer.flush()
    stage.history.writer.tidy()


def users(stage, seconds, each_second=1):
    for _ in range(seconds):
        stage.now += 1
        for number in range(each_second):
            stage.request(tenant=f"t{number % 3}", trace_id=os.urandom(16).hex())


def total_requests(stage):
    return sum(row["requests"] for row in stage.past(from_=START, to=stage.now)["tenants"])


def test_a_file_of_format_1_opens_whole(tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    stage = Stage(tmp_path, now=START + 7200)
    [incident] = stage.incidents()
    assert (incident["start"] - START, incident["end"] - START, incident["worst"]) == (600, 790, 0.5)
    assert [row["tenant"] for row in stage.past(incident=incident["id"])["tenants"]] == ["search", "chat"]
    assert total_requests(stage) == 240
    assert [entry["tenant"] for entry in stage.requests(trace_id=f"{7:032x}")] == ["chat"]
    assert not list(tmp_path.glob("*unusable*"))


def test_the_tables_change_only_with_the_format(tmp_path):
    Stage(tmp_path).history.close()
    shutil.copytree(FOLDER.with_name(f"history-format-{tables.FORMAT}"), tmp_path / "stored")
    definitions = "SELECT sql FROM sqlite_master ORDER BY name"
    assert query(tmp_path, definitions) == query(tmp_path / "stored", definitions)


def test_what_is_too_old_goes_but_for_an_open_incident(tmp_path):
    stage = Stage(tmp_path, Limits(DAY, 1 << 30))
    stage.play(30, slow=fault("Slow", "", START), errors=fault("Failing", "", START))
    stage.play(10, slow=fault("Slow", "", START))
    users(stage, 10)
    for days, incidents, requests in [(0.9, 2, 10), (0.2, 1, 0)]:
        stage.now += days * DAY
        settle(stage)
        assert (len(stage.incidents()), total_requests(stage), len(stage.requests(source="tap"))) == (
            incidents,
            requests,
            requests,
        )


def test_at_its_size_old_detail_goes_first_and_an_incident_keeps_its_evidence(tmp_path):
    stage = Stage(tmp_path, Limits(14 * DAY, MIB))
    for _ in range(6):
        users(stage, 10)
        stage.request(tenant="victim", outcome="timeout", duration_seconds=30)
        stage.judge(stalled=fault("Stalled", "", START))
    stage.judge()
    for _ in range(40):
        users(stage, 300)
        stage.history.writer.flush()
        stage.history.writer.tidy()
    assert total_requests(stage) == 12_066
    assert 1000 < len(query(tmp_path, "SELECT id FROM requests")) < 6000
    assert stage.requests(source="tap")[0]["started_at"] > stage.now - 1
    assert stage.requests(tenant="victim") == []
    shown = stage.past(incident=stage.incidents()[0]["id"])
    assert (shown["tenants"][0]["tenant"], shown["tenants"][0]["failed"]) == ("victim", 6)
    assert [each["tenant"] for each in shown["examples"] if each["kept_as"] == ["failed"]] == ["victim"] * 5
    stage.history.close()
    assert (tmp_path / tables.FILE_NAME).stat().st_size <= MIB


@contextmanager
def full_disk():
    """No file of this process can be written beyond its first byte. Python ignores the signal that comes with that."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("from_the_start", [False, True])
def test_on_a_full_disk_it_goes_on_in_memory_and_loses_nothing_once_there_is_room(tmp_path, from_the_start):
    stage = Stage(tmp_path)
    stage.play(30, slow=fault("Slow", "", START))
    users(stage, 20)
    settle(stage)
    if from_the_start:
        stage.history.close()
    with full_disk():
        stage = Stage(tmp_path, now=stage.now) if from_the_start else stage
        users(stage, 40)
        stage.play(30, slow=fault("Slow", "", START))
        settle(stage)
        problem, seen, incidents = stage.history.status().problem, total_requests(stage), stage.incidents()
    assert problem and (seen, len(incidents)) == (40, 1)
    stage.play(40)
    settle(stage)
    assert stage.history.status().problem is None
    stage.restart()
    assert total_requests(stage) == 60
    assert [(each["id"], each["ending"]) for each in stage.incidents()] == [(incidents[0]["id"], "recovered")]


def _overwritten(path, start):
    data = path.read_bytes()
    path.write_bytes(data[:start] + b"\xff" * (len(data) - start))


def _newer(path):
    query(path.parent, "PRAGMA user_version = 99")


@pytest.mark.parametrize("spoil", [lambda path: _overwritten(path, 0), lambda path: _overwritten(path, 8192), _newer])
def test_an_unusable_file_is_set_aside_and_a_new_one_begins(tmp_path, caplog, spoil):
    stage, path = Stage(tmp_path), tmp_path / tables.FILE_NAME
    users(stage, 20)
    stage.history.close()
    spoil(path)
    size = path.stat().st_size
    stage = Stage(tmp_path, now=stage.now)
    users(stage, 5)
    stage.restart()
    assert "it was set aside as history.sqlite.unusable-1" in caplog.text
    assert (tmp_path / "history.sqlite.unusable-1").stat().st_size == size
    assert (total_requests(stage), stage.history.status().problem) == (5, None)


def test_a_hung_disk_holds_up_no_observation_and_bounds_what_waits(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "_MOST_WAITING", 10)
    monkeypatch.setattr(writer, "_HUNG_AFTER", 0)
    stage, began, answers = Stage(tmp_path), threading.Event(), threading.Event()
    monkeypatch.setattr(writer, "_write", lambda *_: began.set() or answers.wait(30))
    stage.request()
    threading.Thread(target=stage.history.writer.flush).start()
    began.wait(30)
    for _ in range(25):
        stage.request(tenant="a")
    status = stage.history.status()
    with pytest.raises(Unreadable, match="does not answer"):
        stage.incidents()
    answers.set()
    assert (status.problem, status.lost_rows) == ("the disk does not answer", 15)


WRITES_FOR_EVER = """
import sys
from pathlib import Path
from tests.ui.stage import Stage
stage = Stage(Path(sys.argv[1]))
while True:
    for _ in range(50):
        stage.now += 0.1
        stage.request(tenant="a")
    stage.history.writer.flush()
    print(flush=True)
"""


def test_a_kill_in_the_middle_of_writing_damages_nothing(tmp_path):
    written = 0
    for delay in (0.0, 0.003, 0.011):
        with subprocess.Popen(
            [sys.executable, "-c", WRITES_FOR_EVER, tmp_path], stdout=subprocess.PIPE, cwd=ROOT
        ) as process:
            for _ in range(3):
                process.stdout.readline()
            time.sleep(delay)
            process.kill()
            written += 50 * (3 + len(process.stdout.readlines()))
        [(rows, sums)] = query(
            tmp_path, "SELECT count(*), (SELECT sum(requests) FROM traffic WHERE step = 1800) FROM requests"
        )
        assert query(tmp_path, "PRAGMA integrity_check") == [("ok",)]
        assert rows == sums >= written


def many_tenants(stage, half_hours):
    for _ in range(half_hours):
        stage.now += 1800
        for number in range(150):
            stage.request(tenant=f"tenant-{number}")
        stage.judge()
        settle(stage)


def test_a_report_has_the_incidents_that_outlived_their_sums(tmp_path):
    stage = Stage(tmp_path, Limits(14 * DAY, MIB))
    stage.play(60, slow=fault("Slow", "", START))
    stage.play(60)
    many_tenants(stage, 60)
    stage.history.close()
    said = tokenpulse("report", tmp_path, "--to", "9999-01-01", "--out", tmp_path / "a.html").stdout
    assert "There was 1 incident" in said and "has no sums for" in said


def test_what_memory_had_to_drop_is_a_gap_and_hides_nothing_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_MEMORY_BYTES", 300 << 10)
    stage = Stage(tmp_path)
    users(stage, 20)
    settle(stage)
    with full_disk():
        many_tenants(stage, 12)
    stage.play(40)
    settle(stage)
    with stage.history.reading() as past:
        assert past.earliest() == START
        assert usage(past, Period(START, START + 1800), None)[0].requests >= 20
        assert unwatched_seconds([past], Period(START, stage.now)) >= 1800


def test_a_file_that_was_deleted_under_the_sidecar_gets_its_targets_again(tmp_path):
    stage = Stage(tmp_path)
    stage.play(30)
    settle(stage)
    for path in tmp_path.glob("history.sqlite*"):
        path.unlink()
    for _ in range(6):
        stage.play(10)
        settle(stage)
    with stage.history.reading() as past:
        assert stage.history.writer.is_on_disk and past.earliest() is not None
        assert [each.name for each in stored_targets(past)] == ["t"]


def test_a_period_that_ends_just_after_a_cut_is_rounded_out():
    stage = Stage()
    for _ in range(720):
        stage.now += 10
        stage.request(tenant="a")
    with stage.history.reading() as past:
        thinning._cut_buckets(past.connection, (10, 120), int(START + 3000))
    with stage.history.reading() as past:
        assert past.rounded(Period(START, START + 3300)) == (START, START + 3600)
