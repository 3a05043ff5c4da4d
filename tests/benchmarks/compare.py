"""How often `compare` passes an unchanged server, and which regressions it lets through, on modelled stored runs.

The thresholds were tuned with --seed 0, so report another.
"""

import itertools
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from tests.benchmarks.reporting import judge, table
from tests.support.synthetic_runs import Scene, compare_folders, store_run

BUSY = Scene(hiccups=0.3, drift=0.015, tpot=0.01)
SHORT = {
    "8 clients, 8 s": BUSY,
    "4 clients, 20 requests": replace(BUSY, concurrency=4, slots=4, duration=None, requests=20),
    "8 clients, 8 s, mixed lengths, no streams": replace(BUSY, length_spread=0.6, streams=False),
    "10 requests/s, 8 s, mixed lengths": replace(BUSY, concurrency=None, rate=10, length_spread=0.6),
}
# These have the lengths that docs/guides/rollouts.md recommends.
RECOMMENDED = {
    "8 clients, 3 min": replace(BUSY, duration=180),
    "4 clients, 3 min": replace(BUSY, concurrency=4, slots=4, duration=180),
    "8 clients, 3 min, mixed lengths, no streams": replace(BUSY, length_spread=0.6, streams=False, duration=180),
    "10 requests/s, 20 min, mixed lengths": replace(BUSY, concurrency=None, rate=10, length_spread=0.6, duration=1200),
}
CHANGES = {
    "unchanged": {},
    "10% slower": {"slowdown": 1.1},
    "25% slower": {"slowdown": 1.25},
    "50% slower": {"slowdown": 1.5},
    "1 s freeze": {"freeze": 1},
    "4 s freeze": {"freeze": 4},
}
NEAR_THE_TOLERANCE = ("unchanged", "10% slower")


def trial(scene, changes, number):
    """Compare one run with a run for each change, and return the verdicts."""
    with tempfile.TemporaryDirectory() as folder:
        first = store_run(Path(folder, "first"), scene, number)
        seconds = (
            store_run(Path(folder, "second"), replace(scene, **CHANGES[change]), number + index)
            for index, change in enumerate(changes, start=1)
        )
        return [compare_folders(first, second, 0.05).verdict for second in seconds]


def measure(loads, changes, pairs, starts):
    """Print the verdicts' shares, and return for each change the share that passed at each load."""
    verdicts = defaultdict(Counter)
    with ProcessPoolExecutor() as pool:
        for load, scene in loads.items():
            numbers = itertools.islice(itertools.count(next(starts), 10), pairs)
            for found in pool.map(partial(trial, scene, changes), numbers):
                for change, verdict in zip(changes, found, strict=True):
                    verdicts[load, change][verdict] += 1

    def cell(counts):
        return " / ".join(f"{100 * counts[verdict] / pairs:.0f}" for verdict in ("pass", "inconclusive", "regression"))

    rows = [(load, *(cell(verdicts[load, change]) for change in changes)) for load in loads]
    table(("% pass / inconclusive / regression", *changes), rows)
    return {change: [verdicts[load, change]["pass"] / pairs for load in loads] for change in changes}


def at_most(what, shares, target):
    return f"Passed, {what}, at the worst load", f"{max(shares):.1%}", f"{target:.0%} or less", max(shares) <= target


@click.command()
@click.option("--pairs", default=100, help="Pairs of runs for each load and change.")
@click.option("--long-pairs", type=int, help="Fewer pairs for the recommended lengths, which take most of the time.")
@click.option("--seed", default=1)
def main(pairs, long_pairs, seed):
    starts = itertools.count(seed * 10**9, 10 * pairs)  # Each load has its own seeds, and each pair ten of them.
    short = measure(SHORT, CHANGES, pairs, starts)
    long = measure(RECOMMENDED, NEAR_THE_TOLERANCE, min(long_pairs or pairs, pairs), starts)
    lowest = min(long["unchanged"])
    judge(
        [
            ("Passed, unchanged, as recommended, at the worst load", f"{lowest:.1%}", "90% or more", lowest >= 0.9),
            at_most("10% slower", short["10% slower"] + long["10% slower"], 0.05),
            *(at_most(change, short[change], 0.02) for change in ("50% slower", "4 s freeze")),
        ]
    )


if __name__ == "__main__":
    main()
