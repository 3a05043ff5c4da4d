"""A replica's cost is split among tenants by their work, with idle time apart."""

import csv
import random

import pytest
from pytest import approx

from collector.data.record import Record
from collector.data.request import Request
from collector.data.status import TapStatus
from collector.data.work import BusyTime, work_done_for
from tests.support.programs import tokenpulse
from tests.ui.stage import Stage

TAP = TapStatus("127.0.0.1:1", 0, 0, 0)


def request(start=0.0, seconds=1.0, prompt_bytes=None, **fields):
    fields = {"mode": "stream", "outcome": "ok", **fields}
    return Request("tap", Record(started_at=start, duration_seconds=seconds, **fields), prompt_bytes=prompt_bytes)


@pytest.mark.parametrize(
    ("fields", "work"),
    [
        ({"input_tokens": 1000, "cached_tokens": 600, "output_tokens": 10}, 50),
        ({"prompt_bytes": 400, "chunk_gaps_us": [1] * 9}, 20),
        ({"prompt_bytes": 400, "outcome": "overloaded"}, 0),
        ({"prompt_bytes": 400, "outcome": "cancelled", "output_tokens": 5}, 15),
    ],
)
def test_work(fields, work):
    assert work_done_for(request(**fields)) == work


def test_busy_time_counts_each_second_once_in_whatever_order_requests_end():
    rng, busy = random.Random(1), BusyTime()
    spans = [(rng.randrange(1000), rng.randrange(1, 12)) for _ in range(150)]
    counted = sum(busy.add(request(start, seconds, output_tokens=1)) for start, seconds in spans)
    assert counted == len({second for start, seconds in spans for second in range(start, start + seconds)})


def an_hour(folder, **settings):
    """The server works for 4 s in every 10. `big` causes three quarters of the work, mostly by its prompts."""
    stage = Stage(folder)
    stage.settings = settings
    stage.judge()
    for _ in range(360):
        stage.now += 10
        stage.request(None, "big", duration_seconds=4, input_tokens=2500, output_tokens=50)
        stage.request(None, "small", duration_seconds=2, input_tokens=100, output_tokens=90)
        stage.judge()
    return stage


def reported(stage, folder, *flags):
    stage.history.close()
    result = tokenpulse("report", folder, "--out", folder / "a.html", "--csv", folder / "a.csv", *flags)
    rows = csv.DictReader((folder / "a.csv").read_text("utf-8-sig").splitlines())
    return result.stdout, {row["tenant"]: float(row["cost"]) if row["cost"] else None for row in rows}


def test_the_page_and_the_report_split_the_cost(tmp_path):
    stage = an_hour(tmp_path, tap=TAP, hourly_cost=10)
    shown = stage.past(seconds=7200)
    assert shown["cost"] == approx({"total": 10, "idle": 6})
    assert {row["tenant"]: row["cost"] for row in shown["tenants"]} == approx({"big": 3, "small": 1})
    said, costs = reported(stage, tmp_path)
    assert "cost 10.00, of which 60% was idle" in said and costs == approx({"big": 3, "small": 1})
    assert "(idle time)" in (tmp_path / "a.html").read_text()


def test_a_cost_can_be_given_afterwards_and_is_unknown_without_one(tmp_path):
    stage = an_hour(tmp_path, tap=TAP)
    said, costs = reported(stage, tmp_path)
    assert "idle" not in said and costs == {"big": None, "small": None}
    assert reported(stage, tmp_path, "--hourly-cost", "20")[1] == approx({"big": 6, "small": 2})


def test_time_without_a_price_is_billed_to_nobody(tmp_path):
    stage = an_hour(tmp_path, tap=TAP)
    stage.restart()
    stage.settings["hourly_cost"] = 10
    stage.judge()
    for _ in range(360):
        stage.now += 10
        stage.request(None, "late", duration_seconds=10, input_tokens=10, output_tokens=10)
        stage.judge()
    assert reported(stage, tmp_path)[1] == {"big": None, "small": None, "late": approx(10)}


def test_a_replica_whose_users_are_not_seen_is_not_called_idle():
    stage = Stage()
    stage.settings = {"hourly_cost": 10}
    stage.play(600)
    assert stage.past(seconds=600)["cost"] is None
