"""The rules of a fetch hold directly, through a proxy, and for a caller without an event loop."""

import asyncio
import gzip
from contextlib import aclosing
from itertools import chain, cycle

import pytest

from collector.base import limits
from collector.base.event_loop import run_loop
from collector.config.address import parse_address
from collector.net.download import FetchError
from collector.net.fetch import Fetch, Fetcher
from collector.net.upstream import Upstream
from tests.support.mock import CLOSE, RESET, Mock, chunk, head, reply, stream_head
from tests.support.programs import free_port
from tests.support.settings import target
from tests.support.tls import certificates

LIMIT = 64 * 1024


def status_and_body(download):
    return download.status, download.read()


def fetch_in_turn(settings, times=1, timeout=30, body=None):
    async def all_in_turn():
        fetch = Fetch(settings.url, "/page", "*/*", timeout, LIMIT, body)
        async with aclosing(Fetcher(Upstream(settings))) as fetcher:
            return [await fetcher.fetch(fetch, status_and_body) for _ in range(times)]

    return run_loop(all_in_turn())


def answering(script, **options):
    """The mock answers every path alike, so it can stand in for a proxy too."""
    server = Mock(**options)
    server.answer = lambda request: server.requests.append(request) or (script(request) if callable(script) else script)
    return server


@pytest.fixture(params=["direct", "proxy"])
def fetch(request):
    def fetch(url, timeout=30, **fields):
        settings = target(url, proxy=parse_address(url) if request.param == "proxy" else None, **fields)
        return fetch_in_turn(settings, timeout=timeout)[0]

    return fetch


def compressed(data, cut=None):
    return reply(gzip.compress(data)[:cut], headers={"Content-Encoding": "gzip"})


@pytest.mark.parametrize("script", [reply(b"x" * LIMIT), compressed(b"x" * LIMIT)], ids=["plain", "gzip"])
def test_a_download_of_just_the_limit(fetch, script):
    with answering(script) as server:
        assert fetch(server.url, api_key="sk-fetch-test") == (200, b"x" * LIMIT)
    [request] = server.requests
    assert (request.method, request.headers["authorization"]) == ("GET", "Bearer sk-fetch-test")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (reply(b"x" * (LIMIT + 1)), "the download is over the limit of 64 KiB"),
        (compressed(b"x" * (LIMIT + 1)), "the download is over the limit of 64 KiB"),
        (compressed(b"x" * 100, cut=-9), "cut short"),
        ([reply(b"x" * 100)[:-1], CLOSE], "the connection to 127.0.0.1:.* failed"),
        ([CLOSE], "the connection to 127.0.0.1:.* failed"),
    ],
    ids=["large", "inflates", "cut gzip", "cut", "no reply"],
)
def test_a_download_that_is_too_large_or_not_whole_is_refused(fetch, script, message):
    with answering(script) as server, pytest.raises(FetchError, match=message):
        fetch(server.url)
    assert len(server.requests) == 1


def test_the_deadline_covers_a_download_that_trickles(fetch):
    with answering(lambda request: chain([stream_head()], cycle([chunk(b"x"), 0.01]))) as server:  # noqa: SIM117
        with pytest.raises(FetchError, match=r"did not finish answering /page within 0\.1 s"):
            fetch(server.url, timeout=0.1)


def test_nothing_listening(fetch):
    with pytest.raises(FetchError, match=r"connection refused by .*check the URL"):
        fetch(f"127.0.0.1:{free_port()}")


def test_early_hints_are_skipped(fetch):
    with answering([head(103, {"Link": "</a>"}), reply("download")]) as server:
        assert fetch(server.url) == (200, b"download")


def test_redirects_stay_within_the_origin_and_end(fetch):
    def redirecting(to):
        return lambda request: reply("", 302, {"Location": to}) if request.path.endswith("/page") else reply("moved")

    with answering(redirecting("/new")) as server:
        assert fetch(server.url) == (200, b"moved")
    with answering(redirecting("/page")) as server:
        assert (fetch(server.url)[0], len(server.requests)) == (302, 3)
    with Mock() as other, answering(redirecting(f"{other.url}/new")) as server:
        assert (fetch(server.url)[0], len(server.requests), other.requests) == (302, 1, [])


@pytest.mark.parametrize(
    ("way", "ending", "body"),
    [
        ("http", [CLOSE], None),
        ("http", [RESET], {"ready": True}),
        ("http", [0.55, CLOSE], None),
        ("https", [CLOSE], None),
        ("https", [RESET], None),
        ("proxy", [CLOSE], None),
    ],
)
def test_a_fetch_on_a_connection_that_the_server_closes_is_sent_once_more(tmp_path, way, ending, body):
    def first_only(request):
        return ending if request.earlier_on_connection else reply("download")

    tls = certificates(tmp_path) if way == "https" else None
    with answering(first_only, tls=tls and tls.server) as server:
        proxy = parse_address(server.url) if way == "proxy" else None
        settings = target(server.url, ca_file=tls and tls.ca, proxy=proxy)
        assert fetch_in_turn(settings, times=2, body=body) == [(200, b"download")] * 2
    assert [request.earlier_on_connection for request in server.requests] == [0, 1, 0]


def test_when_downloads_fill_their_memory_the_largest_is_refused_and_the_rest_go_on(monkeypatch):
    monkeypatch.setattr(limits, "DOWNLOADS_AT_ONCE_BYTES", LIMIT)
    pages = {"/large": [reply(b"x" * LIMIT)[:-1], 60], "/small": [0.2, reply("small")], "/whole": reply(b"x" * LIMIT)}

    async def side_by_side(settings):
        def fetch(path, timeout):
            return fetcher.fetch(Fetch(settings.url, path, "*/*", timeout, LIMIT), status_and_body)

        async with aclosing(Fetcher(Upstream(settings))) as fetcher:
            both = await asyncio.gather(fetch("/large", 1), fetch("/small", 30), return_exceptions=True)
            return *both, await fetch("/whole", 30)

    with Mock(pages=pages) as server:
        large, small, afterwards = run_loop(side_by_side(target(server.url)))
    assert "the downloads of all targets together are over the limit of 64 KiB" in str(large)
    assert (small, afterwards) == ((200, b"small"), (200, b"x" * LIMIT))
