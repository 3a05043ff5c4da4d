"""A history with an incident, users, objectives and a rollout.

`python -m tests.history.fixture` writes the file of the present format again. Do that only while the format is
unreleased: a released one has to open as it was written.
"""

import shutil

from collector.data.observation import ObjectiveCount, ObjectivesCounted
from collector.data.status import TapStatus
from collector.data.verdict import Readings, Release
from collector.history import tables
from tests.support.programs import ROOT
from tests.ui.stage import START, Stage, fault

FOLDER = ROOT / "tests/history/history-format-1"


def write(folder, names=("chat", "search")):
    """It has 20 minutes. The speed halves at 600 s, and a new version brings it back at 790 s."""
    stage = Stage(folder)
    stage.settings = {"tap": TapStatus("127.0.0.1:1", 0, 0, 0), "hourly_cost": 3.0}
    for step in range(120):
        is_slow = 60 <= step < 79
        holding = {"slow": fault("Slow", "Streams are slow.", START + 600)} if is_slow else {}
        speed = 25 if is_slow else 50
        releases = (Release(START + 790, "The version changed from 3 to 4"),) if step >= 79 else ()
        stage.judge(
            readings=Readings(speed=speed, expected_speed=50, speed_ratio=speed / 50), releases=releases, **holding
        )
        stage.scrape(4)
        stage.request(tpot_seconds=1 / speed, ttft_seconds=0.05)
        counts = {"input_tokens": 100, "output_tokens": 20}
        stage.request(tenant=names[0], trace_id=f"{step:032x}", ttft_seconds=0.1, model="big", **counts)
        stage.request(tenant=names[1], **({"outcome": "timeout"} if is_slow else counts))
        good = {names[0]: 1, names[1]: int(not is_slow)}
        counted = tuple(ObjectiveCount("errors<1%", 0.99, "users", name, good[name], 1) for name in names)
        stage.history.observe(ObjectivesCounted("t", counted))
        stage.now += 10
    assert stage.history.close()


if __name__ == "__main__":
    present = FOLDER.with_name(f"history-format-{tables.FORMAT}")
    shutil.rmtree(present, ignore_errors=True)
    present.mkdir()
    write(present)
