"""What viewers of the web UI do to the probes' timestamps and to a scrape. Each asks again without a pause."""

import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median, quantiles

import click

from tests.benchmarks.reporting import cpu_seconds, judge, table
from tests.support.sidecar import get, sidecar
from tests.support.simulator import FAST, simulator

ROUNDS, SECONDS = 5, 4


@contextmanager
def viewers(url, count):
    done = threading.Event()

    def view():
        while not done.is_set():
            for route in ("api/live", "api/requests"):
                with suppress(OSError):
                    get(f"{url}/{route}")

    threads = [threading.Thread(target=view) for _ in range(count)]
    for thread in threads:
        thread.start()
    yield
    done.set()
    for thread in threads:
        thread.join()


def measure(running, count, found):
    """A probe's `outside` is its duration less the server's own total, so a late timestamp shows in it."""
    with viewers(running.url, count):
        began, cpu = time.time(), cpu_seconds(running.process.pid)
        for _ in range(SECONDS):
            time.sleep(1)
            start = time.perf_counter()
            get(f"{running.url}/metrics")
            found["scrape"].append(time.perf_counter() - start)
        found["cpu"].append((cpu_seconds(running.process.pid) - cpu) / (time.time() - began))
    probes = [probe for probe in running.requests("kept_as=latest") if probe["started_at"] >= began]
    found["outside"] += [probe["phases"]["outside"] for probe in probes]


@click.command(help=__doc__)
@click.option("--viewers", "count", default=20)
def main(count):
    results = {0: defaultdict(list), count: defaultdict(list)}
    with tempfile.TemporaryDirectory() as scratch, simulator(*FAST) as server:  # noqa: SIM117
        with sidecar(Path(scratch), server.url, "--mode", "plain", "--interval", "100ms") as running:
            running.more("ok", 50)
            for _ in range(ROUNDS):
                for number, found in results.items():
                    measure(running, number, found)
    rows = []
    for number, found in results.items():
        times = (median(found["outside"]), quantiles(found["outside"], n=20)[-1], median(found["scrape"]))
        rows.append((number, *(f"{1000 * seconds:.2f}" for seconds in times), f"{median(found['cpu']):.1%}"))
    table(("Viewers", "Median outside, ms", "P95 outside, ms", "Scrape, ms", "Share of a core"), rows)
    added = 1000 * (median(results[count]["outside"]) - median(results[0]["outside"]))
    judge([("added to the median probe", f"{added:.2f} ms", "0.2 ms", added <= 0.2)])


if __name__ == "__main__":
    main()
