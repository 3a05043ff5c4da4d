"""Hand out conversations. Prompts that need a tokenizer are made ahead, off the thread that takes timestamps."""

import asyncio
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from collector.data.prompt import Prompt
from collector.workload.workload import Conversation, Workload


class FirstTurn(NamedTuple):
    number: int
    turns: int
    due: float
    conversation: Conversation
    prompt: Prompt


def _follow(conversation: Conversation, reply: str) -> Prompt | None:
    try:
        return conversation.send(reply)
    except StopIteration:
        return None


class Prefetcher:
    def __init__(self, workload: Workload, batch: int, schedule: Iterator[tuple[int, int, float]]) -> None:
        self._workload, self._batch, self._schedule = workload, batch, schedule
        self._thread = ThreadPoolExecutor(1) if workload.slow else None
        self._ahead: deque[asyncio.Future[FirstTurn]] = deque()

    def _open(self, index: int, turns: int, due: float) -> FirstTurn:
        conversation = self._workload.conversation(self._batch, index)
        return FirstTurn(index, turns, due, conversation, next(conversation))

    def _order(self, how_many: int) -> None:
        loop = asyncio.get_running_loop()
        self._ahead.extend(loop.run_in_executor(self._thread, self._open, *e) for e in islice(self._schedule, how_many))

    async def fill(self, how_many: int) -> None:
        if self._thread:
            self._order(how_many)
            await asyncio.gather(*self._ahead)

    async def take(self) -> FirstTurn | None:
        if self._thread:
            self._order(1)
            return await self._ahead.popleft() if self._ahead else None
        entry = next(self._schedule, None)
        return None if entry is None else self._open(*entry)

    async def follow(self, conversation: Conversation, reply: str) -> Prompt | None:
        if self._thread:
            return await asyncio.get_running_loop().run_in_executor(self._thread, _follow, conversation, reply)
        return _follow(conversation, reply)

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown(wait=False, cancel_futures=True)
