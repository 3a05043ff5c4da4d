"""What the detector says of recordings of real GPUs, and how soon it sees a loss of 20% that is put into them."""

from statistics import median

import click

from collector.data.observation import time_of
from tests.benchmarks.reporting import judge, table
from tests.health.watch import watch
from tests.modelled import gpu

OF_THE_SERVER = {"slow", "stalled", "first_token_slow"}
STRETCH_FROM = (600, 900, 1200, 1800)
IN_TIME = 240
# These runs have prompts near 100,000 tokens, and most are driven far past capacity.
# From minute to minute their speed swings by about as much as the loss, so a loss takes longer to be told from noise.
HELD_TO_THE_MEDIAN = ("dsr1",)


def delays_when_stretched(observations):
    starts = [start for start in STRETCH_FROM if start + 300 <= time_of(observations[-1])]
    return [watch(gpu.stretched(observations, start, 0.8)).opened_at("slow", after=start) - start for start in starts]


@click.command(help=__doc__)
def main():
    labels = gpu.labels()
    if not labels:
        raise click.ClickException(f"the recordings, which are not in the repository, are absent: {gpu.RECORDINGS}")
    rows, delays, false_pages, false_warnings, missed = [], {}, 0, 0, 0
    for run, label in labels.items():
        observations = gpu.recorded(run)
        seen = watch(observations)
        paged, warned = seen.paged & OF_THE_SERVER, seen.opened & OF_THE_SERVER - seen.paged
        if label == "usual":
            false_pages, false_warnings = false_pages + len(paged), false_warnings + len(warned)
            delays.setdefault(run.split("-")[0], []).extend(delays_when_stretched(observations))
        missed += label in ("slows", "crawls") and "slow" not in paged
        if paged or warned or label != "usual":
            pages = ", ".join(f"{name} at {seen.paged_at(name) / 60:.1f} min" for name in sorted(paged))
            rows.append((run, label, pages, ", ".join(sorted(warned))))
    table(("Run", "Label", "Pages", "Warnings"), rows)
    usual = list(labels.values()).count("usual")
    print(f"Of {usual} usual runs, {false_warnings} warned.")
    checks = [
        ("Pages on usual runs", false_pages, 0, not false_pages),
        ("Slow runs without a page", missed, 0, not missed),
    ]
    for model, found in delays.items():
        in_time = sum(delay <= IN_TIME for delay in found)
        measured = f"{in_time} of {len(found)}, median {median(found):.0f} s"
        target, delay = ("the median", median(found)) if model in HELD_TO_THE_MEDIAN else ("all", max(found))
        checks.append((f"{model}: a loss of 20% opens within {IN_TIME} s", measured, target, delay <= IN_TIME))
    judge(checks)


if __name__ == "__main__":
    main()
