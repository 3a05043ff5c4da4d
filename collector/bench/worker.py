"""A worker drives a share of the load on its own event loop, whether in this process, in another, or on Ray."""

import asyncio
import concurrent.futures
import gc
import threading
import time
from collections import deque
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from collector.base.errors import ConfigError
from collector.base.event_loop import new_loop, raise_descriptor_limit
from collector.bench.driver import Driver, DriverSettings
from collector.bench.schedule import WorkerShare
from collector.config.load_test import LoadTest, stretch_seconds
from collector.config.options import default
from collector.data.step import Step
from collector.data.traffic import Traffic
from collector.measure.client import Client
from collector.measure.detection import token_counter
from collector.net.upstream import Upstream
from collector.servers.api_choice import APIS_WITH_ROLES
from collector.servers.endpoint import Endpoint
from collector.servers.server_info import ServerInfo
from collector.workload.build import build_workload
from collector.workload.datasets.rows import listed
from collector.workload.inputs import with_inputs

T = TypeVar("T")


class WorkerInfo(Struct, frozen=True):
    """A worker reports these facts about the endpoint, the workload and its process once it is set up."""

    api: str
    models: tuple[str, ...]  # The requests ask for these.
    modes: tuple[str, ...]
    forces_length: bool
    rows: int | None
    timed_trace: bool
    trace_seconds: float | None
    traffic: Traffic | None  # This is worked out only for --scale.
    fingerprint: str | None
    same_prompt: bool
    expected_cache_hit_ratio: float | None
    notes: tuple[str, ...]
    descriptor_limit: int


class WorkerReport(Struct, frozen=True):
    lines: bytes  # These are the records that have finished since the last poll, as JSON lines.
    in_flight: int
    cpu_share: float | None  # This says how busy the loop's thread was. It is None until the step is done.
    unsent: int

    @property
    def done(self) -> bool:
        return self.cpu_share is not None


def _notes_on_models(of_rows: tuple[str | None, ...], asked: tuple[str, ...]) -> Iterator[str]:
    if len(asked) > 1:
        yield f"The rows ask for {len(asked)} models, and the figures mix them all; --model sends every row to one."
    elif replaced := [model for model in of_rows if model and model not in asked]:
        yield f"Every row asks for the model {asked[0]}, in place of its own ({listed(replaced)})."


class Worker:
    """`set_up` is called once. Each step then calls `prepare`, `start`, and `poll` until a report is done."""

    def __init__(self) -> None:
        self._lines: deque[bytes] = deque()
        self._loop = new_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def _submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def set_up(self, test: LoadTest, server: ServerInfo, reachable: bool, dataset_name: str | None) -> WorkerInfo:
        upstream = Upstream(test.target)
        upstream.has_answered = reachable
        count = token_counter(upstream, server) if reachable else None
        server_count = (lambda text: self._submit(count(text)).result()) if count else None
        workload = build_workload(test.workload, server_count, dataset_name)
        whole_bodies = bool(workload.models)
        endpoint = Endpoint(
            upstream.address,
            server,
            test.request,
            needs_chat=workload.needs_chat,
            whole_bodies=whole_bodies,
            stated_model=test.target.model,
        )
        if workload.has_media and endpoint.api not in (*APIS_WITH_ROLES, "custom"):
            raise ConfigError(
                f"the dataset has images or other media, which the {endpoint.api} API cannot carry; use --api chat"
            )
        if (inputs := test.request.inputs or 1) > 1:
            if endpoint.task == "generation" or whole_bodies or workload.due_seconds or workload.turns > 1:
                problem = "needs embeddings or reranking, with prompts that are no trace, conversation or whole body"
                raise test.request.origins.error("inputs", problem)
            workload = with_inputs(workload, inputs)
        if reachable and not whole_bodies:
            endpoint.require_model()
        if whole_bodies:
            endpoint.check_bodies(next(workload.conversation(0, row)) for row in range(workload.rows or 0))
        models = tuple(dict.fromkeys(filter(None, map(endpoint.model_for, workload.models or (None,)))))
        asked_mode = test.request.mode or default("mode", "bench")
        modes = endpoint.modes if asked_mode == "both" else endpoint.modes[:1]
        follows_prompts_modes = (
            bool(workload.modes) and not test.request.mode and {*workload.modes} <= {*endpoint.modes}
        )
        modes = workload.modes if follows_prompts_modes else modes
        self._settings = DriverSettings(
            client=Client(upstream),
            endpoint=endpoint,
            workload=workload,
            seed=test.workload.seed,
            modes=modes,
            follows_prompts_modes=follows_prompts_modes,
            conversation_header=test.load.conversation_header.lower(),
            store_text=test.load.store_text,
        )
        # A full collection stops the loop for tens of milliseconds. So we exempt all that is loaded,
        # and collect rarely.
        gc.freeze()
        gc.set_threshold(50_000, 20, 100)
        return WorkerInfo(
            api=endpoint.api_for(next(workload.conversation(0, 0))) if whole_bodies else endpoint.api,
            models=models,
            modes=modes,
            forces_length=endpoint.forces_length and not whole_bodies,
            rows=workload.rows,
            timed_trace=workload.due_seconds is not None,
            trace_seconds=workload.due_seconds[-1] if workload.due_seconds else None,
            traffic=workload.traffic(stretch_seconds(test.load)) if workload.traffic and test.load.scale else None,
            fingerprint=workload.fingerprint,
            same_prompt=workload.same_prompt,
            expected_cache_hit_ratio=workload.expected_cache_hit_ratio,
            notes=(*workload.notes, *_notes_on_models(workload.models, models)),
            descriptor_limit=raise_descriptor_limit(),
        )

    def prepare(self, step: Step, share: WorkerShare) -> None:
        encode = msgspec.json.Encoder().encode
        keep = self._lines.append
        self._driver = Driver(self._settings, step, share, lambda record: keep(encode(record) + b"\n"))
        self._submit(self._driver.prepare()).result()

    def start(self, wall_start: float) -> None:
        self._running = self._submit(self._run(wall_start))

    async def _run(self, wall_start: float) -> float:
        """Run the step, and return the share of a core that it used."""
        start = time.perf_counter()
        cpu_at_start = time.thread_time()
        try:
            await self._driver.run(wall_start)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        return (time.thread_time() - cpu_at_start) / max(time.perf_counter() - start, 0.5)

    def poll(self) -> WorkerReport:
        done = self._running.done()
        lines = b"".join([self._lines.popleft() for _ in range(len(self._lines))])
        # If the step raised an error, its last records go out first, and the next poll raises the error.
        error_must_wait = done and lines and self._running.exception()
        cpu_share = self._running.result() if done and not error_must_wait else None
        return WorkerReport(lines, self._settings.client.in_flight, cpu_share, self._driver.unsent)

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._driver.stop)
