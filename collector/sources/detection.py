"""The source that asks a server what it is: until it answers, then every minute, and after any sign of a change."""

import asyncio
import contextlib
from dataclasses import dataclass
from time import perf_counter

from collector.base.logs import log
from collector.data.observation import ServerDetected, Sink
from collector.servers import registry
from collector.sources.source import SourceContext

_LONGEST_STAGGER = 5.0  # Scrapes start after detection, so this spreads them over their default interval too.
_RETRY_SECONDS = 1.0
_SHORTEST_PAUSE = 5.0
_LONGEST_PAUSE = 60.0


@dataclass(frozen=True)
class DetectionSource:
    context: SourceContext
    name: str = "detection"

    async def run(self, emit: Sink) -> None:
        context = self.context
        interval = context.target.settings.scrape_interval
        await asyncio.sleep(context.stagger * min(interval, _LONGEST_STAGGER))
        while True:
            context.server_may_have_changed.clear()
            await detect_and_report(context, emit)
            context.first_detection_done.set()
            await asyncio.sleep(min(interval, _SHORTEST_PAUSE if context.target.detected else _RETRY_SECONDS))
            if context.target.detected:
                with contextlib.suppress(TimeoutError):
                    # `wait_for` would swallow a cancellation that comes together with the event.
                    async with asyncio.timeout(_LONGEST_PAUSE):
                        await context.server_may_have_changed.wait()


async def detect_and_report(context: SourceContext, emit: Sink) -> bool:
    """Return whether the server answered."""
    target = context.target
    before = target.server if target.detected else None
    problem = await target.detect()
    if problem:
        if not target.detected:
            context.faults.report("detection", "waiting", f"waiting for the server: {problem}")
        return False
    if target.server == before:
        return True
    identity = target.identity
    was = before and (registry.identity(before, identity.group), before.has_metrics)
    if was != (identity, target.server.has_metrics):
        log.info("%s: found %s", target.name, identity.description)
        if target.metrics_address is None and target.settings.scraping:
            log.info("%s: no server metrics: %s", target.name, registry.profile_of(target.server.kind).metrics_advice)
    emit(ServerDetected(target.name, perf_counter(), identity))
    return True
