"""The tap's estimate of the longest context that is being generated."""

import base64
import json
import random
import threading

import pytest
from pytest import approx

from collector.data.observation import UsersOpen
from collector.data.record import Record
from collector.history.recording import read_recording
from collector.history.rolling import recording_files
from collector.measure.open_contexts import OpenContexts
from collector.sources.relay.prompt_size import text_bytes
from tests.support.mock import END, Mock, chunk, delta, event, stream_head
from tests.support.programs import wait_for
from tests.tap.wire import connect, post, tapped

IMAGE = base64.b64encode(random.Random(0).randbytes(300_000)).decode()


def body(text, image="", stream=True, **options):
    content = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}, {"text": text}]
    return json.dumps({"messages": [{"role": "user", "content": content}], "stream": stream}, **options).encode()


@pytest.mark.parametrize("piece_bytes", [100, 1460, 1 << 20])
@pytest.mark.parametrize(
    "data",
    [
        body("word " * 12_000),
        body("word " * 12_000, IMAGE),
        body("word " * 12_000, IMAGE).replace(b"/", b"\\/").replace(b"+", b"\\u002B"),
        body("中文" * 10_000, IMAGE),
        body("中文" * 10_000, IMAGE, ensure_ascii=False),
    ],
    ids=["text", "an image", "an escaped image", "escaped Chinese", "Chinese"],
)
def test_only_text_counts_however_it_is_written_and_cut(data, piece_bytes):
    pieces = [data[start : start + piece_bytes] for start in range(0, len(data), piece_bytes)]
    assert sum(map(text_bytes, pieces)) == approx(60_000, rel=0.04)


def test_a_chunk_counts_for_the_tokens_that_earlier_ones_held():
    contexts = OpenContexts()
    timings = {"duration_seconds": 9, "tpot_seconds": 0.01, "chunk_gaps_us": [200_000] * 100}
    contexts.learn(Record(started_at=0, mode="stream", outcome="ok", output_tokens=2001, **timings))
    means = [contexts.add_sample([(400, 50), (2000, 1)]) for _ in range(5)]
    assert means == [None] * 4 + [approx(1100, rel=0.02)]


def test_the_recording_follows_the_longest_request_that_is_being_generated(tmp_path):
    may_start, may_end = threading.Event(), threading.Event()

    def answer(request):
        if request.streams:
            yield stream_head()
            may_start.wait(30)
            yield chunk(event(delta("a "))) * 600
        may_end.wait(30)
        yield END

    def comes_to(tokens):
        def latest():
            found = [each.observation for each in read_recording(recording_files(tmp_path / "state"), [])]
            return [each.longest_context_tokens for each in found if isinstance(each, UsersOpen)]

        before = len(latest())
        wait_for(lambda: latest()[before + 2 :][-1:] == [approx(tokens, rel=0.05)])

    flags = ("--state-dir", tmp_path / "state", "--learn-for", "5s")
    with Mock(answer) as server, tapped(tmp_path, server.url, *flags) as sidecar:
        comes_to(0)
        with connect(sidecar.tap, post(body=body("word " * 4000, IMAGE))):
            with connect(sidecar.tap, post(body=body("word " * 800, stream=False))):
                comes_to(1000)
            may_start.set()
            comes_to(5600)
        comes_to(0)
        may_end.set()
