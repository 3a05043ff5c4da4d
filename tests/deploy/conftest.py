import secrets
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from tests.support.programs import free_port, program, running, shared, wait_for


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Run kubectl or helm against a real API server, which has no nodes. Its namespaces are named for their Pod
    Security level: `baseline` and `restricted`."""
    folder = tmp_path_factory.mktemp("cluster")
    client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, key = free_port(), secrets.token_hex(16), folder / "sa.key"
    url = f"https://127.0.0.1:{port}"
    subprocess.run([program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    authority = str(folder / "certs/apiserver.crt")
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": authority}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    (folder / "kubeconfig").chmod(0o600)

    def call(tool, *arguments, stdin=None, check=True):
        environment = {"KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}
        command = [program(tool), *arguments]
        result = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=120)
        assert not check or result.returncode == 0, result.stderr
        return result

    etcd = [
        program("etcd"),
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        f"--listen-peer-urls={peer}",
    ]
    apiserver = [
        program("kube-apiserver"),
        f"--etcd-servers={client}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={folder / 'certs'}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--service-account-issuer={url}",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    with ExitStack() as stack:
        stack.enter_context(running(etcd, folder / "etcd.log"))
        server = stack.enter_context(running(apiserver, folder / "apiserver.log"))

        def settled():
            return server.poll() is not None or call("kubectl", "get", "--raw", "/readyz", check=False).returncode == 0

        wait_for(settled, timeout=180, interval=1)
        assert server.poll() is None, (folder / "apiserver.log").read_text()[-3000:]
        for level in ("baseline", "restricted"):
            call("kubectl", "create", "namespace", level)
            call("kubectl", "label", "namespace", level, f"pod-security.kubernetes.io/warn={level}")
        yield call


@pytest.fixture(scope="session")
def operator_cluster(cluster):
    """The same, knowing the Prometheus Operator's kinds."""
    cluster("kubectl", "apply", "--server-side", "-f", shared("schemas/prometheus-operator"))
    wait_for(
        lambda: cluster("kubectl", "get", "podmonitors,prometheusrules", check=False).returncode == 0, interval=0.5
    )
    return cluster
