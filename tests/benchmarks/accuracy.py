"""The sidecar's error against the simulator's true timings: on an idle server, and while watching 100 targets.

Single requests are read from the exemplars on the sidecar's /metrics, and matched with the truth by their trace ids.
"""

import re
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import yaml

from tests.benchmarks.reporting import cpu_seconds, judge, megabytes, table
from tests.support.sidecar import get, sidecar
from tests.support.simulator import simulator

EXEMPLAR = re.compile(r'^tokenpulse_(\w+)_seconds_bucket\{(.*?)\} \S+ # \{trace_id="(\w+)"\} (\S+)', re.MULTILINE)
TRUTHS = {
    "request_duration": "total_seconds",
    "time_to_first_token": "first_token_seconds",
    **{phase: f"{phase}_seconds" for phase in ("validation", "queue", "inference")},
    **dict.fromkeys(("outside", "unexplained"), "network_seconds"),  # which is 0, so all of either is our error
}


def errors(folder, server, arguments, seconds, every):
    """Absolute errors in milliseconds by figure, and the sidecar's memory and share of a core."""
    seen, scrapes = {}, []
    with sidecar(folder, *arguments) as watching:
        cpu, start = cpu_seconds(watching.process.pid), time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            time.sleep(every)
            scrapes.append(get(f"{watching.url}/metrics", Accept="application/openmetrics-text; version=1.0.0"))
        cost = megabytes(watching.process.pid, "VmHWM"), (cpu_seconds(watching.process.pid) - cpu) / elapsed
    for name, labels, trace, value in (match for metrics in scrapes for match in EXEMPLAR.findall(metrics)):
        phase = re.search(r'phase="(\w+)"', labels)
        if (figure := phase[1] if phase else name) in TRUTHS:
            seen[figure, trace] = float(value)
    truth, found = {timing["trace_id"]: timing for timing in server.timings()}, defaultdict(list)
    for (figure, trace), value in seen.items():
        found[figure].append(abs(value - truth[trace][TRUTHS[figure]]) * 1000)
    return {figure: np.array(found[figure]) for figure in TRUTHS}, cost


@click.command(help=__doc__)
@click.option("--seconds", default=90, help="Length of each of the two parts.")
def main(seconds):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with simulator() as server:
            idle, _ = errors(folder, server, (server.url, "--interval", "1s"), seconds, 1)
        with simulator() as server:
            targets = [{"name": f"replica-{number}", "url": server.url} for number in range(100)]
            (folder / "fleet.yml").write_text(yaml.safe_dump({"targets": targets}))
            fleet, (memory, share) = errors(folder, server, ("--config", folder / "fleet.yml"), seconds, 15)
    rows = [
        (part, figure, len(values), *(f"{value:.2f}" for value in (values.mean(), *np.percentile(values, [50, 99]))))
        for part, figures in (("1 idle target", idle), ("100 targets", fleet))
        for figure, values in figures.items()
    ]
    table(("Watching", "Figure", "Requests", "Mean error, ms", "Median", "P99"), rows)
    print(f"With 100 targets: {memory:.0f} MB at the peak, {share:.0%} of a core.")
    results = [(f"idle, mean error of {figure}", values.mean()) for figure, values in idle.items()]
    results += [(f"100 targets, median error of {figure}", np.median(fleet[figure])) for figure in list(TRUTHS)[:2]]
    judge([(what, f"{error:.2f} ms", "< 2 ms", bool(error < 2)) for what, error in results])


if __name__ == "__main__":
    main()
