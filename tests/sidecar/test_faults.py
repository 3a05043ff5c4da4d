"""Faults against the real process. It reports each for what it is, logs it once, and recovers unaided."""

import gzip
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, count, cycle

import pytest

from exporters.prometheus.endpoint import MetricsEndpoint
from exporters.web.server import serving
from tests.support.mock import (
    CLOSE,
    RESET,
    Mock,
    chat,
    chunk,
    completion,
    delta,
    event,
    head,
    reply,
    stream_head,
    tgi_routes,
)
from tests.support.programs import TOKENPULSE, free_port, program, running, wait_for
from tests.support.replay import captured
from tests.support.sidecar import QUICK, Metrics, get, sidecar
from tests.support.tls import certificates

pytestmark = pytest.mark.integration
TOKEN = chunk(event(delta("a")))
METRICS = "tgi_request_generated_tokens_sum 7\n"


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        pytest.param(lambda: [RESET], "unreachable", id="reset"),
        pytest.param(
            lambda: chain([b"HTTP/1.1 200 OK\r\nX: "], cycle([b"x", 0.02])), "timeout", id="trickling headers"
        ),
        pytest.param(
            lambda: chain([head(200, {"Content-Length": 9999})], cycle([b" ", 0.02])), "timeout", id="trickling body"
        ),
        pytest.param(lambda: chain([stream_head()], cycle([TOKEN, 0.01])), "timeout", id="endless stream"),
        pytest.param(lambda: [stream_head(), TOKEN, TOKEN[:30], CLOSE], "truncated", id="cut in mid-event"),
        pytest.param(lambda: reply(bytes(range(256))), "bad_reply", id="garbage"),
        pytest.param(lambda: reply("<html>Sign in</html>", kind="text/html"), "bad_reply", id="html"),
        pytest.param(lambda: reply("", 302, {"Location": "/login"}), "bad_reply", id="redirect"),
        pytest.param(lambda: reply("", 401), "unauthorized", id="401"),
    ],
)
def test_a_broken_reply(tmp_path, script, outcome):
    flags = ("--timeout", "700ms", "--mode", "stream")
    with Mock(lambda request: script()) as server, sidecar(tmp_path, server.url, *QUICK, *flags) as watching:
        metrics = watching.more(outcome, 3)
        assert metrics("requests_total") - metrics("requests_total", outcome="cancelled") == metrics(
            "requests_total", outcome=outcome
        )
        assert (metrics("request_duration_seconds_count"), metrics("output_tokens_total")) == (None, None)
        server.post = chat
        watching.more("ok")
        wait_for(lambda: "working again" in watching.log)
    assert watching.log.count(f"{outcome}: ") == 1


@pytest.mark.parametrize(
    ("script", "words"),
    [
        pytest.param(lambda: reply("<html>Sign in</html>"), "not in Prometheus's text format", id="html"),
        pytest.param(lambda: reply("", 500), "HTTP 500", id="500"),
        pytest.param(lambda: [reply(METRICS)[:-2], CLOSE], "failed", id="cut"),
        pytest.param(lambda: reply("", 302, {"Location": "/metrics"}), "HTTP 302", id="redirect loop"),
        pytest.param(lambda: chain([b"HTTP/1.1 200 OK\r\nX: "], cycle([b"x", 0.2])), "within 10 s", id="trickle"),
    ],
)
def test_a_broken_metrics_page(tmp_path, script, words):
    pages = tgi_routes() | {"/metrics": lambda request: script()}
    with Mock(pages=pages) as server, sidecar(tmp_path, f"{server.url}/v1", *QUICK) as watching:
        assert (
            watching.until(lambda metrics: metrics("server_scrape_success") == 0)("server_output_tokens_total") is None
        )
        watching.more("ok", 2)
        server.pages["/metrics"] = reply("", 307, {"Location": "/metrics/"})
        server.pages["/metrics/"] = reply(gzip.compress(METRICS.encode()), headers={"Content-Encoding": "gzip"})
        watching.until(lambda metrics: metrics("server_output_tokens_total") == 7)
    assert watching.log.count(words) == 1


