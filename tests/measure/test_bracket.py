"""Scrapes around our requests wait for a server that counts a request just after it has answered."""

from contextlib import aclosing

import pytest

from collector.base.event_loop import run_loop
from collector.data.lineup import timing_between
from collector.measure.bracket import Bracket
from collector.net.fetch import Fetcher
from collector.net.upstream import Upstream
from collector.servers.registry import usual_metrics_address
from collector.servers.server_info import ServerInfo
from tests.support.mock import Mock, tgi_routes
from tests.support.settings import target


async def open_and_close(settings):
    async with aclosing(Fetcher(Upstream(settings))) as fetcher:
        bracket = Bracket(fetcher, usual_metrics_address(settings), ServerInfo(kind="tgi"), 30)
        return await bracket.open(), await bracket.close(requests=3)


@pytest.mark.parametrize("counts", [[5, 8], [5, 7, 8]], ids=["counted at once", "counted late"])
def test_the_closing_scrape_is_repeated_only_if_a_request_is_missing(counts):
    pages = (f"tgi_request_duration_count {count}\ntgi_request_duration_sum {2 * count}\n" for count in counts)
    with Mock(pages=tgi_routes(lambda: next(pages))) as server:
        settings = target(server.url)
        before, after = run_loop(open_and_close(settings))
    assert len(server.requests) == len(counts)
    assert timing_between(before.snapshot, after.snapshot, 3, None).total == 2
