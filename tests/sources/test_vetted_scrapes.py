"""Sinks get only the server's metrics that can be trusted."""

import asyncio
from time import perf_counter

from collector.base.event_loop import run_loop
from collector.base.logs import FaultLog
from collector.config.resolve import resolve
from collector.data.snapshot import Histogram, Scrape, Snapshot
from collector.measure import scraper
from collector.measure.observed_target import ObservedTarget
from collector.sources.server_metrics import ServerMetricsSource
from collector.sources.source import SourceContext


def emitted(monkeypatch, snapshots, underreports=False):
    """Return the snapshots that the source emits when its scrapes find these."""
    unread, seen = list(snapshots), []

    async def scrape(*_):
        return Scrape(perf_counter(), 0, unread.pop(0) if unread else None)

    monkeypatch.setattr(scraper, "scrape", scrape)
    target = ObservedTarget(resolve("run", {"url": "127.0.0.1:1", "scrape_interval": "1ms"}).targets[0].target)
    target.underreports = underreports

    async def watch():
        context = SourceContext(target, None, FaultLog("t"), 0)
        context.first_detection_done.set()
        task = asyncio.create_task(ServerMetricsSource(context).run(seen.append))
        while len(seen) < len(snapshots):
            await asyncio.sleep(0.01)
        task.cancel()

    run_loop(watch())
    return [observation.scrape.snapshot for observation in seen[: len(snapshots)]]


def test_nothing_comes_while_several_processes_answer(monkeypatch):
    snapshots = [Snapshot(counters={"output_tokens": count}) for count in (1000, 20, 1010, 30, 1020)]
    assert emitted(monkeypatch, snapshots) == [snapshots[0], Snapshot(), snapshots[2], None, None]


def test_the_doubted_timings_of_a_server_that_underreports_are_left_out(monkeypatch):
    snapshot = Snapshot(histograms={"queue": Histogram(1, 1), "inference": Histogram(1, 0.001)})
    assert emitted(monkeypatch, [snapshot], underreports=True) == [Snapshot(histograms={"queue": Histogram(1, 1)})]
