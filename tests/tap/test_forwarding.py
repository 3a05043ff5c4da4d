"""Whatever is sent, the tap passes it on unchanged, and gives each measured request the right outcome."""

import gzip
import json
import os
import socket
import threading
import time
import uuid

import pytest

from collector.sources.relay.messages import RelaySettings
from collector.sources.relay.requests import RequestScanner
from tests.support import mock
from tests.support.mock import CLOSE, END, RESET, Mock, chunk, completion, delta, event, head, reply, sse, usage
from tests.support.programs import free_port, wait_for
from tests.tap.wire import CHAT, bytes_of, connect, exchange, post, read, tapped

pytestmark = pytest.mark.integration
GOOD = [delta("a "), delta("b "), delta(finish="length"), usage(2), "[DONE]"]
MARKER = "SECRETWORDS"


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    flags = ("--tenant-header", "X-Tenant", "--header", "Authorization: Bearer the-sidecars-key")
    with Mock() as server, tapped(tmp_path_factory.mktemp("tap"), server.url, *flags) as running:
        running.server = server
        yield running


@pytest.fixture
def tenant():
    return uuid.uuid4().hex


def record_of(rig, tenant):
    [record] = wait_for(lambda: rig.requests(f"tenant={tenant}"))
    return record


@pytest.fixture
def raw_server():
    """A listening socket that the test itself answers from."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        yield listener


@pytest.fixture
def raw(tmp_path, raw_server):
    """Return the sidecar, and a function that accepts the connection that carries a given request."""

    def accept(opening):
        while True:
            connection, _ = raw_server.accept()
            connection.settimeout(30)
            if connection.recv(len(opening), socket.MSG_PEEK | socket.MSG_WAITALL) == opening:
                return connection
            connection.close()  # The sidecar has asked what the server is.

    with tapped(tmp_path, f"http://127.0.0.1:{raw_server.getsockname()[1]}") as running:
        yield running, accept


def gzipped(data):
    return reply(gzip.compress(data), headers={"Content-Encoding": "gzip"})


REPLIES = {
    "a stream": (sse(*GOOD), "ok", 2),
    "a stream without usage": (sse(*GOOD[:3], "[DONE]"), "ok", None),
    "a whole reply": (reply(completion()), "ok", 3),
    "gzip": (gzipped(json.dumps(completion()).encode()), "ok", 3),
    "an interim reply first": ([head(100), reply(completion())], "ok", 3),
    "no length": ([head(200, {"Content-Type": "text/event-stream"}), *map(event, GOOD), CLOSE], "ok", 2),
    "trailers": ([*sse(*GOOD)[:-1], b"0\r\nX-Sum: 1\r\n\r\n"], "ok", 2),
    "brotli": (reply(os.urandom(200), headers={"Content-Encoding": "br"}), "unknown", None),
    "a compressed 503": (reply(os.urandom(200), 503, {"Content-Encoding": "br"}), "server_error", None),
    "another shape": (reply({"answer": MARKER}), "unknown", None),
    "a stream of nonsense": (sse(MARKER, MARKER), "unknown", None),
    "a redirect": (reply("", 307, {"Location": f"/{MARKER}"}), "unknown", None),
    "not HTTP": ([MARKER.encode(), CLOSE], "unknown", None),
    "a refusal that quotes the prompt": (reply({"error": f"bad input {MARKER}"}, 400), "invalid", None),
    "a rejected key": (reply({"error": f"no such key {MARKER}"}, 401), "unauthorized", None),
    "a 429": (reply("", 429), "overloaded", None),
    "an error event": (sse(delta(MARKER), {"error": {"message": MARKER}}), "server_error", 1),
    "no finish reason": (sse(delta(MARKER)), "truncated", 1),
    "another API's stream": (reply({"response": "a", "done": True}, kind="application/x-ndjson"), "unknown", None),
    "a cut": ([*sse(delta(MARKER))[:-1], 0.2, CLOSE], "truncated", 1),
}


@pytest.mark.parametrize("case", REPLIES)
def test_a_reply_passes_unchanged_and_gets_its_outcome(rig, tenant, case):
    script, outcome, tokens = REPLIES[case]
    rig.server.post = script
    exchange(rig.tap, post(headers={"X-Tenant": tenant}), script)
    record = record_of(rig, tenant)
    assert record["outcome"] == outcome
    assert record["output_tokens"] == tokens
    assert record["route"] == CHAT
    assert MARKER not in json.dumps(record) + rig.log + rig.metrics().text


def test_a_stream_without_usage_adds_its_chunks_to_the_total_and_is_marked(tmp_path):
    with Mock() as server, tapped(tmp_path, server.url) as running:
        server.post = script = sse(*GOOD[:3], "[DONE]")
        exchange(running.tap, post(), script)
        metrics = running.until(lambda metrics: metrics("user_requests_total"))
    assert (metrics("user_output_tokens_total"), metrics("user_uncounted_requests_total")) == (2, 1)


def test_times_are_those_of_the_stream(rig, tenant):
    rig.server.post = script = sse(0.3, delta("a"), 0.2, delta("b"), 0.2, delta("c", "length"), usage(3), "[DONE]")
    exchange(rig.tap, post(headers={"X-Tenant": tenant}), script)
    record = record_of(rig, tenant)
    assert record["mode"] == "stream"
    assert 0.3 <= record["ttft_seconds"] < record["duration_seconds"] - 0.2
    assert 0.1 < record["tpot_seconds"] < record["duration_seconds"] / 2


def test_timing_headers_give_phases(rig, tenant):
    timings = {"x-total-time": 60, "x-queue-time": 20, "x-inference-time": 40, "x-generated-tokens": 7}
    rig.server.post = script = [0.1, reply([{"generated_text": "a"}], headers=timings)]
    exchange(rig.tap, post("/", headers={"X-Tenant": tenant}, stream=False), script)
    record = record_of(rig, tenant)
    assert record["route"] == "/"
    assert record["output_tokens"] == 7
    assert record["phases"]["queue"] == pytest.approx(0.02)
    assert sum(record["phases"].values()) == pytest.approx(record["duration_seconds"])


def test_no_caller_chooses_a_route_label(rig, tenant):
    rig.server.post = script = reply(completion())
    exchange(rig.tap, post(f"/{MARKER}/chat/completions?key={MARKER}", headers={"X-Tenant": tenant}), script)
    assert record_of(rig, tenant)["route"] == CHAT


def test_users_never_enter_the_probes_series_and_never_get_the_sidecars_key(rig, tenant):
    rig.server.post = script = sse(*GOOD)
    exchange(rig.tap, post(headers={"X-Tenant": tenant}), script)
    record_of(rig, tenant)
    assert "Authorization" not in rig.server.posts[-1].headers
    assert rig.metrics()("requests_total") is None


def test_an_absolute_url_still_goes_to_the_target(rig):
    rig.server.post = script = reply(completion())
    with Mock() as other:
        exchange(rig.tap, post(f"{other.url}{CHAT}", headers={"Host": other.address}), script)
        assert other.requests == []


def test_one_connection_carries_many_kinds_of_request(rig, tenant):
    rig.server.post = script = sse(*GOOD)
    rig.server.pages["/big"] = without_body = head(200, {"Content-Length": 1000})
    rig.server.pages["/v1/embeddings"] = embeddings = reply({"data": []})
    chat = post(headers={"X-Tenant": tenant})
    offer = {"X-Tenant": tenant, "Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
    with connect(rig.tap) as connection:
        for request, expected in (
            (b"HEAD /big HTTP/1.1\r\nHost: x\r\n\r\n", without_body),
            (chat, bytes_of(script)),
            (post("/v1/embeddings", headers={"X-Tenant": tenant}), embeddings),
            (post(headers=offer), bytes_of(script)),
            (chat + chat, bytes_of(script) * 2),
        ):
            connection.sendall(request)
            assert read(connection, len(expected)) == expected
    wait_for(lambda: len(rig.requests(f"tenant={tenant}")) == 5)
    assert [record["outcome"] for record in rig.requests(f"tenant={tenant}")] == ["ok"] * 5


def test_a_client_that_hangs_up_after_the_last_event_has_succeeded(rig, tenant):
    rig.server.post = script = [*sse(*GOOD)[:-1], 30, END]
    exchange(rig.tap, post(headers={"X-Tenant": tenant}), script[:-1])
    assert record_of(rig, tenant)["outcome"] == "ok"


def test_a_server_that_hangs_up_without_a_reply_gives_a_502(rig, tenant):
    rig.server.post = CLOSE
    with connect(rig.tap, post(headers={"X-Tenant": tenant})) as connection:
        assert read(connection).startswith(b"HTTP/1.1 502 ")
    assert record_of(rig, tenant)["outcome"] == "unreachable"


def test_a_reset_is_passed_on_where_nothing_else_shows_a_cut(rig, tenant):
    rig.server.post = [head(200, {"Content-Type": "text/event-stream"}), event(delta("a")), 0.2, RESET]
    with connect(rig.tap, post(headers={"X-Tenant": tenant})) as connection, pytest.raises(ConnectionResetError):
        read(connection)
    assert record_of(rig, tenant)["outcome"] == "truncated"


@pytest.mark.parametrize("ends", [True, False], ids=["whole", "endless"])
def test_an_oversized_head_is_refused(rig, ends):
    before = len(rig.server.posts)
    request = post(headers={"X-Filler": "x" * 70_000})
    with connect(rig.tap, request if ends else request[:69_000]) as connection:
        assert read(connection).startswith(b"HTTP/1.1 431 ")
    assert len(rig.server.posts) == before


def test_a_head_of_the_stated_size_passes(rig):
    rig.server.post = script = reply(completion())
    fillers = {"A": "x" * 30_000, "B": "x" * 30_000, "C": ""}
    fillers["C"] = "x" * (64 * 1024 - len(post(body=b"", headers=fillers)))
    exchange(rig.tap, post(body=b"", headers=fillers), script)


def test_a_dead_server_gives_a_502(tmp_path):
    with tapped(tmp_path, f"http://127.0.0.1:{free_port()}") as running:
        with connect(running.tap, post(body=b"x" * 3_000_000)) as connection:
            answer = read(connection)
        assert answer.startswith(b"HTTP/1.1 502 ")
        assert json.loads(answer.partition(b"\r\n\r\n")[2])["error"]["type"] == "server_unreachable"
        running.until(lambda metrics: metrics("user_requests_total", outcome="unreachable", tenant="none") == 1)
        assert "connection refused" in running.requests()[0]["error"]


def test_requests_arrive_byte_for_byte_however_they_are_cut(raw):
    running, accept = raw
    upload = os.urandom(3000)
    request = b"POST /v1/completions HTTP/1.1\r\nhOsT:  x \r\nX-A: 1\r\nX-A: 2\r\nTransfer-Encoding: chunked\r\n\r\n"
    request += chunk(upload) + b"3;ext=1\r\nabc\r\n0\r\nX-Trailer: 1\r\n\r\n"
    with connect(running.tap) as user:
        user.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for offset in range(0, len(request), 7):
            user.sendall(request[offset : offset + 7])
        with accept(b"POST") as server:
            assert read(server, len(request)) == request


@pytest.mark.parametrize(
    ("opening", "answer"),
    [
        (b"GET /ws HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", head(101, {"Upgrade": "websocket"})),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\0\0\0\4\0\0\0\0\0"),
        (b"BREW /pot HTTP/1.1\r\n\r\n", reply("no", 418)),
    ],
    ids=["websocket", "http2", "an unknown method"],
)
def test_other_protocols_are_tunnelled(raw, opening, answer):
    running, accept = raw
    with connect(running.tap, opening) as user, accept(opening[:7]) as server:
        assert read(server, len(opening)) == opening
        server.sendall(answer)
        assert read(user, len(answer)) == answer
        for sender, receiver in ((user, server), (server, user), (user, server)):
            data = b"POS" + os.urandom(50_000)
            sender.sendall(data)
            assert read(receiver, len(data)) == data


@pytest.mark.parametrize("tokens", [0, 1])
def test_a_hang_up_reaches_a_silent_server(raw, tokens):
    running, accept = raw
    user = connect(running.tap, post())
    with user, accept(b"POST") as server:
        read(server, len(post()))
        if tokens:
            server.sendall(mock.stream_head() + chunk(event(delta("a"))))
            read(user, until=b"\n\n")
        user.close()
        assert read(server) == b""
    [record] = wait_for(running.requests)
    assert record["outcome"] == "cancelled"
    assert record["mode"] == "stream"
    assert (record["ttft_seconds"] is not None) == bool(tokens)


def test_a_user_who_has_only_finished_sending_gets_a_page(raw):
    running, accept = raw
    with connect(running.tap, b"GET /page HTTP/1.0\r\n\r\n") as user:
        user.shutdown(socket.SHUT_WR)
        with accept(b"GET /page") as server:
            assert read(server) == b"GET /page HTTP/1.0\r\n\r\n"
            server.sendall(reply("hello"))
        assert read(user) == reply("hello")


def sent_until_blocked(connection, piece, most):
    connection.settimeout(1)
    sent = 0
    with pytest.raises(TimeoutError):
        while sent < most:
            sent += connection.send(piece[sent % len(piece) :])
    connection.settimeout(30)
    return sent


def test_a_server_that_does_not_read_holds_the_upload_back(raw):
    running, accept = raw
    opening = b"POST /v1/files HTTP/1.1\r\nContent-Length: 500000000\r\n\r\n"
    with connect(running.tap, opening) as user, accept(b"POST") as server:
        sent = sent_until_blocked(user, b"x" * 65536, 200_000_000)
        assert len(read(server, len(opening) + sent)) == len(opening) + sent


def test_a_slow_reader_holds_the_server_back_and_its_timings_are_left_out(raw):
    running, accept = raw
    piece = chunk(event(delta("x" * 2000)))
    with connect(running.tap, post()) as user, accept(b"POST") as server:
        server.sendall(mock.stream_head())
        sent = sent_until_blocked(server, piece, 60_000_000)
        time.sleep(0.5)
        rest = piece[sent % len(piece) :] + bytes_of(sse(*GOOD)[1:])
        threading.Thread(target=server.sendall, args=(rest,)).start()
        size = len(mock.stream_head()) + sent + len(rest)
        assert len(read(user, size)) == size
    metrics = running.until(lambda metrics: metrics("user_requests_total", outcome="ok") == 1)
    assert metrics("user_timings_discarded_total") == 1
    assert metrics("user_time_per_output_token_seconds_count") is None


@pytest.mark.parametrize("path", [CHAT, "/v1/batches"])
@pytest.mark.parametrize("seconds", [0, 0.4])
def test_a_request_that_the_server_drops_is_not_sent_again_and_the_user_gets_the_close(rig, tenant, path, seconds):
    script = reply(completion())
    rig.server.post = lambda request: [seconds, CLOSE] if request.earlier_on_connection else script
    with connect(rig.tap, post()) as connection:
        assert read(connection, len(script)) == script
        before = len(rig.server.posts)
        connection.sendall(post(path, headers={"X-Tenant": tenant}))
        assert read(connection) == b""
    assert len(rig.server.posts) == before + 1
    if path == CHAT:
        assert record_of(rig, tenant)["outcome"] == "unreachable"


def test_the_close_of_an_idle_connection_is_passed_on(rig):
    rig.server.post = script = [reply(completion()), 0.1, CLOSE]
    with connect(rig.tap, post()) as connection:
        assert read(connection) == bytes_of(script)


def test_a_request_behind_an_announced_close_is_not_the_servers_failure(rig, tenant):
    rig.server.post = script = [0.2, reply(completion(), headers={"Connection": "close"}), CLOSE]
    with connect(rig.tap, post() + post(headers={"X-Tenant": tenant})) as connection:
        assert read(connection) == bytes_of(script)
    assert record_of(rig, tenant)["outcome"] == "unknown"


@pytest.mark.parametrize("sent_before", [0, 2], ids=["before the reply", "during the reply"])
def test_a_431_waits_for_the_reply_that_is_ahead_of_it(raw, sent_before):
    running, accept = raw
    parts = sse(*GOOD)
    with connect(running.tap, post()) as user, accept(b"POST") as server:
        read(server, len(post()))
        server.sendall(bytes_of(parts[:sent_before]))
        user.sendall(post(headers={"X-Filler": "x" * 70_000}))
        time.sleep(0.3)  # Nothing shows that the tap has read the second head.
        server.sendall(bytes_of(parts[sent_before:]))
        assert read(user).startswith(bytes_of(parts) + b"HTTP/1.1 431 ")
        assert read(server) == b""
    wait_for(lambda: len(running.requests()) == 2)
    assert sorted(record["outcome"] for record in running.requests()) == ["invalid", "ok"]


def test_a_connection_is_used_again_after_a_stream_once_the_server_has_kept_one(tmp_path):
    def is_reused():
        for _ in range(2):
            connection.sendall(post())
            assert read(connection, len(bytes_of(script))) == bytes_of(script)
        return server.posts[-1].earlier_on_connection

    with Mock() as server, tapped(tmp_path, server.url) as running, connect(running.tap) as connection:
        server.post = script = sse(*GOOD)
        assert not is_reused()
        wait_for(is_reused)


@pytest.mark.parametrize(("delay", "size", "count"), [(0, 100, 200), (0.05, 6_000_000, 5)])
def test_a_server_that_closes_after_every_stream_fails_no_request(tmp_path, delay, size, count):
    with Mock() as server, tapped(tmp_path, server.url) as running, connect(running.tap) as connection:
        server.post = script = [*sse(*GOOD), delay, CLOSE]
        for _ in range(count):
            connection.sendall(post(body=b"x" * size))
            assert read(connection, len(bytes_of(script))) == bytes_of(script)
        assert len(server.posts) == count


@pytest.mark.parametrize("who", ["user", "server"])
def test_a_close_that_either_side_announced_is_passed_on(rig, who):
    close = {"Connection": "close"}
    rig.server.post = script = [reply(completion(), headers=close if who == "server" else {}), CLOSE]
    with connect(rig.tap, post(headers=close if who == "user" else {})) as connection:
        assert read(connection) == bytes_of(script)


def test_an_early_refusal_of_an_upload_reaches_the_user(raw):
    running, accept = raw
    refusal = reply("too large", 413, {"Connection": "close"})
    for _ in range(10):
        with connect(running.tap) as user:
            upload = threading.Thread(target=user.sendall, args=(post(body=b"x" * 20_000_000),))
            upload.start()
            with accept(b"POST") as server:
                server.recv(1000)
                server.sendall(refusal)
            upload.join()
            assert read(user) == refusal


def test_an_upload_that_the_user_never_finishes_is_not_the_servers_failure(raw):
    running, accept = raw
    with connect(running.tap, post()[:-5]):
        with accept(b"POST") as server:
            read(server, len(post()) - 5)
        assert wait_for(running.requests)[0]["outcome"] == "unknown"


@pytest.mark.parametrize(("flags", "is_sampled"), [("01", True), ("03", True), ("00", False), ("02", False)])
def test_a_callers_traceparent_is_kept_and_says_whether_a_span_will_come(flags, is_sampled):
    server = {"host": "h", "port": 1, "tls": False, "ca_file": None, "insecure": False}
    scanner = RequestScanner(RelaySettings(**server, measured_paths=CHAT, tenant_header=None, adds_traceparent=True))
    request = post(headers={"traceparent": f"00-{'a' * 32}-{'b' * 16}-{flags}"})
    passed_on, [request_head] = scanner.feed(request)
    assert (passed_on, request_head.is_sampled) == (request, is_sampled)
