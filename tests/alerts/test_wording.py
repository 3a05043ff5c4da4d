"""What an alert tells the person it wakes."""

import re

import pytest
import yaml

from tests.alerts.promtool import USER_LABELS, run
from tests.alerts.shorten import RULE_FILES
from tests.support.programs import ROOT

RECORDS, ALERTS = (yaml.safe_load(path.read_text())["groups"][0]["rules"] for path in RULE_FILES)
RUNBOOK = (ROOT / "docs/runbook.md").read_text()


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_alert_links_its_runbook_entry(rule):
    assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
    assert f"\n### {rule['alert']}\n" in RUNBOOK


def test_runbook_gives_every_threshold_and_its_default():
    thresholds = {rule["record"]: rule["expr"] for rule in RECORDS if rule["record"].startswith("threshold:")}
    listed = re.findall(r"^\| `(threshold:\S+)` \| ([\d.]+) \|", RUNBOOK, re.MULTILINE)
    assert {name: f"vector({value})" for name, value in listed} == thresholds


def test_every_series_that_is_read_is_recorded_or_exported():
    expressions = " ".join(rule["expr"] for rule in RECORDS + ALERTS)
    assert set(re.findall(r"\w+:tokenpulse_\w+:\w+", expressions + RUNBOOK)) == {rule["record"] for rule in RECORDS}
    exported = set(re.findall(r"`(\w+)[`{]", (ROOT / "docs/metrics.md").read_text()))
    assert set(re.findall(r"(?<![:\w])tokenpulse_(\w+?)(?:_sum|_count)?\b", expressions)) <= exported


@pytest.mark.parametrize(
    ("name", "series", "value", "description"),
    [
        ("TokenThroughputDrop", "target:tokenpulse_drop:tokens_per_second", 29.54, "gets 29.5 tokens/s"),
        ("ProbesFailing", "target:tokenpulse_failing:ratio", 0.5, "50% of a probe's requests"),
        ("QueueTimeHigh", "target:tokenpulse_queue_seconds:mean2m", 2.5, "wait 2.5s on average."),
        ("QueueTimeHigh", "tokenpulse_server_requests_waiting", 3, "are always waiting."),
        ("OutsideLatencyHigh", "target:tokenpulse_outside_seconds:mean2m", 0.5, "spend 500ms outside"),
    ],
)
def test_description_names_the_server_and_the_value(tmp_path, name, series, value, description):
    labels = f'{{job="{USER_LABELS["job"]}",instance="pod:10108",target="llm"}}'
    inputs = {series + labels: value, "target:tokenpulse_watched:present" + labels: 1}
    inputs |= {"threshold:tokenpulse_queue:seconds": 1, "threshold:tokenpulse_outside:seconds": 0.25}
    rows = [{"series": key, "values": f"{value}+0x20"} for key, value in inputs.items()]
    # Expecting no alert makes promtool print the one that fired.
    output = run(tmp_path, rows, [], 15, 15, RULE_FILES[1:], [{"alertname": name, "eval_time": "4m"}])
    text = (output.stdout + output.stderr).replace("\\'", "'")
    assert description in text
    assert "llm (pod:10108)" in text
