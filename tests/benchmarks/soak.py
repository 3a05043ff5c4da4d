"""The sidecar through 300,000 probes and as many users' requests, with spans, an objective and the web UI on.

Replies and metrics endpoints are faulty at random, and replicas keep coming and going in a file_sd file.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import click
import httpx
import yaml

from collector.data.record import OUTCOMES
from tests.benchmarks.fleet_server import fleet_server
from tests.benchmarks.growth import growth_checks, sample
from tests.benchmarks.reporting import judge, table
from tests.support.programs import ROOT, running
from tests.support.sidecar import get, sidecar

PROBES = 4
PACE = {"api": "chat", "interval": "1ms", "scrape_interval": "20ms", "timeout": "2s"}
SOURCES = {"tap": "127.0.0.1:0", "tenant_header": "X-Team", "spans": "127.0.0.1:0", "slo": ["ttft.p99<500ms"]}
USERS_REQUESTS_A_SCRAPE = 20
TENANTS = 4
SCRAPES_A_REPLICA = 10


def write_config(folder, url, replicas_url):
    watched = {"name": "soak", "url": url, **PACE, **SOURCES, "probes": [{"name": f"p{n}"} for n in range(PROBES)]}
    fleet = {"name": "pods", "url": f"{replicas_url}/good/v1", "file_sd": "pods.json", "interval": "1s"}
    top = {"state_dir": "state", "refresh_interval": "1s"}
    (folder / "config.yml").write_text(yaml.safe_dump({**top, "targets": [watched, fleet]}))
    return folder / "config.yml"


def replace_replica(folder, replicas_url, number):
    labels = {"instance": f"pod-{number}", "rollout": str(number)}
    (folder / "new").write_text(json.dumps([{"targets": [replicas_url.removeprefix("http://")], "labels": labels}]))
    (folder / "new").replace(folder / "pods.json")


def play_users(tap):
    for number in range(USERS_REQUESTS_A_SCRAPE):
        body = {"messages": [{"role": "user", "content": "Hello"}], "stream": number % 3 > 0}
        with suppress(httpx.RemoteProtocolError):  # The server cuts some replies short.
            tap.post("/v1/chat/completions", json=body, headers={"X-Team": f"team-{number % TENANTS}"})


def watch(watching, url, requests, scrapes, next_replica):
    """Scrape the sidecar, view its page and play users in step with its probes, until both counts are reached."""
    samples = []
    with httpx.Client(base_url=watching.listener("tap"), trust_env=False) as tap:
        while True:
            log = json.loads(get(f"{url}/log"))
            done = sum(log["outcomes"].values())
            if len(samples) >= scrapes and done >= requests + PROBES:
                return samples
            if len(samples) > scrapes * done / requests:
                time.sleep(0.02)
                continue
            if len(samples) % SCRAPES_A_REPLICA == 0:
                next_replica(len(samples))
            play_users(tap)
            get(f"{watching.url}/api/live")
            samples.append(sample(watching, 'target="soak"'))


def counts(watching, url):
    """Give (what, the server's count, the sidecar's) once every request has met its span or given up on it."""
    time.sleep(15)
    metrics, log = watching.metrics(), json.loads(get(f"{url}/log"))
    rows = [
        (f"{who}, {outcome}", log[key].get(outcome, 0), int(metrics(metric, target="soak", outcome=outcome) or 0))
        for who, key, metric in (("probes", "outcomes", "requests_total"), ("users", "users", "user_requests_total"))
        for outcome in OUTCOMES
    ]
    results = {each.labels["result"]: int(each.value) for each in metrics.find("traced_requests_total")}
    print(f"What came of joining spans to requests: {results}")
    rows.append(("requests joined to a span", log["spans"], results["joined"]))
    rows.append(("replicas at the end", 1, len(set(re.findall(r'target="(pods/[^"]+)"', metrics.text)))))
    return rows, log["scrapes"]


@click.command(help=__doc__)
@click.option("--requests", default=300_000)
@click.option("--scrapes", default=15_000)
def main(requests, scrapes):
    command, start = [sys.executable, "-m", "tests.benchmarks.faulty", requests], time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(command, f"{scratch}/server.log", **pipes) as server,
        fleet_server(max(os.sched_getaffinity(0))) as replicas_url,
    ):
        url, folder = server.stdout.readline().strip(), Path(scratch)
        next_replica = partial(replace_replica, folder, replicas_url)
        next_replica(0)
        with sidecar(folder, "--config", write_config(folder, url, replicas_url)) as watching:
            httpx.post(f"{url}/spans", content=f"{watching.listener('spans')}/v1/traces", trust_env=False)
            samples = watch(watching, url, requests, scrapes, next_replica)
            rows, server_scrapes = counts(watching, url)
            healthy, lines = get(f"{watching.url}/-/healthy").strip(), len(watching.log.splitlines())
            replicas = len(list(folder.glob("state/learned-pods*")))
    print(f"{time.perf_counter() - start:.0f} s; {server_scrapes:,} scrapes of the server, {len(samples):,} of ours.")
    print(f"The sidecar logged {lines} lines, and saved the state of {replicas} replicas.")
    table(("", "The server sent", "The sidecar counted"), rows)
    wrong = sum(abs(sent - counted) for _, sent, counted in rows)
    checks = [("miscounts", wrong, 0, wrong == 0), ("/-/healthy", healthy, "OK", healthy == "OK")]
    judge([*growth_checks(samples), *checks])


if __name__ == "__main__":
    main()
