"""The shape of the rules."""

import graphlib
import re
from types import SimpleNamespace

import yaml

from collector.health.catalog import SYMPTOMS
from deploy.generate import rendered
from tests.alerts.rules import ALERTS, RECORDS, groups
from tests.support.programs import ROOT

RECORDED_NAME = re.compile(r"\w+:tokenpulse_\w+:\w+")
GUIDE = (ROOT / "docs/guides/grafana.md").read_text()


def test_no_rule_depends_on_its_own_result():
    reads = {rule["record"]: RECORDED_NAME.findall(rule["expr"]) for rule in RECORDS}
    graphlib.TopologicalSorter(reads).prepare()  # This raises on a cycle, and names it.
    assert [rule for rule in RECORDS + ALERTS if "ALERTS" in rule["expr"]] == []


def test_groups_fit_the_default_limit_of_mimir():
    assert max(len(group["rules"]) for group in groups()) <= 20


def test_every_series_that_is_read_is_recorded_or_exported():
    text = " ".join([rule["expr"] for rule in RECORDS + ALERTS] + [str(rule["annotations"]) for rule in ALERTS])
    assert set(RECORDED_NAME.findall(text + GUIDE)) == {rule["record"] for rule in RECORDS}
    exported = set(re.findall(r"`(\w+)[`{]", (ROOT / "docs/reference/metrics.md").read_text()))
    assert set(re.findall(r"(?<![:\w])tokenpulse_(\w+?)(?:_sum|_count)?\b", text)) <= exported


def test_the_manual_gives_every_threshold_and_its_default():
    thresholds = {rule["record"]: rule["expr"] for rule in RECORDS if rule["record"].startswith("threshold:")}
    listed = re.findall(r"^\| `(threshold:\S+)` \| ([\d.]+) \|", GUIDE, re.MULTILINE)
    assert {name: f"vector({value})" for name, value in listed} == thresholds


def test_every_recorded_series_is_read():
    text = " ".join([rule["expr"] for rule in RECORDS + ALERTS] + [str(rule["annotations"]) for rule in ALERTS])
    assert {rule["record"] for rule in RECORDS} <= set(RECORDED_NAME.findall(text))


def test_committed_files_are_what_the_generator_writes():
    assert [path.name for path, text in rendered().items() if path.read_text() != text] == [], "run: make dashboards"


def test_a_new_symptom_needs_no_edit():
    new = SimpleNamespace(
        name="asleep", headline="Server: asleep", alerts={"page": "ServerAsleep"}, first_step="Wake it."
    )
    alerts, manager = map(yaml.safe_load, rendered([new, *SYMPTOMS]).values())
    rule = alerts["groups"][-1]["rules"][0]
    assert (rule["alert"], rule["labels"]) == ("ServerAsleep", {"severity": "critical"})
    assert 'condition="asleep"' in rule["expr"]
    assert "Server: asleep on {{ $labels.target }}" in rule["annotations"]["description"]
    assert manager["inhibit_rules"][1]["source_matchers"] == ['alertname=~"ServerAsleep"', 'severity="critical"']
