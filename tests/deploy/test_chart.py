"""What the chart renders, and that its rules and dashboards are those of the repository."""

import json
import re
import subprocess
import tarfile

import yaml

from collector.base import limits
from tests.alerts.shorten import RULE_FILES
from tests.deploy.manifests import CHART, WATCHER, check_config, helm_template, only, render
from tests.support.programs import ROOT, program


def test_a_packaged_chart_holds_copies_of_the_rules_and_dashboards(tmp_path):
    subprocess.run([program("helm"), "package", CHART, "--destination", tmp_path], check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as chart:
        files = [each for each in chart if "/files/" in each.name and each.isfile()]
        copies = {each.name.rpartition("/")[2]: chart.extractfile(each).read() for each in files}
    sources = (*RULE_FILES, *ROOT.glob("grafana/dashboards/*.json"))
    assert copies == {path.name: path.read_bytes() for path in sources}


def test_defaults_give_the_rules_and_dashboards_unchanged_and_no_watcher():
    documents = render({})
    assert {document["kind"] for document in documents} == {"PrometheusRule", "ConfigMap"}
    groups = [group for path in RULE_FILES for group in yaml.safe_load(path.read_text())["groups"]]
    assert only("PrometheusRule", documents)["spec"]["groups"] == groups
    rendered = [json.loads(text) for document in documents for text in document.get("data", {}).values()]
    assert rendered == [json.loads(path.read_text()) for path in sorted(ROOT.glob("grafana/dashboards/*.json"))]


def test_the_dashboards_open_on_the_chosen_source():
    documents = render({"dashboards": {"datasource": "Mimir EU"}})
    boards = [json.loads(text) for document in documents for text in document.get("data", {}).values()]
    assert [board["templating"]["list"][0]["current"] for board in boards] == [
        {"text": "Mimir EU", "value": "Mimir EU"}
    ] * 5


def test_the_memory_limit_suits_all_the_targets_that_a_pod_admits():
    """The sizes are those in the manual: the sidecar, each target, a tap and a receiver of spans."""
    [container] = only("Deployment", render(WATCHER))["spec"]["template"]["spec"]["containers"]
    number, unit = re.fullmatch(r"(\d+)([MG])i", container["resources"]["limits"]["memory"]).groups()
    assert int(number) * {"M": 2**20, "G": 2**30}[unit] >= (70 + 0.5 * limits.TARGETS + 30 + 100) * 1e6


def test_no_example_scrapes_through_a_service():
    commented = re.search(r"targets: \[\]\n((?:#.*\n)+)", (CHART / "values.yaml").read_text())[1]
    targets = yaml.safe_load(re.sub("(?m)^#", "", commented))
    for block in re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/guides/kubernetes.md").read_text()):
        targets += yaml.safe_load(block).get("targets", [])
    scraped = [target for target in targets if "url" in target and target.get("metrics_url") != "none"]
    to_one_pod = re.compile(r"http://[\w-]+-\d+\.[\w-]+\.[\w-]+\.svc\.")  # A StatefulSet's pod has a name of its own.
    assert {target.get("dns_sd") for target in scraped if not to_one_pod.match(target["url"])} == {True}


def test_thresholds_and_floors_reach_the_rules(tmp_path):
    values = {"thresholds": {"threshold:tokenpulse_queue:seconds": 2.5}, "floors": {"tgi": 20}}
    spec = only("PrometheusRule", render({"prometheusRule": values}))["spec"]
    rules = [rule for group in spec["groups"] for rule in group["rules"]]
    assert {"record": "threshold:tokenpulse_queue:seconds", "expr": "vector(2.5)"} in rules
    floor = {"record": "threshold:tokenpulse_floor:tokens_per_second", "expr": "vector(20)"}
    assert {**floor, "labels": {"target": "tgi"}} in rules
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(spec))
    subprocess.run([program("promtool"), "check", "rules", "--lint-fatal", tmp_path / "rules.yml"], check=True)


def test_many_floors_keep_groups_small():
    floors = {f"model-{number}": 20 for number in range(45)}
    groups = only("PrometheusRule", render({"prometheusRule": {"floors": floors}}))["spec"]["groups"]
    assert max(len(group["rules"]) for group in groups) == 20
    assert {rule.get("labels", {}).get("target") for group in groups for rule in group["rules"]} == {None, *floors}


def test_addresses_of_links_reach_the_rules():
    values = {"grafanaUrl": "https://example.com/grafana/", "runbookUrl": "https://wiki.example.com/llm"}
    links = only("PrometheusRule", render({"prometheusRule": values}))["spec"]["groups"][0]["rules"][0]
    assert links["labels"] == {"grafana": "https://example.com/grafana", "runbook": "https://wiki.example.com/llm"}


def test_relative_address_is_refused():
    result = helm_template({"prometheusRule": {"grafanaUrl": "grafana.example.com"}})
    assert result.returncode != 0
    assert "prometheusRule.grafanaUrl must start with http" in result.stderr


def test_settings_of_the_verdict_reach_the_watcher():
    target = {"name": "a", "url": "http://a:80", "group": "chat", "accepted_at": "2026-03-01T09:30:00Z"}
    values = {"targets": [target], "defaults": {"accept_after": "2h"}, "dashboards": {"enabled": False}}
    config = yaml.safe_load(only("ConfigMap", render(WATCHER | values))["data"]["config.yaml"])
    assert (config["accept_after"], config["targets"]) == ("2h", [target])


def test_state_goes_to_the_users_claim():
    pod = only("Deployment", render({**WATCHER, "state": {"existingClaim": "learned"}}))["spec"]["template"]["spec"]
    assert {"name": "state", "persistentVolumeClaim": {"claimName": "learned"}} in pod["volumes"]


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


def test_the_urls_to_notify_come_from_a_secret(tmp_path):
    documents = render({**WATCHER, "notify": {"existingSecret": "pager"}, "externalUrl": "https://pulse.example.com"})
    pod = only("Deployment", documents)["spec"]["template"]["spec"]
    assert "pager" in [volume["secret"]["secretName"] for volume in pod["volumes"] if "secret" in volume]
    assert "https://pulse.example.com" in str(pod["containers"][0]["args"])
    assert check_config(documents, tmp_path).returncode == 0


def test_changed_config_replaces_the_pod():
    def pod(values):
        return only("Deployment", render(values))["spec"]["template"]

    assert pod(WATCHER) != pod({**WATCHER, "defaults": {"interval": "1m"}})
