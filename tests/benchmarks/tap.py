"""What the tap costs a stream, beside a direct connection, nginx and LiteLLM, at 10,000 tokens a second."""

import asyncio
import json
import os
import tempfile
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import click
import uvloop

from tests.benchmarks import steady
from tests.benchmarks.paced import paced
from tests.benchmarks.reporting import judge, table
from tests.benchmarks.tapped import nginx, tapped
from tests.support.programs import free_port, running, wait_for
from tests.support.sidecar import get

FULL_STREAMS, LIGHT_STREAMS = 105, 2
LIGHT_ROUNDS = 3
SCRAPED = "tap, scraped in a loop"
LITELLM_OFFLINE = {
    "LITELLM_TELEMETRY_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "HF_HUB_OFFLINE": "1",
}


class Route(NamedTuple):
    """This is one way to reach the server."""

    port: int
    pid: int | None = None
    sidecar: object = None
    scraped: bool = False


class Round(NamedTuple):
    tokens_per_second: float
    ttft_excess_ms: float
    p99_gap_ms: float
    cpu_us: float
    own_ttft_error_ms: float | None = None
    scrape_ms: float | None = None


@contextmanager
def litellm(executable, folder, url):
    """It has one worker, one key, and no database or callbacks."""
    port = free_port()
    model = {"model_name": "m", "litellm_params": {"model": "openai/m", "api_base": f"{url}/v1", "api_key": "unused"}}
    (folder / "litellm.yml").write_text(json.dumps({"model_list": [model]}))
    command = [executable, "--config", "litellm.yml", "--host", "127.0.0.1", "--port", port]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "LITELLM_MASTER_KEY": steady.KEY, **LITELLM_OFFLINE}
    with running(command, folder / "litellm.log", cwd=folder, env=environment) as process:
        wait_for(lambda: process.poll() is not None or get(f"http://127.0.0.1:{port}/health/liveliness"), 180, 0.5)
        assert process.poll() is None, (folder / "litellm.log").read_text()
        yield process, port


async def scrape_in_a_loop(url, durations):
    while True:
        start = perf_counter()
        await steady.fetch(f"{url}/metrics")
        durations.append(1000 * (perf_counter() - start))


async def load(server_url, route, streams):
    """Return what was measured, and the median time of a scrape if there were any."""
    durations = []
    scraping = asyncio.create_task(scrape_in_a_loop(route.sidecar.url, durations)) if route.scraped else None
    window = await steady.measure(server_url, route.port, route.pid, streams)
    if not scraping:
        return window, None
    assert not scraping.done(), scraping.exception()
    return window, median(durations)


def run_round(server_url, route, streams):
    """The tap's own TTFT is compared with the server's over exactly the same requests."""
    if not route.sidecar:
        window, _ = uvloop.run(load(server_url, route, streams))
        return Round(*window)

    def ttft(metrics, part):
        return metrics(f"user_time_to_first_token_seconds_{part}") or 0

    totals_before, before = json.loads(get(f"{server_url}/totals")), route.sidecar.metrics()
    window, scrape_ms = uvloop.run(load(server_url, route, streams))
    totals = json.loads(get(f"{server_url}/totals"))
    requests = totals["firsts"] - totals_before["firsts"]
    metrics = route.sidecar.until(lambda metrics: ttft(metrics, "count") - ttft(before, "count") == requests)
    reported = (ttft(metrics, "sum") - ttft(before, "sum")) / requests
    return Round(*window, 1000 * (reported - steady.true_ttft(totals_before, totals)), scrape_ms)


def interleave(server_url, routes, streams, rounds):
    """Each round starts at another route, so that none always follows the same one."""
    results, names = defaultdict(list), list(routes)
    for number in range(rounds):
        shift = number % len(names)
        for name in names[shift:] + names[:shift]:
            results[name].append(run_round(server_url, routes[name], streams))
    return results


def medians(rounds):
    return Round(*(None if values[0] is None else median(values) for values in zip(*rounds, strict=True)))


