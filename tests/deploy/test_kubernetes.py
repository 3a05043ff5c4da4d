"""The Kubernetes example and the chart, against a real API server."""

import pytest
import yaml

from tests.deploy.manifests import CHART, WATCHER, check_config, dry_run, example, only, render

WITHOUT_OPERATOR = {**WATCHER, "podMonitor": {"enabled": False}, "prometheusRule": {"enabled": False}}


def test_example_is_accepted(cluster):
    result = dry_run(cluster, "baseline", example("tgi.yaml"))
    assert result.returncode == 0, result.stderr


def test_example_sidecar_meets_the_restricted_level_though_tgi_does_not(cluster):
    deployment = only("Deployment", example("tgi.yaml"))
    assert "violate PodSecurity" in dry_run(cluster, "restricted", [deployment]).stderr
    del deployment["spec"]["template"]["spec"]["containers"][1]
    result = dry_run(cluster, "restricted", [deployment])
    assert result.returncode == 0, result.stderr


def test_example_podmonitor_is_accepted(operator_cluster):
    result = dry_run(operator_cluster, "baseline", example("podmonitor.yaml"))
    assert result.returncode == 0, result.stderr


def test_chart_meets_the_restricted_level(cluster):
    result = dry_run(cluster, "restricted", render(WITHOUT_OPERATOR))
    assert result.returncode == 0, result.stderr


def test_whole_chart_is_accepted(operator_cluster):
    result = dry_run(operator_cluster, "restricted", render({**WATCHER, "prometheusRule": {"floors": {"tgi": 20}}}))
    assert result.returncode == 0, result.stderr
    assert "podmonitor." in result.stdout
    assert "prometheusrule." in result.stdout


def test_chart_installs_and_uninstalls(cluster):
    cluster("helm", "install", "once", CHART, "-n", "restricted", "--values", "-", stdin=yaml.dump(WITHOUT_OPERATOR))
    assert "once-tokenpulse" in cluster("kubectl", "get", "deployments", "-n", "restricted").stdout
    cluster("helm", "uninstall", "once", "-n", "restricted")


def test_dry_run_refuses_a_misspelt_field(cluster):
    deployment = only("Deployment", example("tgi.yaml"))
    deployment["spec"]["replica"] = 2
    result = dry_run(cluster, "baseline", [deployment])
    assert result.returncode != 0
    assert "spec.replica" in result.stderr


@pytest.fixture(params=["example", "chart"])
def documents(request):
    return example("tgi.yaml") + example("podmonitor.yaml") if request.param == "example" else render(WATCHER)


def test_sidecar_accepts_its_arguments_and_config(documents, tmp_path):
    result = check_config(documents, tmp_path)
    assert result.returncode == 0, result.stderr


def test_state_is_on_a_writable_volume(documents):
    pod = only("Deployment", documents)["spec"]["template"]["spec"]
    sidecar = pod["containers"][0]
    folder = sidecar["args"][sidecar["args"].index("--state-dir") + 1]
    [mount] = [mount for mount in sidecar["volumeMounts"] if mount["mountPath"] == folder]
    assert not mount.get("readOnly")
    assert {"name": mount["name"], "emptyDir": {}} in pod["volumes"]


def test_podmonitor_finds_the_port_that_the_sidecar_listens_on(documents):
    monitor, pod = only("PodMonitor", documents)["spec"], only("Deployment", documents)["spec"]["template"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    sidecar = pod["spec"]["containers"][0]
    ports = {port["name"]: port["containerPort"] for port in sidecar["ports"]}
    assert f"0.0.0.0:{ports[monitor['podMetricsEndpoints'][0]['port']]}" in sidecar["args"]
