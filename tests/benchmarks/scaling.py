"""Whether `bench` costs more for each request in a longer run, and more memory for more tokens. Reports included."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click

from tests.benchmarks import tools
from tests.benchmarks.paced import paced
from tests.benchmarks.reporting import judge, table

STREAMS, NOISE = 64, 1.1


class Cost(NamedTuple):
    requests: int
    tokens: int
    wall_us: float
    cpu_us: float
    megabytes: float


def measure(requests, tokens):
    with tempfile.TemporaryDirectory() as scratch, paced(1, 1, tokens) as (url, _):
        command = [str(part) for part in tools.tokenpulse(url, STREAMS, requests, tokens, Path(scratch)).command]
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=scratch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            _, status, used = os.wait4(process.pid, 0)
        wall, cpu = time.perf_counter() - start, used.ru_utime + used.ru_stime
        step = tools.dig(Path(scratch) / "run/summary.json", "steps", 0)
    assert (status, step["output_tokens"]) == (0, requests * tokens)
    return Cost(requests, tokens, wall / requests * 1e6, cpu / requests * 1e6, used.ru_maxrss * 1024 / 1e6)


@click.command(help=__doc__)
def main():
    short, long, few, many = runs = [measure(*size) for size in ((20_000, 5), (200_000, 5), (2000, 100), (2000, 1000))]
    header = ("Requests", "Tokens in each", "Time a request, us", "CPU a request, us", "Peak memory, MB")
    table(header, [[f"{figure:,.0f}" for figure in run] for run in runs])
    ratios = {
        "time a request, with ten times the requests": long.wall_us / short.wall_us,
        "peak memory, with ten times the tokens": many.megabytes / few.megabytes,
    }
    judge([(what, f"{ratio:.2f}", f"<= {NOISE}", ratio <= NOISE) for what, ratio in ratios.items()])


if __name__ == "__main__":
    main()
