"""One sidecar on one core for a whole fleet: in a wide outage, and when every target is healthy.

The servers have another core. The sidecar runs at its defaults, and its /metrics is read as Prometheus would read it.
"""

import json
import os
import re
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, quantiles

import click
import psutil

from tests.benchmarks.fleet_server import fleet_server
from tests.benchmarks.reporting import cpu_seconds, judge, megabytes, table
from tests.support.programs import TOKENPULSE, free_port, running, wait_for
from tests.support.sidecar import OPENER

SETTLE, SCRAPE_EVERY = 15, 15  # By the end of the first, every target's probes have begun.
INTERVAL, GOOD_INTERVAL, MODES = 10, 3, 2


def get(url):
    with OPENER.open(url, timeout=300) as response:
        return response.read().decode()


@dataclass
class Run:
    """What was seen of a sidecar between `start` and `end`, which are Unix times."""

    start: float = 0.0
    end: float = 0.0
    metrics: str = ""
    scrape_seconds: list = field(default_factory=list)
    threads: int = 0
    core_share: float = 0.0
    memory: float = 0.0
    stop_seconds: float = 0.0
    records: list = field(default_factory=list)
    truth: list = field(default_factory=list)

    def total(self, name, target=""):
        """The sum of a metric by outcome, over the targets whose names start so."""
        sums = Counter()
        for labels, value in re.findall(rf"^tokenpulse_{name}{{(.*)}} (\S+)$", self.metrics, re.MULTILINE):
            if f'target="{target}' in labels:
                sums[outcome[1] if (outcome := re.search(r'outcome="(\w+)"', labels)) else ""] += float(value)
        return +sums

    def arrivals(self, target):
        return sum(each["server"].startswith(target) and self.start <= each["at"] < self.end for each in self.truth)


@contextmanager
def fleet(targets):
    """`targets` maps names to further settings. Yields the sidecar's process, its URL and the servers' URL."""
    ours, theirs, *_ = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch, fleet_server(theirs) as servers:
        config, log, address = Path(scratch) / "config.yml", Path(scratch) / "log", f"127.0.0.1:{free_port()}"
        entries = [{"name": name, "url": f"{servers}/{name}/v1", **settings} for name, settings in targets.items()]
        config.write_text(json.dumps({"targets": entries}))
        command = ["taskset", "-c", ours, *TOKENPULSE, "run", "--config", config, "--listen", address]
        with running(command, log) as process:
            wait_for(lambda: process.poll() is not None or get(f"http://{address}/-/healthy"))
            assert process.poll() is None, log.read_text()
            yield process, f"http://{address}", servers
        assert "Traceback" not in log.read_text(), log.read_text()[-5000:]


def watch(targets, seconds):
    with fleet(targets) as (process, url, servers):
        time.sleep(SETTLE)
        run, cpu = Run(start=time.time()), cpu_seconds(process.pid)
        for scrape in range(1, seconds // SCRAPE_EVERY + 1):
            while time.time() < run.start + scrape * SCRAPE_EVERY:
                run.threads = max(run.threads, psutil.Process(process.pid).num_threads())
                time.sleep(0.2)
            asked = time.perf_counter()
            run.metrics = get(f"{url}/metrics")
            run.scrape_seconds.append(time.perf_counter() - asked)
        run.end = time.time()
        run.core_share = (cpu_seconds(process.pid) - cpu) / (run.end - run.start)
        run.memory = megabytes(process.pid, "VmHWM")
        run.records = json.loads(get(f"{url}/api/requests?outcome=ok"))
        run.truth = json.loads(get(f"{servers}/truth"))
        asked = time.perf_counter()
        process.terminate()
        process.wait(300)
        run.stop_seconds = time.perf_counter() - asked
    return run


def show(run, *more):
    rows = [
        ("Share of a core, %", f"{100 * run.core_share:.0f}"),
        ("Threads, at most", run.threads),
        ("Peak resident memory, MB", f"{run.memory:.0f}"),
        ("/metrics, MB", f"{len(run.metrics) / 1e6:.1f}"),
        ("/metrics, s", ", ".join(f"{seconds:.2f}" for seconds in run.scrape_seconds)),
        ("SIGTERM to exit, s", f"{run.stop_seconds:.2f}"),
    ]
    table(("Figure", "Measured"), [*rows, *more])


def under(what, measured, limit):
    return what, f"{measured:.3g}", f"< {limit}", measured < limit


def outage(count, seconds):
    print(f"{count:,} targets accept and never answer, and one is good.")
    hung = {f"hung-{index}": {} for index in range(count)}
    run = watch(hung | {"good": {"interval": f"{GOOD_INTERVAL}s"}}, seconds)
    good, others = run.total("requests_total", "good"), run.total("requests_total", "hung")
    due = MODES * (run.end - run.start) / GOOD_INTERVAL
    kept = min(run.arrivals("good") / due, 1) * good["ok"] / max(good.total(), 1)
    show(run, ("The good target's probes", dict(good)), ("The others' probes", dict(others)))
    all_timed_out = others["timeout"] == others.total() >= count
    return [
        ("Outage: the good target's probes that were kept, %", f"{100 * kept:.0f}", ">= 90", kept >= 0.9),
        ("Outage: the others' timeouts", f"{others['timeout']:.0f} of {others.total():.0f}", "all", all_timed_out),
        under("Outage: the slowest /metrics, s", max(run.scrape_seconds), 5),
        under("Outage: peak memory, MB", run.memory, 400),
        under("Outage: SIGTERM to exit, s", run.stop_seconds, 5),
    ]


def healthy(count, seconds):
    """The error is that of the latest 2,000 probes, whether or not the sidecar kept their timings."""
    print(f"{count:,} targets are healthy.")
    run = watch({f"good-{index}": {} for index in range(count)}, seconds)
    truth = {each["trace_id"]: each["ttft"] for each in run.truth}
    streams = [record for record in run.records if record["ttft_seconds"] is not None]
    errors = [1000 * abs(record["ttft_seconds"] - truth[record["trace_id"]]) for record in streams]
    outcomes, percentiles = run.total("requests_total"), quantiles(errors, n=100)
    due = MODES * count * (run.end - run.start) / INTERVAL
    kept = 1 - run.total("timings_discarded_total").total() / outcomes["ok"]
    show(
        run,
        ("Probes", dict(outcomes)),
        ("Probes that were sent, % of those due", f"{100 * run.arrivals('good') / due:.0f}"),
        ("Probes whose timings were kept, %", f"{100 * kept:.1f}"),
        ("TTFT error at P90 and P99, ms", f"{percentiles[89]:.2f}, {percentiles[98]:.2f}"),
    )
    return [
        under("Healthy: the slowest /metrics, s", max(run.scrape_seconds), 5),
        under("Healthy: the median TTFT error, ms", median(errors), 2),
    ]


@click.command(help=__doc__)
@click.option("--hanging", default=1000, type=click.IntRange(0), help="Targets that hang; 0 leaves the outage out.")
@click.option("--healthy", "healthy_count", default=500, type=click.IntRange(0), help="Healthy targets; 0 for none.")
@click.option("--seconds", default=120, type=click.IntRange(45), help="How long to watch each fleet.")
def main(hanging, healthy_count, seconds):
    if len(os.sched_getaffinity(0)) < 2:
        raise click.ClickException("this needs one core for the sidecar and one for the servers")
    checks = outage(hanging, seconds) if hanging else []
    judge(checks + (healthy(healthy_count, seconds) if healthy_count else []))


if __name__ == "__main__":
    main()
