"""`init` from a wheel that is installed apart from the checkout, and its commands run as printed."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml

from tests.support.programs import ROOT, free_port, program, serving, wait_for
from tests.support.prometheus import Prometheus, is_ready
from tests.support.simulator import FAST, simulator
from tests.support.web import WEB

GRAFANA = "https://ops.example/grafana"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment whose `tokenpulse` is the wheel's, built from the sdist. Its dependencies are the tests' own."""
    folder = tmp_path_factory.mktemp("wheel")
    site = folder / "site"
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", site]
    subprocess.run([*install, *folder.glob("*.whl")], check=True)
    environment = os.environ | {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    locate = [sys.executable, "-c", "import collector; print(collector.__file__)"]
    assert subprocess.check_output(locate, cwd=folder, env=environment, text=True).startswith(str(site))
    return environment


def local_url():
    return f"http://localhost:{free_port()}"


def remote_write_receiver(folder, url):
    (folder / "receiver.yml").touch()
    command = [
        program("prometheus"),
        f"--config.file={folder / 'receiver.yml'}",
        f"--storage.tsdb.path={folder / 'received'}",
        f"--web.listen-address={url.removeprefix('http://')}",
        "--web.enable-remote-write-receiver",
    ]
    return serving(command, folder / "receiver.log", lambda: is_ready(url))


def add_the_manuals_remote_write(config, receiver):
    block = re.search(r"```yaml\n(remote_write:.*?)```", (ROOT / "docs/guides/grafana.md").read_text(), re.DOTALL)[1]
    documented_url = yaml.safe_load(block)["remote_write"][0]["url"]
    config.write_text(config.read_text() + block.replace(documented_url, f"{receiver}/api/v1/write"))


@pytest.fixture(scope="module")
def stack(installed, tmp_path_factory):
    program("prometheus-alertmanager", "alertmanager")
    home = tmp_path_factory.mktemp("stack")
    folder = home / "Zoë's [new] $stack"
    urls = {name: local_url() for name in ("sidecar", "prometheus", "alertmanager")}
    receiver = local_url()
    with ExitStack() as processes:
        server = processes.enter_context(simulator(*FAST))
        processes.enter_context(remote_write_receiver(home, receiver))
        flags = [f"--{name}-url={url}" for name, url in {**urls, "server": server.url, "grafana": GRAFANA}.items()]
        printed = subprocess.check_output(
            ["tokenpulse", "init", folder.name, *flags], cwd=home, env=installed, text=True
        )
        add_the_manuals_remote_write(folder / "prometheus/prometheus.yml", receiver)

        commands = [line for line in printed.splitlines() if line.startswith("cd ")]
        for (name, url), command in zip(urls.items(), commands, strict=True):
            # With `exec`, stopping the shell's process stops the program.
            shell = ["sh", "-c", command.replace(" && ", " && exec ")]
            log = home / f"{name}.log"
            processes.enter_context(serving(shell, log, lambda url=url: is_ready(url), cwd="/", env=installed))
        yield SimpleNamespace(
            folder=folder,
            printed=printed,
            sidecar=urls["sidecar"],
            alertmanager=urls["alertmanager"],
            prometheus=Prometheus(urls["prometheus"]),
            receiver=Prometheus(receiver),
        )


def test_the_sidecar_is_scraped(stack):
    wait_for(lambda: stack.prometheus.query('tokenpulse_requests_total{outcome="ok"} > 0'), interval=0.5)


def test_every_rule_is_loaded(stack):
    sources = [yaml.safe_load((ROOT / "deploy/prometheus" / name).read_text()) for name in ("rules.yml", "alerts.yml")]
    expected = {group["name"]: len(group["rules"]) for source in sources for group in source["groups"]}
    assert {group["name"]: len(group["rules"]) for group in stack.prometheus.api("rules")["groups"]} == expected


def test_links_are_filled_in(stack):
    [(labels, _)] = wait_for(lambda: stack.prometheus.query("setting:tokenpulse_links:info"), interval=0.5)
    assert labels["grafana"] == GRAFANA
    assert labels["runbook"] == f"{stack.sidecar}/runbook"
    assert 'id="probesfailing"' in WEB.get(labels["runbook"]).text


def test_prometheus_is_pointed_at_the_running_alertmanager(stack):
    [found] = wait_for(lambda: stack.prometheus.api("alertmanagers")["activeAlertmanagers"], interval=0.5)
    assert found["url"] == f"{stack.alertmanager}/api/v2/alerts"
    assert WEB.get(found["url"]).status_code == 200


def test_grafanas_setting_leads_to_the_dashboards(stack):
    setting = stack.printed.splitlines()[-1]
    script = f'{setting}; cat "$GF_PATHS_PROVISIONING/dashboards/tokenpulse.yml"'
    [provider] = yaml.safe_load(subprocess.check_output(["sh", "-c", script]))["providers"]
    dashboards = stack.folder / "grafana/dashboards"
    assert provider["options"]["path"].replace("$$", "$") == str(dashboards)
    for source in (ROOT / "grafana/dashboards").iterdir():
        assert (
            json.loads((dashboards / source.name).read_bytes())["panels"] == json.loads(source.read_bytes())["panels"]
        )


def test_the_wheels_sidecar_serves_the_live_page(stack):
    for source in (ROOT / "exporters/web/live/static").iterdir():
        path = "/" if source.name == "index.html" else f"/static/{source.name}"
        assert WEB.get(stack.sidecar + path).content == source.read_bytes()


@pytest.mark.parametrize("series", ['up{job="tokenpulse"}', "tokenpulse_target_info", "setting:tokenpulse_links:info"])
def test_remote_write_forwards_metrics_and_recorded_series(stack, series):
    wait_for(lambda: stack.receiver.query(series), interval=0.5)
