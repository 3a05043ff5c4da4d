"""tokenpulse, a bare socket reader and the peers, in turn, against a server that logs its true timings."""

import json
import os
import select
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

from tests.benchmarks import tools
from tests.benchmarks.paced import paced
from tests.benchmarks.reporting import cpu_seconds, judge, table
from tests.support.programs import running

FIRST_MS, GAP_MS, TOKENS, ROUNDS = 50, 10, 100, 5
PATIENCE = 600


class Result(NamedTuple):
    error_ms: float
    tokens_per_second: float
    cpu_us: float
    server_share: float
    step: dict | None = None  # from the summary, for tokenpulse


def next_mark(log, client, folder):
    for _ in range(PATIENCE):
        gone = client.poll() is not None
        if select.select([log], [], [], 1)[0]:
            return json.loads(log.readline())
        if gone:
            break
    raise SystemExit(f"{client.args[0]} did not deliver the load:\n{(folder / 'output').read_text()[-2000:]}")


def measure(name, streams):
    """CPU is counted from the middle of the first round to the middle of the last, so start-up costs no tool."""
    requests, half_round = ROUNDS * streams, streams * TOKENS // 2
    marks = (half_round, requests * TOKENS - half_round, requests * TOKENS)
    with tempfile.TemporaryDirectory() as scratch, paced(FIRST_MS, GAP_MS, TOKENS, *marks) as (url, log):
        folder = Path(scratch)
        call = tools.CALLS[name](url, streams, requests, TOKENS, folder)
        with running(call.command, folder / "output", cwd=folder, env=os.environ | tools.ENVIRONMENT) as client:
            early, cpu_early = next_mark(log, client, folder), cpu_seconds(client.pid)
            late, cpu_late = next_mark(log, client, folder), cpu_seconds(client.pid)
            truth = next_mark(log, client, folder)
            assert client.wait(PATIENCE) == 0, (folder / "output").read_text()[-2000:]
        summary = folder / "run/summary.json"
        result = Result(
            error_ms=(call.ttft() - truth["ttft"]) * 1000,
            tokens_per_second=truth["tokens"] / truth["elapsed"],
            cpu_us=(cpu_late - cpu_early) / (late["tokens"] - early["tokens"]) * 1e6,
            server_share=truth["cpu"] / truth["elapsed"],
            step=tools.dig(summary, "steps", 0) if summary.exists() else None,
        )
    print(
        f"{streams} streams, {name}: {result.error_ms:.1f} ms, {result.tokens_per_second:,.0f} tokens/s",
        file=sys.stderr,
    )
    return result


def row(streams, name, runs):
    errors, (error, speed, cpu, server) = [run.error_ms for run in runs], middle(runs)[:4]
    spread = f" ({min(errors):.1f} to {max(errors):.1f})" if len(runs) > 1 else ""
    return streams, name, f"{error:.1f}{spread}", f"{speed:,.0f}", f"{cpu:.1f}", f"{server:.0%}"


def middle(runs):
    return Result(*(median(figures) for figures in list(zip(*runs, strict=True))[:4]))


def limit_rows(streams, runs):
    """What tokenpulse reported in the runs that it flagged as client_limited, and in the others."""
    for limited in (False, True):
        if steps := [run.step for run in runs if run.step["client_limited"] == limited]:
            figures = [
                (s["client_lag_seconds"], s["tpot_seconds"]["mean"], s["chunk_gap_seconds"]["p99"]) for s in steps
            ]
            yield streams, limited, len(steps), *(f"{median(each) * 1000:.1f}" for each in zip(*figures, strict=True))


def checks(streams, results, highest):
    ours, floor = results["tokenpulse"], results["floor"]
    peers = [results[name] for name in tools.PEERS if name in results]
    complete = len(peers) == len(tools.PEERS) or None
    at = f"{streams} streams:"
    bound, least = 1.5 * floor.error_ms + 0.5, min((peer.error_ms for peer in peers), default=float("nan"))
    error = f"{ours.error_ms:.2f} ms"
    yield f"{at} TTFT error against the floor", error, f"<= {bound:.2f} ms", ours.error_ms <= bound
    yield f"{at} TTFT error against the best peer", error, f"< {least:.2f} ms", complete and ours.error_ms < least
    # The floor decodes and stores nothing, so only the peers do work that can be compared with ours.
    cost = ours.cpu_us / min((peer.cpu_us for peer in peers), default=float("nan"))
    yield f"{at} CPU a token over the best peer's", f"{cost:.2f}", "<= 0.5", complete and cost <= 0.5
    if highest:
        share = ours.tokens_per_second / floor.tokens_per_second
        lead = ours.tokens_per_second / max((peer.tokens_per_second for peer in peers), default=float("nan"))
        yield f"{at} tokens/s over the floor's", f"{share:.2f}", ">= 0.85", share >= 0.85
        # The server's pace caps our rate, so the size of the lead says only how slow the machine is.
        yield f"{at} tokens/s over the best peer's", f"{lead:.2f}", "> 1", complete and lead > 1


@click.command(help=__doc__)
@click.option("--streams", "levels", default=(16, 256, 1024), multiple=True, help="Repeatable.")
@click.option("--repeats", default=7, help="Runs of tokenpulse and of the floor. The median counts.")
@click.option("--peer-repeats", default=1, help="Runs of each peer.")
def main(levels, repeats, peer_repeats):
    peers = [name for name in tools.PEERS if tools.executable(name).exists()]
    if peer_repeats and len(peers) < len(tools.PEERS):
        print("Some peers are missing; tests/benchmarks/install-peers installs them.", file=sys.stderr)
    rows, limits, found = [], [], []
    for streams in levels:
        runs = {}
        for name in ["floor", "tokenpulse"] * repeats + peers * peer_repeats:
            runs.setdefault(name, []).append(measure(name, streams))
        rows += [row(streams, name, results) for name, results in runs.items()]
        limits += limit_rows(streams, runs["tokenpulse"])
        found += checks(streams, {name: middle(results) for name, results in runs.items()}, streams == max(levels))
    table(("Streams", "Client", "Mean TTFT error, ms", "Tokens/s", "CPU a token, us", "Server's CPU"), rows)
    table(("Streams", "client_limited", "Runs", "Mean loop lag, ms", "Mean TPOT, ms", "P99 chunk gap, ms"), limits)
    judge(found)


if __name__ == "__main__":
    main()
