"""Streams outlive reloads, a stop, and trouble in the sidecar."""

import hashlib
import signal
import socket
import ssl
import threading
import time
from urllib.error import HTTPError

import psutil
import pytest
import trustme

from tests.support.mock import CLOSE, Mock, completion, delta, reply, sse, usage
from tests.support.programs import free_port, tokenpulse, wait_for
from tests.support.sidecar import get, probe, sidecar
from tests.tap.wire import CHAT, bytes_of, connect, exchange, post, read, tapped

pytestmark = pytest.mark.integration
STREAM = sse(delta("a"), delta("b", "length"), usage(2), "[DONE]")
WHOLE = reply(completion())


class Gated(Mock):
    """Each stream stops after its first token, until the gate opens."""

    def __init__(self):
        self.gate = threading.Event()
        super().__init__(self.play)

    def play(self, request):
        yield from STREAM[:2]
        self.gate.wait(60)
        yield from STREAM[2:]


def open_stream(url):
    connection = connect(url, post())
    assert read(connection, len(bytes_of(STREAM[:2]))) == bytes_of(STREAM[:2])
    return connection


def finish(server, connection):
    server.gate.set()
    with connection:
        assert read(connection, len(bytes_of(STREAM[2:]))) == bytes_of(STREAM[2:])


def is_refused(url):
    try:
        connect(url).close()
    except ConnectionRefusedError:
        return True
    return False


def test_sigterm_drains_open_streams_and_takes_no_more(tmp_path):
    with Gated() as server, tapped(tmp_path, server.url) as running:
        connection, idle = open_stream(running.tap), connect(running.tap)
        running.process.terminate()
        wait_for(lambda: is_refused(running.tap))
        with pytest.raises(HTTPError, match="503"):
            get(f"{running.url}/-/ready")
        assert get(f"{running.url}/-/healthy") == "OK\n"
        assert running.until(lambda metrics: metrics("tap_open_requests") == 1)
        finish(server, connection)
        assert running.process.wait(15) == 0
        idle.close()


def test_a_drain_ends_at_its_limit(tmp_path):
    with Gated() as server, tapped(tmp_path, server.url, "--drain-for", "200ms") as running:
        with open_stream(running.tap) as connection:
            children = psutil.Process(running.process.pid).children()
            running.process.terminate()
            assert running.process.wait(15) == 0
            assert read(connection) == b""
        assert not any(child.is_running() for child in children)


def test_a_reload_keeps_streams_and_sends_new_requests_to_the_new_server(tmp_path):
    config = tmp_path / "config.yaml"
    text = f"name: t\ninterval: 0\ntap: 127.0.0.1:{free_port()}\nurl: {{}}\n"
    with Gated() as old, Mock(WHOLE) as new:
        config.write_text(text.format(old.url))
        with sidecar(tmp_path, "--config", config) as running:
            connection = open_stream(running.listener("tap"))
            config.write_text(text.format(new.url))
            running.process.send_signal(signal.SIGHUP)
            wait_for(lambda: "config reloaded" in running.log)
            exchange(running.listener("tap"), post(), WHOLE)
            old.gate.set()
            with connection:
                assert read(connection, len(bytes_of(STREAM[2:]))) == bytes_of(STREAM[2:])
                connection.sendall(post())
                assert read(connection, len(WHOLE)) == WHOLE
            running.until(lambda metrics: metrics("user_requests_total", outcome="ok") == 3)


def test_a_reload_that_moves_the_tap_drains_the_old_one_and_a_port_in_use_changes_nothing(tmp_path):
    config = tmp_path / "config.yaml"

    def reload(port, expected):
        config.write_text(f"name: t\ninterval: 0\ntap: 127.0.0.1:{port}\nurl: {server.url}\n")
        running.process.send_signal(signal.SIGHUP)
        wait_for(lambda: expected in running.log)

    with Gated() as server:
        config.write_text(f"name: t\ninterval: 0\ntap: 127.0.0.1:0\nurl: {server.url}\n")
        with sidecar(tmp_path, "--config", config) as running, socket.create_server(("127.0.0.1", 0)) as taken:
            first = running.listener("tap")
            reload(taken.getsockname()[1], "Address already in use")
            connection = open_stream(first)
            reload(free_port(), "config reloaded")
            wait_for(lambda: is_refused(first))
            finish(server, connection)
            exchange(running.listener("tap"), post(), STREAM)
            running.until(lambda metrics: metrics("user_requests_total", outcome="ok") == 2)


