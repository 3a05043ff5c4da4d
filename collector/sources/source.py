"""The Source: one input of the sidecar."""

import asyncio
from dataclasses import dataclass, field
from typing import Protocol

from collector.base.lag import LagMonitor
from collector.base.logs import FaultLog
from collector.data.observation import Sink
from collector.measure.observed_target import ObservedTarget


class Source(Protocol):
    @property
    def name(self) -> str: ...

    async def run(self, emit: Sink) -> None:
        """Emit observations until cancelled. Each source is a task of its own, so that it fails alone."""


@dataclass(frozen=True)
class SourceContext:
    """What the sources of one target share."""

    target: ObservedTarget
    lag: LagMonitor
    faults: FaultLog
    stagger: float  # This share of an interval delays the first action, so that many targets do not all act at once.
    first_detection_done: asyncio.Event = field(default_factory=asyncio.Event)
    server_may_have_changed: asyncio.Event = field(default_factory=asyncio.Event)
