"""What the chart renders, and that its rules and dashboards are those of the repository."""

import json
import shutil
import subprocess

import yaml

from deploy.sync import COPIES, stale, sync
from tests.alerts.shorten import RULE_FILES
from tests.deploy.manifests import WATCHER, helm_template, only, render
from tests.support.programs import ROOT, program


def test_copies_are_current():
    assert stale(ROOT) == [], "run: python -m deploy.sync"


def test_sync_finds_and_mends_changed_missing_and_orphaned_copies(tmp_path):
    shutil.copytree(ROOT / "deploy/prometheus", tmp_path / "deploy/prometheus")
    sync(tmp_path)
    copies = tmp_path / COPIES
    (copies / "rules.yml").write_text("groups: []")
    (copies / "alerts.yml").unlink()
    (copies / "old.json").write_text("{}")
    assert [path.name for path in sync(tmp_path)] == ["alerts.yml", "old.json", "rules.yml"]
    assert (copies / "rules.yml").read_text() == RULE_FILES[0].read_text()
    assert stale(tmp_path) == []


def test_defaults_give_the_rules_and_dashboards_unchanged_and_no_watcher():
    documents = render({})
    assert {document["kind"] for document in documents} == {"PrometheusRule", "ConfigMap"}
    groups = [group for path in RULE_FILES for group in yaml.safe_load(path.read_text())["groups"]]
    assert only("PrometheusRule", documents)["spec"]["groups"] == groups
    rendered = [json.loads(text) for document in documents for text in document.get("data", {}).values()]
    assert rendered == [json.loads(path.read_text()) for path in sorted(ROOT.glob("grafana/dashboards/*.json"))]


def test_thresholds_and_floors_reach_the_rules(tmp_path):
    values = {"thresholds": {"threshold:tokenpulse_queue:seconds": 2.5}, "floors": {"tgi": 20}}
    spec = only("PrometheusRule", render({"prometheusRule": values}))["spec"]
    rules = spec["groups"][0]["rules"]
    assert {"record": "threshold:tokenpulse_queue:seconds", "expr": "vector(2.5)"} in rules
    floor = {"record": "threshold:tokenpulse_floor:tokens_per_second", "expr": "vector(20)"}
    assert {**floor, "labels": {"target": "tgi"}} in rules
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(spec))
    subprocess.run([program("promtool"), "check", "rules", "--lint-fatal", tmp_path / "rules.yml"], check=True)


def test_misspelt_threshold_is_refused():
    result = helm_template({"prometheusRule": {"thresholds": {"queue": 2}}})
    assert result.returncode != 0
    assert "no threshold called queue" in result.stderr


def test_watcher_needs_an_image():
    result = helm_template({"targets": WATCHER["targets"]})
    assert result.returncode != 0
    assert "set image.repository" in result.stderr


def test_key_comes_from_the_secret():
    documents = render({**WATCHER, "dashboards": {"enabled": False}})
    config = yaml.safe_load(only("ConfigMap", documents)["data"]["config.yaml"])
    assert config["api_key_file"] == "/var/run/secrets/tokenpulse/api-key"
    volumes = only("Deployment", documents)["spec"]["template"]["spec"]["volumes"]
    assert [volume["secret"]["secretName"] for volume in volumes if "secret" in volume] == ["llm-keys"]


def test_changed_config_replaces_the_pod():
    def pod(values):
        return only("Deployment", render(values))["spec"]["template"]

    assert pod(WATCHER) != pod({**WATCHER, "defaults": {"interval": "1m"}})