def test_endless_replies_and_pages_are_refused_under_a_memory_cap(tmp_path):
    def flood(request):
        return chain([stream_head("text/plain")], cycle([chunk(b"#" * (1 << 20))]))

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))

    with (
        Mock(flood, tgi_routes() | {"/metrics": flood}) as server,
        sidecar(tmp_path, server.url, *QUICK, preexec_fn=cap) as watching,
    ):
        metrics = watching.more("bad_reply", 6)
    assert metrics("server_scrape_success") == 0
    assert "download is over the limit of 16 MiB" in watching.log
    assert "reply is over the limit of 16 MiB" in watching.log


@pytest.mark.parametrize(
    ("total", "kind"),
    [("999999", "exceeds_client"), ("-5", "malformed"), ("NaN", "malformed"), ("fast", "malformed"), (None, None)],
)
def test_absurd_or_missing_timing_headers(tmp_path, total, kind):
    headers = {"x-total-time": total, "x-queue-time": 0, "x-inference-time": 0, "x-time-per-token": 0} if total else {}
    with Mock(reply(completion(), headers=headers), tgi_routes()) as server:  # noqa: SIM117
        with sidecar(tmp_path, f"{server.url}/v1", *QUICK, "--mode", "plain") as watching:
            metrics = watching.until(lambda metrics: (metrics("request_duration_seconds_count") or 0) > 1)
    assert (metrics("request_phase_seconds_count"), metrics("reported_time_per_token_seconds_count")) == (None, None)
    assert [sample.labels["kind"] for sample in metrics.find("inconsistencies_total")] == [kind] * bool(kind)


def test_a_bad_certificate_and_then_a_good_bundle(tmp_path):
    tls, config = certificates(tmp_path, mutual=True), tmp_path / "config.yml"
    with Mock(pages=tgi_routes(METRICS), tls=tls.server) as server:
        config.write_text(f"url: {server.url}/v1\n")
        with sidecar(tmp_path, "--config", config, *QUICK) as watching:
            assert watching.more("unreachable", 3)("server_scrape_success") == 0
            assert (server.requests, watching.log.count("--ca-file")) == ([], 1)
            config.write_text(f"url: {server.url}/v1\nca_file: ca.pem\ncert_file: client.pem\n")
            watching.process.send_signal(signal.SIGHUP)
            watching.until(
                lambda metrics: metrics("server_output_tokens_total") == 7 and metrics("requests_total", outcome="ok")
            )


def test_a_server_that_comes_back_as_another_kind(tmp_path):
    with Mock(pages=tgi_routes(METRICS)) as server, sidecar(tmp_path, server.url, *QUICK) as watching:
        watching.until(lambda metrics: metrics("server_output_tokens_total") == 7)
        server.pages = {
            "/v1/models": captured("vllm", "models"),
            "/metrics": captured("vllm", "five_requests/metrics_after"),
        }
        watching.until(lambda metrics: metrics("server_output_tokens_total") == 331)
        metrics = watching.more("ok")
    assert [sample.labels["server"] for sample in metrics.find("target_info")] == ["vllm"]


@pytest.mark.parametrize("flags", [(), ("--server", "tgi")])
def test_an_outage_of_every_route_is_not_another_kind_of_server(tmp_path, flags):
    def looks():
        return sum(request.path == "/info" for request in server.requests)

    flags = (*flags, "--interval", "0", "--scrape-interval", "100ms")
    with Mock(pages=tgi_routes(METRICS)) as server, sidecar(tmp_path, server.url, *flags) as watching:
        watching.until(lambda metrics: metrics("server_scrape_success"))
        server.pages, before = {}, looks()
        wait_for(lambda: looks() > before + 1, timeout=30)
        metrics = watching.metrics()
    assert (metrics("server_scrape_success"), metrics("target_info", server="tgi", model="m")) == (0, 1)


