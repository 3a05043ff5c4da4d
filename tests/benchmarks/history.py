"""What the history costs and how fast it answers: behind a busy tap, with millions of requests, and for each target."""

import json
import os
import random
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import click
from msgspec import structs

from collector.history import learned, tables
from collector.history.thinning import Limits
from tests.benchmarks.fleet_server import fleet_server
from tests.benchmarks.paced import paced
from tests.benchmarks.reporting import cpu_seconds, judge, megabytes, table
from tests.benchmarks.tapped import tapped
from tests.health.faults import later
from tests.health.runs import run
from tests.support.programs import free_port, tokenpulse
from tests.support.recordings import taught
from tests.support.sidecar import get, sidecar
from tests.ui.stage import DAY, Stage

RATE, SECONDS = 500, 30
BLOCK_SECONDS, IN_A_BLOCK, BLOCKS, TENANTS = 61_200, 500_000, 10, 20  # Ten blocks are a little over a week.
FEW, MANY, HOURS, FILL_SECONDS = 50, 250, 3, 390
# The manual and the chart allow this for a target, so that the 1,024 of one sidecar fit the chart's limit.
TARGET_MEGABYTES = 0.5
ROOMY = Limits(30 * DAY, 8 << 30)


def rows_in(folder):
    with closing(sqlite3.connect(folder / tables.FILE_NAME)) as connection:
        return connection.execute("SELECT count(*) FROM requests").fetchone()[0]


def busy_tap(folder):
    with paced(5, 1, 5) as (url, _), tapped(folder, url, "--state-dir", folder / "tap") as (watching, port):
        watching.until(lambda metrics: metrics("target_info"))
        cpu = cpu_seconds(watching.process.pid)
        load = (
            "--rate",
            RATE,
            "--arrival",
            "constant",
            "--requests",
            RATE * SECONDS,
            "--prompt",
            "hi",
            "--output-tokens",
            5,
        )
        tokenpulse(
            "bench",
            f"http://127.0.0.1:{port}/v1",
            *load,
            "--model",
            "m",
            "--metrics-url",
            "none",
            "--out",
            folder / "run",
        )
        share = (cpu_seconds(watching.process.pid) - cpu) / SECONDS
        [step] = json.loads((folder / "run/summary.json").read_text())["steps"]
    rate, sent, rows = step["requests_per_second"], step["requests"]["ok"], rows_in(folder / "tap")
    print(f"At {rate:.0f} requests a second, the sidecar and its tap took {share:.0%} of a core.")
    return [
        ("requests a second through the tap", f"{rate:.0f}", RATE - 10, rate >= RATE - 10),
        ("rows of those requests", f"{rows:,}", f"{sent:,}", rows == sent == RATE * SECONDS),
    ]


