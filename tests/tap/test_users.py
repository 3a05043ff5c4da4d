"""Faulty replies, a kind that hangs and the tenant that holds the work, through a real tap and its recording."""

import json
from contextlib import ExitStack

from collector.data.observation import UsersCounted
from collector.history.recording import read_recording
from collector.history.rolling import recording_files
from tests.support.mock import Mock, chunk, completion, delta, event, reply, sse, stream_head
from tests.support.programs import tokenpulse, wait_for
from tests.support.sidecar import get
from tests.support.simulator import simulator
from tests.tap.wire import connect, exchange, post, tapped

SCHEMA = {"response_format": {"type": "json_object"}}


def request(stream=True, tenant="a", **fields):
    body = {"messages": [{"role": "user", "content": "private words"}], "stream": stream, **fields}
    return post(body=json.dumps(body).encode(), headers={"X-Team": tenant, "Content-Type": "application/json"})


def recorded_text(folder):
    return "".join(path.read_text() for path in recording_files(folder))


def test_faulty_replies_are_counted_and_none_of_their_text_is_kept(tmp_path):
    long_json = ['{"private": [', *(f"{number}, " for number in range(900)), "0]}"]
    broken_call = [{"index": 0, "function": {"name": "f", "arguments": '{"private'}}]
    cases = [
        (request(**SCHEMA), sse(*map(delta, long_json), delta(finish="stop"))),
        (request(**SCHEMA), sse(*map(delta, long_json[:-1]), delta(finish="stop"))),
        (request(stream=False, **SCHEMA), [reply(completion('{"private', 30))]),
        (request(), sse(delta(tool_calls=broken_call), delta(finish="tool_calls"))),
        (request(), sse(delta(role="assistant"), delta(finish="whatever a server says"))),
    ]
    state = tmp_path / "state"
    with Mock() as server, tapped(tmp_path, server.url, "--state-dir", state, "--learn-for", "5s") as sidecar:
        for sent, server.post in cases:
            exchange(sidecar.tap, sent, server.post)
        metrics = sidecar.until(lambda metrics: metrics("user_finishes_total") == len(cases))
        finishes = {each.labels["reason"]: each.value for each in metrics.find("user_finishes_total") if each.value}
        assert finishes == {"stop": 2, "length": 1, "tool_calls": 1, "other": 1}
        for kind, counts in {"empty": (1, 5), "bad_json": (1, 2), "bad_tool_call": (1, 1)}.items():
            assert (
                metrics("user_reply_faults_total", kind=kind),
                metrics("user_replies_checked_total", kind=kind),
            ) == counts
        live = get(f"{sidecar.url}/api/past?target=t")
        assert json.loads(live)["replies"][0]["checks"]["bad_json"] == [1, 2]

        def empty_replies():
            found = [each.observation for each in read_recording(recording_files(state), [])]
            return sum(each.empty_replies for each in found if isinstance(each, UsersCounted))

        wait_for(lambda: empty_replies() == 1)
        assert "private" not in metrics.text + live + sidecar.log + recorded_text(state) + str(sidecar.requests())
    assert not any(b"private" in path.read_bytes() for path in state.iterdir())


def test_a_kind_that_only_gets_a_greeting_is_stalled_live_and_in_the_backtest(tmp_path):
    def answer(request):
        if "response_format" not in request.json:
            return sse(delta("a"), delta(finish="stop"))
        return [stream_head(), chunk(event(delta(role="assistant"))), *[chunk(b": ping\n\n"), 0.3] * 200]

    state, served = tmp_path / "state", sse(delta("a"), delta(finish="stop"))
    with Mock(answer) as server, ExitStack() as stack:
        sidecar = stack.enter_context(tapped(tmp_path, server.url, "--state-dir", state, "--learn-for", "5s"))
        for _ in range(3):
            stack.enter_context(connect(sidecar.tap, request(**SCHEMA)))
        wait_for(lambda: exchange(sidecar.tap, request(), served) or sidecar.status()["status"] == "stalled")
        assert sidecar.status()["evidence"][0].startswith("Requests with a schema have had no token")
    assert "Requests with a schema" in tokenpulse("backtest", state, "--learn-for", "5s", "--json").stdout


def test_a_queue_names_the_tenant_whose_requests_are_all_still_open(tmp_path):
    state = tmp_path / "state"
    flags = ("--tenant-header", "X-Team", "--state-dir", state, "--learn-for", "5s", "--scrape-interval", "100ms")
    sentence = "The tenant batch holds"
    with simulator("--max-batch-size", "5") as server, ExitStack() as stack:
        sidecar = stack.enter_context(tapped(tmp_path, server.url, *flags, "--metrics-url", f"{server.url}/metrics"))
        for tokens in (250, 3000, 3000, 3000, 3000):
            stack.enter_context(connect(sidecar.tap, request(tenant="batch", max_tokens=tokens)))
        wait_for(lambda: sidecar.metrics()("server_requests_running") == 5)
        for number in range(80):
            stack.enter_context(connect(sidecar.tap, request(number % 2 == 0, "alpha", max_tokens=10)))
        wait_for(lambda: sidecar.status()["status"] == "overloaded" and sentence in sidecar.status()["evidence"][0])
    assert sentence in tokenpulse("backtest", state, "--learn-for", "5s", "--json").stdout
