"""The recipes of docs/architecture.md for a symptom, a signal and a cause, followed in a copy of the source."""

import json
import shutil
import subprocess
import sys

from msgspec import structs

from collector.data.observation import ScrapeFinished
from tests.support.programs import ROOT
from tests.support.recordings import observations, recording

SYMPTOM = """
from collector.health.symptom import Finding, Symptom, fine, unknown


class Asleep(Symptom):
    name = "asleep"
    rank = 90
    headline = "The server sleeps"
    alerts = {"warning": "ServerAsleep"}
    first_step = "Wake it, if it should be serving."

    def judge(self, now: float) -> Finding:
        scrape = self.seen.answers.scrape
        if not (scrape and scrape.snapshot and self.seen.answers.has_metrics(now)):
            return unknown("its metrics cannot be read")
        return Finding(True, lambda: "It has been put to sleep.") if scrape.snapshot.asleep else fine("It is awake.")
"""
SIGNAL = """
from collector.health.learning.learner import Measure, Signal
from collector.health.learning.regression import Prior, Sample
from collector.health.seen.load import Interval

SIGNAL = Signal("sampling", "speed", 90, Prior(means=(1.0,), deviations=(1.0,)), tolerance=0.1)


def measure(event, seen):
    if not isinstance(event, Interval):
        return None
    return Measure(Sample(event.end, (1.0,), event.after.gauge("sampling_seconds")))
"""
CAUSE = """
from collector.health.cause import RULED_OUT, SLOWNESS, Cause, moved


def look(seen, onset):
    is_hot = seen.answers.scrape.snapshot.gauges["room_celsius"] > 40
    return moved("The room is hot.") if is_hot else RULED_OUT


CAUSE = Cause("hot_room", "a hot room", "Open a window.", SLOWNESS, look)
"""
FAULT_AT, SLEEPS_AT = 600, 840


def with_new_figures(observation):
    """Only the new signal can see the fault, because the probes stay as fast as ever."""
    if not isinstance(observation, ScrapeFinished):
        return observation
    scrape, is_bad = observation.scrape, observation.scrape.at > FAULT_AT
    figures = {"sampling_seconds": 0.004 if is_bad else 0.001, "room_celsius": 50 if is_bad else 20}
    snapshot = structs.replace(scrape.snapshot, gauges=scrape.snapshot.gauges | figures, asleep=scrape.at > SLEEPS_AT)
    return structs.replace(observation, scrape=structs.replace(scrape, snapshot=snapshot))


def test_a_symptom_a_signal_and_a_cause_are_one_new_file_each(tmp_path):
    for package in ("collector", "exporters"):
        shutil.copytree(ROOT / package, tmp_path / package)
    health = tmp_path / "collector/health"
    for name, text in {"symptoms/asleep": SYMPTOM, "signals/sampling": SIGNAL, "causes/hot_room": CAUSE}.items():
        (health / f"{name}.py").write_text(text)
    table = health / "causes/table.py"
    table.write_text(table.read_text().replace('"gpu_throttled",', '"hot_room", "gpu_throttled",'))
    (tmp_path / "run.jsonl").write_bytes(recording(map(with_new_figures, observations((15, 1)))))

    command = [sys.executable, "-m", "collector", "backtest", "run.jsonl", "--json"]
    slow, asleep = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert (slow["condition"], slow["cause"], slow["advice"]) == ("slow", "hot_room", "Open a window.")
    assert FAULT_AT < slow["start"] < SLEEPS_AT and slow["summary"].endswith("The room is hot.")
    assert (asleep["alert"], asleep["summary"]) == ("ServerAsleep", "It has been put to sleep.")
