"""Stage every fault at once, each on its own simulator, for the preview: `python -m tests.dashboards.scene`.

It runs in real time, with the shipped rules and the sidecar's defaults, and ends by itself.
"""

import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import click

from tests.alerts.shorten import RULE_FILES
from tests.dashboards.mocks import mock
from tests.dashboards.processes import load_test, sidecar
from tests.support.programs import free_port
from tests.support.prometheus import prometheus
from tests.support.simulator import simulator

FAULTS = {
    "tgi-0": {},
    "tgi-1": {"decode_slowdown": 1.8},
    "tgi-2": {"queue_delay_seconds": 2},
    "tgi-3": {"network_delay_seconds": 0.5},
    "tgi-4": {"hang": True},
    "tgi-5": {"metrics": "error"},
}
MOCKS = {"vllm": 0.05, "llamacpp": 45, "hosted": 0}
SLOW_ENGINE = ("--decode-base", "25ms", "--prefill-base", "40ms")


def traffic(servers, stop):
    """About a request a second for each server, with at most 8 open on each."""
    chance = random.Random(0)
    pools = [ThreadPoolExecutor(8) for _ in servers]
    while not stop.wait(chance.expovariate(len(servers))):
        index = chance.randrange(len(servers))
        pools[index].submit(servers[index].generate, max_new_tokens=chance.randint(40, 120))
    for pool in pools:
        pool.shutdown(wait=False, cancel_futures=True)


@click.command(help=__doc__)
@click.option("--healthy", default=13.0, help="Minutes before the faults. A baseline takes 12.")
@click.option("--faulty", default=15.0, help="Minutes from the faults to the end.")
def main(healthy, faulty):
    with ExitStack() as stack:
        enter = stack.enter_context
        folder = Path(enter(tempfile.TemporaryDirectory()))
        servers = {name: enter(simulator(*SLOW_ENGINE)) for name in FAULTS}
        targets = [{"name": name, "url": server.url} for name, server in servers.items()]
        targets += [{"name": kind, "url": enter(mock(kind, setting))} for kind, setting in MOCKS.items()]
        targets += [{"name": "triton", "url": (url := enter(mock("triton"))), "model": "mock", "interval": 0}]
        targets[-1]["metrics_url"] = f"{url}/metrics"
        lasting, doomed, bench = (f"127.0.0.1:{free_port()}" for _ in range(3))
        enter(sidecar(folder, lasting, targets))
        victim = enter(sidecar(folder, doomed, [{"name": "tgi-6", "url": servers["tgi-0"].url}]))
        for title, rules in (("with", RULE_FILES), ("without", ())):
            print(f"Prometheus {title} rules:", enter(prometheus(folder, [lasting, doomed], rules, interval="5s")).url)
        print("Prometheus of the load test:", enter(prometheus(folder, [bench], interval="2s")).url, flush=True)
        small = enter(simulator(*SLOW_ENGINE, "--max-batch-size", 8))
        steps = ("--concurrency", "1,4,8,16", "--duration", "45s", "--output-tokens", 48, "--mode", "both")
        enter(load_test(folder / "bench", bench, small.url, *steps))
        stop = threading.Event()
        stack.callback(stop.set)
        threading.Thread(target=traffic, args=(list(servers.values()), stop)).start()
        time.sleep(healthy * 60)
        for name, faults in FAULTS.items():
            servers[name].faults(**faults)
            print(f"{name}: {faults or 'healthy'}")
        victim.terminate()
        print(f"tgi-6: its sidecar has stopped, at {time.time():.0f}", flush=True)
        time.sleep(faulty * 60)


if __name__ == "__main__":
    main()