def test_a_stall_that_is_short_beside_the_stream_but_not_beside_its_first_token(tmp_path):
    def stalling(request):
        wait_for(lambda: pids)
        os.kill(pids[0], signal.SIGSTOP)
        yield from (stream_head(), chunk(event(delta("a"))), 0.3)
        os.kill(pids[0], signal.SIGCONT)
        yield from (4, chunk(event(delta("b", "length"))), b"0\r\n\r\n")

    pids = []
    with Mock(stalling) as server, sidecar(tmp_path, server.url, "--mode", "stream", "--interval", "1h") as watching:
        pids.append(watching.process.pid)
        metrics = watching.until(lambda metrics: metrics("requests_total", outcome="ok"))
    assert (metrics("timings_discarded_total"), metrics("time_to_first_token_seconds_count")) == (1, None)


def test_several_replicas_behind_one_url(tmp_path):
    values = (start + 10 * n for n in count() for start in (1000, 20))
    with Mock(pages=tgi_routes(lambda: f"tgi_request_generated_tokens_sum {next(values)}\n")) as server:  # noqa: SIM117
        with sidecar(tmp_path, server.url, "--interval", "0", "--scrape-interval", "50ms") as watching:
            metrics = watching.until(lambda metrics: metrics("server_multiple_processes"))
            wait_for(lambda: len(server.requests) > 20)
    assert (metrics("server_output_tokens_total"), metrics("server_scrape_success")) == (None, 1)
    assert watching.log.count("several processes") == 1
    assert "watch each replica" in watching.log


def test_a_wall_clock_that_jumps_changes_no_duration(tmp_path):
    jumping = "import time, random; real = time.time; time.time = lambda: real() + random.uniform(-1e6, 1e6)"
    port = free_port()
    with Mock(pages=tgi_routes(METRICS)) as server:
        command = [
            sys.executable,
            "-c",
            f"{jumping}; from collector.cli import main; main()",
            "run",
            f"{server.url}/v1",
        ]
        with running([*command, *QUICK, "--listen", port], tmp_path / "log"):
            pages = (Metrics(get(f"http://127.0.0.1:{port}/metrics")) for _ in count())
            wait_for(lambda: get(f"http://127.0.0.1:{port}/-/ready"))
            metrics = wait_for(
                lambda: metrics if ((metrics := next(pages))("request_duration_seconds_count") or 0) > 8 else None
            )
    assert 0.01 < metrics.mean("request_duration_seconds") < 5
    assert (metrics("server_output_tokens_total"), 0 <= metrics("server_scrape_age_seconds") < 5) == (7, True)


@pytest.mark.parametrize("timeout", ["30s", "1s"])
def test_a_stopped_and_resumed_process_blames_nobody_else(tmp_path, timeout):
    flags = ("--timeout", timeout, "--mode", "stream")
    with (
        Mock(lambda request: chat(request, first=0.4)) as server,
        sidecar(tmp_path, server.url, *QUICK, *flags) as watching,
    ):
        watching.more("ok")
        sent = len(server.posts)
        wait_for(lambda: len(server.posts) > sent, interval=0.005)
        watching.process.send_signal(signal.SIGSTOP)
        time.sleep(2)
        watching.process.send_signal(signal.SIGCONT)
        metrics = watching.more("ok", 3)
    assert metrics("request_duration_seconds_bucket", le="1.5") == metrics("request_duration_seconds_count")
    assert metrics("timings_discarded_total") + metrics("requests_total", outcome="cancelled") >= 1
    assert (metrics("requests_total", outcome="timeout"), metrics("loop_lag_seconds") > 1.5) == (0, True)


