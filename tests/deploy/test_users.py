"""The files that turn on the tap, the spans and objectives. Each is off unless it is asked for."""

import json
import subprocess
from urllib.parse import urlsplit

import pytest
import yaml

from collector.cli import cli
from tests.deploy.manifests import WATCHER, check_config, dry_run, example, helm_template, kustomized, only, render
from tests.deploy.test_compose import config as compose_config
from tests.support.programs import ROOT, TOKENPULSE

CHAT = {"name": "chat", "url": "http://chat.models:80", "slo": ["ttft.p99<500ms", "errors<1%"]}
TAP = {"tap": "0.0.0.0:10180", "tenant_header": "X-Tenant"}
SPANS = {"spans": "0.0.0.0:4317"}
SEARCH = {"name": "search", "url": "http://search.models:80", "tap": "[::]:10181"}


def values(*targets, **more):
    bare = {"dashboards": {"enabled": False}, "prometheusRule": {"enabled": False}}
    return {**WATCHER, **bare, "targets": list(targets), **more}


def pod_of(documents):
    return only("Deployment", documents)["spec"]["template"]["spec"]


def container(documents, name):
    [found] = [each for each in pod_of(documents)["containers"] if each["name"] == name]
    return found


def sidecar_config(documents):
    [name] = [volume["configMap"]["name"] for volume in pod_of(documents)["volumes"] if "configMap" in volume]
    [found] = [each for each in documents if each["kind"] == "ConfigMap" and each["metadata"]["name"] == name]
    return yaml.safe_load(found["data"]["config.yaml"])


def ports(one_container):
    return {port["name"]: port["containerPort"] for port in one_container["ports"]}


def port_of(address):
    return int(address.rpartition(":")[2])


def seconds(duration):
    return int(duration.removesuffix("s"))


def sleep_before_stop(one_container):
    _, duration = one_container["lifecycle"]["preStop"]["exec"]["command"]
    return int(duration)


@pytest.fixture(params=["example", "chart"])
def documents(request):
    if request.param == "example":
        return kustomized("users")
    return render(values(CHAT | TAP | SPANS, SEARCH, tap={"drainSeconds": 120}, podMonitor={"enabled": False}))


def test_api_server_accepts_them(cluster, documents):
    namespace = only("Deployment", documents)["metadata"].get("namespace", "baseline")
    result = dry_run(cluster, namespace, documents)
    assert result.returncode == 0, result.stderr


def test_sidecar_accepts_its_config(documents, tmp_path):
    result = check_config(documents, tmp_path)
    assert result.returncode == 0, result.stderr


def test_service_reaches_each_address_that_is_not_on_loopback(documents):
    targets = sidecar_config(documents)["targets"]
    addresses = [target[key] for target in targets for key in ("tap", "spans") if key in target]
    named = ports(container(documents, "tokenpulse"))
    reached = {named[port["targetPort"]] for port in only("Service", documents)["spec"]["ports"]}
    assert reached == {port_of(address) for address in addresses if not address.startswith("127.")}


def test_each_replica_of_a_service_has_a_port_for_its_tap(tmp_path):
    replicas = [CHAT | {"url": f"http://chat-{index}.chat:80", "tap": f"0.0.0.0:1018{index}"} for index in (1, 2)]
    documents = render(values(*replicas))
    exposed = {port["name"]: port["port"] for port in only("Service", documents)["spec"]["ports"]}
    assert exposed == {"tap-10181": 10181, "tap-10182": 10182}
    assert "chat/chat-1.chat:80, chat/chat-2.chat:80" in check_config(documents, tmp_path).stdout


