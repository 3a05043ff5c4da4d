"""The demo's stage: a simulator and its users, each in a process of its own, and the sidecar's settings for them."""

import asyncio
import json
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

import aiohttp

from collector.base.errors import ConfigError, TokenpulseError
from collector.cli.demo_scenes import Cue, Scene, scenes
from collector.cli.demo_users import TENANT_HEADER
from collector.config.address import parse_address
from collector.config.lengths import fixed
from collector.config.options import default
from collector.config.origins import NO_ORIGINS
from collector.config.settings import ProbeConfig, RequestSettings, Target, TargetConfig
from collector.sources.spans import require_extra
from exporters.web.live.verdict import ShownVerdict

SPEED_UP = 10  # The detector's times, and the web UI's, are this many times shorter than by default.
LEARN_FOR = default("learn_for") / SPEED_UP
_LOOPBACK = "127.0.0.1"
_TICK_SECONDS = 0.2


@contextmanager
def _child(module: str, *arguments: str, stderr: int | None = None) -> Iterator[subprocess.Popen[bytes]]:
    """Each child also ends when its input does, so none outlives a demo that is killed."""
    command = [sys.executable, "-P", "-m", module, *arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=pipe, stderr=stderr, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def spans_address() -> tuple[str, int] | None:
    """Pick a free port, if the extra is installed. The simulator has to know it before the sidecar can start."""
    try:
        require_extra(NO_ORIGINS["spans"])
    except ConfigError:
        return None
    with socket.create_server((_LOOPBACK, 0)) as listener:
        return _LOOPBACK, listener.getsockname()[1]


@contextmanager
def simulator(spans: tuple[str, int] | None) -> Iterator[str]:
    """Run the simulator and yield its URL."""
    flags = ["--listen", f"{_LOOPBACK}:0", "--max-batch-size", "8", "--exit-with-stdin"]
    if spans:
        flags += ["--otlp-endpoint", f"http://{spans[0]}:{spans[1]}"]
    # The simulator would warn of lost spans while the sidecar starts and stops.
    with _child("collector", "simulate", *flags, stderr=subprocess.DEVNULL) as process:
        line = process.stdout.readline() if process.stdout else b""
        if not line:
            raise TokenpulseError("the simulator did not start; try 'tokenpulse simulate' to see why")
        yield line.decode().split()[-1]


def watched_target(url: str, spans: tuple[str, int] | None) -> TargetConfig:
    target = Target(
        url=parse_address(url),
        name="simulator",
        scrape_interval=0.5,
        gpu_metrics_url=parse_address(f"{url}/gpu/metrics"),
        gpu=(("gpu", "*"),),
        learn_for=LEARN_FOR,
        tap=(_LOOPBACK, 0),
        tenant_header=TENANT_HEADER,
        spans=spans,
    )
    request = RequestSettings(output_tokens=fixed(16), timeout=6.0)
    return TargetConfig(target, (ProbeConfig(interval=0.5, interval_given=True, request=request),))


async def play(url: str, tap_url: str, verdict: Callable[[], ShownVerdict], on_scene: Callable[[Scene], None]) -> None:
    """Go round the scenes until cancelled. The verdict only decides when a scene has been seen for long enough."""
    with _child("collector.cli.demo_users", tap_url) as users:
        assert users.stdin
        async with aiohttp.ClientSession(url, raise_for_status=True) as control:
            for scene in scenes():
                try:
                    await control.post("/sim/faults", json=scene.faults)
                    users.stdin.write(json.dumps(scene.users).encode() + b"\n")
                except aiohttp.ClientConnectionError:
                    raise TokenpulseError("the simulator stopped unexpectedly") from None
                except BrokenPipeError:
                    raise TokenpulseError("the simulated users stopped unexpectedly") from None
                on_scene(scene)
                cue, start = Cue(scene), perf_counter()
                while not cue.is_over(verdict(), perf_counter() - start):
                    await asyncio.sleep(_TICK_SECONDS)