def write_block(folder):
    """Write through the sidecar's own code, up to now. One tenant is rare, and one request in a thousand fails."""
    rng = random.Random(1)
    stage = Stage(folder, ROOMY, now=time.time() // 1800 * 1800 - BLOCK_SECONDS)
    stage.judge()
    for number in range(IN_A_BLOCK):
        stage.now += BLOCK_SECONDS / IN_A_BLOCK
        tenant = "rare" if number == 7 else f"tenant-{rng.randrange(TENANTS)}"
        phases = {"queue": rng.expovariate(20), "inference": rng.lognormvariate(0, 1), "outside": rng.random() / 100}
        times = {"ttft_seconds": phases["queue"] + 0.05, "tpot_seconds": rng.uniform(0.01, 0.03)}
        counts = {"input_tokens": rng.randrange(4000), "output_tokens": rng.randrange(500), "token_source": "usage"}
        outcome = "server_error" if rng.random() < 0.001 else "ok"
        stage.request(phases, tenant, outcome=outcome, trace_id=rng.randbytes(16).hex(), status=200, **times, **counts)
        if number % 40 == 0:
            stage.scrape(rng.randrange(32))
            stage.request()
        if number % 2000 == 0:
            stage.history.writer.flush()
    stage.history.writer.flush()
    assert stage.history.close()


def repeat_block(folder):
    """Copy the block to the times before it. Each copy's trace ids get another first digit."""
    with closing(sqlite3.connect(folder / tables.FILE_NAME)) as connection, connection:
        connection.execute("PRAGMA cache_size = -500000")
        for each in (tables.REQUESTS, tables.PROBES, *tables.ALL_SUMS):
            connection.execute(f"CREATE TEMP TABLE block AS SELECT * FROM {each.name}")
            names = [row[1] for row in connection.execute(f"PRAGMA table_info({each.name})")]
            for copy in range(BLOCKS - 1, 0, -1):
                shift = copy * BLOCK_SECONDS
                moved = {"id": f"id - {tables.first_id(shift)}", "trace_id": f"'{copy}' || substr(trace_id, 2)"}
                moved |= {name: f"{name} - {shift}" for name in ("at", "started_at")}
                columns = ", ".join(moved.get(name, name) for name in names)
                connection.execute(f"INSERT OR IGNORE INTO {each.name} SELECT {columns} FROM block")
            connection.execute("DROP TABLE block")
        connection.execute(f"UPDATE events SET at = at - {(BLOCKS - 1) * BLOCK_SECONDS}")


def answers(folder, state):
    """Return the seconds of each answer, and the peak memory of the sidecar that gave them."""
    with closing(sqlite3.connect(state / tables.FILE_NAME)) as connection:
        [oldest] = connection.execute("SELECT trace_id FROM requests ORDER BY id LIMIT 1").fetchone()
    week = f"target=t&from={time.time() - 7 * DAY:.0f}"
    asked = {
        "a week's page": [f"past?{week}&points=90", f"requests?{week}&source=users&kept_as=latest"],
        "the oldest trace id": [f"requests?trace_id={oldest}"],
        "the week's slowest": [f"requests?{week}&source=users&kept_as=slowest"],
        "the week's failed": [f"requests?{week}&source=users&kept_as=failed"],
        "a rare tenant's latest": [f"requests?{week}&source=users&kept_as=latest&tenant=rare"],
    }
    flags = ("--name", "t", "--interval", "0", "--state-dir", state, "--keep-size", "8GiB")
    with sidecar(folder, f"127.0.0.1:{free_port()}", *flags) as watching:
        seconds = {}
        for what, routes in asked.items():
            start = time.perf_counter()
            assert all(json.loads(get(f"{watching.url}/api/{route}")) for route in routes)
            seconds[what] = time.perf_counter() - start
        return seconds, megabytes(watching.process.pid, "VmHWM")


def millions(folder):
    (state := folder / "millions").mkdir()
    write_block(state)
    small, small_memory = answers(folder, state)
    repeat_block(state)
    large, large_memory = answers(folder, state)
    start = time.perf_counter()
    assert tokenpulse("report", state, "--out", folder / "week.html").returncode == 0
    print(f"A report on all of it took {time.perf_counter() - start:.1f} s.")
    rows, size = rows_in(state), (state / tables.FILE_NAME).stat().st_size
    print(f"{rows:,} requests take {size / 1e6:,.0f} MB with their sums, which is {size / rows:.0f} bytes each.")
    table(
        ("Seconds for", f"{IN_A_BLOCK:,} requests", f"{rows:,}"),
        [(what, f"{small[what]:.2f}", f"{large[what]:.2f}") for what in small],
    )
    growth = f"{small_memory:.0f} to {large_memory:.0f} MB"
    return [
        *((what, f"{seconds:.2f} s", "1 s", seconds <= 1) for what, seconds in large.items()),
        ("peak memory, with ten times the history", growth, "5% more", large_memory <= 1.05 * small_memory),
    ]


def mature_state():
    """A busy modelled server has samples at many loads. It is of no model, so that any server carries on with it."""
    hour = run(load=0.3, end=3600)
    detector = taught(each for shift in range(HOURS) for each in later(hour, time.time() - 3600 * (HOURS - shift)))
    return structs.replace(detector.state(), identity=None)


def each_target(folder):
    """Two real sidecars resume from hours of learning, and run until what they hold of the last minutes is full too."""
    state, sizes = mature_state(), (FEW, MANY)
    with ExitStack() as stack:
        servers, sidecars = stack.enter_context(fleet_server(max(os.sched_getaffinity(0)))), []
        for count in sizes:
            (own := folder / f"fleet-{count}").mkdir()
            entries = [{"name": f"t{number}", "url": f"{servers}/s{count}-{number}/v1"} for number in range(count)]
            for entry in entries:
                learned.write_state(
                    learned.learned_path(own, entry["name"]), learned.encode_state(entry["name"], state)
                )
            (own / "config.yml").write_text(json.dumps({"targets": entries}))
            sidecars.append(stack.enter_context(sidecar(own, "--config", own / "config.yml", "--state-dir", own)))
        for _ in range(FILL_SECONDS // 30):
            time.sleep(30)
            for watching in sidecars:
                get(f"{watching.url}/metrics")
        assert sidecars[1].log.count("resuming from") == MANY
        few, many = (megabytes(watching.process.pid) for watching in sidecars)
    size = (many - few) / (MANY - FEW)
    print(f"{FEW} targets take {few:.0f} MB, and {MANY} take {many:.0f} MB.")
    return [("memory of a target with a full history", f"{size:.2f} MB", TARGET_MEGABYTES, size < TARGET_MEGABYTES)]


PARTS = {"target": each_target, "tap": busy_tap, "millions": millions}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts):
    with tempfile.TemporaryDirectory() as scratch:
        judge([check for part in parts or PARTS for check in PARTS[part](Path(scratch))])


if __name__ == "__main__":
    main()
