"""100,000 requests through the tap, with slow readers, hang-ups, cuts, restarts, reloads and ever more tenants."""

import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import click

from tests.benchmarks.growth import growth_checks, process_tree, sample
from tests.benchmarks.reporting import judge, megabytes, table
from tests.benchmarks.rough.waves import UNKNOWABLE, WAVE_REQUESTS, traffic


def by_outcome(counters):
    totals = Counter()
    for (name, tenant, outcome), count in counters.items():
        if (name, tenant, outcome) != UNKNOWABLE:
            totals[outcome or name] += count
    return totals


@click.command(help=__doc__)
@click.option("--requests", default=100_000, type=click.IntRange(10 * WAVE_REQUESTS))
def main(requests):
    start, samples = time.perf_counter(), []
    with tempfile.TemporaryDirectory() as scratch, traffic(Path(scratch)) as rough:
        processes = process_tree(rough.sidecar)
        for _ in range(requests // WAVE_REQUESTS):
            rough.wave()
            samples.append(sample(rough.sidecar, 'tenant="'))
        replaced = len(set(processes) - set(process_tree(rough.sidecar)))
        peak = sum(megabytes(process.pid, "VmHWM") for process in process_tree(rough.sidecar))
        counted, metrics = by_outcome(rough.counted()), rough.sidecar.metrics()
        lines = len(rough.sidecar.log.splitlines())

    print(f"{rough.played.total():,} requests in {time.perf_counter() - start:.0f} s, all bytes and counters right.")
    print(f"{rough.reloads} reloads, {rough.restarts} restarts and {rough.played['new_tenant']:,} new tenants.")
    print(f"{len(rough.stalled_bytes)} writers were stalled, after a median of {median(rough.stalled_bytes):,.0f} B.")
    print(f"The sidecar logged {lines} lines. Its processes' peaks of memory add up to {peak:.0f} MB.")
    sent = by_outcome(rough.expected)
    table(("", "True", "The sidecar counted"), [(name, sent[name], counted[name]) for name in sorted(sent | counted)])
    zeros = {
        "requests left open": metrics("tap_open_requests"),
        "unmeasured requests": metrics("tap_unmeasured_requests_total"),
        "processes that died": replaced,
    }
    judge(growth_checks(samples) + [(what, value, 0, value == 0) for what, value in zeros.items()])


if __name__ == "__main__":
    main()
