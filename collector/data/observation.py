"""What the sidecar's sources tell its sinks. Every time is on time.perf_counter's clock."""

from collections.abc import Callable

from msgspec import Struct

from collector.data.record import Record
from collector.data.snapshot import Scrape
from collector.data.status import Identity, ProbeStatus


class ServerDetected(Struct, frozen=True):
    """A server has said what it is, for the first time or differently from before."""

    target: str
    at: float
    identity: Identity


class ScrapeFinished(Struct, frozen=True):
    target: str
    scrape: Scrape


class ProbeFinished(Struct, frozen=True):
    target: str
    at: float
    probe: str
    record: Record


class ProbeScheduled(Struct, frozen=True):
    """A probe has started, or has chosen when its next round will be."""

    target: str
    status: ProbeStatus


Observation = ServerDetected | ScrapeFinished | ProbeFinished | ProbeScheduled
Sink = Callable[[Observation], None]
