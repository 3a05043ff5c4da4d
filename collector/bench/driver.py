"""Offer one step's load: a closed loop of clients, or an open loop of arrivals that never wait for replies."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

import msgspec

from collector.base.lag import LagMonitor
from collector.bench.prefetch import FirstTurn, Prefetcher
from collector.bench.schedule import WorkerShare, schedule
from collector.data.prompt import Prompt, transcript
from collector.data.record import Record
from collector.data.step import Step
from collector.measure.client import Client
from collector.measure.request_facts import Placement
from collector.servers.endpoint import Endpoint
from collector.workload.workload import Workload

# The event loop reads no reply while we start requests. If we started more than this many in a row, the first
# tokens of earlier requests would wait unread, and that wait would be measured as the server's.
_STARTS_AT_ONCE = 4
# Each iteration of the event loop gets slower as streams open. So that many clients do not take long to start, they
# start in larger groups, over about this many iterations.
_RAMP_ITERATIONS = 32
# A client of a timed closed loop pauses after a failure, because instant failures would otherwise flood the server.
_PAUSE_AFTER_FAILURE = 0.05
_LATE_START_SECONDS = 0.25
_SPARE_PROMPTS, _SPARE_PROMPTS_OF_TRACE = 32, 128
_LAG_CHECK_SECONDS = 0.01


@dataclass(frozen=True, kw_only=True)
class DriverSettings:
    """These stay the same from step to step."""

    client: Client
    endpoint: Endpoint
    workload: Workload
    seed: int
    modes: tuple[str, ...]
    follows_prompts_modes: bool
    conversation_header: str
    store_text: bool


class Driver:
    """A driver sends one worker's share of one step, and passes each finished record to `emit`."""

    def __init__(
        self, settings: DriverSettings, step: Step, share: WorkerShare, emit: Callable[[Record], None]
    ) -> None:
        self._settings = settings
        self._step = step
        self._share = share
        self._emit = emit
        self._clients = share.of(step.concurrency or 0)
        workload = settings.workload
        if step.scale and step.duration and workload.scaled:
            workload = workload.scaled(step.scale, step.batch, step.duration)
        conversations = schedule(step, share, workload.turns, settings.seed, workload.due_seconds)
        self._prefetcher = Prefetcher(workload, step.batch, conversations)
        self._stopped = asyncio.Event()
        self._out_of_descriptors = False
        self.unsent = 0  # These arrivals were due before the step ended, but found no slot or no time.
        self._slots = asyncio.Semaphore(share.of(step.max_concurrency)) if step.max_concurrency else None

    async def prepare(self) -> None:
        """A trace's requests come in bursts, so more of them are made ahead."""
        spare = _SPARE_PROMPTS if self._step.concurrency or self._step.rate else _SPARE_PROMPTS_OF_TRACE
        await self._prefetcher.fill(2 * self._clients + spare)

    def stop(self) -> None:
        self._stopped.set()
        self._settings.client.abort()

    async def run(self, wall_start: float) -> None:
        """Run the step. `wall_start` is the present time on the coordinator's clock, so hosts need not agree on it."""
        self._wall_start = wall_start
        self._start = perf_counter()
        self._lag = LagMonitor(_LAG_CHECK_SECONDS)
        try:
            async with asyncio.TaskGroup() as group:
                if self._step.concurrency:
                    await self._closed_loop(group)
                else:
                    await self._open_loop(group)
        finally:
            self._lag.close()
            self._prefetcher.close()
        if self._out_of_descriptors:
            # Idle connections now hold every descriptor, and this process may need some to store the run.
            await self._settings.client.close()
            await asyncio.sleep(0)  # The sockets close in the event loop's next iteration.

    def _is_over(self, at: float = 0.0) -> bool:
        """Tell whether it is too late for a client's next request, now or `at` a later time.

        Requests in flight are left to finish.
        """
        duration = self._step.duration
        return self._stopped.is_set() or (duration is not None and max(perf_counter(), at) - self._start >= duration)

    async def _sleep_until(self, due: float) -> None:
        """Sleep in short spans, so that a stop is noticed soon."""
        while not self._stopped.is_set():
            left = due - perf_counter()
            if left <= 0:
                return
            await asyncio.sleep(min(max(left, 0.001), 0.1))

    async def _closed_loop(self, group: asyncio.TaskGroup) -> None:
        at_once = max(_STARTS_AT_ONCE, self._clients // _RAMP_ITERATIONS)
        for started in range(1, self._clients + 1):
            group.create_task(self._run_client())
            if started % at_once == 0:
                await asyncio.sleep(0)

    async def _run_client(self) -> None:
        due = self._start
        while not self._is_over():
            first_turn = await self._prefetcher.take()
            if first_turn is None:
                return
            due, succeeded = await self._converse(first_turn, due, slot_wait=0.0)
            if not succeeded and self._step.duration:
                due += _PAUSE_AFTER_FAILURE
                await self._sleep_until(due)

    async def _open_loop(self, group: asyncio.TaskGroup) -> None:
        """Arrivals wait for a slot here, one at a time, so those behind them hold no prompt yet."""
        started = 0
        blocked_until = 0.0
        while first_turn := await self._prefetcher.take():
            due = self._start + first_turn.due
            await self._sleep_until(due)
            was_full = self._slots is not None and self._slots.locked()
            if not await self._take_slot():
                seconds = perf_counter() - self._start
                if not self._stopped.is_set():  # The step's time is up, though a timer may fire a little early.
                    seconds = max(seconds, self._step.duration or 0)
                self.unsent += (first_turn.due <= seconds) + self._prefetcher.count_due(seconds)
                return
            if was_full:
                blocked_until = perf_counter()
            group.create_task(self._arrive(first_turn, slot_wait=max(blocked_until - due, 0.0)))
            started += 1
            if started % _STARTS_AT_ONCE == 0:
                await asyncio.sleep(0)

    async def _take_slot(self) -> bool:
        """Return False if the step ends first. A request that is due just before the end may go just after it."""
        duration = self._step.duration
        left = None if duration is None else self._start + duration - perf_counter()
        if self._slots and not self._stopped.is_set():
            try:
                async with asyncio.timeout(left):
                    await self._slots.acquire()
            except TimeoutError:
                return False
        return not self._stopped.is_set() and (left is None or left > -_LATE_START_SECONDS)

    async def _arrive(self, first_turn: FirstTurn, slot_wait: float) -> None:
        try:
            if self._stopped.is_set():
                self.unsent += 1
            else:
                await self._converse(first_turn, self._start + first_turn.due, slot_wait)
        finally:
            if self._slots:
                self._slots.release()

    async def _converse(self, first_turn: FirstTurn, due: float, slot_wait: float) -> tuple[float, bool]:
        """Send a conversation's turns until one fails. Return when the last ended, and whether it succeeded."""
        settings, step = self._settings, self._step
        multi_turn = settings.workload.turns > 1
        headers = None
        if multi_turn:
            headers = {settings.conversation_header: f"{settings.seed:x}-{step.batch}-{first_turn.number}"}
        mode = settings.modes[first_turn.number % len(settings.modes)]
        if settings.follows_prompts_modes:
            mode = first_turn.prompt.mode or "stream"
        prompt: Prompt | None = first_turn.prompt
        turn = 0
        while prompt is not None:
            placement = Placement(
                step=step.index,
                worker=self._share.worker,
                step_start=self._start,
                step_start_wall=self._wall_start,
                due=due,
                slot_wait=slot_wait,
                conversation=first_turn.number if multi_turn else None,
                turn=turn if multi_turn else None,
                stored_prompt=_as_text(prompt) if settings.store_text else None,
            )
            exchange = await settings.client.send(settings.endpoint, prompt, mode, self._lag, placement, headers)
            record = exchange.record
            self._emit(record)
            if record.cancelled_by == "descriptor_limit":
                self._out_of_descriptors = True
            ended = exchange.start + record.duration_seconds
            turn += 1
            slot_wait = 0.0  # A conversation keeps its slot, so only its first turn waits for one.
            if record.outcome != "ok" or turn == first_turn.turns:
                break
            due = ended + step.think_time
            if self._is_over(at=due):  # The client thinks for the rest of the step, and starts nothing else.
                await self._sleep_until(self._start + (step.duration or 0))
                break
            prompt = await self._prefetcher.next_turn(first_turn.conversation, exchange.recorder.text)
            await self._sleep_until(due)
            if self._is_over():
                break
        return ended, record.outcome == "ok"


def _as_text(prompt: Prompt) -> str:
    if prompt.body is not None:
        return msgspec.json.encode(prompt.body).decode()
    return prompt.text if prompt.messages is None else transcript(prompt.messages)
