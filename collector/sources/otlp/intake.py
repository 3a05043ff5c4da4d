"""What happens to an export, whichever protocol brought it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from collector.base import limits
from collector.data.spans import BatchRefused, SpanReport, SpansUnknown
from collector.servers.registry import PROFILES
from collector.sources.otlp.batch import Selection, Spans
from collector.sources.otlp.gatherer import Gatherer
from collector.sources.otlp.refusal import Refusal

READ_SECONDS = 10.0  # Exporters give up on an export after this long by default.
_EXPIRY_INTERVAL_SECONDS = 0.25
_BYTES_AT_ONCE = 128 * limits.MIB  # Any batch may be of the largest size, so those beyond this wait their turn unread.


class Intake:
    def __init__(self, emit: Callable[[SpanReport], None]) -> None:
        mappings = [profile.spans for profile in PROFILES.values() if profile.spans]
        self._emit = emit
        self._selection = Selection(mappings)
        self._gatherer = Gatherer(mappings, emit)
        self._admitted = asyncio.Semaphore(limits.SPAN_BATCHES_AT_ONCE)
        self._readers = asyncio.Semaphore(_BYTES_AT_ONCE // limits.SPAN_BATCH_BYTES)

    async def take(self, read: Callable[[], Awaitable[Spans]]) -> Refusal | None:
        """Read one export and emit the requests that it completes. Return the refusal if there is one."""
        try:
            batch = self._selection.select(await self._read_in_time(read))
        except Refusal as refusal:
            self.report(refusal)
            return refusal
        self._gatherer.add(batch, time.monotonic())
        if batch.unknown:
            self._emit(SpansUnknown(dict(batch.unknown)))
        return None

    def report(self, refusal: Refusal) -> None:
        self._emit(BatchRefused(refusal.reason, str(refusal)))

    async def keep_expiring(self) -> NoReturn:
        while True:
            await asyncio.sleep(_EXPIRY_INTERVAL_SECONDS)
            self._gatherer.expire(time.monotonic())

    async def _read_in_time(self, read: Callable[[], Awaitable[Spans]]) -> Spans:
        if self._admitted.locked():
            raise Refusal("busy", f"{limits.SPAN_BATCHES_AT_ONCE} other batches are arriving")
        try:
            async with self._admitted, asyncio.timeout(READ_SECONDS), self._readers:
                return await read()
        except TimeoutError:
            raise Refusal("malformed", f"the batch did not arrive whole within {READ_SECONDS:g} s") from None
