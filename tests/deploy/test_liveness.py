"""The liveness probe for a server's container. There is no kubelet here, so its command is run as one would run it."""

import signal
import subprocess

import pytest
import yaml

from tests.deploy.manifests import CHART, WATCHER, dry_run, example, helm_template, kustomized, only, render
from tests.support.mock import Mock, reply
from tests.support.programs import program, wait_for
from tests.support.sidecar import get, sidecar
from tests.support.simulator import FAST, simulator

IN_THE_POD = "http://127.0.0.1:10108"
HASTY = ("--learn-for", "5s", "--interval", "200ms", "--scrape-interval", "100ms", "--timeout", "1s")
FLEET = {"name": "chat", "url": "http://chat-pods.models:8080", "dns_sd": True}
ENABLED = {
    **WATCHER,
    "targets": [*WATCHER["targets"], FLEET, *({"name": "listed", "url": f"http://{host}:80"} for host in "ab")],
    "serverLiveness": {"enabled": True},
    "podMonitor": {"enabled": False},
    "prometheusRule": {"enabled": False},
}


def containers(documents):
    return {each["name"]: each for each in only("Deployment", documents)["spec"]["template"]["spec"]["containers"]}


@pytest.fixture(scope="module")
def probe():
    return containers(kustomized("liveness"))["tgi"]["livenessProbe"]


def passes(probe, url):
    program("curl")
    *shell, script = probe["exec"]["command"]
    assert IN_THE_POD in script
    command = [*shell, script.replace(IN_THE_POD, url)]
    return subprocess.run(command, capture_output=True, timeout=probe["timeoutSeconds"]).returncode == 0


def test_it_is_off_unless_asked_for():
    assert "livenessProbe" not in containers(example("tgi.yaml"))["tgi"]
    assert "Service" not in {each["kind"] for each in render(WATCHER)}


def test_the_example_is_accepted_with_the_sidecar_first(cluster):
    documents = kustomized("liveness")
    assert list(containers(documents)) == ["tokenpulse", "tgi"]
    result = dry_run(cluster, "baseline", documents)
    assert result.returncode == 0, result.stderr


def test_the_chart_gives_the_same_probe_for_each_server_that_it_can_name(cluster, probe):
    flags = ["--dry-run=server", "-n", "restricted", "--values", "-"]
    output = cluster("helm", "install", "watch", CHART, *flags, stdin=yaml.dump(ENABLED)).stdout
    single, fleet = filter(None, yaml.safe_load_all(output.partition("NOTES:\n")[2]))
    service = only("Service", render(ENABLED))
    [port] = service["spec"]["ports"]
    assert {"name": port["targetPort"], "containerPort": 10108} in containers(render(ENABLED))["tokenpulse"]["ports"]
    address = f"http://{service['metadata']['name']}.restricted.svc:{port['port']}"
    *shell, script = probe["exec"]["command"]
    assert single == {"livenessProbe": probe | {"exec": {"command": [*shell, script.replace(IN_THE_POD, address)]}}}
    assert '?target=chat/$POD_IP"' in fleet["livenessProbe"]["exec"]["command"][-1]

    documents = example("tgi.yaml")
    containers(documents)["tgi"].update(fleet)
    for namespace, each in (("baseline", documents), ("restricted", [service])):
        result = dry_run(cluster, namespace, each)
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("values", "words"), [({"shards": 2}, "with shards"), ({"targets": []}, "needs targets")])
def test_the_chart_refuses_a_probe_that_could_not_work(values, words):
    assert words in helm_template(ENABLED | values).stderr


def test_the_503_of_a_proxy_passes(probe):
    with Mock(pages={"/-/serving": reply("no healthy upstream", 503)}) as proxy:
        assert passes(probe, proxy.url)


def test_it_fails_for_a_hang_and_not_while_the_server_restarts_or_the_sidecar_is_away(probe, tmp_path):
    with simulator(*FAST) as server, sidecar(tmp_path, server.url, "--name", "tgi", *HASTY) as watching:
        watching.more("ok", 3)
        assert passes(probe, watching.url)
        server.faults(hang=True)
        wait_for(lambda: not passes(probe, watching.url))
        assert get(f"{watching.url}/-/serving?target=typo").startswith("Not judged")

        watching.process.send_signal(signal.SIGSTOP)
        try:
            assert passes(probe, watching.url)
        finally:
            watching.process.send_signal(signal.SIGCONT)
        wait_for(lambda: not passes(probe, watching.url))

        server.restart(down_seconds=600)
        wait_for(lambda: passes(probe, watching.url))
    assert passes(probe, watching.url)
