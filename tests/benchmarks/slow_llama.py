"""Whether taking a third of a real llama-server's CPU opens `slow`, and whether varying load alone does not.

It takes about 9 minutes, on Linux. Run it as root on a busy machine, so that the server has priority over other work.
"""

import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import Request

import click

from tests.benchmarks.reporting import judge, table
from tests.support.programs import free_port, program, running, wait_for
from tests.support.real import MODEL
from tests.support.sidecar import OPENER, get, sidecar

PAGES = ("slow", "stalled", "first_token_slow")
SLOTS = 6
# The times are 0.4 of their defaults. Probes are short as well, or they would keep so slow a server busy by themselves.
SIDECAR_FLAGS = ("--learn-for", "2m", "--interval", "4s", "--scrape-interval", "2s", "--output-tokens", "16")
RIVAL_NICENESS = 3  # Linux gives a process that is nicer by 3 a weight of 0.51, which is 34% of a shared core.
STAGE_SECONDS = 20


class Stage(NamedTuple):
    """Each user sends a request, waits for the reply, and pauses."""

    users: int
    prompt_tokens: int = 0
    mean_pause: float = 0.0


IDLE = Stage(0)
LIGHT, LIGHT_LONG, MEDIUM = Stage(1, 16, 2.0), Stage(1, 96, 3.0), Stage(2, 48, 2.0)
HEAVY, HEAVY_LONG = Stage(SLOTS - 1, 32, 0.3), Stage(3, 256, 1.0)


class Phase(NamedTuple):
    name: str
    stages: tuple[Stage, ...]
    has_rival: bool = False


LEARNING = Phase("learning", (LIGHT, IDLE, MEDIUM, LIGHT_LONG, IDLE, MEDIUM, LIGHT, LIGHT_LONG))
LOAD_ALONE = Phase("load alone", (MEDIUM, HEAVY, HEAVY, IDLE, HEAVY_LONG, HEAVY_LONG, LIGHT))
FAULT = Phase("a third taken", (MEDIUM, LIGHT, HEAVY, LIGHT_LONG, IDLE, MEDIUM), has_rival=True)
RECOVERY = Phase("recovery", (LIGHT, MEDIUM, IDLE, HEAVY, LIGHT))


class Poll(NamedTuple):
    at: float  # This is Unix time, as in the sidecar's recording.
    conditions: dict


class Outcome(NamedTuple):
    start: float
    polls: list[Poll]
    requests: int
    busy_share: float  # The server ran or was ready to run for this share of the phase.
    cpu_share: float  # The server got this share of the CPU time that it was ready to use.

    def first(self, condition):
        """Return the first poll at which the condition held, or None."""
        return next((poll for poll in self.polls if poll.conditions[condition]["holds"]), None)


@contextmanager
def on_core(command, log, core, niceness):
    """Run a process on one core. Linux may share a core out by session first, so its session gets the niceness too."""
    command = ["taskset", "--cpu-list", core, "nice", "-n", niceness - os.nice(0), *command]
    with running(command, log, start_new_session=True) as process:
        session = Path(f"/proc/{process.pid}/autogroup")
        if session.exists():
            session.write_text(str(niceness))
        yield process


def quantized_model(folder):
    """Return the model in 8 bits. In 16 bits it is so slow on one core that the server is never idle."""
    source, path = MODEL / "smollm2.gguf", folder / "smollm2-q8.gguf"
    if not source.exists():
        raise click.ClickException(f"{source} is not installed; .ci/install shows how to get it")
    subprocess.run([program("llama-quantize"), source, path, "Q8_0"], check=True, capture_output=True)
    return path


def scheduled_seconds(pid):
    """Return how long a process's main thread, where llama-server computes, has run and has waited for a core."""
    ran, waited, _ = Path(f"/proc/{pid}/schedstat").read_text().split()
    return int(ran) / 1e9, int(waited) / 1e9


def use(url, stage, end, seed):
    """Act as one user until `end`, and return the number of requests."""
    rng = random.Random(seed)
    requests = 0
    while time.time() < end:
        length = round(stage.prompt_tokens * rng.uniform(0.5, 1.5))
        prompt = rng.choices(range(1000, 20000), k=length)
        body = {"prompt": prompt, "n_predict": rng.randint(12, 48), "ignore_eos": True}
        request = Request(f"{url}/v1/completions", json.dumps(body).encode(), {"Content-Type": "application/json"})
        # Now and then the server answers a random prompt with an error. The load is what matters here.
        with suppress(HTTPError), OPENER.open(request, timeout=120) as response:
            response.read()
        requests += 1
        time.sleep(min(rng.expovariate(1 / stage.mean_pause), max(end - time.time(), 0)))
    return requests


def drive(phase, url, pid, watching, rng):
    """Send the phase's load, and poll the sidecar's verdict every second."""
    start, polls, users = time.time(), [], []
    ran_before, waited_before = scheduled_seconds(pid)
    with ThreadPoolExecutor(2 * SLOTS) as pool:
        for number, stage in enumerate(phase.stages, 1):
            end = start + number * STAGE_SECONDS
            users += [pool.submit(use, url, stage, end, rng.random()) for _ in range(stage.users)]
            while time.time() < end or (number == len(phase.stages) and not all(user.done() for user in users)):
                time.sleep(1)
                [target] = json.loads(get(f"{watching.url}/api/status"))["targets"]
                polls.append(Poll(time.time(), target["conditions"]))
    ran_after, waited_after = scheduled_seconds(pid)
    ran = ran_after - ran_before
    ready = ran + waited_after - waited_before
    return Outcome(start, polls, sum(user.result() for user in users), ready / (time.time() - start), ran / ready)


