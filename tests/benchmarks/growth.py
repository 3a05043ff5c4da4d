"""Sample what a sidecar and its child processes hold during a soak, and say whether it grows."""

from statistics import median
from typing import NamedTuple

import psutil

from tests.benchmarks.reporting import megabytes, table
from tests.support.sidecar import get


class Sample(NamedTuple):
    megabytes: float
    descriptors: int
    threads: int
    series: int


def process_tree(sidecar):
    root = psutil.Process(sidecar.process.pid)
    return [root, *root.children(recursive=True)]


def sample(sidecar, series_mark):
    """`series_mark` is text that occurs once in each series to count."""
    processes = process_tree(sidecar)
    return Sample(
        megabytes=sum(megabytes(process.pid) for process in processes),
        descriptors=sum(process.num_fds() for process in processes),
        threads=sum(process.num_threads() for process in processes),
        series=get(f"{sidecar.url}/metrics").count(series_mark),
    )


def tenth(samples, number):
    part = samples[len(samples) * (number - 1) // 10 : len(samples) * number // 10]
    return Sample(*map(median, zip(*part, strict=True)))


def growth_checks(samples):
    """Print each tenth of the run, and hold the last against the highest of the first five.

    Bounded tables, such as the ids that keep a request from counting twice, fill during the first half.
    After that, memory rises and falls by a few percent, because the allocator keeps some of what is freed.
    """
    table(("Tenth", *Sample._fields), [(n, *(f"{value:g}" for value in tenth(samples, n))) for n in range(1, 11)])
    early, late = Sample(*map(max, *(tenth(samples, number) for number in range(1, 6)))), tenth(samples, 10)
    allowed = Sample(megabytes=0.05 * early.megabytes, descriptors=2, threads=2, series=0)
    return [
        (f"{name}, first half to end", f"{first:g} to {last:g}", f"at most {more:.2g} more", last <= first + more)
        for name, first, last, more in zip(Sample._fields, early, late, allowed, strict=True)
    ]
