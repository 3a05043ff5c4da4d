"""The demo's stage: a simulator process, background traffic, and a walk through some faults."""

import asyncio
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx

from collector.base.errors import TokenpulseError
from collector.base.event_loop import in_thread
from collector.base.lag import LagMonitor
from collector.config.address import parse_address
from collector.config.lengths import fixed, parse_lengths
from collector.config.settings import ProbeConfig, RequestSettings, Target, TargetConfig
from collector.measure.client import Client
from collector.measure.detection import detect
from collector.net.upstream import Upstream
from collector.servers.endpoint import Endpoint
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
    """Run the simulator and yield its URL. It has its own process, so that its work cannot delay our timestamps."""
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


def watched_target(url: str) -> TargetConfig:
    target = Target(url=parse_address(url), name="simulator", scrape_interval=0.5)
    probe = ProbeConfig(interval=0.5, request=RequestSettings(output_tokens=fixed(12)))
    return TargetConfig(target, (probe,))


async def play(url: str, seconds: float, on_scene: Callable[[int], None]) -> None:
    """Walk through the scenes in `seconds`, with as many users sending requests as each scene has."""
    upstream = Upstream(Target(url=parse_address(url), name="users"))
    settings = RequestSettings(output_tokens=parse_lengths("12-28"))
    detection = await in_thread(detect, upstream)
    endpoint = Endpoint(upstream.address, detection.server, settings)
    client = Client(upstream)
    lag = LagMonitor(1.0)
    prompts = probe_prompts(settings, None)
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
