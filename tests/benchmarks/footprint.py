"""What the sidecar costs at its defaults, beside the smallest exporter that prometheus-client allows."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import click

from tests.benchmarks.reporting import cpu_seconds, judge, megabytes, table
from tests.support.programs import TOKENPULSE, free_port, running, wait_for
from tests.support.sidecar import Metrics, get
from tests.support.simulator import simulator

BARE = "import sys, time, prometheus_client as p; p.start_http_server(int(sys.argv[1]), '127.0.0.1'); time.sleep(1e5)"
SCRAPE_EVERY, REPEATS = 15, 7


def seconds_to_exit(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def seconds_to_serve(command, log):
    port, start = free_port(), time.perf_counter()
    with running(command(port), log):
        wait_for(lambda: get(f"http://127.0.0.1:{port}/metrics"), interval=0.005)
        return time.perf_counter() - start


def steady(commands, log, seconds):
    """The peak memory and the share of a core of both, side by side, and the sidecar's last metrics."""
    ports = [free_port(), free_port()]
    with running(commands[0](ports[0]), log) as bare, running(commands[1](ports[1]), log) as ours:
        time.sleep(5)
        before, start = [cpu_seconds(process.pid) for process in (bare, ours)], time.perf_counter()
        for _ in range(seconds // SCRAPE_EVERY):
            time.sleep(SCRAPE_EVERY)
            scrapes = [get(f"http://127.0.0.1:{port}/metrics") for port in ports]
        elapsed = time.perf_counter() - start
        shares = [(cpu_seconds(process.pid) - cpu) / elapsed for process, cpu in zip((bare, ours), before, strict=True)]
        return [megabytes(process.pid, "VmHWM") for process in (bare, ours)], shares, Metrics(scrapes[1])


@click.command(help=__doc__)
@click.option("--seconds", default=120, type=click.IntRange(SCRAPE_EVERY), help="How long to watch them.")
def main(seconds):
    with tempfile.TemporaryDirectory() as scratch, simulator() as server:
        log = Path(scratch) / "log"
        commands = (
            lambda port: [sys.executable, "-c", BARE, port],
            lambda port: [*TOKENPULSE, "run", server.url, "--listen", f"127.0.0.1:{port}"],
        )
        exits = ([sys.executable, "-c", "import click"], [*TOKENPULSE, "--help"])
        helps = [median(seconds_to_exit(*command) for _ in range(REPEATS)) for command in exits]
        starts = [median(seconds_to_serve(command, log) for _ in range(REPEATS)) for command in commands]
        memory, shares, metrics = steady(commands, log, seconds)
        theirs = get(f"{server.url}/metrics")
    assert metrics("requests_total", outcome="ok") and metrics("server_queue_seconds_count"), metrics.text
    print(f"The server's metrics: {len(theirs):,} bytes, {len(Metrics(theirs).samples):,} series.")
    figures = (
        ("Peak resident memory, MB", *memory, 60),
        ("Share of a core, %", *(100 * share for share in shares), 1),
        ("Start to serving, s", *starts, 1),
        ("--help against importing click, s", *helps, 0.3),
    )
    rows = [(what, f"{bare:.3g}", f"{ours:.3g}", f"{ours / bare:.1f}") for what, bare, ours, _ in figures]
    table(("Figure", "Bare exporter", "tokenpulse", "Ratio"), rows)
    judge([(what, f"{ours:.3g}", f"<= {most}", ours <= most) for what, _, ours, most in figures])


if __name__ == "__main__":
    main()
