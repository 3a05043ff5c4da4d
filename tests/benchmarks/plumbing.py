"""What our /metrics writer and the standard library's web server gain over the libraries that could replace them."""

import subprocess
import sys
import time
import tracemalloc
from statistics import median

from prometheus_client import CollectorRegistry, Histogram, generate_latest

from exporters.prometheus.exposition import Registry
from exporters.prometheus.instruments import DURATION_BUCKETS
from exporters.prometheus.series import Family
from exporters.prometheus.tally import Tally
from tests.benchmarks.reporting import judge, table

TARGETS, HISTOGRAMS, REPEATS = 500, 16, 3  # A probed target has about that many histograms.
SERVERS = {
    "ours": "",
    "library": "import asyncio; from aiohttp import web; asyncio.run(web.AppRunner(web.Application()).setup())",
}
MEASURED = """
import time, collector.cli.watching
{server}
from tests.benchmarks.reporting import megabytes
print(time.process_time(), megabytes("self"))
"""


def ours():
    tallies = {f"chat/10.0.0.{number}": Tally() for number in range(TARGETS)}
    for tally in tallies.values():
        for index in range(HISTOGRAMS):
            tally.observe(Family(f"h{index}", "histogram", "A time."), DURATION_BUCKETS, 0.3)
    registry = Registry(lambda: (each for name, tally in tallies.items() for each in tally.series({"target": name})))
    return lambda: b"".join(registry.render(""))


def library():
    registry = CollectorRegistry()
    for index in range(HISTOGRAMS):
        family = Histogram(f"tokenpulse_h{index}", "A time.", ["target"], registry=registry, buckets=DURATION_BUCKETS)
        for number in range(TARGETS):
            family.labels(f"chat/10.0.0.{number}").observe(0.3)
    return lambda: generate_latest(registry)


def writer(build):
    """Return the CPU seconds of a scrape, and the megabytes that the series hold between scrapes."""
    tracemalloc.start()
    render = build()
    held = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        assert render().count(b"_bucket{") == TARGETS * HISTOGRAMS * (len(DURATION_BUCKETS) + 1)
        times.append(time.process_time() - start)
    return median(times), held


def server(name):
    """Return the CPU seconds and the resident megabytes of a sidecar's imports, with that web server set up."""
    command = [sys.executable, "-c", MEASURED.format(server=SERVERS[name])]
    runs = [map(float, subprocess.check_output(command).split()) for _ in range(REPEATS)]
    return tuple(map(median, zip(*runs, strict=True)))


def main():
    figures = zip((*writer(ours), *server("ours")), (*writer(library), *server("library")), strict=True)
    least_gains = {
        "A scrape of 500 targets, CPU s": 2,
        "Their histograms, MB": 2,
        "The sidecar's start, CPU s": 1.1,
        "The sidecar's memory, MB": 1.1,
    }
    rows = [(what, *pair, least) for (what, least), pair in zip(least_gains.items(), figures, strict=True)]
    table(("Figure", "Ours", "With the library"), [(what, f"{a:.3g}", f"{b:.3g}") for what, a, b, _ in rows])
    judge([(what, f"{b / a:.2f} times", least, b / a >= least) for what, a, b, least in rows])


if __name__ == "__main__":
    main()
