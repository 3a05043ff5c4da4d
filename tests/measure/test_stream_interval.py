"""A server that groups its tokens is no buffering proxy, and a proxy in front of it still is one."""

import pytest
from pytest import approx

from collector.health.seen import streams
from tests.support.mock import Mock, delta, event, reply, sse, usage
from tests.support.programs import wait_for
from tests.support.replay import replay
from tests.support.sidecar import probe, sidecar

STEP = 0.01
WORDS = " It was a bright cold day in April , and the clocks were striking thirteen .".replace(" ", "| ").split("|")[1:]
ENDING = [delta(finish="length"), usage(32), "[DONE]"]


def sizes(interval, tokens=32):
    return [1, *(min(interval, tokens - sent) for sent in range(1, tokens, interval))]


def deltas(counts):
    words = iter(WORDS * 40)
    return [delta("".join(next(words) for _ in range(count))) for count in counts]


def recorded(counts, steps=None):
    """Each chunk comes a number of steps after the one before, which is by default its number of tokens."""
    times = [STEP * sum((steps or counts)[: place + 1]) for place in range(len(counts))]
    ending = [(times[-1], delta(finish="length")), (times[-1], usage(sum(counts)))]
    return replay([*zip(times, deltas(counts), strict=True), *ending]).record


@pytest.mark.parametrize("tokens", [32, 256])
@pytest.mark.parametrize("interval", [1, 2, 4, 5, 8, 10, 20, 30])
def test_every_interval_gives_the_true_step(interval, tokens):
    record = recorded(sizes(interval, tokens))
    assert not streams.is_buffered(record)
    assert (record.tpot_seconds, streams.step_seconds(record)) == approx((STEP, STEP), rel=0.04)
    assert max(streams.gaps_of(record)) < 4.1 * STEP


def test_a_pause_stands_out_among_groups_and_leaves_the_step_alone():
    record = recorded(sizes(10), [1, 10, 210, 10, 1])
    assert streams.step_seconds(record) == approx(STEP, rel=0.01)
    assert max(streams.gaps_of(record)) == approx(2, rel=0.05)


@pytest.mark.parametrize(
    ("counts", "steps"),
    [
        (sizes(10), [32, 0, 0, 0, 0]),
        (sizes(10), [1, 20, 0, 11, 0]),
        (sizes(10), [11, 0, 20, 0, 1]),
        (sizes(20), [32, 0, 0]),
        (sizes(20), [1, 31, 0]),
        (sizes(20), [21, 0, 11]),
        ([1, 1, 30], None),
        ([20] * 12, None),
    ],
    ids=str,
)
def test_what_is_held_back_or_merged_on_the_way_is_buffered(counts, steps):
    assert streams.is_buffered(recorded(counts, steps))


@pytest.mark.parametrize("counts", [sizes(20), [1, 3, 2, 4, 1, 3, 4, 4, 2, 4, 4]], ids=["interval", "speculation"])
def test_sglang_repeats_its_text_and_counts_each_chunk(counts):
    script = []
    for place, count in enumerate(counts):
        sent = sum(counts[: place + 1])
        meta = {"completion_tokens": sent, "finish_reason": {"type": "length"} if sent == 32 else None}
        script += [STEP * count, {"text": " word" * sent, "meta_info": meta}]
    with Mock(sse(*script, "[DONE]")) as server:
        [record] = probe(server.url, "--server", "sglang", "--mode", "stream", "--metrics-url", "none")
    assert record["tpot_seconds"] == approx(STEP, rel=0.5)


@pytest.mark.parametrize("interval", [10, 20])
def test_the_sidecar_judges_such_a_server_and_sees_a_proxy_in_front_of_it(tmp_path, interval):
    counts = sizes(interval)
    parts = [part for count, chunk in zip(counts, deltas(counts), strict=True) for part in (0.004 * count, chunk)]
    held = [0.004 * 32, b"".join(map(event, [*deltas(counts), *ENDING]))]
    flags = ("--mode", "stream", "--interval", "200ms", "--learn-for", "3s")

    def holds(condition):
        return running.metrics()("condition", condition=condition)

    pages = {"/v1/models": reply({"data": [{"id": "m"}]})}
    with Mock(sse(*parts, *ENDING), pages) as server, sidecar(tmp_path, server.url, *flags) as running:
        wait_for(lambda: [holds(name) for name in ("buffered", "slow", "first_token_slow")] == [0, 0, 0])
        exposition = (
            running.metrics()
        )  # A stall of the machine makes a lump of any stream, so a few may lack their pace.
        assert exposition("time_per_output_token_seconds_count") > 0.7 * exposition("requests_total", outcome="ok")
        server.post = sse(*held)
        wait_for(lambda: holds("buffered"))
