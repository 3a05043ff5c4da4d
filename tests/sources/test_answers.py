"""Scrapes tell a server that does not answer from one that has no metrics to give."""

import errno
import socket

import pytest

from collector.config.resolve import resolve
from collector.data.observation import ProbeFinished, ScrapeFinished
from collector.measure import scraper
from collector.net.stamping import StampingTransport
from collector.sidecar.supervisor import Supervisor
from tests.support.mock import CLOSE, Mock, head, reply, tgi_routes
from tests.support.supervised import supervise, until

MODELS = {"/v1/models": reply({"data": [{"id": "m"}]})}


class Watched:
    """A sidecar with probes off, unless the flags say otherwise."""

    def __init__(self, url, **flags):
        flags = {"url": url, "interval": "0", "scrape_interval": "30ms", "learn_for": "1s", **flags}
        self.supervisor = Supervisor(resolve("run", flags).targets)
        self.scrapes, self.probes = [], []
        self.supervisor.stream.subscribe("test", self._note)

    def _note(self, observation):
        if isinstance(observation, ScrapeFinished):
            self.scrapes.append(observation.scrape)
        elif isinstance(observation, ProbeFinished):
            self.probes.append(observation.record)

    @property
    def status(self):
        return self.supervisor.statuses()[0]

    @property
    def is_failing(self):
        return "probes_failing" in self.supervisor._watchers[self.status.name].health.detector.state().incidents

    async def answers(self):
        """Return what the next few scrapes say, of which the first may have been under way."""
        self.scrapes.clear()
        await until(lambda: len(self.scrapes) >= 4)
        return {scrape.answered for scrape in self.scrapes[1:]}

    def expect(self, answered):
        async def script():
            assert await self.answers() == {answered}

        supervise(self.supervisor, script)


@pytest.fixture
def dead_url():
    """The port stays ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize(
    ("metrics", "answered"),
    [
        (reply("no", 404), True),
        (reply("no", 503), True),
        (reply("<html>", kind="text/html"), True),
        ([head(200, {"Content-Length": 99}), CLOSE], True),
        ([head(200, {"Content-Length": 99}), 5], True),
        (CLOSE, False),
        ([5], False),
    ],
    ids=["404", "503", "not metrics", "cut short", "hangs after its head", "hangs up", "hangs"],
)
def test_any_http_reply_is_an_answer(metrics, answered, monkeypatch):
    monkeypatch.setattr(scraper.scrape, "__defaults__", (0.2, True))
    with Mock(pages={**tgi_routes(), "/metrics": metrics}) as server:
        Watched(server.url).expect(answered)


@pytest.mark.parametrize("flags", [{}, {"metrics_url": "none"}, {"server": "ollama"}], ids=str)
def test_a_server_that_was_never_detected_fails(dead_url, flags):
    watched = Watched(dead_url, **flags)
    supervise(watched.supervisor, lambda: until(lambda: watched.is_failing))


def test_a_server_without_metrics_or_probes_fails_and_recovers():
    with Mock(pages=MODELS) as server:
        watched = Watched(server.url)

        async def script():
            assert await watched.answers() == {True}
            assert watched.status.server is None and not watched.is_failing
            server.pages["/v1/models"] = CLOSE
            await until(lambda: watched.is_failing)
            server.pages |= MODELS
            await until(lambda: not watched.is_failing)

        supervise(watched.supervisor, script)
    assert not server.posts


def test_only_a_server_whose_probes_are_paused_is_asked():
    properties = {"is_sleeping": False, "endpoint_metrics": False}
    pages = {
        "/v1/models": reply({"data": [{"id": "m", "owned_by": "llamacpp"}]}),
        "/props": lambda request: reply(properties),
    }
    with Mock(pages=pages) as server:
        watched = Watched(server.url, interval="30ms")

        async def script():
            await until(lambda: len(watched.probes) > 6)
            assert not watched.scrapes
            properties["is_sleeping"] = True
            assert await watched.answers() == {True}

        supervise(watched.supervisor, script)


def test_a_metrics_endpoint_on_another_port_says_nothing_against_the_server(dead_url):
    with Mock(pages=tgi_routes()) as server:
        watched = Watched(server.url, metrics_url=f"{dead_url}/metrics")

        async def script():
            assert await watched.answers() == {True}
            server.pages["/v1/models"] = CLOSE
            assert await watched.answers() == {False}

        supervise(watched.supervisor, script)


def test_our_own_shortage_is_no_evidence(monkeypatch):
    attempts = []

    async def exchange(*_, **__):
        attempts.append(None)
        raise OSError(errno.EMFILE, "Too many open files")

    with Mock(pages=tgi_routes("tgi_queue_size 0\n")) as server:
        watched = Watched(server.url)

        async def script():
            await until(lambda: watched.scrapes)
            monkeypatch.setattr(StampingTransport, "exchange", exchange)
            await until(lambda: len(attempts) > 40)
            assert all(scrape.snapshot for scrape in watched.scrapes)
            assert "out of file descriptors" in watched.status.server.last.error

        supervise(watched.supervisor, script)
