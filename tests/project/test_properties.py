"""Seeded property tests."""

import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from collector.bench.schedule import Share, Step, schedule
from collector.config.template import Template
from collector.data.lineup import Timing, split
from collector.data.snapshot import Scrape, Snapshot
from collector.measure.history import History, token_rates
from collector.protocols.framing import ServerSentEvents
from tests.support.mock import delta, usage
from tests.support.replay import replay

span = st.none() | st.floats(0, 100)


@given(
    texts=st.lists(st.text(min_size=1), min_size=1, max_size=6),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    prefix=st.sampled_from(["data:", "data: ", ": ping\n\ndata: ", "event: message\ndata: "]),
    cuts=st.lists(st.floats(0, 1), max_size=12),
)
def test_any_split_of_a_stream_decodes_alike(texts, ending, prefix, cuts):
    events = [*map(delta, texts), delta(finish="length"), usage(len(texts))]
    data = "".join(f"{prefix}{json.dumps(e, ensure_ascii=False)}\n\n" for e in events).replace("\n", ending).encode()
    bounds = [0, *sorted(int(cut * len(data)) for cut in cuts), len(data)]
    exchange = replay([(1 + index, data[a:b]) for index, (a, b) in enumerate(pairwise(bounds))])
    assert (exchange.text, exchange.record.outcome) == ("".join(texts), "ok")
    assert len(exchange.record.chunk_gaps_us) + 1 == exchange.record.output_tokens == len(texts)


@given(st.floats(1e-4, 300), span, span, span, span, st.sampled_from([0, 0.5]))
def test_phases_add_up_and_none_is_negative(duration, total, validation, queue, inference, share):
    timing = Timing(source="body", total=total, validation=validation, queue=queue, inference=inference)
    phases, inconsistency = split(duration, timing, share)
    if phases is None:
        assert inconsistency or {total, validation, queue, inference} == {None}
    else:
        assert sum(phases.values()) == approx(duration)
        assert min(phases.values()) >= 0


@given(st.floats(0.01, 10), st.floats(0, 0.002), st.floats(0, 1))
def test_rounding_alone_is_never_an_inconsistency(duration, excess, queue_share):
    total = duration + excess
    timing = Timing(source="headers", total=total, queue=total * queue_share, inference=total * (1 - queue_share))
    phases, inconsistency = split(duration, timing)
    assert inconsistency is None
    assert sum(phases.values()) == approx(duration)


@given(st.lists(st.tuples(st.integers(0, 500), st.sampled_from(["up", "up", "up", "restart", "down"])), max_size=60))
def test_counter_resets_never_give_a_negative_or_doubled_rate(moves):
    """What we export is counted as Prometheus would count it, and may fall short of the truth but never exceed it."""
    history, counter, generated, shown, scrapes = History(1), 1000, 0, [], []
    for second, (tokens, move) in enumerate([(0, "up"), *moves]):
        counter, generated = tokens + (0 if move == "restart" else counter), generated + tokens
        snapshot = None if move == "down" else Snapshot(counters={"output_tokens": counter}, live=True)
        history.add(Scrape(second, 0, snapshot))
        scrapes += [(second, snapshot)] if snapshot else []
        if (view := history.view(second).snapshot) and view.counters:
            shown.append(view.counters["output_tokens"])
    assert 0 <= sum(b - a if b >= a else b for a, b in pairwise(shown)) <= generated
    assert all(0 <= rate <= 500 for *_, rate in token_rates(scrapes))


@given(st.integers(1, 9), st.integers(1, 20), st.integers(1, 60), st.integers(1, 4), st.booleans())
def test_workers_divide_the_load_exactly(workers, clients, requests, turns, closed):
    load = {"concurrency": clients} if closed else {"rate": 5.0, "max_concurrency": clients}
    step = Step(index=0, batch=0, requests=requests, **load)
    shares = [Share(worker, workers) for worker in range(workers)]
    parts = [list(schedule(step, share, turns, 7, None)) for share in shares]
    assert sorted(entry for part in parts for entry in part) == list(schedule(step, Share(0, 1), turns, 7, None))
    assert sum(entry[1] for part in parts for entry in part) == requests
    assert sum(share.of(clients) for share in shares) == clients
    assert all(share.of(clients) for share, part in zip(shares, parts, strict=True) if part)


@given(st.text())
def test_a_custom_body_carries_any_prompt_unchanged(prompt):
    template = Template(
        '{"a": "{{prompt}}", "b": "Q: {{prompt}}", "c": {{prompt}}, "d": "{\\"q\\": \\"{{prompt}}\\"}"}'
    )
    body = template.fill({"prompt": prompt})
    assert (body["a"], body["b"], body["c"], json.loads(body["d"])) == (prompt, f"Q: {prompt}", prompt, {"q": prompt})


@given(
    st.lists(st.lists(st.sampled_from([b"data:", b" ", b"{}", b"\n", b"\n\n", b"\r", b":"]), max_size=5).map(b"".join)),
    st.data(),
)
def test_a_batch_is_framed_as_its_pieces_are_one_by_one(odd, data):
    pieces = data.draw(st.permutations([*odd[:2], b"data: {}\n\n", b"data:[DONE]\n\n"]))
    cut, times, together, apart = data.draw(st.integers(0, len(pieces))), list(range(len(pieces))), [], []
    batched, single = (ServerSentEvents(lambda *event, to=found: to.append(event)) for found in (together, apart))
    batched.feed_all(pieces[:cut], times[:cut])
    batched.feed_all(pieces[cut:], times[cut:])
    for piece in zip(pieces, times, strict=True):
        single.feed(*piece)
    assert together == apart
