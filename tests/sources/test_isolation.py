"""A source or a sink that fails stops nothing else, and the sidecar's health route says so."""

import asyncio
from collections import Counter
from urllib.error import HTTPError

import pytest

from collector.base.event_loop import run_loop
from collector.config.resolve import resolve
from collector.data.observation import ProbeFinished, ScrapeFinished, ServerDetected
from collector.measure.prober import Prober
from collector.sidecar.supervisor import Supervisor
from exporters.prometheus.endpoint import MetricsEndpoint
from exporters.web.server import SidecarView, serving
from tests.support.mock import Mock, tgi_routes
from tests.support.sidecar import get


def broken(*arguments):
    raise RuntimeError("a bug")


def watch_until(enough, first_sink=lambda observation: None):
    """Return the supervisor, and the number of observations of each type that a second sink received."""
    seen = Counter()

    async def watch():
        task = asyncio.create_task(supervisor.run())
        while not enough(seen):
            await asyncio.sleep(0.01)
        task.cancel()

    with Mock(pages=tgi_routes("tgi_queue_size 0\n")) as server:
        flags = {"url": f"{server.url}/v1", "name": "t", "interval": "50ms", "scrape_interval": "50ms"}
        supervisor = Supervisor(resolve("run", flags).targets)
        supervisor.stream.subscribe("first", first_sink)
        supervisor.stream.subscribe("second", lambda observation: seen.update([type(observation)]))
        run_loop(watch())
    return supervisor, seen


def test_every_source_reaches_the_sinks():
    supervisor, seen = watch_until(lambda seen: seen[ProbeFinished] > 2 and seen[ScrapeFinished] > 2)
    assert seen[ServerDetected] == 1
    assert supervisor.problem() is None


def test_scrapes_go_on_while_the_probes_keep_failing(monkeypatch):
    monkeypatch.setattr(Prober, "send", broken)
    supervisor, seen = watch_until(lambda seen: seen[ScrapeFinished] > 20)
    assert seen[ProbeFinished] == 0
    with serving(("127.0.0.1", 0), MetricsEndpoint().registry, SidecarView(problem=supervisor.problem)) as url:  # noqa: SIM117
        with pytest.raises(HTTPError) as caught:
            get(url.replace("metrics", "-/healthy"))
    assert caught.value.code == 503
    assert b"the source 'probe default' of t keeps failing" in caught.value.read()


def test_a_sink_that_raises_stops_neither_the_sources_nor_other_sinks():
    supervisor, _ = watch_until(lambda seen: seen[ProbeFinished] > 2, first_sink=broken)
    assert "the sink 'first' keeps failing" in supervisor.problem()
