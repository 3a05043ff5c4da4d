"""Render the chart, and hand manifests to the API server or their sidecar's config to the sidecar."""

import re
import subprocess

import yaml

from tests.support.programs import ROOT, program, tokenpulse

CHART = ROOT / "deploy/helm/tokenpulse"
WATCHER = {
    "image": {"repository": "registry.example.com/tokenpulse"},
    "targets": [
        {"name": "tgi", "url": "http://tgi-0.tgi.models:8080"},
        {"name": "tgi-path", "url": "https://llm.internal", "metrics_url": "none", "headers": {"X-Team": "ml"}},
    ],
    "defaults": {"interval": "30s"},
    "apiKey": {"existingSecret": "llm-keys"},
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
    "imagePullSecrets": [{"name": "registry"}],
    "podAnnotations": {"team": "ml"},
    "podMonitor": {"labels": {"release": "monitoring"}},
}


def helm_template(values):
    command = [program("helm"), "template", "watch", CHART, "--namespace", "restricted", "--values", "-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True, timeout=60)


def render(values):
    result = helm_template(values)
    assert result.returncode == 0, result.stderr
    return [document for document in yaml.safe_load_all(result.stdout) if document]


def example(name):
    return list(yaml.safe_load_all((ROOT / "deploy/kubernetes" / name).read_text()))


def kustomized(name):
    folder = ROOT / "deploy/kubernetes" / name
    command = [program("kubectl"), "kustomize", "--load-restrictor", "LoadRestrictionsNone", folder]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return list(yaml.safe_load_all(result.stdout))


def only(kind, documents):
    [document] = [document for document in documents if document["kind"] == kind]
    return document


def dry_run(cluster, namespace, documents):
    flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--namespace", namespace]
    return cluster("kubectl", "apply", *flags, "-f", "-", stdin=yaml.safe_dump_all(documents), check=False)


def check_config(documents, folder):
    """Run the sidecar's own arguments with --check-config, on its volumes laid out under `folder`."""
    pod = only("Deployment", documents)["spec"]["template"]["spec"]
    [container] = [container for container in pod["containers"] if container["name"] == "tokenpulse"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    maps = {document["metadata"]["name"]: document["data"] for document in documents if document["kind"] == "ConfigMap"}
    for mount in container["volumeMounts"]:
        volume, place = volumes[mount["name"]], folder / mount["mountPath"].lstrip("/")
        place.mkdir(parents=True)
        if "secret" in volume:
            (place / "api-key").write_text("not-a-real-key\n")
            (place / "urls").write_text("http://127.0.0.1:9/hook\n")
        elif "configMap" in volume:
            for name, text in maps[volume["configMap"]["name"]].items():
                (place / name).write_text(re.sub("(_file|_sd): /", rf"\1: {folder}/", text))
    arguments = [f"{folder}{argument}" if argument.startswith("/") else argument for argument in container["args"]]
    return tokenpulse(*arguments, "--check-config")
