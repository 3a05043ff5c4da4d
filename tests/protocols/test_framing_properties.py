"""How a stream is cut into reads never changes what it decodes to."""

import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from collector.protocols.framing import ServerSentEvents
from tests.support.mock import delta, usage
from tests.support.replay import replay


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
    assert exchange.text == "".join(texts)
    assert exchange.record.outcome == "ok"
    assert len(exchange.record.chunk_gaps_us) + 1 == exchange.record.output_tokens == len(texts)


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