def measure(scratch, state_dir, seed):
    """Return the outcome of each phase."""
    *other_cores, core = sorted(os.sched_getaffinity(0))
    if not other_cores:
        raise click.ClickException("two cores are needed: one for the server, and one for the sidecar and the load")
    os.sched_setaffinity(0, other_cores)
    niceness = -20 if os.geteuid() == 0 else os.nice(0)
    port, rng, outcomes = free_port(), random.Random(seed), {}
    url = f"http://127.0.0.1:{port}"
    command = [program("llama-server"), "--model", quantized_model(scratch), "--threads", 1, "--metrics", "--offline"]
    command += ["--parallel", SLOTS, "--ctx-size", 512 * SLOTS, "--cache-ram", 0, "--host", "127.0.0.1", "--port", port]
    spin = [sys.executable, "-c", "import time\nwhile time.process_time() < 600: pass"]
    log = scratch / "llama.log"
    with on_core(command, log, core, niceness) as server:
        wait_for(lambda: server.poll() is not None or get(f"{url}/health"), 120, 0.2)
        if server.poll() is not None:
            raise click.ClickException(f"llama-server did not start:\n{log.read_text()}")
        with sidecar(scratch, url, "--state-dir", state_dir, *SIDECAR_FLAGS) as watching:
            for phase in (LEARNING, LOAD_ALONE, FAULT, RECOVERY):
                print(f"{phase.name} began at Unix time {time.time():.0f}", flush=True)
                if phase.has_rival:
                    with on_core(spin, log, core, niceness + RIVAL_NICENESS):
                        outcomes[phase] = drive(phase, url, server.pid, watching, rng)
                else:
                    outcomes[phase] = drive(phase, url, server.pid, watching, rng)
    return outcomes


def print_changes(outcomes):
    polls = [(phase, outcome, poll) for phase, outcome in outcomes.items() for poll in outcome.polls]
    for (_, _, before), (phase, outcome, poll) in itertools.pairwise(polls):
        for name, condition in poll.conditions.items():
            if bool(condition["holds"]) != bool(before.conditions[name]["holds"]):
                verb = "opened" if condition["holds"] else "closed"
                print(f"{phase.name}, {poll.at - outcome.start:.0f} s in: {name} {verb}. {condition['summary']}")


def checks(outcomes):
    healthy, fault, recovery = (outcomes[LEARNING], outcomes[LOAD_ALONE]), outcomes[FAULT], outcomes[RECOVERY]
    least_share = min(outcome.cpu_share for outcome in (*healthy, recovery))
    taken = 1 - fault.cpu_share
    false_pages = [name for name in PAGES if any(outcome.first(name) for outcome in healthy)]
    verdicts = [poll.conditions["slow"]["holds"] for poll in outcomes[LOAD_ALONE].polls]
    judged = sum(verdict is not None for verdict in verdicts) / len(verdicts)
    rows = [
        ("Least CPU share without the fault", f"{least_share:.0%}", ">= 90%", least_share >= 0.9),
        ("CPU share taken by the fault", f"{taken:.0%}", "28% to 40%", 0.28 <= taken <= 0.4),
        ("Share of the load alone for which `slow` was judged", f"{judged:.0%}", ">= 50%", judged >= 0.5),
        ("Opened by the load alone", ", ".join(false_pages) or "nothing", "nothing", not false_pages),
    ]
    opening = fault.first("slow")
    if opening is None or verdicts[-1]:
        measured = "never" if opening is None else "it was open already"
        return [*rows, ("`slow` opens", measured, "during the fault", False)]
    rows.append(("`slow` opens", f"after {opening.at - fault.start:.0f} s", "during the fault", True))
    held = [poll.at - recovery.start for poll in recovery.polls if poll.conditions["slow"]["holds"]]
    if not fault.polls[-1].conditions["slow"]["holds"]:
        return [*rows, ("`slow` closes", "during the fault", "during the recovery", False)]
    if recovery.polls[-1].conditions["slow"]["holds"]:
        return [*rows, ("`slow` closes", "never", "during the recovery", False)]
    return [*rows, ("`slow` closes", f"after {max(held, default=0):.0f} s", "during the recovery", True)]


@click.command(help=__doc__)
@click.option("--state-dir", type=click.Path(path_type=Path), help="A new folder in which to keep the recording.")
@click.option("--seed", default=0, help="Seed for the users' requests and pauses.")
def main(state_dir, seed):
    if state_dir and state_dir.exists():
        raise click.BadParameter(f"{state_dir} exists, and the sidecar must start afresh", param_hint="--state-dir")
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = measure(Path(scratch), state_dir or Path(scratch) / "state", seed)
    rows = [
        (phase.name, f"{it.polls[-1].at - it.start:.0f}", it.requests, f"{it.busy_share:.0%}", f"{it.cpu_share:.1%}")
        for phase, it in outcomes.items()
    ]
    table(("Phase", "Seconds", "User requests", "Server busy", "CPU share while busy"), rows)
    print_changes(outcomes)
    judge(checks(outcomes))


if __name__ == "__main__":
    main()
