"""The chart's discovery, labels and shards."""

import json

import pytest
import yaml

from tests.deploy.manifests import WATCHER, check_config, dry_run, helm_template, only, render

FLEETS = {
    **WATCHER,
    "targets": [
        {"name": "chat", "url": "http://chat-pods.models:8080", "dns_sd": True, "labels": {"team": "search"}},
        {"name": "gpus", "file_sd": "/etc/tokenpulse-sd/*.json", "gpu_metrics_url": ":9400", "gpu": {"gpu": [0, 1]}},
    ],
    "defaults": {"labels": {"cluster": "eu-1"}},
    "fileSd": {"existingConfigMap": "replicas"},
    "dashboards": {"enabled": False},
    "prometheusRule": {"enabled": False},
}


def test_the_sidecar_accepts_the_config_and_reads_the_mounted_files(tmp_path):
    files = {"a.json": json.dumps([{"targets": ["10.0.0.7:8080"]}])}
    documents = [*render(FLEETS), {"kind": "ConfigMap", "metadata": {"name": "replicas"}, "data": files}]
    result = check_config(documents, tmp_path)
    assert result.stdout == "The settings are valid. Targets: chat/*, gpus/10.0.0.7:8080\n", result.stderr


def test_each_shard_is_a_deployment_with_its_own_pod_and_instance():
    documents = render({**FLEETS, "shards": 2})
    deployments = [document for document in documents if document["kind"] == "Deployment"]
    assert [each["metadata"]["name"] for each in deployments] == ["watch-tokenpulse-1", "watch-tokenpulse-2"]
    for number, each in enumerate(deployments, 1):
        pod = each["spec"]["template"]
        assert pod["spec"]["containers"][0]["args"][-2:] == ["--shard", f"{number}/2"]
        assert each["spec"]["selector"]["matchLabels"]["tokenpulse-shard"] == str(number)
        assert each["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert {
        "targetLabel": "instance",
        "sourceLabels": ["__meta_kubernetes_pod_label_tokenpulse_shard"],
        "replacement": "watch-tokenpulse-$1",
    } in only("PodMonitor", documents)["spec"]["podMetricsEndpoints"][0]["relabelings"]


def test_all_of_it_is_off_by_default():
    text = yaml.safe_dump(render({**WATCHER, "dashboards": {"enabled": False}, "prometheusRule": {"enabled": False}}))
    assert [word for word in ("shard", "-sd", "_sd") if word in text] == []


def test_shards_meet_the_restricted_level(cluster):
    result = dry_run(cluster, "restricted", render({**FLEETS, "shards": 2, "podMonitor": {"enabled": False}}))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"shards": 0}, "shards must be a whole number from 1"),
        ({"shards": 2, "state": {"existingClaim": "learned"}}, "pods cannot share their state"),
        ({"shards": 2, "targets": [{"url": "a:1", "tap": "0.0.0.0:10180"}]}, "shards cannot be used with a tap"),
        ({"fileSd": {"existingConfigMap": ""}}, "name the ConfigMap"),
    ],
)
def test_refusals(values, message):
    result = helm_template(FLEETS | values)
    assert result.returncode != 0
    assert message in result.stderr
