"""Users' embeddings through the tap."""

import json

from tests.support.encoding import VECTOR, embeddings
from tests.support.mock import Mock, reply
from tests.support.programs import tokenpulse, wait_for
from tests.tap.wire import exchange, post, tapped

MARK = 0.7654321


def test_replies_of_2048_vectors_pass_whole_and_are_counted_and_none_is_stored(tmp_path):
    many, zeros = reply(embeddings([[MARK] * 768] * 2048, 50_000)), reply(embeddings([VECTOR, [0, 0, 0]]))
    scores = reply({"results": [{"index": 0, "relevance_score": MARK}], "usage": {"total_tokens": 9}})
    state = tmp_path / "state"
    with Mock() as server, tapped(tmp_path, server.url, "--state-dir", state) as watching:
        for path, script in (("/v1/embeddings", many), ("/v1/embeddings", zeros), ("/v1/rerank", scores)):
            server.post = script
            exchange(watching.tap, post(path, json.dumps({"model": "m", "input": ["a"]}).encode()), script)
        found = wait_for(lambda: len(found := watching.requests()) == 3 and found)
        metrics = watching.metrics()
    assert [(each["task"], each["input_tokens"], each["bad_vector"]) for each in reversed(found)] == [
        ("embeddings", 50_000, False),
        ("embeddings", 40, True),
        ("rerank", 9, False),
    ]
    assert metrics("user_reply_faults_total", kind="bad_vector") == 1
    assert metrics("user_input_tokens_total") == 50_049
    assert not any(str(MARK).encode() in path.read_bytes() for path in state.rglob("*") if path.is_file())
    replay = tokenpulse("trace", state, "--out", tmp_path / "trace.csv")
    assert replay.returncode == 2 and "no user's request for generation" in replay.stderr
