"""Hold back probes that may cost money, unless the user has chosen their interval.

They may if the host is public, takes a key, and is not known to run a self-hosted server.
"""

import asyncio
import contextlib
import socket
import time
from dataclasses import dataclass

from collector.config.public_hosts import Host, is_public_address, is_public_by_its_look
from collector.config.secrets import carried_by
from collector.config.settings import ProbeConfig
from collector.data.observation import ProbeFinished, Sink
from collector.data.record import Outcome, Record
from collector.measure.detection import assumed_server
from collector.measure.observed_target import ObservedTarget
from collector.measure.prober import Prober
from collector.protocols.failures import error_of_status
from collector.servers.registry import GENERIC_KIND
from collector.sources.detection import detect_and_report
from collector.sources.source import Source, SourceContext

HELD = (
    "none is sent, because this public host takes a key and may charge for each request; "
    "give --interval to choose how often to probe, or --server if it is your own server"
)
_LONGEST_LOOKUP = 5.0


def needs_gate(target: ObservedTarget, probe: ProbeConfig) -> bool:
    """Return False where the settings alone show that the probe is wanted, or is free."""
    settings = target.settings
    if probe.interval_given or Host(settings.url, settings.server, bool(settings.proxy)).is_stated_as_own:
        return False
    if is_public_by_its_look(settings.connect_to or settings.url.host) is False:
        return False
    return bool(carried_by(settings, [probe]))


def _is_recognised(target: ObservedTarget) -> bool:
    """A kind that only the URL's path suggests is no proof, because providers copy those paths."""
    server = target.server
    has_told = server.version is not None or server.kind != assumed_server(target.settings).kind
    return server.kind != GENERIC_KIND and has_told


class ProbeGate:
    """The gate of one target. Call `notice_detection` whenever the server turns out to be another."""

    def __init__(self, target: ObservedTarget) -> None:
        self._target = target
        self._is_public = is_public_by_its_look(target.settings.connect_to or target.settings.url.host)
        self._detection = asyncio.Event()
        self.is_holding = False

    @property
    def is_open(self) -> bool:
        return self._is_public is False or _is_recognised(self._target)

    def notice_detection(self) -> None:
        self._detection.set()
        self._detection = asyncio.Event()

    async def next_detection(self) -> None:
        await self._detection.wait()

    async def look_up(self) -> None:
        """A name that cannot be looked up stays unknown. A proxy may reach it all the same, so the gate stays shut."""
        settings = self._target.settings
        if self.is_open or is_public_by_its_look(settings.connect_to or settings.url.host):
            return
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_LONGEST_LOOKUP):
                loop = asyncio.get_running_loop()
                found = await loop.getaddrinfo(settings.url.host, settings.url.port, type=socket.SOCK_STREAM)
            self._is_public = any(is_public_address(str(address[0])) for *_, address in found)


@dataclass(frozen=True)
class GatedProbe:
    """A source that runs a probe's source for as long as the gate is open."""

    source: Source
    context: SourceContext
    gate: ProbeGate
    probe: ProbeConfig
    prober: Prober

    @property
    def name(self) -> str:
        return self.source.name

    async def run(self, emit: Sink) -> None:
        context, gate = self.context, self.gate
        await context.first_detection_done.wait()
        while True:
            await gate.look_up()
            if not (gate.is_open or context.target.has_served):
                await self._fail_until_served(emit)
            gate.is_holding = context.target.has_served and not gate.is_open
            if gate.is_open:
                context.faults.clear("probes")
                await self._run_until_shut(emit)
                continue
            if gate.is_holding:
                context.faults.report("probes", "held", HELD)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.probe.interval):
                    await gate.next_detection()

    async def _fail_until_served(self, emit: Sink) -> None:
        """Report a failed detection as a failed round, so that a server that is down from the start still pages."""
        target = self.context.target
        started_at, start = time.time(), time.perf_counter()
        has_answered = await detect_and_report(self.context, emit)
        if target.has_served or self.gate.is_open:
            return
        now = time.perf_counter()
        error = f"not sent: {target.settings.url.label} does not answer detection"
        outcome: Outcome = "unreachable"
        if has_answered and (status := target.refusal):
            outcome = error_of_status(status, {}, b"").outcome
            error = f"not sent: {target.settings.url.label} answers detection with HTTP {status}"
            self.context.faults.report("probes", "refused", f"{error}; if it works all the same, give --interval")
        for mode in self.prober.endpoints[self.probe.name].modes:
            record = Record(
                started_at=started_at, mode=mode, outcome=outcome, error=error, duration_seconds=now - start
            )
            emit(ProbeFinished(target.name, now, self.probe.name, record))

    async def _run_until_shut(self, emit: Sink) -> None:
        """Stop the probes if the gate shuts, as when the host name begins to resolve to a paid provider."""

        async def until_shut() -> None:
            while self.gate.is_open:
                await self.gate.next_detection()

        tasks = [asyncio.create_task(self.source.run(emit)), asyncio.create_task(until_shut())]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        ended.pop().result()
