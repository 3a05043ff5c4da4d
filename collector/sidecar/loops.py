"""The clocks of one target: when to detect, scrape and probe."""

import asyncio
import contextlib
import random
from collections.abc import Callable, Coroutine
from time import perf_counter
from typing import Any

from collector.base.errors import ConfigError
from collector.base.lag import LagMonitor
from collector.base.logs import FaultLog, log
from collector.config.settings import ProbeConfig, TargetConfig
from collector.data.record import Record
from collector.data.status import ProbeStatus
from collector.servers import PROFILES, identity
from collector.sidecar.watcher import Watcher

DEFAULT_INTERVAL = 10.0
_DETECT_EVERY = 60.0
_LONGEST_BACKOFF = 60.0
_TOLERABLE_STALL = 0.1  # in seconds, and as a share of the request's shortest figure

Observer = Callable[[str, str, Record, bool], None]
"""Takes the target's name, the probe's name, a record, and whether its timings can be trusted."""


def require_intervals(watch: TargetConfig, paid: bool) -> None:
    if paid and any(probe.interval is None for probe in watch.probes):
        raise ConfigError(f"{watch.target.name} charges for each request; choose how often to probe with --interval")


class Loops:
    """`phase`, from 0 to 1, shifts the clocks, so that many targets do not all act at once."""

    def __init__(self, watcher: Watcher, lag: LagMonitor, observe: Observer, phase: float) -> None:
        self._watcher, self._lag, self._observe, self._phase = watcher, lag, observe, phase
        self._faults = FaultLog(watcher.name)
        self._looked = asyncio.Event()
        self._look_again = asyncio.Event()

    def coroutines(self) -> dict[str, Coroutine[Any, Any, None]]:
        probes = [probe for probe in self._watcher.watch.probes if probe.interval != 0]
        for probe in probes:
            self._watcher.schedule[probe.name] = ProbeStatus(probe.name, probe.interval or DEFAULT_INTERVAL, 0.0)
        probing = {f"probe {probe.name}": self._probe_loop(probe) for probe in probes}
        return {"detection": self._detect_loop(), "scrape": self._scrape_loop(), **probing}

    async def _detect(self) -> None:
        watcher = self._watcher
        before = watcher.server if watcher.detected else None
        try:
            if problem := await watcher.detect():
                if not watcher.detected:
                    self._faults.report("detection", "waiting", f"waiting for the server: {problem}")
                return
            if watcher.server != before:
                self._announce()
            for endpoint in watcher.endpoints.values():
                endpoint.require_model()
        except ConfigError as error:
            self._faults.report("detection", "settings", str(error))

    def _announce(self) -> None:
        watcher, server = self._watcher, self._watcher.server
        log.info("%s: %s", watcher.name, identity(server).description)
        if watcher.metrics is None and watcher.upstream.scraping:
            log.info("%s: no server metrics: %s", watcher.name, PROFILES[server.kind].metrics_advice)

    async def _detect_loop(self) -> None:
        interval = self._watcher.watch.target.scrape_interval
        await asyncio.sleep(self._phase * min(interval, 2.0))
        while True:
            self._look_again.clear()
            await self._detect()
            self._looked.set()
            await asyncio.sleep(min(interval, 5.0 if self._watcher.detected else 1.0))
            if self._watcher.detected:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._look_again.wait(), _DETECT_EVERY)

    async def _scrape_loop(self) -> None:
        watcher, interval = self._watcher, self._watcher.watch.target.scrape_interval
        await self._looked.wait()
        previous = None
        while True:
            start = perf_counter()
            if scrape := await watcher.scrape():
                if scrape.snapshot is None or (previous and scrape.snapshot.fell_since(previous)):
                    self._look_again.set()
                previous = scrape.snapshot or previous
                self._note_scrape(scrape.error)
            # Jitter keeps scrapes from always meeting a probe at the same point, or always missing it.
            await asyncio.sleep(max(start + interval * random.uniform(0.9, 1.1) - perf_counter(), 0))

    def _note_scrape(self, error: str | None) -> None:
        if error and self._watcher.detected:
            self._faults.report("scrape", "failed", error)
        elif self._watcher.history.several_processes:
            advice = "point --metrics-url at one replica; server figures are withheld"
            self._faults.report("scrape", "several", f"several processes seem to answer at the metrics URL; {advice}")
        else:
            self._faults.clear("scrape")

    async def _probe_loop(self, probe: ProbeConfig) -> None:
        watcher, interval, backoff = self._watcher, probe.interval or DEFAULT_INTERVAL, 0.0
        await self._looked.wait()
        await asyncio.sleep(self._phase * min(interval, DEFAULT_INTERVAL))
        while True:
            start = perf_counter()
            if not watcher.detected:
                await self._detect()
            refused = await self._round(probe)
            backoff = min(2 * backoff or interval, _LONGEST_BACKOFF) if refused else 0.0
            rest = max(start + interval - perf_counter(), 0)
            extra = max(backoff, ((refused.retry_after_seconds or 0) if refused else 0) - rest)
            watcher.schedule[probe.name] = ProbeStatus(probe.name, interval, extra)
            await asyncio.sleep(rest + extra)

    async def _round(self, probe: ProbeConfig) -> Record | None:
        """One request in each mode, one after the other. Returns the record of a request to back off."""
        for mode in self._watcher.endpoints[probe.name].modes:
            record = (await self._watcher.probe(probe, mode, self._lag)).record
            shortest = record.ttft_seconds or record.duration_seconds
            trusted = record.client_stall_seconds <= _TOLERABLE_STALL * max(shortest, 1.0)
            if record.outcome == "timeout" and not trusted:
                record.outcome, record.error = "cancelled", "tokenpulse itself was stalled past the deadline"
            self._observe(self._watcher.name, probe.name, record, trusted)
            self._note_record(f"probe {probe.name} ({mode})", record)
            if record.outcome == "overloaded" or record.retry_after_seconds:
                return record
        return None

    def _note_record(self, activity: str, record: Record) -> None:
        log.debug("%s: %s: %s in %.3f s", self._watcher.name, activity, record.outcome, record.duration_seconds)
        if record.error:
            self._look_again.set()
            if self._watcher.detected:
                self._faults.report(activity, record.outcome, f"{record.outcome}: {record.error}")
        elif record.inconsistency:
            self._faults.report(
                activity, record.inconsistency, f"the server's timings are in doubt: {record.inconsistency}"
            )
        else:
            self._faults.clear(activity)
