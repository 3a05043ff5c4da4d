"""The sidecar through a million probes, 10,000 scrapes of the server and 10,000 of itself, with faults mixed in."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import psutil
import yaml

from collector.data.record import OUTCOMES
from tests.benchmarks.reporting import judge, megabytes, table
from tests.support.programs import ROOT, running
from tests.support.sidecar import get, sidecar

PROBES = 4
PACE = {"api": "chat", "interval": "1ms", "scrape_interval": "20ms", "timeout": "2s"}


class Sample(NamedTuple):
    megabytes: float
    descriptors: int
    threads: int
    series: int


def watch(watching, url, requests, scrapes):
    """Scrape the sidecar in step with its probes, until both counts are reached."""
    process, samples = psutil.Process(watching.process.pid), []
    while True:
        log = json.loads(get(f"{url}/log"))
        done = sum(log["outcomes"].values())
        if len(samples) >= scrapes and log["scrapes"] >= scrapes and done == requests + PROBES:
            return samples, log
        if len(samples) > scrapes * done / requests:
            time.sleep(0.02)
            continue
        series = get(f"{watching.url}/metrics").count("\ntokenpulse_")
        samples.append(Sample(megabytes(process.pid), process.num_fds(), process.num_threads(), series))


def tenth(samples, number):
    part = samples[len(samples) * (number - 1) // 10 : len(samples) * number // 10]
    return Sample(*map(median, zip(*part, strict=True)))


@click.command(help=__doc__)
@click.option("--requests", default=1_000_000)
@click.option("--scrapes", default=10_000)
def main(requests, scrapes):
    command, start = [sys.executable, "-m", "tests.benchmarks.faulty", requests], time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with tempfile.TemporaryDirectory() as scratch, running(command, f"{scratch}/server.log", **pipes) as server:
        url, config = server.stdout.readline().strip(), Path(scratch) / "config.yml"
        config.write_text(yaml.safe_dump({"url": url, **PACE, "probes": [{"name": f"p{n}"} for n in range(PROBES)]}))
        with sidecar(Path(scratch), "--config", config) as watching:
            samples, log = watch(watching, url, requests, scrapes)
            page = watching.until(lambda page: page("requests_total") >= requests + PROBES)
            healthy, lines = get(f"{watching.url}/-/healthy").strip(), len(watching.log.splitlines())
    print(f"{time.perf_counter() - start:.0f} s; {log['scrapes']:,} scrapes of the server, {len(samples):,} of ours.")
    print(f"The sidecar logged {lines} lines.")
    counts = [(name, log["outcomes"].get(name, 0), int(page("requests_total", outcome=name))) for name in OUTCOMES]
    table(("Outcome", "The server sent", "The sidecar counted"), counts)
    early, late = tenth(samples, 2), tenth(samples, 10)
    allowed = Sample(megabytes=0.02 * early.megabytes, descriptors=2, threads=2, series=0)
    checks = [
        (f"{name}, second tenth to last", f"{first:g} to {last:g}", f"at most {more:.2g} more", last <= first + more)
        for name, first, last, more in zip(Sample._fields, early, late, allowed, strict=True)
    ]
    wrong = sum(abs(sent - counted) for _, sent, counted in counts)
    judge([*checks, ("miscounted requests", wrong, 0, wrong == 0), ("/-/healthy", healthy, "OK", healthy == "OK")])


if __name__ == "__main__":
    main()