def test_a_rollout_cuts_no_stream(documents):
    sidecar = container(documents, "tokenpulse")
    drained = sleep_before_stop(sidecar) + seconds(sidecar_config(documents)["drain_for"])
    assert pod_of(documents)["terminationGracePeriodSeconds"] > drained
    assert only("Deployment", documents)["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert sidecar["readinessProbe"]["httpGet"]["path"] == "/-/ready"
    assert "cpu" not in sidecar["resources"]["limits"]


def test_example_server_outlasts_the_drain_and_is_probed_directly():
    documents = kustomized("users")
    sidecar, server = container(documents, "tokenpulse"), container(documents, "tgi")
    drained = sleep_before_stop(sidecar) + seconds(sidecar_config(documents)["drain_for"])
    assert drained <= sleep_before_stop(server) < pod_of(documents)["terminationGracePeriodSeconds"]
    assert ports(server) == {server["readinessProbe"]["httpGet"]["port"]: 8080}


def test_example_service_is_unchanged_so_that_old_pods_stay_in_it():
    assert only("Service", kustomized("users")) == only("Service", example("tgi.yaml"))


def test_example_server_sends_its_spans_to_the_sidecar():
    documents = kustomized("users")
    environment = {each["name"]: each["value"] for each in container(documents, "tgi")["env"]}
    assert urlsplit(environment["OTLP_ENDPOINT"]).netloc == sidecar_config(documents)["targets"][0]["spans"]
    assert environment["OTEL_TRACES_SAMPLER"] == "always_on"
    assert environment["LOG_LEVEL"] == "text_generation_router::server=info"


def test_chart_stays_out_of_the_path_without_a_tap():
    assert "Service" not in {document["kind"] for document in render(values(CHAT))}
    documents = render(values(CHAT | SPANS))
    assert [port["port"] for port in only("Service", documents)["spec"]["ports"]] == [4317]
    assert only("Deployment", documents)["spec"]["strategy"] == {"type": "Recreate"}
    assert "drain_for" not in sidecar_config(documents)


def test_pods_share_an_instance_only_if_they_never_overlap():
    def relabelled(target):
        [endpoint] = only("PodMonitor", render(values(target)))["spec"]["podMetricsEndpoints"]
        return {step.get("targetLabel") for step in endpoint["relabelings"]}

    assert "instance" in relabelled(CHAT)
    assert relabelled(CHAT | TAP) == {"job"}


def test_several_taps_get_a_disruption_budget_at_the_restricted_level(cluster):
    documents = render(values(CHAT, defaults=TAP, tap={"replicas": 2}, podMonitor={"enabled": False}))
    assert only("Deployment", documents)["spec"]["replicas"] == 2
    assert only("PodDisruptionBudget", documents)["spec"]["maxUnavailable"] == 1
    result = dry_run(cluster, "restricted", documents)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (values(CHAT | {"tap": "127.0.0.1:10180"}), "tap must be 0.0.0.0:PORT"),
        (values(CHAT | {"spans": 4317}), "spans must be 0.0.0.0:PORT"),
        (values(CHAT | TAP, defaults={"drain_for": "5m"}), "set tap.drainSeconds"),
        (values(CHAT | TAP, state={"existingClaim": "learned"}), "cannot be used with a tap"),
        (values(CHAT | TAP | SPANS, tap={"replicas": 2}), "spans need tap.replicas to be 1"),
    ],
)
def test_chart_refuses_what_would_not_work(wrong, message):
    result = helm_template(wrong)
    assert result.returncode != 0
    assert message in result.stderr


def services(*overrides):
    result = compose_config("compose.yaml", *(f"compose.{name}.yaml" for name in overrides), MODEL_ID="some/model")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize("overrides", ["tap", "objectives", "spans", "tgi tap tgi-spans objectives"])
def test_compose_sidecar_accepts_each_override(overrides, tmp_path):
    sidecar = services(*overrides.split())["sidecar"]
    arguments = [f"{tmp_path}{word}" if word.startswith("/") else word for word in sidecar["command"]]

    def check(environment):
        command = [*TOKENPULSE, *arguments, "--check-config"]
        return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=60)

    result = check(sidecar["environment"])
    assert result.returncode == 0, result.stderr
    for name in sidecar["environment"]:
        assert check({name: "not valid"}).returncode != 0, f"the sidecar does not read {name}"


@pytest.mark.parametrize(("overrides", "server"), [("tap", "simulator"), ("tgi tap", "tgi")])
def test_compose_tap_drains_before_its_server_stops(overrides, server):
    sidecar = services(*overrides.split())["sidecar"]
    assert server in sidecar["depends_on"]
    assert seconds(sidecar["stop_grace_period"]) > seconds(sidecar["environment"]["TOKENPULSE_DRAIN_FOR"])
    assert {port["host_ip"] for port in sidecar["ports"]} == {"127.0.0.1"}


def test_compose_traffic_and_spans_reach_the_sidecar():
    demo, real = services("tap"), services("tgi", "tgi-spans")
    tap, spans = demo["sidecar"]["environment"]["TOKENPULSE_TAP"], real["sidecar"]["environment"]["TOKENPULSE_SPANS"]
    assert demo["traffic"]["command"][1] == f"http://sidecar:{port_of(tap)}"
    assert real["tgi"]["command"] == ["--otlp-endpoint", f"http://sidecar:{port_of(spans)}"]


def test_compose_simulator_sends_its_spans_to_the_sidecar():
    demo = services("spans")
    name, *arguments = demo["simulator"]["command"]
    options = cli.get_command(None, name).make_context(name, arguments).params
    spans = demo["sidecar"]["environment"]["TOKENPULSE_SPANS"]
    assert options["otlp_url"] == f"http://sidecar:{port_of(spans)}/v1/traces"


def test_the_chart_exports_spans_with_headers_from_a_secret():
    otlp = {"endpoint": "http://collector:4318", "existingSecret": "traces", "env": {"OTEL_TRACES_SAMPLER_ARG": 0.1}}
    assert container(render(values(CHAT | TAP, otlp=otlp)), "tokenpulse")["env"] == [
        {"name": "TOKENPULSE_OTLP_ENDPOINT", "value": "http://collector:4318"},
        {"name": "OTEL_EXPORTER_OTLP_HEADERS", "valueFrom": {"secretKeyRef": {"name": "traces", "key": "headers"}}},
        {"name": "OTEL_TRACES_SAMPLER_ARG", "value": "0.1"},
    ]