def test_a_frozen_sidecar_stalls_no_stream_and_loses_no_count(tmp_path):
    with Mock(STREAM) as server, tapped(tmp_path, server.url) as running:
        exchange(running.tap, post(), STREAM)
        running.process.send_signal(signal.SIGSTOP)
        try:
            for _ in range(20):
                exchange(running.tap, post(), STREAM)
        finally:
            running.process.send_signal(signal.SIGCONT)
        running.until(lambda metrics: metrics("user_requests_total", outcome="ok") == 21)


def test_measuring_gives_way_when_the_sidecar_is_too_far_behind(tmp_path):
    large = reply(completion("a" * 4_000_000))
    with Mock(large) as server, tapped(tmp_path, server.url) as running:
        exchange(running.tap, post(), large)
        running.process.send_signal(signal.SIGSTOP)
        try:
            for _ in range(29):
                exchange(running.tap, post(), large)
        finally:
            running.process.send_signal(signal.SIGCONT)
        metrics = running.until(
            lambda metrics: (metrics("user_requests_total") or 0) + metrics("tap_unmeasured_requests_total") == 30
        )
        assert metrics("tap_unmeasured_requests_total") > 0
        assert metrics("user_requests_total") == metrics("user_requests_total", outcome="ok") + metrics(
            "user_requests_total", outcome="unknown"
        )


def test_streams_finish_after_the_sidecar_is_killed(tmp_path):
    with Gated() as server, tapped(tmp_path, server.url) as running:
        connection = open_stream(running.tap)
        [relay] = psutil.Process(running.process.pid).children()
        running.process.kill()
        wait_for(lambda: is_refused(running.tap))
        finish(server, connection)
        wait_for(lambda: not relay.is_running() or relay.status() == psutil.STATUS_ZOMBIE)


def test_a_relay_that_dies_is_replaced_and_its_requests_are_counted(tmp_path):
    with Gated() as server, tapped(tmp_path, server.url) as running, open_stream(running.tap):
        running.until(lambda metrics: metrics("tap_open_requests") == 1)
        [relay] = psutil.Process(running.process.pid).children()
        relay.kill()
        running.until(lambda metrics: metrics("user_requests_total", outcome="truncated") == 1)
        server.gate.set()
        exchange(running.tap, post(), STREAM)
        assert running.metrics()("tap_restarts_total") == 1


def test_a_credential_is_hashed_and_tenants_are_capped(tmp_path):
    flags = ("--tenant-header", "Authorization", "--max-tenants", "2", "--state-dir", tmp_path / "state", "-v")
    with Mock(WHOLE) as server, tapped(tmp_path, server.url, *flags) as running:
        for count, key in enumerate(["sk-first", "sk-second", "sk-third", "sk-fourth", "sk-first"], start=1):
            exchange(running.tap, post(headers={"Authorization": f"Bearer {key}"}), WHOLE)
            metrics = running.until(lambda metrics, count=count: metrics("user_requests_total") == count)
        counts = {s.labels["tenant"]: s.value for s in metrics.find("user_requests_total", outcome="ok")}
        first, second = (hashlib.sha256(key).hexdigest()[:12] for key in (b"sk-first", b"sk-second"))
        assert counts == {first: 2, second: 1, "other": 2}
        assert "sk-" not in metrics.text + running.log + str(running.requests())


def test_a_503_on_one_quiet_route_opens_errors_and_a_backtest_agrees(tmp_path):
    flags = ("--learn-for", "5s", "--state-dir", tmp_path / "state")
    refusal = reply("upstream is down", 503)
    with Mock(WHOLE, {"/v1/completions": refusal}) as server, tapped(tmp_path, server.url, *flags) as running:

        def is_open():
            for _ in range(40):
                exchange(running.tap, post(), WHOLE)
            exchange(running.tap, post("/v1/completions"), refusal)
            return running.status()["conditions"]["errors"]["holds"]

        wait_for(is_open)
        assert "on /v1/completions" in running.status()["conditions"]["errors"]["summary"]
        assert CHAT not in running.status()["conditions"]["errors"]["summary"]
    assert '"condition": "errors"' in tokenpulse("backtest", tmp_path / "state", "--learn-for", "5s", "--json").stdout


