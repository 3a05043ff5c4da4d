"""The demo's stage: a simulator process, background traffic, and a walk through some faults."""

import asyncio
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx

from collector.base.errors import TokenpulseError
from collector.base.lag import LagMonitor
from collector.config.settings import ProbeConfig, RequestSettings, Target, TargetConfig
from collector.measure.client import Client
from collector.net.upstream import Upstream
from collector.servers.endpoint import Endpoint
from collector.servers.profile import Server
from collector.workload.probe import probe_prompts


class Scene(NamedTuple):
    title: str
    users: int
    faults: dict[str, Any]


SCENES = (
    Scene("Healthy: 4 users are generating", 4, {}),
    Scene("Fault: the GPU slows down", 4, {"decode_slowdown": 2.5}),
    Scene("Fault: a proxy in front adds 400 ms", 4, {"network_delay_seconds": 0.4}),
    Scene("Fault: 20 users arrive, and the batch holds 8", 20, {}),
    Scene("Recovery: back to 4 users", 4, {}),
)


@contextmanager
def simulator() -> Iterator[str]:
    """Its own process, so that its work cannot delay our timestamps. Yields its URL."""
    flags = ["--listen", "127.0.0.1:0", "--max-batch-size", "8", "--exit-with-stdin"]
    command = [sys.executable, "-P", "-m", "collector", "simulate", *flags]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as process:
        try:
            line = process.stdout.readline() if process.stdout else ""
            if not line:
                raise TokenpulseError("the simulator did not start; try 'tokenpulse simulate' to see why")
            yield line.split()[-1]
        finally:
            process.terminate()


def watch(url: str) -> TargetConfig:
    target = Target(url=url, name="simulator", scrape_interval=0.5)
    return TargetConfig(target, (ProbeConfig("default", 0.5, RequestSettings(output_tokens="12")),))


async def play(url: str, seconds: float, on_scene: Callable[[int], None]) -> None:
    upstream, ask = Upstream(Target(url=url, name="users")), RequestSettings(output_tokens="12-28")
    client, lag, prompts = Client(upstream), LagMonitor(1.0), probe_prompts(ask, None)
    endpoint = Endpoint(upstream.address, Server(kind="tgi"), ask)
    present = 0

    async def user(number: int) -> None:
        while True:
            if number >= present or (await client.send(endpoint, prompts(), "stream", lag)).record.error:
                await asyncio.sleep(0.05)

    users = [asyncio.create_task(user(number)) for number in range(max(scene.users for scene in SCENES))]
    try:
        async with httpx.AsyncClient(base_url=url, trust_env=False) as control:
            for index, scene in enumerate(SCENES):
                await control.post("/sim/faults", json=scene.faults)
                present = scene.users
                on_scene(index)
                await asyncio.sleep(seconds / len(SCENES))
    except httpx.TransportError:
        raise TokenpulseError("the simulator stopped unexpectedly") from None
    finally:
        for task in users:
            task.cancel()
        await asyncio.gather(*users, return_exceptions=True)
        lag.close()
        await client.close()