def show(streams, results):
    """Print one load's table, and return each route's medians."""
    middle = {name: medians(rounds) for name, rounds in results.items()}
    direct_ms, nginx_us = middle["direct"].ttft_excess_ms, middle["nginx"].cpu_us
    rows = []
    for name, result in middle.items():
        added = [each.ttft_excess_ms - direct_ms for each in results[name]]
        added_ms = f"{median(added):.2f} ({min(added):.2f} to {max(added):.2f})"
        cpu = (f"{result.cpu_us:.1f}", f"{result.cpu_us / nginx_us:.1f}") if result.cpu_us else ("", "")
        own_error = "" if result.own_ttft_error_ms is None else f"{result.own_ttft_error_ms:+.2f}"
        speed, gap = f"{result.tokens_per_second:,.0f}", f"{result.p99_gap_ms:.1f}"
        rows.append((name, len(added), speed, added_ms, *cpu, gap, own_error))
    header = (f"{streams} streams", "Rounds", "Tokens/s", "Added TTFT, ms (range)", "CPU a token, µs", "To nginx")
    table((*header, "P99 chunk gap, ms", "Own TTFT error, ms"), rows)
    return middle


def checks(middle):
    tap, proxy, scraped = middle["tap"], middle["nginx"], middle[SCRAPED]
    over_nginx = tap.ttft_excess_ms - proxy.ttft_excess_ms
    cpu_ratio = tap.cpu_us / proxy.cpu_us
    widening = scraped.p99_gap_ms - tap.p99_gap_ms
    return [
        ("tokens/s through the tap", f"{tap.tokens_per_second:,.0f}", "9,800", tap.tokens_per_second >= 9800),
        ("added TTFT over nginx's", f"{over_nginx:.2f} ms", "1 ms", over_nginx <= 1),
        ("CPU a token, to nginx's", f"{cpu_ratio:.2f}", 2.5, cpu_ratio <= 2.5),
        ("error of the tap's own TTFT", f"{tap.own_ttft_error_ms:.2f} ms", "2 ms", abs(tap.own_ttft_error_ms) <= 2),
        ("P99 chunk gap that scraping adds", f"{widening:.1f} ms", "5 ms", widening <= 5),
    ]


@click.command(help=__doc__)
@click.option("--litellm", "litellm_program", type=click.Path(exists=True, resolve_path=True), help="Its program.")
@click.option("--rounds", default=5, type=click.IntRange(1))
def main(litellm_program, rounds):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url, _ = stack.enter_context(paced(steady.FIRST_MS, steady.GAP_MS, steady.TOKENS))
        proxy, proxy_port = stack.enter_context(nginx(folder, url))
        sidecar, tap_port = stack.enter_context(tapped(folder, url))
        sidecar.until(lambda metrics: metrics("target_info"))
        routes = {
            "direct": Route(int(url.rpartition(":")[2])),
            "nginx": Route(proxy_port, proxy.pid),
            "tap": Route(tap_port, sidecar.process.pid, sidecar),
        }
        full = interleave(url, routes | {SCRAPED: routes["tap"]._replace(scraped=True)}, FULL_STREAMS, rounds)
        if litellm_program:
            gateway, gateway_port = stack.enter_context(litellm(litellm_program, folder, url))
            routes["LiteLLM"] = Route(gateway_port, gateway.pid)
            show(LIGHT_STREAMS, interleave(url, routes, LIGHT_STREAMS, LIGHT_ROUNDS))
            delivered = uvloop.run(steady.delivered_tokens_per_second(gateway_port, FULL_STREAMS))
            print(f"LiteLLM is compared at this light load. With {FULL_STREAMS} streams: {delivered:,.0f} tokens/s.")
        else:
            print("LiteLLM is left out. Install litellm[proxy] in an environment of its own, and give --litellm.")
    middle = show(FULL_STREAMS, full)
    print(f"A scrape in the loop took {middle[SCRAPED].scrape_ms:.0f} ms.")
    judge(checks(middle))


if __name__ == "__main__":
    main()
