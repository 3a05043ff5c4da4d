"""Offer one step's load: a closed loop of clients, or an open loop of arrivals that never wait for replies."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

import msgspec

from collector.base.lag import LagMonitor
from collector.bench.prefetch import FirstTurn, Prefetcher
from collector.bench.schedule import Share, schedule
from collector.data.prompt import Prompt, transcript
from collector.data.record import Record
from collector.data.step import Step
from collector.measure.client import Client
from collector.measure.request_facts import Placement
from collector.servers.endpoint import Endpoint
from collector.workload.workload import Workload

_STARTS_AT_ONCE = 4  # more before the loop next reads would add our own backlog to their first tokens
_RAMP_TURNS = 32  # but turns of the loop get long as streams open, so a crowd of clients starts within this many
_AFTER_FAILURE = 0.05  # in a timed closed loop, instant failures would otherwise become a flood


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What stays the same from step to step."""

    client: Client
    endpoint: Endpoint
    workload: Workload
    seed: int
    modes: tuple[str, ...]
    conversation_header: str
    store_text: bool


class Driver:
    def __init__(self, setup: Setup, step: Step, share: Share, emit: Callable[[Record], None]) -> None:
        self._setup, self._step, self._share, self._emit = setup, step, share, emit
        workload = setup.workload
        self._supply = Prefetcher(
            workload, step.batch, schedule(step, share, workload.turns, setup.seed, workload.due_seconds)
        )
        self._stopped = asyncio.Event()
        self._slots = asyncio.Semaphore(share.of(step.max_concurrency)) if step.max_concurrency else None

    async def prepare(self) -> None:
        await self._supply.fill(2 * self._share.of(self._step.concurrency or 0) + 32)

    def stop(self) -> None:
        self._stopped.set()
        self._setup.client.abort()

    async def run(self, wall_start: float) -> None:
        """`wall_start` is now on the coordinator's clock, so that hosts need not agree on the time."""
        self._wall_start, self._start, self._lag = wall_start, perf_counter(), LagMonitor(0.01)
        try:
            async with asyncio.TaskGroup() as group:
                await (self._closed_loop if self._step.concurrency else self._open_loop)(group)
        finally:
            self._lag.close()
            self._supply.close()

    def _over(self) -> bool:
        """Requests in flight at the end of a timed step are left to finish."""
        duration = self._step.duration
        return self._stopped.is_set() or (duration is not None and perf_counter() - self._start >= duration)

    async def _sleep_until(self, due: float) -> None:
        while (left := due - perf_counter()) > 0 and not self._stopped.is_set():
            await asyncio.sleep(min(max(left, 0.001), 0.1))

    async def _closed_loop(self, group: asyncio.TaskGroup) -> None:
        clients = self._share.of(self._step.concurrency or 0)
        at_once = max(_STARTS_AT_ONCE, clients // _RAMP_TURNS)
        for number in range(1, clients + 1):
            group.create_task(self._client())
            if number % at_once == 0:
                await asyncio.sleep(0)

    async def _client(self) -> None:
        due = self._start
        while not self._over() and (opening := await self._supply.take()):
            due, ok = await self._converse(opening, due, 0.0)
            if not ok and self._step.duration:
                await self._sleep_until(due := due + _AFTER_FAILURE)

    async def _open_loop(self, group: asyncio.TaskGroup) -> None:
        started = 0
        while opening := await self._supply.take():
            await self._sleep_until(self._start + opening.due)
            if self._stopped.is_set():
                return
            group.create_task(self._arrive(opening))
            if (started := started + 1) % _STARTS_AT_ONCE == 0:
                await asyncio.sleep(0)

    async def _arrive(self, opening: FirstTurn) -> None:
        arrived = perf_counter()
        async with self._slots or contextlib.nullcontext():
            if not self._stopped.is_set():
                await self._converse(opening, self._start + opening.due, perf_counter() - arrived)

    async def _converse(self, opening: FirstTurn, due: float, slot_wait: float) -> tuple[float, bool]:
        """Returns when the last turn ended, and whether it went well. A failed turn ends its conversation."""
        setup, step = self._setup, self._step
        several = setup.workload.turns > 1
        headers = {setup.conversation_header: f"{setup.seed:x}-{step.batch}-{opening.number}"} if several else None
        mode = setup.modes[opening.number % len(setup.modes)]
        prompt: Prompt | None = opening.prompt
        turn = 0
        while prompt is not None:
            placement = Placement(
                step=step.index,
                worker=self._share.worker,
                step_start=self._start,
                step_start_wall=self._wall_start,
                due=due,
                slot_wait=slot_wait,
                conversation=opening.number if several else None,
                turn=turn if several else None,
                stored_prompt=_as_text(prompt) if setup.store_text else None,
            )
            exchange = await setup.client.send(setup.endpoint, prompt, mode, self._lag, placement, headers)
            record = exchange.record
            self._emit(record)
            ended, turn, slot_wait = exchange.start + record.duration_seconds, turn + 1, 0.0
            if record.outcome != "ok" or turn == opening.turns:
                break
            prompt = await self._supply.follow(opening.conversation, exchange.recorder.text)
            await self._sleep_until(due := ended + step.think_time)
            if self._over():
                break
        return ended, record.outcome == "ok"


def _as_text(prompt: Prompt) -> str:
    if prompt.body is not None:
        return msgspec.json.encode(prompt.body).decode()
    return prompt.text if prompt.messages is None else transcript(prompt.messages)
