"""`tokenpulse report` on a period."""

import base64
import csv
import io
import random
import re
import shutil

import pytest
from pytest import approx

from collector.data.verdict import Release
from collector.history.past import Period
from collector.history.rollouts import find_rollouts
from tests.history import fixture
from tests.support.programs import tokenpulse
from tests.support.recordings import STORED
from tests.ui.stage import START, Stage

FORMULA, MARKUP = "=HYPERLINK(1)", "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Zoë's #state?")
    fixture.write(folder, (FORMULA, MARKUP))
    return folder


def test_a_report_has_the_incident_the_objectives_and_the_usage_and_names_stay_text(folder, tmp_path):
    result = tokenpulse("report", folder, "--csv", "usage.csv", cwd=tmp_path)
    page = (tmp_path / "tokenpulse-report.html").read_text()
    assert result.stdout.splitlines() == [
        "There was 1 incident, of which 1 paged, for 3 min 10 s in all.",
        "2 tenants sent 240 requests and got 4,420 tokens. The server failed 19 of them, and 0 were refused.",
        "The 0.331 replica hours with a price cost 0.99, of which 96% was idle.",
        "Objectives that were missed: errors<1% on t.",
    ]
    for words in (
        "At worst, streams got 50% of the usual speed",
        "Who was hurt",
        "The version changed from 3 to 4",
        "19 of 120",
    ):
        assert words in page
    assert not re.search(r'<script|\bsrc=|href="(?!data:)|url\(', page)
    data = (tmp_path / "usage.csv").read_bytes()
    assert base64.b64encode(data).decode() in page
    rows = {row["tenant"]: row for row in csv.DictReader(io.StringIO(data.decode("utf-8-sig")))}
    assert {name: (row["model"], row["output_tokens"], row["cached_tokens"]) for name, row in rows.items()} == {
        f"'{FORMULA}": ("big", "2400", ""),
        MARKUP: ("m", "2020", ""),
    }
    assert (tmp_path / "usage.csv").stat().st_mode & 0o077 == 0


def test_a_period_leaves_out_the_rest_and_says_what_was_not_watched(folder, tmp_path):
    times = ("--from", "2027-01-15 07:00", "--to", "2027-01-15T09:05+01:00")
    lines = tokenpulse("report", folder, *times, "--out", tmp_path / "a.html").stdout.splitlines()
    assert lines[0] == "No incident was found."
    assert lines[1].startswith("2 tenants sent 60 requests")
    assert "has no sums for 1 h of this period" in lines[-1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--from", "last week"), "is not a time"),
        (("--from", "2027-01-16", "--to", "2027-01-15"), "is not before --to"),
        (("--to", "2020-01-01"), "it goes from 2027-01-15 08:00:00 UTC"),
    ],
)
def test_a_bad_period_is_refused(folder, tmp_path, flags, words):
    result = tokenpulse("report", folder, *flags, cwd=tmp_path)
    assert (result.returncode, words in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_folder_that_cannot_be_reported_on_says_why_and_is_left_alone(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    assert "tokenpulse backtest" in tokenpulse("report", tmp_path).stderr
    (tmp_path / "history.sqlite").write_text("garbage " * 100)
    assert "cannot be read: file is not a database" in tokenpulse("report", tmp_path).stderr
    assert (tmp_path / "history.sqlite").read_text().startswith("garbage")


def serve(stage, minutes, loads, share, target="t", **judged):
    """A stream's speed falls with the load, and each probe is up to 10% off."""
    rng = random.Random(stage.now)
    for _ in range(minutes // 2):
        load = rng.choice(loads)
        for _ in range(4):
            stage.judge(target, **judged)
            stage.scrape(load, target)
            stage.request(target=target, tpot_seconds=(0.01 + 0.001 * load) / share * rng.uniform(0.9, 1.1))
            stage.now += 30


def rollouts(stage):
    with stage.history.reading() as past:
        return find_rollouts(past, Period(START, stage.now))


@pytest.mark.parametrize(
    ("loads", "share", "change"), [([8, 32, 32, 32, 64], 1.0, 0), ([1, 2, 2, 8], 0.85, -0.15), ([64, 128], 1.0, None)]
)
def test_a_rollout_is_judged_at_a_like_load(loads, share, change):
    stage = Stage()
    serve(stage, 120, [2, 8, 8, 8, 32], 1.0)
    serve(stage, 120, loads, share, releases=(Release(stage.now, "The version changed"),))
    [rollout] = rollouts(stage)
    if change is None:
        assert (rollout.comparison, rollout.why_not) == (None, "too little was measured at a like load")
    else:
        assert (rollout.comparison.change, rollout.comparison.is_clear) == (approx(change, abs=0.03), bool(change))


def test_replacing_a_fleets_replicas_is_a_rollout_and_adding_one_is_not():
    stage, labels = Stage(), (("watched_fleet", "chat"),)
    serve(stage, 60, [4], 1.0, "chat/old", labels=labels)
    stage.remove("chat/old")
    serve(stage, 60, [4], 0.7, "chat/new", labels=labels)
    serve(stage, 60, [4], 0.7, "chat/more", labels=labels)
    [rollout] = rollouts(stage)
    assert (rollout.old, rollout.new, rollout.comparison.change) == (["chat/old"], ["chat/new"], approx(-0.3, abs=0.03))
