"""Drives a share of the load on an event loop of its own. The same code runs in this process, in others, and on Ray."""

import asyncio
import concurrent.futures
import gc
import threading
import time
from collections import deque
from collections.abc import Coroutine
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from collector.base.event_loop import new_loop, raise_descriptor_limit
from collector.bench.driver import Driver, Setup
from collector.bench.schedule import Share
from collector.config.load_test import LoadTest
from collector.config.options import default
from collector.data.step import Step
from collector.measure.client import Client
from collector.measure.detection import token_counter
from collector.net.upstream import Upstream
from collector.servers.endpoint import Endpoint
from collector.servers.server_info import ServerInfo
from collector.workload.build import build_workload

T = TypeVar("T")


class Brief(Struct, frozen=True):
    """What a worker found while setting up."""

    api: str
    modes: tuple[str, ...]
    forces_length: bool
    turns: int
    rows: int | None
    timed_trace: bool
    fingerprint: str | None
    expected_cache_hit_ratio: float | None
    notes: tuple[str, ...]
    descriptors: int


class WorkerReport(Struct, frozen=True):
    lines: bytes  # the records that have finished since the last poll, as JSON lines
    in_flight: int
    cpu_share: float | None  # set once the step is done: how busy the loop's thread was


class Worker:
    """The calls for each step are `prepare`, `start`, and `poll` until done."""

    def __init__(self) -> None:
        self._lines: deque[bytes] = deque()
        self._loop = new_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def _submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def set_up(self, job: LoadTest, server: ServerInfo, reachable: bool) -> Brief:
        upstream = Upstream(job.target)
        workload = build_workload(job.workload, token_counter(upstream, server) if reachable else None)
        bodies = workload.rows is not None and next(workload.conversation(0, 0)).body is not None
        endpoint = Endpoint(upstream.address, server, job.request, needs_chat=workload.needs_chat, whole_bodies=bodies)
        if reachable and not bodies:
            endpoint.require_model()
        modes = endpoint.modes if (job.request.mode or default("mode", "bench")) == "both" else endpoint.modes[:1]
        self._setup = Setup(
            client=Client(upstream),
            endpoint=endpoint,
            workload=workload,
            seed=job.workload.seed,
            modes=modes,
            conversation_header=job.load.conversation_header.lower(),
            store_text=job.load.store_text,
        )
        # A full collection stops the loop for tens of milliseconds. Leave out all that is loaded, and collect rarely.
        gc.freeze()
        gc.set_threshold(50_000, 20, 100)
        return Brief(
            endpoint.api,
            modes,
            endpoint.forces_length and not bodies,
            workload.turns,
            workload.rows,
            workload.due_seconds is not None,
            workload.fingerprint,
            workload.expected_cache_hit_ratio,
            workload.notes,
            raise_descriptor_limit(),
        )

    def prepare(self, step: Step, share: Share) -> None:
        encode, keep = msgspec.json.Encoder().encode, self._lines.append
        self._driver = Driver(self._setup, step, share, lambda record: keep(encode(record) + b"\n"))
        self._submit(self._driver.prepare()).result()

    def start(self, wall_start: float) -> None:
        self._running = self._submit(self._run(wall_start))

    async def _run(self, wall_start: float) -> float:
        start, cpu = time.perf_counter(), time.thread_time()
        try:
            await self._driver.run(wall_start)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        return (time.thread_time() - cpu) / max(time.perf_counter() - start, 0.5)

    def poll(self) -> WorkerReport:
        done = self._running.done()
        lines = b"".join([self._lines.popleft() for _ in range(len(self._lines))])
        failed_with_more_to_tell = done and lines and self._running.exception()
        cpu_share = self._running.result() if done and not failed_with_more_to_tell else None
        return WorkerReport(lines, self._setup.client.in_flight, cpu_share)

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._driver.stop)