@pytest.mark.parametrize("output", ["full disk", "closed pipe", "unread pipe"])
def test_a_log_that_cannot_be_written(tmp_path, output):
    port, (reader, writer) = free_port(), os.pipe()
    with Mock() as server, ExitStack() as stack:
        stack.callback(os.close, writer)
        if output == "closed pipe":
            os.close(reader)
        else:
            stack.callback(os.close, reader)
            os.write(writer, b"x" * 65536)
        sink = stack.enter_context(open("/dev/full", "wb")) if output == "full disk" else writer  # noqa: PTH123
        command = [*TOKENPULSE, "run", server.url, *QUICK, "-v", "--listen", port]
        with running(command, tmp_path / "unused", stdout=sink, stderr=sink) as process:
            wait_for(
                lambda: (Metrics(get(f"http://127.0.0.1:{port}/metrics"))("requests_total", outcome="ok") or 0) > 6
            )
    assert process.returncode == 0


def test_too_few_file_descriptors(tmp_path):
    def closing(request):
        return [reply(completion(), headers={"Connection": "close"}), CLOSE]

    with Mock(closing) as server, sidecar(tmp_path, server.url, *QUICK, "--mode", "plain") as watching:
        watching.more("ok")
        allowed = resource.prlimit(watching.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(watching.process.pid, resource.RLIMIT_NOFILE, (3, allowed[1]))
        wait_for(lambda: "ulimit -n" in watching.log)
        resource.prlimit(watching.process.pid, resource.RLIMIT_NOFILE, allowed)
        metrics = watching.more("ok", 2)
    assert (metrics("requests_total", outcome="cancelled") > 0, metrics("requests_total", outcome="unreachable")) == (
        True,
        0,
    )


def test_scrapes_that_pile_up_share_a_page_that_is_still_fresh():
    def slow():
        renders.append(time.monotonic())
        time.sleep(1)
        return []

    metrics, renders = MetricsEndpoint(), []
    metrics.statuses = slow
    with serving(("127.0.0.1", 0), metrics.registry) as url, ThreadPoolExecutor(10) as pool:
        list(pool.map(get, [url] * 10))
        piled = len(renders)
        get(url)
    assert piled < 6 and len(renders) == piled + 1


def test_idle_callers_cannot_crowd_out_a_health_check(tmp_path):
    with Mock() as server, sidecar(tmp_path, server.url, "--interval", "0") as watching, ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", int(watching.url.rpartition(":")[2]))))
        assert get(f"{watching.url}/-/healthy") == "OK\n"
        wait_for(lambda: len(os.listdir(f"/proc/{watching.process.pid}/task")) < 90, timeout=8)  # noqa: PTH208


NGINX = """daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; {temp}
  server {{ listen 127.0.0.1:{port};
    location / {{ proxy_pass {url}; proxy_buffering on; proxy_buffer_size 64k; proxy_buffers 8 64k; }} }} }}"""


def test_nginx_with_buffering_gives_no_time_per_token(tmp_path):
    def unframed(request):  # nginx speaks HTTP/1.0 to the server, so the reply is not chunked
        tokens = [part for _ in range(10) for part in (0.03, event(delta("a")))]
        counts = {**delta(finish="length"), "usage": {"prompt_tokens": 1, "completion_tokens": 10}}
        return [head(200, {"Content-Type": "text/event-stream"}), *tokens, event(counts), CLOSE]

    port, temp = (
        free_port(),
        "".join(f"{name}_temp_path {tmp_path}; " for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")),
    )
    with Mock(unframed) as server:
        (tmp_path / "nginx.conf").write_text(NGINX.format(temp=temp, port=port, url=server.url))
        command = [program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr", "-g", "master_process off;"]
        with (
            running(command, tmp_path / "nginx.log"),
            sidecar(tmp_path, f"127.0.0.1:{port}", *QUICK, "--mode", "stream") as watching,
        ):
            metrics = watching.until(lambda metrics: (metrics("request_duration_seconds_count") or 0) > 2)
            advice = subprocess.run(
                [*TOKENPULSE, "probe", f"127.0.0.1:{port}", "--mode", "stream"], capture_output=True, text=True
            )
    assert metrics.mean("time_to_first_token_seconds") >= 0.3  # what a user behind this proxy really gets
    assert metrics("time_per_output_token_seconds_count") is None
    assert "is a proxy buffering?" in advice.stdout


def test_a_slow_probe_is_not_cut_short_by_scrapes_of_the_sidecar(tmp_path):
    with (
        Mock(lambda request: chat(request, first=2)) as server,
        sidecar(tmp_path, server.url, *QUICK, "--mode", "plain") as watching,
    ):
        wait_for(lambda: server.posts)
        assert watching.metrics()("requests_total") is None
        assert (
            watching.until(lambda metrics: metrics("request_duration_seconds_count")).mean("request_duration_seconds")
            >= 2
        )


def test_reload(tmp_path):
    def write(**targets):
        config.write_text(json.dumps({"targets": [{"name": name, "url": url} for name, url in targets.items()]}))

    config = tmp_path / "config.json"
    with Mock() as server:
        write(kept=server.url, gone=server.url)
        with sidecar(tmp_path, "--config", config, *QUICK) as watching:
            before = watching.more("ok", 2, target="gone")
            config.write_text("targets: [")
            watching.process.send_signal(signal.SIGHUP)
            watching.until(lambda metrics: metrics("config_last_reload_successful") == 0)
            watching.more("ok", 2, target="gone")
            write(kept=server.url, new=server.url)
            watching.process.send_signal(signal.SIGHUP)
            metrics = watching.more("ok", target="new")
    assert {sample.labels.get("target") for sample in metrics.samples} == {"kept", "new", None}
    assert metrics("config_last_reload_successful", target="kept") == 1
    assert metrics("start_time_seconds", target="kept") == before("start_time_seconds", target="kept")
    assert "config.json:1: is not valid YAML" in watching.log


def test_a_reload_with_a_path_that_cannot_be_expanded_keeps_the_old_config(tmp_path):
    config = tmp_path / "config.yml"
    with Mock() as server:
        config.write_text(f"url: {server.url}\n")
        with sidecar(tmp_path, "--config", config, *QUICK) as watching:
            watching.more("ok")
            config.write_text(f"url: {server.url}\napi_key_file: ~no-such-user/key\n")
            watching.process.send_signal(signal.SIGHUP)
            watching.until(lambda metrics: metrics("config_last_reload_successful") == 0)
            watching.more("ok", 2)
    assert f"'api_key_file' ({tmp_path / 'config.yml'}:2)" in watching.log


def test_a_key_file_that_hangs_holds_up_no_other_target(tmp_path):
    key, config = tmp_path / "key", tmp_path / "config.json"
    key.write_text("the-key")
    with Mock() as server:
        targets = [{"name": "hung", "url": server.url, "api_key_file": str(key)}, {"name": "other", "url": server.url}]
        config.write_text(json.dumps({"targets": targets}))
        with sidecar(tmp_path, "--config", config, *QUICK) as watching:
            watching.more("ok", target="hung")
            os.mkfifo(tmp_path / "fifo")
            (tmp_path / "fifo").replace(key)  # Opening it blocks, as a file on a hung mount does.
            metrics = watching.more("ok", 60, target="other")
    assert metrics("requests_total", target="other", outcome="ok") > metrics(
        "requests_total", target="hung", outcome="ok"
    )


def test_a_server_with_several_models_asks_for_a_choice_even_with_probes_off(tmp_path):
    pages = {"/v1/models": reply({"data": [{"id": "a"}, {"id": "b"}]})}
    with Mock(pages=pages) as server, sidecar(tmp_path, server.url, "--interval", "0") as watching:
        wait_for(lambda: "choose a model with --model; the server offers a, b" in watching.log)
