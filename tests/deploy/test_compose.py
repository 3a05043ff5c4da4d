"""The Compose files, as far as they can be checked without a container engine."""

import json
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from collector.cli import cli
from tests.support.programs import ROOT, program, tokenpulse

DEPLOY = ROOT / "deploy"
MONITORING = {"sidecar", "prometheus", "alertmanager", "grafana"}


def config(*names, **environment):
    command = [program("docker-compose"), *(f"--file={DEPLOY / name}" for name in names), "config", "--format=json"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


@pytest.fixture(scope="module", params=[["compose.yaml"], ["compose.yaml", "compose.tgi.yaml"]], ids=["demo", "tgi"])
def services(request):
    result = config(*request.param, MODEL_ID="some/model")
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)["services"]
    assert set(found) == MONITORING | ({"tgi"} if len(request.param) > 1 else {"simulator", "traffic"})
    return found


def listens(services, address):
    host, port = address.split(":")
    return int(port) in [mapping["target"] for mapping in services[host]["ports"]]


def test_override_asks_for_a_model():
    assert "set MODEL_ID" in config("compose.yaml", "compose.tgi.yaml").stderr


def test_mounted_and_built_files_exist(services):
    mounts = [volume for service in services.values() for volume in service.get("volumes", [])]
    folders = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    assert len(folders) == 5
    assert [folder for folder in folders if not any(folder.glob("*.*"))] == []
    build = services["sidecar"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()


def test_host_ports_bind_loopback(services):
    assert {port.get("host_ip") for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_grafana_has_no_account(services):
    environment = services["grafana"]["environment"]
    assert environment["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert environment["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


def test_services_find_each_other(services):
    prometheus = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    [datasources] = (ROOT / "grafana/provisioning/datasources").iterdir()
    [providers] = (ROOT / "grafana/provisioning/dashboards").iterdir()
    assert listens(services, prometheus["scrape_configs"][0]["static_configs"][0]["targets"][0])
    assert listens(services, prometheus["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"][0])
    assert listens(services, urlsplit(yaml.safe_load(datasources.read_text())["datasources"][0]["url"]).netloc)
    assert listens(services, urlsplit(services["sidecar"]["command"][1]).netloc)
    dashboards = yaml.safe_load(providers.read_text())["providers"][0]["options"]["path"]
    assert dashboards in [volume["target"] for volume in services["grafana"]["volumes"]]


def test_tokenpulse_accepts_its_commands(services, tmp_path):
    for name, *arguments in (service["command"] for service in services.values() if "build" in service):
        cli.get_command(None, name).make_context(name, arguments)  # raises on a flag or value that is refused
    arguments = [f"{tmp_path}{word}" if word.startswith("/") else word for word in services["sidecar"]["command"]]
    result = tokenpulse(*arguments, "--check-config")
    assert result.returncode == 0, result.stderr


def test_state_is_on_a_volume_that_the_images_user_owns(services):
    command = services["sidecar"]["command"]
    folder = command[command.index("--state-dir") + 1]
    [volume] = services["sidecar"]["volumes"]
    assert volume["target"] == folder
    assert volume["type"] == "volume"
    assert f"install -d -o 65532 -g 65532 {folder}\n" in (DEPLOY / "Dockerfile").read_text()


def test_prometheus_accepts_its_config_and_rules():
    command = [program("promtool"), "check", "config", "--lint-fatal", DEPLOY / "prometheus/prometheus.yml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "2 rule files found" in result.stdout
