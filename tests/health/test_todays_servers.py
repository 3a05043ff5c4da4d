"""Healthy changes on today's GPU servers that move their counters, and faults that must still be seen there."""

from collections import Counter

import pytest
from msgspec import structs

from collector.data.observation import ScrapeFinished, UsersOpen, time_of
from collector.data.snapshot import Histogram, Scrape, Snapshot
from tests.health.runs import CHUNKED, FAULT_AT, run
from tests.health.watch import watch
from tests.modelled import views


def recounted(observations, shares_at):
    """`shares_at` gives a factor for what is added to some of the counters and histograms at a time."""
    totals, before = Counter(), None
    for each in observations:
        if isinstance(each, ScrapeFinished):
            snapshot = each.scrape.snapshot
            counts = snapshot.counters | {"inter_token": snapshot.histograms["inter_token"].count}
            counts["inter_token_sum"] = snapshot.histograms["inter_token"].sum
            shares = shares_at(each.scrape.at)
            for name, value in counts.items():
                totals[name] += (value - (before or counts)[name]) * shares.get(name.removesuffix("_sum"), 1)
            before = counts
            gaps = {"inter_token": Histogram(totals["inter_token"], totals["inter_token_sum"])}
            counters = {name: totals[name] for name in snapshot.counters}
            snapshot = structs.replace(snapshot, counters=counters, histograms=snapshot.histograms | gaps)
            each = structs.replace(each, scrape=structs.replace(each.scrape, snapshot=snapshot))
        yield each


CHANGES = {
    "speculation accepts fewer tokens": lambda at: {"output_tokens": 3.0 if at < FAULT_AT else 2.2},
    "more requests stream on SGLang": lambda at: {"inter_token": 0.7 if at < FAULT_AT else 0.96},
}


@pytest.mark.parametrize("view", [views.everything, views.no_probes], ids=lambda view: view.__name__)
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_how_tokens_are_counted_opens_nothing(change, view):
    seen = watch(view(recounted(run(CHUNKED), CHANGES[change])))
    assert not seen.opened, seen.story


def test_a_speculating_server_that_slows_is_seen_and_its_speed_counts_every_token():
    seen = watch(views.no_probes(recounted(run(CHUNKED, speed=0.6), lambda at: {"output_tokens": 3.0})))
    plain = watch(views.no_probes(run(CHUNKED, speed=0.6)))
    assert seen.paged == {"slow"}, seen.story
    assert seen.verdict.readings.speed == pytest.approx(3 * plain.verdict.readings.speed, rel=0.2)


def with_one_long_reply(knows_context):
    """A level batch, whose step follows its longest context as was measured on a B200: 1.3 ms for 1,000 tokens."""
    tokens = 0
    for at in range(0, 3600, 5):
        longest = 2000 + at % 300 * 5 if at < 1800 else 2000 + (at - 1800) * 15
        tokens += 64 * 5 / (0.036 + 1.3e-6 * longest)
        finished = tokens // 800
        gauges = {"requests_running": 64, "requests_waiting": 0, "kv_cache_usage_ratio": 0.3}
        counters = {"output_tokens": tokens, "input_tokens": 200 * finished}
        snapshot = Snapshot(gauges=gauges, counters=counters, requests={"ok": finished}, live=True)
        if knows_context:
            yield UsersOpen("t", at, longest)
        yield ScrapeFinished("t", Scrape(at, 0.0, snapshot))


def test_the_longest_context_is_load_where_the_tap_knows_it():
    assert watch(with_one_long_reply(knows_context=False)).opened == {"slow"}
    seen = watch(sorted(with_one_long_reply(knows_context=True), key=time_of))
    assert not seen.opened, seen.story
