"""Load spread over local processes, and over a real two-node Ray cluster."""

import json
import os
import subprocess
import sys
import threading
from collections import Counter

import numpy as np
import psutil
import pytest
from pytest import approx

from tests.support.bench import bench, bench_in_background
from tests.support.mock import Mock, chat
from tests.support.programs import ROOT, missing, program, wait_for

pytestmark = pytest.mark.integration


def test_workers_divide_the_load_and_repeat_no_prompt(tmp_path):
    five = threading.Barrier(5, timeout=60)
    with Mock(lambda request: (five.wait(), chat(request))[1]) as server:
        load = ("--concurrency", "5", "--requests", "5", "--warmup", "5", "--seed", "3")
        run = bench(tmp_path, server.url, *load, "--workers", "3")
        bench(tmp_path, server.url, *load)
    spread, alone = ({request.body for request in part} for part in (server.posts[:10], server.posts[10:]))
    assert (len(spread), spread) == (10, alone)
    assert Counter(record["worker"] for record in run.records) == {0: 2, 1: 2, 2: 1}
    durations = [record["duration_seconds"] for record in run.records]
    assert run.steps[0]["request_duration_seconds"]["p90"] == approx(np.percentile(durations, 90))


def test_more_workers_than_clients(tmp_path):
    with Mock() as server:
        run = bench(tmp_path, server.url, "--concurrency", "1", "--requests", "4", "--workers", "2")
    assert [record["worker"] for record in run.records] == [0] * 4


@pytest.mark.parametrize("victim", ["worker", "coordinator"])
def test_a_lost_process_never_leaves_lighter_load_running(tmp_path, victim):
    load = ("--concurrency", "4,8", "--duration", "2m", "--workers", "2")
    with (
        Mock(lambda request: chat(request, first=0.05)) as server,
        bench_in_background(tmp_path, server.url, *load) as run,
    ):
        wait_for(lambda: len(run.records) > 10)
        workers = psutil.Process(run.process.pid).children()
        (workers[1] if victim == "worker" else run.process).kill()
        code = run.process.wait(60)
        wait_for(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))
    if victim == "worker":
        assert (code, run.summary["partial"], len(run.steps)) == (1, True, 1)
        assert "was lost" in run.summary["stopped_by"]


def test_a_two_node_ray_cluster(tmp_path):
    """Ray listens on every interface, so it runs where there is only loopback. Its processes end with the namespace."""
    isolate = [program("unshare"), "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    isolate += ["--map-root-user"] * (os.geteuid() != 0)
    if subprocess.run([*isolate, program("ip"), "link", "set", "lo", "up"], capture_output=True).returncode:
        missing("network namespaces cannot be made here")
    command = [*isolate, sys.executable, "-m", "tests.bench.ray_cluster", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=280)
    assert result.returncode == 0, result.stdout + result.stderr
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen["interfaces"] == ["lo"]
    assert (seen["workers"], seen["distinct_prompts"]) == ({"0": 12, "1": 8}, 20)
    assert (seen["lost"]["partial"], "was lost" in seen["lost"]["stopped_by"]) == (True, True)
    assert "--ray: install this version of tokenpulse on every node" in seen["not_installed"]
