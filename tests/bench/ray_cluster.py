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
    second = cluster.add_node(**node)
    with Mock(lambda request: chat(request, first=0.05)) as server:
        run = bench(folder, server.url, "--ray", cluster.address, "--concurrency", "5", "--requests", "20")
        seen = {
            "interfaces": interfaces,
            "workers": Counter(record["worker"] for record in run.records),
            "distinct_prompts": len({request.body for request in server.posts}),
        }
        with bench_in_background(
            folder, server.url, "--ray", cluster.address, "--concurrency", "4", "--duration", "3m"
        ) as run:
            wait_for(lambda: len(run.records) > 10, timeout=120)
            cluster.remove_node(second, allow_graceful=False)
            assert run.process.wait(120) == 1
        # The new node cannot import one of tokenpulse's dependencies.
        broken = folder / "broken"
        broken.mkdir()
        (broken / "httptools.py").write_text("raise ImportError")
        with patch.dict(os.environ, PYTHONPATH=os.pathsep.join([str(broken), os.environ.get("PYTHONPATH", "")])):
            cluster.add_node(**node)
        seen["not_installed"] = bench(folder, server.url, "--ray", cluster.address, code=2).result.stderr
    (folder / "seen.json").write_text(json.dumps({**seen, "lost": run.summary}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
