"""Run `bench` on a two-node Ray cluster, then lose a node. test_workers.py runs this in a network namespace."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from tests.support.bench import bench, bench_in_background
from tests.support.mock import Mock, chat
from tests.support.programs import program, wait_for


def error_with_a_broken_node(folder, cluster, node):
    """Run `bench` while the cluster has a node that cannot import one of tokenpulse's dependencies."""
    shadow = folder / "shadow"
    shadow.mkdir()
    (shadow / "httptools.py").write_text("raise ImportError")
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join([str(shadow), os.environ.get("PYTHONPATH", "")])):
        broken = cluster.add_node(**node)
    with Mock() as server:
        run = bench(folder, server.url, "--ray", cluster.address, code=2)
    cluster.remove_node(broken, allow_graceful=True)
    return run.result.stderr


def main(folder):
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "this must run where there is only loopback"
    subprocess.run([program("ip"), "link", "set", "lo", "up"], check=True)
    os.environ |= {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_TMPDIR": tempfile.mkdtemp(prefix="ray"),
    }  # a socket's path is short
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False}, shutdown_at_exit=False)
    not_installed = error_with_a_broken_node(folder, cluster, node)
    second = cluster.add_node(**node)
    with Mock(lambda request: chat(request, first=0.05)) as server:
        run = bench(folder, server.url, "--ray", cluster.address, "--concurrency", "5", "--requests", "20")
        seen = {
            "interfaces": interfaces,
            "not_installed": not_installed,
            "workers": Counter(record["worker"] for record in run.records),
            "distinct_prompts": len({request.body for request in server.posts}),
        }
        with bench_in_background(
            folder, server.url, "--ray", cluster.address, "--concurrency", "4", "--duration", "3m"
        ) as run:
            wait_for(lambda: len(run.records) > 10, timeout=120)
            cluster.remove_node(second, allow_graceful=False)
            assert run.process.wait(120) == 1
    (folder / "seen.json").write_text(json.dumps({**seen, "lost": run.summary}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