@pytest.fixture
def context(tmp_path):
    """A server's TLS context, whose authority is in ca.pem."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context


def test_a_slow_reader_gets_all_of_a_reply_from_an_https_server_that_has_left(tmp_path, context):
    with Mock(tls=context) as server, tapped(tmp_path, server.url, "--ca-file", tmp_path / "ca.pem") as running:
        for size in range(3_600_000, 5_000_000, 200_000):
            server.post = script = [reply(b"x" * size), CLOSE]
            with connect(running.tap, post()) as connection:
                time.sleep(0.3)
                assert len(read(connection, len(script[0]))) == len(script[0])


def test_an_https_server_is_verified(tmp_path, context):
    with Mock(STREAM, tls=context) as server:
        with tapped(tmp_path, server.url, "--ca-file", tmp_path / "ca.pem") as running:
            exchange(running.tap, post(), STREAM)
        with tapped(tmp_path, server.url) as running, connect(running.tap, post()) as connection:
            assert read(connection).startswith(b"HTTP/1.1 502 ")
            assert "certificate" in wait_for(lambda: running.requests("outcome=unreachable"))[0]["error"]


def test_a_custom_endpoint_is_read_with_the_targets_paths(tmp_path):
    (tmp_path / "body.json").write_text('{"q": "{{prompt}}"}')
    flags = ("--body", tmp_path / "body.json", "--text-path", "$.a", "--tokens-path", "$.n")
    answer = reply({"a": "hello", "n": 4})
    with Mock(answer) as server, tapped(tmp_path, f"{server.url}/ask", *flags) as running:
        exchange(running.tap, post("/ask"), answer)
        running.until(lambda metrics: metrics("user_output_tokens_total", route="custom") == 4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--tap", "localhost:9"), "is the server's own address"),
        (("--tap", "1", "--proxy", "http://127.0.0.1:2"), "the tap connects to the server directly"),
        (("--tenant-header", "X-Team"), "needs --tap"),
        (("--tap", "1", "--spans", "1"), "have the same address"),
        (("--slo", "ttft.mean<1s"), "has no error budget"),
        (("--slo", "errors<0"), "has no error budget"),
        (("--slo", "ttft.p99>1s"), "turn its sign round"),
    ],
)
def test_settings_that_cannot_work_are_refused(flags, message):
    result = tokenpulse("run", "http://127.0.0.1:9", "--check-config", *flags)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_file_shared_with_load_tests_may_hold_objectives_without_a_budget(tmp_path):
    (tmp_path / "config.yaml").write_text("url: http://127.0.0.1:9\nslo: ['throughput>100', 'errors<1%']\n")
    result = tokenpulse("run", "--config", tmp_path / "config.yaml", "--check-config")
    assert result.returncode == 0
    assert "ignores an objective" in result.stderr


def test_a_probe_that_passes_the_tap_is_no_user(tmp_path):
    with Mock() as server, tapped(tmp_path, server.url) as running:
        assert [record["outcome"] for record in probe(f"{running.tap}/v1")] == ["ok", "ok"]
        server.post = WHOLE
        exchange(running.tap, post(headers={"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}), WHOLE)
        assert [record["trace_id"] for record in wait_for(running.requests)] == ["1" * 32]


def test_the_taps_own_shortage_is_not_charged_to_the_server(tmp_path):
    with Mock() as server, tapped(tmp_path, server.url, "--slo", "errors<1%") as running:
        server.post = [30]
        users = [connect(running.tap) for _ in range(10)]
        [relay] = wait_for(psutil.Process(running.process.pid).children)
        wait_for(lambda: sum(each.status == psutil.CONN_ESTABLISHED for each in relay.net_connections()) == 10)
        usual = relay.rlimit(psutil.RLIMIT_NOFILE)
        relay.rlimit(psutil.RLIMIT_NOFILE, (3, usual[1]))
        for number, user in enumerate(users):
            with user:
                user.sendall(post(CHAT if number else "/v1/files"))
                assert read(user).startswith(b"HTTP/1.1 503 ")
        relay.rlimit(psutil.RLIMIT_NOFILE, usual)
        metrics = running.until(lambda metrics: metrics("user_requests_total") == 9)
        assert {record["cancelled_by"] for record in running.requests()} == {"descriptor_limit"}
        assert "out of file descriptors" in running.log
    assert metrics("user_requests_total", outcome="cancelled") == 9
    assert metrics("tap_turned_away_requests_total") == 10
    assert metrics("objective_events_total") == 0


def test_every_user_beyond_the_limit_on_descriptors_gets_a_503_and_is_counted(tmp_path):
    with Gated() as server, tapped(tmp_path, server.url) as running, open_stream(running.tap):
        [relay] = psutil.Process(running.process.pid).children()
        usual = relay.rlimit(psutil.RLIMIT_NOFILE)
        relay.rlimit(psutil.RLIMIT_NOFILE, (relay.num_fds() + 10, usual[1]))
        users = [connect(running.tap, post()) for _ in range(40)]
        statuses = [user.recv(12).removeprefix(b"HTTP/1.1 ") for user in users]
        relay.rlimit(psutil.RLIMIT_NOFILE, usual)
        assert set(statuses) <= {b"200", b"503"}
        assert statuses.count(b"503") >= 35
        running.until(lambda metrics: metrics("tap_turned_away_requests_total") == statuses.count(b"503"))
        server.gate.set()
        for user in users:
            user.close()
