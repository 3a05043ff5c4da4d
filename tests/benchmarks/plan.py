"""Hold plans against the real thing: record through the tap, plan, and replay on that many servers behind nginx."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import click

from tests.benchmarks.reporting import judge
from tests.benchmarks.tapped import nginx, tapped
from tests.support.bench import bench
from tests.support.programs import shared
from tests.support.real import llama_server
from tests.support.simulator import simulator

GROWTHS = (1, 2)
PEAK = ("--duration", "60s")
ROOMY = ("--max-total-tokens", 200_000, "--max-concurrent-requests", 2000)
INSTANT = ("--max-batch-size", 256, "--prefill-per-token", "0", "--decode-per-request", "0", "--decode-base", "5ms")
# Each shape has the costs of its server, and its objectives.
SHAPES = {
    "chat": ((), ("ttft.p90<1s", "tpot.p90<50ms")),
    "code": (("--prefill-per-token", "0.04ms"), ("ttft.p90<1s",)),
    "long": (("--prefill-per-token", "0.025ms"), ("ttft.p90<3s",)),
}


def record(folder, url, *load):
    with tapped(folder, f"{url}/v1", "--state-dir", folder / "state") as (watching, port):
        watching.until(lambda metrics: metrics("target_info"))
        bench(folder, f"http://127.0.0.1:{port}/v1", *load, "--metrics-url", "none", code=None, timeout=600)
    return ("--dataset", folder / "state", *PEAK)


def plan_for(folder, url, *flags):
    run = bench(folder, f"{url}/v1", *flags, "--search", "--search-for", "10m", code=None, timeout=700)
    print(f"{folder.name}: {run.summary['conclusion']} It took {len(run.steps)} steps.", flush=True)
    return run.summary["plan"]


def holds(run, what):
    [step] = run.steps
    figures = ", ".join(f"{each['rule']} is {each['value']:.3g}" for each in step["slos"])
    print(
        f"{what}: {figures}; {step['requests']['failed']} failed; client limited: {step['client_limited']}", flush=True
    )
    return all(each["met"] for each in step["slos"]) and not step["requests"]["failed"]


def simulated(folder, shape):
    costs, rules = SHAPES[shape]
    with simulator(*ROOMY, *INSTANT) as server:
        recorded = record(
            folder, server.url, "--dataset", shared(f"traces/{shape}.csv.gz"), "--scale", 1, "--duration", "90s"
        )
    flags = (*recorded, *(f"--slo={rule}" for rule in rules))
    with ExitStack() as stack:
        urls = [stack.enter_context(simulator(*ROOMY, *costs)).url]
        needs = {each["growth"]: each for each in plan_for(folder, urls[0], *flags)["replicas"]}

        @cache
        def carries(count, growth):
            urls.extend(stack.enter_context(simulator(*ROOMY, *costs)).url for _ in range(count - len(urls)))
            with nginx(folder, *urls[:count]) as (_, port):
                load = ("--scale", growth, "--metrics-url", "none")
                run = bench(folder, f"http://127.0.0.1:{port}/v1", *flags, *load, code=None, timeout=600)
            return holds(run, f"{shape}, {growth} times, on {count}")

        checks = []
        for growth in GROWTHS:
            least = planned = needs[growth]["count"]
            while not carries(least, growth) and least < 2 * planned + 2:
                least += 1
            while least > 1 and carries(least - 1, growth):
                least -= 1
            is_near, with_spare = abs(planned - least) <= max(1, 0.15 * least), needs[growth]["with_spare"]
            met = carries(with_spare, growth)
            checks.append((f"{shape}, {growth} times: replicas planned", planned, f"the least, {least}", is_near))
            checks.append(
                (f"{shape}, {growth} times: objectives on {with_spare}", "met" if met else "missed", "met", met)
            )
    return checks


def real(folder):
    """Requests come at random, so plain steps at a rate are a check that shares no code with the scaling."""
    lengths = ("--input-tokens", "4-8", "--output-tokens", "1-3")
    with llama_server(folder, "-np", 2) as url:
        # The load must decide whether the objective is met, so the objective follows this machine's speed.
        [idle] = bench(folder, url, *lengths, "--concurrency", 1, "--requests", 20).steps
        seconds = idle["request_duration_seconds"]["mean"]
        rule = f"--slo=latency.p90<{5 * seconds:.2f}s"
        print(f"A request alone takes {seconds:.2f} s, so the objective is {rule}.", flush=True)
        recorded = record(folder, url, *lengths, "--rate", f"{0.5 / seconds:.3g}", "--duration", "90s")
        plan = plan_for(folder, url, *recorded, rule)
        rate = plan["peaks_carried"] * plan["traffic"]["peak_requests"] / plan["traffic"]["peak_seconds"]
        checks = []
        for share, wanted in ((0.85, True), (1.15, False)):
            load = ("--rate", f"{share * rate:.3g}", "--duration", "2m")
            met = holds(bench(folder, url, *lengths, *load, rule, code=None, timeout=600), f"{load[1]} a second")
            words = {True: "met", False: "missed"}
            checks.append(
                (f"llama-server at {share:.0%} of its planned capacity", words[met], words[wanted], met == wanted)
            )
    return checks


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice([*SHAPES, "llama"]))
def main(parts):
    parts = parts or (*SHAPES, "llama")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        folders = {part: Path(scratch, part) for part in parts}
        for folder in folders.values():
            folder.mkdir()
        shapes = [pool.submit(simulated, folders[part], part) for part in parts if part in SHAPES]
        checks = [check for shape in shapes for check in shape.result()]
        judge(checks + (real(folders["llama"]) if "llama" in parts else []))  # It needs the cores to itself.


if __name__ == "__main__":
    main()
