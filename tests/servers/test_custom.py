"""`--api custom`: any JSON body, and JSONPath for the reply."""

import json
import shlex

import pytest
from pytest import approx

from collector.base.errors import ConfigError
from tests.support.mock import Mock, completion, delta, reply
from tests.support.replay import SSE, captured_body, replay, replay_plain
from tests.support.sidecar import probe

CUSTOM = {"api": "custom", "body": '{"q": "{{prompt}}"}'}
OUTER = '$.outputs[?(@.name=="generated_text")].data[0]'


@pytest.mark.parametrize("document", [[{"name": "answer", "value": "moon"}], {"it's": "moon"}])
def test_a_suggested_path_can_be_pasted_into_a_shell(document):
    suggestion = replay_plain(document, **CUSTOM).record.error.partition("; try --text-path ")[2]
    assert suggestion.startswith("'")  # Between double quotes, bash takes `$[` for arithmetic.
    assert replay_plain(document, text_path=tuple(shlex.split(suggestion)), **CUSTOM).text == "moon"


def test_a_path_steps_into_a_json_string():
    assert replay_plain(captured_body("triton", "infer"), text_path=(OUTER, "$.response"), **CUSTOM).text == "moon"


@pytest.mark.parametrize("paths", [(), ("$.text",), (OUTER, "$.answer"), ("$.outputs[0].shape",)])
def test_a_path_that_matches_no_text_shows_the_shape_and_the_right_path(paths):
    record = replay_plain(captured_body("triton", "infer"), text_path=paths, **CUSTOM).record
    assert (record.outcome, record.output_tokens) == ("bad_reply", None)
    assert "outputs: [{name: string, datatype: string, shape: [number], data: [JSON string]}]" in record.error
    assert f"--text-path '{OUTER}' --text-path '$.response'" in record.error


EVENTS = [{"status": "start"}, {"t": "a", "done": False}, {"t": " b", "done": False}, {"done": True, "n": 2, "ms": 250}]
PATHS = {"text_path": ("$.t",), "tokens_path": ("$.n",), "end_path": ("$.done",), "error_path": ("$.problem",)}


def framed(events, kind):
    pattern = "data: {}\n\n" if kind == SSE["content-type"] else "{}\n"
    return [(0.1 * (n + 1), pattern.format(json.dumps(item)).encode()) for n, item in enumerate(events)], {
        "content-type": kind
    }


@pytest.mark.parametrize("kind", ["text/event-stream", "application/x-ndjson", "application/json"])
def test_streams(kind):
    exchange = replay(*framed(EVENTS, kind), phase=("total=$.ms:ms",), **PATHS, **CUSTOM)
    record = exchange.record
    assert (exchange.text, record.output_tokens, record.token_source) == ("a b", 2, "path")
    assert (record.ttft_seconds, record.tpot_seconds) == approx((0.2, 0.1))
    assert (record.phases, record.phase_source) == (approx({"outside": 0.15, "unexplained": 0.25}), "body")


@pytest.mark.parametrize(
    ("events", "outcome", "words"),
    [
        (EVENTS[:3], "truncated", "--end-path"),
        ([*EVENTS[:2], {"problem": "no memory"}], "server_error", "no memory"),
        ([*EVENTS[:3], {"done": True, "count": 2}], "bad_reply", "--tokens-path '$.count'"),
    ],
)
def test_failed_streams(events, outcome, words):
    record = replay(*framed(events, "application/x-ndjson"), **PATHS, **CUSTOM).record
    assert record.outcome == outcome
    assert words in record.error


def test_headers_and_fields_map_to_phases_on_any_api():
    rules = ("queue=X-Wait:us", "prefill=$.t.p:s", "decode=$.t.d:ms")
    body = {**completion(), "t": {"p": 0.1, "d": 400}}
    assert replay_plain(body, {"x-wait": "200000"}, phase=rules).record.phases == approx(
        {"queue": 0.2, "inference": 0.5, "outside": 0.3}
    )
    assert replay_plain(body, phase=rules).record.phases is None


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"api": "custom"}, "needs --body"),
        ({"body": '{"q": "fixed"}'}, "has no {{prompt}}"),
        ({"body": '{"q": "{{promt}}"}'}, "did you mean 'prompt'"),
        ({"body": '{\n"q": "{{prompt}}",}'}, "line 2"),
        ({**CUSTOM, "text_path": ("choices[0]",)}, "not a JSONPath"),
        ({"phase": ("queue=X-Wait",)}, "with a unit"),
        ({"phase": ("qeue=X-Wait:ms",)}, "did you mean 'queue'"),
    ],
)
def test_bad_settings(settings, words):
    with pytest.raises(ConfigError) as caught:
        replay_plain({}, **settings)
    assert words in str(caught.value)


def test_the_body_is_sent_to_the_url_as_given(tmp_path):
    (tmp_path / "body.json").write_text('{"q": "Ask: {{prompt}}", "n": {{max_tokens}}}', encoding="utf-16")
    prompt = 'a "quote", a \\ and\na {{max_tokens}} 🌙'
    with Mock(reply({"t": "fine"})) as server:
        [record] = probe(
            f"{server.url}/predict/?v=2", "--body", tmp_path / "body.json", "--text-path", "$.t", "--prompt", prompt
        )
    assert (record["mode"], record["outcome"], record["output_tokens"]) == ("plain", "ok", None)
    assert (server.posts[0].target, server.posts[0].json) == ("/predict/?v=2", {"q": f"Ask: {prompt}", "n": 32})


def test_a_header_cannot_time_a_stream():
    pieces = [(0.1, delta("a")), (1.0, delta("b", "length"))]
    headers = {**SSE, "x-took": "1", "x-wait": "50"}
    assert replay(pieces, headers, phase=("total=x-took:ms",)).record.phases is None
    both = replay(pieces, headers, phase=("total=x-took:ms", "queue=x-wait:ms"))
    assert both.record.phases == approx({"queue": 0.05, "unexplained": 0.95})
